//! Many path patterns in one tree of names, so that a path is matched against all of them in one
//! pass, with no syscall and nothing compiled. `policies/places.toml` explains the patterns.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::recent::Recent;
use super::scans::{self, Scans};
use crate::text::fits;

pub type NodeId = usize;
const ROOT: NodeId = 0;
/// What `~` stands for. It hangs on no parent: each home directory is an alias of it.
pub const HOME: NodeId = 1;

pub struct PathTrie<T> {
    pub(super) nodes: Vec<Node<T>>,
    ignores_case: bool,
    scans: Scans,
    directories: Recent<Found<T>>,
}

/// What a walk down a path finds before it comes to the last name.
#[derive(Clone, Copy)]
enum Found<T> {
    Hit(Hit<T>),
    /// The last name, which follows the slash `at`, may lead on from this node.
    Parent {
        node: NodeId,
        at: usize,
        floats_at: Option<usize>,
    },
}

pub(super) struct Node<T> {
    pub names: FxHashMap<Cow<'static, [u8]>, NodeId>,
    wildcards: Vec<(Cow<'static, [u8]>, NodeId)>,
    /// Wildcards that only a path's last name can match.
    last_wildcards: Vec<(Cow<'static, [u8]>, NodeId)>,
    /// Where `**` leads.
    pub any_depth: Option<NodeId>,
    /// Nodes whose patterns hold here too.
    aliases: Vec<NodeId>,
    pub marks: Vec<(T, Extent)>,
}

/// How a pattern stands to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It names this file.
    File,
    /// It names this directory with all in it.
    Tree,
    /// It goes on below this directory.
    Ancestor,
}

/// A pattern that a path matches.
#[derive(Clone, Copy, Debug)]
pub struct Hit<T> {
    pub value: T,
    pub extent: Extent,
    /// For a pattern that starts with `**`, the length of what that stands for.
    pub floats_at: Option<usize>,
    /// The length of what the pattern names.
    pub end: usize,
}

/// The first `length` bytes of `path`, as a [`Hit`] gives them.
pub fn cut(path: &Path, length: usize) -> &Path {
    Path::new(OsStr::from_bytes(
        &path.as_os_str().as_bytes()[..length.max(1)],
    ))
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self {
            names: FxHashMap::default(),
            wildcards: Vec::new(),
            last_wildcards: Vec::new(),
            any_depth: None,
            aliases: Vec::new(),
            marks: Vec::new(),
        }
    }
}

impl<T> Node<T> {
    /// The children that `name` leads to.
    pub fn children(&self, name: &[u8], is_last: bool, mut visit: impl FnMut(NodeId)) {
        if let Some(child) = self.names.get(name) {
            visit(*child);
        }
        let last = if is_last {
            &self.last_wildcards[..]
        } else {
            &[]
        };
        for (pattern, child) in self.wildcards.iter().chain(last) {
            if fits(pattern, name) {
                visit(*child);
            }
        }
    }
}

impl<T: Copy + PartialEq> PathTrie<T> {
    /// With `ignores_case` it also serves file systems on which `.ENV` is `.env`.
    pub fn new(ignores_case: bool) -> Self {
        Self {
            nodes: vec![Node::default(), Node::default()],
            ignores_case,
            scans: Scans::default(),
            directories: Recent::default(),
        }
    }

    /// Adds a pattern. `variable` gives the resolved paths that a leading `$NAME` stands for.
    pub fn add(
        &mut self,
        pattern: &'static str,
        value: T,
        variable: &dyn Fn(&str) -> Vec<PathBuf>,
    ) {
        let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
        let extent = if pattern.ends_with('/') {
            Extent::Tree
        } else {
            Extent::File
        };
        let (start, rest) = match first.strip_prefix('$').map(variable) {
            Some(paths) if paths.is_empty() => return,
            Some(paths) => {
                let start = self.push();
                for path in &paths {
                    self.alias(path, start, Some(value));
                }
                (start, rest)
            }
            None if first == "~" => (HOME, rest),
            None => (ROOT, pattern),
        };
        let node = self.extend(start, rest, Some(value), extent == Extent::File);
        self.nodes_mut()[node].marks.push((value, extent));
    }

    pub fn add_all(
        &mut self,
        patterns: &[&'static str],
        value: T,
        variable: &dyn Fn(&str) -> Vec<PathBuf>,
    ) {
        for pattern in patterns {
            self.add(pattern, value, variable);
        }
    }

    /// Makes the patterns under `~` hold in the directories that the absolute `pattern` names.
    pub fn add_homes(&mut self, pattern: &'static str) {
        let node = self.extend(ROOT, pattern, None, false);
        self.nodes_mut()[node].aliases.push(HOME);
    }

    /// The nodes that stand for `usual`, a path that starts with `~/`.
    pub fn nodes_at(&self, usual: &str) -> Vec<NodeId> {
        let mut nodes = vec![HOME];
        for name in usual.split('/').skip(1) {
            let name = self.folded(name.as_bytes());
            for node in std::mem::take(&mut nodes) {
                self.nodes[node].children(&name, true, |child| nodes.push(child));
            }
        }
        nodes
    }

    /// Makes `node`'s patterns hold at the resolved `path`. `ancestors` marks the directories above
    /// it.
    pub fn alias(&mut self, path: &Path, node: NodeId, ancestors: Option<T>) {
        let mut at = ROOT;
        for name in path.iter().skip(1) {
            self.mark_ancestor(at, ancestors);
            at = self.named(at, self.folded(name.as_bytes()).into_owned().into());
        }
        if at != ROOT && !self.nodes[at].aliases.contains(&node) {
            self.nodes_mut()[at].aliases.push(node);
        }
    }

    /// As [`Self::alias`], with the directories above `path` marked as ancestors of `node`'s first
    /// pattern.
    pub fn alias_marked(&mut self, path: &Path, node: NodeId) {
        self.alias(
            path,
            node,
            self.nodes[node].marks.first().map(|mark| mark.0),
        );
    }

    /// The node at which patterns that start with `**` begin.
    pub fn floating(&self) -> Option<NodeId> {
        self.nodes[ROOT].any_depth
    }

    pub(super) fn push(&mut self) -> NodeId {
        self.nodes_mut().push(Node::default());
        self.nodes.len() - 1
    }

    /// Any change may let a name match that matched nothing.
    pub(super) fn nodes_mut(&mut self) -> &mut Vec<Node<T>> {
        self.scans = Scans::default();
        self.directories = Recent::default();
        &mut self.nodes
    }

    pub(super) fn folded<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignores_case && text.iter().any(u8::is_ascii_uppercase) {
            text.to_ascii_lowercase().into()
        } else {
            text.into()
        }
    }

    fn mark_ancestor(&mut self, node: NodeId, value: Option<T>) {
        let marks = &mut self.nodes_mut()[node].marks;
        let mark = value.map(|value| (value, Extent::Ancestor));
        marks.extend(mark.filter(|mark| node > HOME && !marks.contains(mark)));
    }

    fn named(&mut self, parent: NodeId, name: Cow<'static, [u8]>) -> NodeId {
        let fresh = self.nodes.len();
        let node = *self.nodes[parent].names.entry(name).or_insert(fresh);
        if node == fresh { self.push() } else { node }
    }

    fn extend(
        &mut self,
        mut node: NodeId,
        names: &'static str,
        ancestors: Option<T>,
        is_file: bool,
    ) -> NodeId {
        let mut names = names.split('/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            self.mark_ancestor(node, ancestors);
            let name = self.folded(name.as_bytes());
            node = if *name == *b"**" {
                let child = self.nodes[node].any_depth.unwrap_or_else(|| self.push());
                *self.nodes[node].any_depth.insert(child)
            } else if name.contains(&b'*') {
                self.wildcard(node, name, is_file && names.peek().is_none())
            } else {
                self.named(node, name)
            };
        }
        node
    }

    fn wildcard(&mut self, parent: NodeId, pattern: Cow<'static, [u8]>, is_last: bool) -> NodeId {
        let fresh = self.nodes.len();
        let parent = &mut self.nodes[parent];
        let list = if is_last {
            &mut parent.last_wildcards
        } else {
            &mut parent.wildcards
        };
        if let Some((_, node)) = list.iter().find(|(known, _)| *known == pattern) {
            return *node;
        }
        list.push((pattern, fresh));
        self.push()
    }

    /// Reports each pattern that names `path`, a tree around it, or something below it.
    pub fn visit(&self, path: &Path, mut report: impl FnMut(Hit<T>)) {
        let path = &*self.folded(path.as_os_str().as_bytes());
        let walk = || {
            let mut found = Vec::new();
            self.enter(ROOT, path, 0, None, &mut |next| found.push(next));
            found
        };
        let found = match memchr::memrchr(b'/', path) {
            Some(slash) => self.directories.get(&path[..slash], walk),
            None => walk().into(),
        };
        for &found in &*found {
            self.finish(found, path, &mut report);
        }
    }

    fn finish(&self, found: Found<T>, path: &[u8], report: &mut dyn FnMut(Hit<T>)) {
        match found {
            Found::Hit(hit) => report(hit),
            Found::Parent {
                node,
                at,
                floats_at,
            } => self.nodes[node].children(&path[at + 1..], true, |child| {
                let mut pass_on = |found| self.finish(found, path, report);
                self.enter(child, path, path.len(), floats_at, &mut pass_on);
            }),
        }
    }

    /// Whether a pattern names `path` or a tree around it.
    pub fn covers(&self, path: &Path) -> bool {
        let mut covers = false;
        self.visit(path, |hit| covers |= hit.extent != Extent::Ancestor);
        covers
    }

    /// `node` stands for the first `end` bytes of `path`.
    fn enter(
        &self,
        node: NodeId,
        path: &[u8],
        end: usize,
        floats_at: Option<usize>,
        report: &mut dyn FnMut(Found<T>),
    ) {
        let here = &self.nodes[node];
        for &(value, extent) in here
            .marks
            .iter()
            .filter(|(_, extent)| end == path.len() || *extent == Extent::Tree)
        {
            report(Found::Hit(Hit {
                value,
                extent,
                floats_at,
                end,
            }));
        }
        for alias in &here.aliases {
            self.enter(*alias, path, end, None, report);
        }
        let mut step = |node: NodeId, at: usize, floats_at| {
            let rest = path.get(at + 1..)?;
            let Some(length) = memchr::memchr(b'/', rest) else {
                report(Found::Parent {
                    node,
                    at,
                    floats_at,
                });
                return None;
            };
            let next = at + 1 + length;
            self.nodes[node].children(&rest[..length], false, |child| {
                self.enter(child, path, next, floats_at, report)
            });
            Some(next)
        };
        step(node, end, floats_at);
        let Some(any_depth) = here.any_depth else {
            return;
        };
        let floats_at = |start| if node == ROOT { Some(start) } else { floats_at };
        let (starts, rest) = self.skip_ahead(any_depth, path, end);
        for start in starts {
            step(any_depth, end + start, floats_at(end + start));
        }
        let mut at = Some(rest);
        while let Some(start) = at {
            at = step(any_depth, start, floats_at(start));
        }
    }

    /// For a long path: where, counted from `end`, a directory's name leads on from `node`, and
    /// where the last name begins. Otherwise all from `end` on is left to be tried.
    fn skip_ahead(&self, node: NodeId, path: &[u8], end: usize) -> (Vec<usize>, usize) {
        let rest = &path[end..];
        if rest.len() < scans::SHORTEST {
            return (Vec::new(), end);
        }
        let last = memchr::memrchr(b'/', rest).unwrap_or(0);
        let starts = self.scans.starts(node, &rest[..=last], |name| {
            let mut matches = false;
            self.nodes[node].children(name, false, |_| matches = true);
            matches
        });
        (starts, end + last)
    }
}
