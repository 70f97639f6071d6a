//! Few rules for many files, none of them wider than the run gives reason for.
//!
//! A directory that the run made is allowed as a whole. In one that was there before, many files
//! become one pattern that keeps what their names have in common.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::policy::Rule;
use crate::request::{Edit, File, Op, Request, Tool};
use crate::workspace::Workspace;

/// From this many files in a directory on, they become a pattern.
const MANY_FILES: usize = 8;
/// From this many rules for what lies under a directory on, they become one.
const MANY_RULES: usize = 12;
/// Stands for a wildcard while a path is escaped.
const STAR: &str = "GUARDxSTAR";

/// What a run did at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Use {
    /// Only a rule that names it will do.
    Exact,
    Changed,
    Made,
    MadeDirectory,
    MovedTree,
    RenamedTo(PathBuf),
}

#[derive(Default)]
pub struct Paths {
    children: BTreeMap<OsString, Paths>,
    is_used: bool,
    is_exact: bool,
    is_made: bool,
    is_whole: bool,
    /// The run made it and renamed it to this name, so the next run will give it another name.
    stood_in_for: Option<OsString>,
}

/// A path with wildcards, and whether all under it is meant too.
type Glob = (PathBuf, bool);

impl Paths {
    pub fn add(&mut self, path: &Path, usage: Use) {
        // A deeper path would be too long for a rule.
        let node = path.iter().take(512).fold(self, |node, name| {
            node.children.entry(name.into()).or_default()
        });
        match usage {
            Use::Exact => node.is_exact = true,
            Use::Made => node.is_made |= !node.is_used,
            Use::MadeDirectory | Use::MovedTree => node.is_whole = true,
            Use::RenamedTo(target) if node.is_made => {
                node.stood_in_for = target.file_name().map(Into::into)
            }
            Use::RenamedTo(_) | Use::Changed => {}
        }
        node.is_used = true;
    }

    pub fn rules(&self, tool: Tool, workspace: &Workspace) -> Vec<String> {
        let mut globs = self.globs(Path::new(""), workspace);
        self.add_exact(Path::new(""), &mut globs);
        let mut rules = Vec::new();
        for (path, is_whole) in globs {
            let file = File { path, found: None };
            let rule = match tool {
                _ if is_whole => Rule::under(tool, &file.path, workspace),
                Tool::Read => Rule::exactly(&Request::Read(file), workspace),
                _ => Rule::exactly(&Request::Edit(Edit::new(Op::Write, file)), workspace),
            };
            rules.push(rule.to_string().replace(STAR, "*"));
        }
        rules
    }

    fn add_exact(&self, path: &Path, globs: &mut Vec<Glob>) {
        globs.extend(self.is_exact.then(|| (path.to_owned(), false)));
        self.children
            .iter()
            .for_each(|(name, child)| child.add_exact(&path.join(name), globs));
    }

    /// For `path`, which is this node, and all under it.
    fn globs(&self, path: &Path, workspace: &Workspace) -> Vec<Glob> {
        // HOME, `~/.config`, `/etc` and the like hold what many programs depend on.
        let is_in_home = |home: &PathBuf| {
            home.starts_with(path) || path.strip_prefix(home).is_ok_and(is_shared_in_home)
        };
        let is_shared = path.iter().count() <= 2 || workspace.home.as_ref().is_some_and(is_in_home);
        let is_on_the_way =
            self.children.len() == 1 && self.children.values().all(|child| child.is_whole);
        if self.is_whole && !is_shared && !is_on_the_way {
            return vec![(path.to_owned(), true)];
        }
        let is_plain_file =
            |child: &Paths| child.children.is_empty() && !child.is_whole && !child.is_exact;
        let (files, directories): (Vec<_>, Vec<_>) = self
            .children
            .iter()
            .partition(|(_, child)| is_plain_file(child));
        let mut globs: Vec<_> = directories
            .iter()
            .flat_map(|(name, child)| child.globs(&path.join(name), workspace))
            .collect();
        let deeper = globs.len();
        let mut names: Vec<_> = files
            .iter()
            .map(|(name, child)| child.pattern(name))
            .collect();
        names.dedup();
        globs.extend(
            patterns(names, is_shared)
                .into_iter()
                .map(|name| (path.join(name), false)),
        );
        globs.extend((self.is_used && !self.is_exact).then(|| (path.to_owned(), false)));
        // Only where the rules are spread over it: many in one subdirectory give no reason for the
        // others.
        if deeper >= MANY_RULES && directories.len() > 2 && !is_shared {
            return vec![(path.to_owned(), true)];
        }
        globs
    }

    /// `name`, with a wildcard for the random part of a temporary file's.
    fn pattern(&self, name: &OsString) -> OsString {
        let (Some(target), Some(text)) = (
            self.stood_in_for
                .as_ref()
                .and_then(|target| target.to_str()),
            name.to_str(),
        ) else {
            return name.clone();
        };
        let fixed = match text.find(target) {
            Some(start) => {
                start + target.len() + usize::from(text[start + target.len()..].starts_with('.'))
            }
            None => text
                .char_indices()
                .filter(|(_, character)| *character != '.')
                .nth(3)
                .map_or(text.len(), |(end, _)| end),
        };
        let looks_random = text[fixed..]
            .bytes()
            .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
            || !text.contains(target) && text.len() >= fixed + 6;
        if looks_random {
            format!("{}{STAR}", &text[..fixed]).into()
        } else {
            name.clone()
        }
    }
}

fn is_shared_in_home(inner: &Path) -> bool {
    [
        ".config",
        ".local",
        ".local/share",
        ".local/state",
        ".local/bin",
        ".cache",
        "bin",
    ]
    .iter()
    .any(|shared| inner == Path::new(shared))
}

/// Names with the same extension become a pattern if they are many. In a shared directory they need
/// a common start too.
fn patterns(names: Vec<OsString>, is_shared: bool) -> Vec<OsString> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for name in &names {
        let extension = Path::new(name)
            .extension()
            .and_then(|extension| extension.to_str());
        groups
            .entry(extension.filter(|extension| extension.starts_with(char::is_alphabetic)))
            .or_default()
            .push(name.clone());
    }
    let patterns: Vec<_> = groups
        .into_iter()
        .flat_map(|(extension, names)| widen(extension, names, is_shared))
        .collect();
    if patterns.len() >= MANY_RULES && !is_shared {
        vec![STAR.into()]
    } else {
        patterns
    }
}

/// One pattern for `names`, or the names themselves if they are too few or too unlike.
fn widen(extension: Option<&str>, names: Vec<OsString>, is_shared: bool) -> Vec<OsString> {
    let end = extension.map_or(String::new(), |extension| format!(".{extension}"));
    let texts = names.iter().map(|name| {
        name.to_str()
            .and_then(|name| name.strip_suffix(&end))
            .unwrap_or_default()
    });
    let start = texts
        .reduce(common_start)
        .unwrap_or_default()
        .trim_end_matches(|last: char| last.is_ascii_digit());
    let is_too_wide = is_shared && start.trim_start_matches('.').is_empty() && end.is_empty();
    if names.len() < MANY_FILES || is_too_wide {
        names
    } else {
        vec![format!("{start}{STAR}{end}").into()]
    }
}

fn common_start<'a>(one: &'a str, other: &'a str) -> &'a str {
    let length = one
        .chars()
        .zip(other.chars())
        .take_while(|(left, right)| left == right)
        .map(|(left, _)| left.len_utf8());
    &one[..length.sum()]
}
