//! The names that a run touched, with what each held before the run and what it holds now. A
//! renamed directory takes its part of the tree along, so a rename costs the same however much lies
//! under it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::{Index, IndexMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Blob, Record};
use crate::request::FileId;
use crate::sys::backup::Attributes;
use crate::undo::files::Stamp;

pub type NodeId = u32;
pub type OriginalId = u32;
pub const ROOT: NodeId = 0;

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(pub NodeId, pub Arc<OsStr>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub before: Option<NodeId>,
    pub now: Option<NodeId>,
}

/// A directory, or one name of a file.
#[derive(Debug, Default)]
pub struct Node {
    /// Where it was before the run; `None` if the run made it.
    pub origin: Option<Name>,
    /// Where it is; `None` if it is gone.
    pub at: Option<Name>,
    /// `None` if the run made it, and for a directory that is only on the way to something.
    pub original: Option<OriginalId>,
    pub is_directory: bool,
    pub slots: BTreeMap<Arc<OsStr>, Slot>,
}

/// A file from before the run, under however many names.
#[derive(Clone, Debug, Default)]
pub struct Original {
    pub was: Stamp,
    /// Its extended attributes, once it may have changed in place.
    pub altered: Option<Attributes>,
    pub copy: Option<Stored>,
    /// A copy to use if the link has been written to.
    pub spare: Option<Stored>,
    /// The segment whose store has a link to it, and the digest of its content or 0.
    pub link: Option<(u32, u64)>,
    pub is_waived: bool,
    pub is_scratch: bool,
}

/// A blob, and the segment whose store has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub segment: u32,
    pub blob: Blob,
}

/// What the tree knows about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Present(NodeId),
    /// The run emptied it, or a name on the way to it.
    Vacant,
    /// Nothing, but the run made or moved a directory on the way to it.
    Displaced,
    Untouched,
}

impl Lookup {
    pub fn node(self) -> Option<NodeId> {
        match self {
            Self::Present(node) => Some(node),
            _ => None,
        }
    }
}

impl Node {
    /// The run made it.
    pub fn is_new(&self) -> bool {
        self.origin.is_none()
    }

    pub fn is_gone(&self) -> bool {
        self.at.is_none()
    }

    /// It is not where it was before the run.
    pub fn is_moved(&self) -> bool {
        self.at != self.origin
    }
}

pub struct Tree {
    nodes: Vec<Node>,
    unused: Vec<NodeId>,
    pub originals: Vec<Original>,
    by_id: FxHashMap<FileId, OriginalId>,
    /// The segment whose records are being applied.
    pub segment: u32,
}

impl Default for Tree {
    fn default() -> Self {
        let top = Some(Name(ROOT, OsStr::new("").into()));
        let root = Node {
            origin: top.clone(),
            at: top,
            is_directory: true,
            ..Node::default()
        };
        Self {
            nodes: vec![root],
            unused: Vec::new(),
            originals: Vec::new(),
            by_id: FxHashMap::default(),
            segment: 0,
        }
    }
}

impl Tree {
    /// Some of them may be out of use, with neither an origin nor a place.
    pub fn ids(&self) -> std::ops::Range<NodeId> {
        ROOT..self.nodes.len() as NodeId
    }

    pub fn lookup(&self, path: &Path) -> Lookup {
        let mut node = ROOT;
        let mut is_displaced = false;
        for name in names_in(path) {
            match self[node].slots.get(name) {
                Some(&Slot {
                    before,
                    now: Some(now),
                }) => (node, is_displaced) = (now, is_displaced || before != Some(now)),
                Some(_) => return Lookup::Vacant,
                None if is_displaced => return Lookup::Displaced,
                None => return Lookup::Untouched,
            }
        }
        Lookup::Present(node)
    }

    pub fn node_at(&self, path: &Path) -> Option<NodeId> {
        self.lookup(path).node()
    }

    /// The nodes that exist now, in the order of their paths.
    pub fn present(&self) -> Vec<NodeId> {
        self.walk(ROOT, |slot| slot.now)
    }

    /// The nodes that existed before the run, in the order of their paths.
    pub fn earlier(&self) -> Vec<NodeId> {
        self.walk(ROOT, |slot| slot.before)
    }

    /// What lies now where `node` was before the run.
    pub fn successor(&self, node: NodeId) -> Option<NodeId> {
        self.slot(self[node].origin.as_ref()?).now
    }

    /// What lay before the run where `node` is now.
    pub fn predecessor(&self, node: NodeId) -> Option<NodeId> {
        self.slot(self[node].at.as_ref()?).before
    }

    /// Whether `node` is from before the run, and may have been changed in place.
    pub fn is_altered(&self, node: NodeId) -> bool {
        self.original_of(node)
            .is_some_and(|original| original.altered.is_some())
    }

    pub fn path_of(&self, name: &Name) -> PathBuf {
        self.path(name.0).join(&*name.1)
    }

    pub fn original_with(&self, id: FileId) -> Option<OriginalId> {
        self.by_id.get(&id).copied()
    }

    /// `original_with` finds nothing from now on.
    pub fn forget_identities(&mut self) {
        self.by_id = FxHashMap::default();
    }

    pub fn original_of(&self, node: NodeId) -> Option<&Original> {
        self[node]
            .original
            .map(|original| &self.originals[original as usize])
    }

    pub fn slot(&self, Name(directory, name): &Name) -> Slot {
        self[*directory]
            .slots
            .get(name)
            .copied()
            .unwrap_or_default()
    }

    /// Where `node` is now. For one that is gone, where it would come back.
    pub fn path(&self, node: NodeId) -> PathBuf {
        self.path_by(node, |node| node.at.as_ref().or(node.origin.as_ref()))
    }

    /// Where `node` was before the run.
    pub fn origin_path(&self, node: NodeId) -> PathBuf {
        self.path_by(node, |node| node.origin.as_ref().or(node.at.as_ref()))
    }

    fn path_by(&self, mut node: NodeId, name_of: impl Fn(&Node) -> Option<&Name>) -> PathBuf {
        let mut names = Vec::new();
        // The limit ends a circle, as when a directory has moved into one that was in it and is now
        // gone.
        while let Some(Name(parent, name)) =
            name_of(&self[node]).filter(|_| node != ROOT && names.len() < self.nodes.len())
        {
            names.push(&**name);
            node = *parent;
        }
        // Of the exact size, since a list of changes holds very many.
        let mut path = PathBuf::with_capacity(names.iter().map(|name| name.len() + 1).sum());
        path.extend(std::iter::once(OsStr::new("/")).chain(names.into_iter().rev()));
        path
    }

    /// `top` and all under it, by the given side of each slot, in the order of their paths.
    pub fn walk(&self, top: NodeId, side: impl Fn(&Slot) -> Option<NodeId>) -> Vec<NodeId> {
        let mut found = Vec::new();
        let mut waiting = vec![top];
        while let Some(node) = waiting.pop() {
            found.push(node);
            waiting.extend(self[node].slots.values().rev().filter_map(&side));
        }
        found
    }

    /// Over several segments, the first that is kept of a file is what counts.
    pub fn apply(&mut self, record: &Record) {
        let segment = self.segment;
        match *record {
            Record::Seen(path, was) => self.see(path, was),
            Record::Altered(id, ref attributes) => self.update(id, |original| {
                original.altered.get_or_insert_with(|| attributes.clone());
            }),
            Record::Copied(id) => self.apply(&Record::Stored(id, Blob::default())),
            Record::Stored(id, blob) => self.update(id, |original| {
                if !original.is_waived {
                    original.copy.get_or_insert(Stored { segment, blob });
                }
            }),
            Record::Spare(id, blob) => self.update(id, |original| {
                original.spare.get_or_insert(Stored { segment, blob });
            }),
            Record::Linked(id, digest) => {
                self.update(id, |original| original.link = Some((segment, digest)))
            }
            Record::Scratch(id) => self.update(id, |original| original.is_scratch = true),
            Record::Waived(id) => {
                self.update(id, |original| original.is_waived = original.copy.is_none())
            }
            Record::Made { path, is_directory } => self.make(path, is_directory),
            Record::Removed(path, _) | Record::Left(path, None) => {
                if let Lookup::Present(node @ 1..) = self.lookup(path) {
                    self.discard(node);
                }
            }
            Record::Moved {
                from,
                to,
                is_exchange,
                ..
            } => self.rename(from, to, is_exchange),
            _ => {}
        }
    }

    fn update(&mut self, id: FileId, change: impl FnOnce(&mut Original)) {
        if let Some(original) = self.original_with(id) {
            change(&mut self.originals[original as usize]);
        }
    }

    fn see(&mut self, path: &Path, was: Stamp) {
        let node = names_in(path).fold(ROOT, |directory, name| self.enter(directory, name));
        let original = self
            .original_with(was.id)
            .unwrap_or_else(|| self.add_original(was));
        if self[node].origin.is_some() && self[node].original.is_none() {
            (self[node].original, self[node].is_directory) = (Some(original), was.is_directory());
        }
    }

    /// From now on, the records about this file are about its state `was`.
    pub fn add_original(&mut self, was: Stamp) -> OriginalId {
        let original = self.originals.len() as OriginalId;
        self.originals.push(Original {
            was,
            ..Original::default()
        });
        self.by_id.insert(was.id, original);
        original
    }

    /// What `name` holds, which exists.
    fn enter(&mut self, directory: NodeId, name: &OsStr) -> NodeId {
        let slot = self[directory].slots.get(name).copied().unwrap_or_default();
        if let Some(node) = slot.now {
            return node;
        }
        // If the run had emptied the name, somebody else has filled it. Otherwise this is from
        // before the run.
        let new = self.add(true);
        let node = self.arrive(new, Name(directory, name.into()));
        self.make_lasting(node);
        node
    }

    /// Has a new `node` count as from before the run, unless its name was another's then. A
    /// directory that the run made has to stay too, once somebody else has put something in it.
    pub fn make_lasting(&mut self, node: NodeId) {
        let mut lasting = node;
        while let Some(at) = self[lasting]
            .at
            .clone()
            .filter(|at| self[lasting].is_new() && self.slot(at).before.is_none())
        {
            self[at.0].slots.entry(at.1.clone()).or_default().before = Some(lasting);
            self[lasting].origin = Some(at.clone());
            lasting = at.0;
        }
    }

    /// The last name of `path`; none for `/`.
    fn name_for(&mut self, path: &Path) -> Option<Name> {
        let mut names = names_in(path);
        let last = names.next_back()?;
        Some(Name(
            names.fold(ROOT, |directory, name| self.enter(directory, name)),
            last.into(),
        ))
    }

    fn make(&mut self, path: &Path, is_directory: bool) {
        let Some(name) = self.name_for(path) else {
            return;
        };
        // The name is taken only if somebody else has emptied it meanwhile.
        match self.slot(&name).now {
            Some(old) if is_directory && self[old].is_directory => return,
            Some(old) => self.discard(old),
            None => {}
        }
        let node = self.add(is_directory);
        self.arrive(node, name);
    }

    fn rename(&mut self, from: &Path, to: &Path, is_exchange: bool) {
        let Lookup::Present(node @ 1..) = self.lookup(from) else {
            return;
        };
        let Some(new) = self.name_for(to).filter(|_| !to.starts_with(from)) else {
            return;
        };
        let other = self.slot(&new).now;
        let old = self.detach(node);
        match (other, old) {
            (Some(other), Some(old)) if is_exchange && !from.starts_with(to) => {
                self.detach(other);
                // What is from before the run goes first, so that it is not taken for removed.
                let mut moves = [(node, new), (other, old)];
                moves.sort_by_key(|&(node, _)| self[node].is_new());
                for (node, name) in moves {
                    self.arrive(node, name);
                }
                return;
            }
            (Some(other), _) => self.discard(other),
            (None, _) => {}
        }
        self.arrive(node, new);
    }

    /// Puts `node` at an empty name. A new directory in the place of a removed one goes on as that
    /// one, so that what is in them is compared name by name. Returns the node that is there now.
    fn arrive(&mut self, node: NodeId, name: Name) -> NodeId {
        let mut next = Some((node, name));
        let mut waiting = Vec::new();
        let mut first = None;
        while let Some((mut node, name)) = next {
            let is_new_directory = self[node].is_directory && self[node].is_new();
            if let Some(old) = self
                .slot(&name)
                .before
                .filter(|&old| is_new_directory && self[old].is_directory && self[old].is_gone())
            {
                let slots = std::mem::take(&mut self[node]).slots;
                waiting.extend(
                    slots
                        .into_iter()
                        .filter_map(|(name, slot)| Some((slot.now?, Name(old, name)))),
                );
                self.unused.push(std::mem::replace(&mut node, old));
            }
            self.attach(node, name);
            first.get_or_insert(node);
            next = waiting.pop();
        }
        first.unwrap_or(node)
    }

    pub fn add(&mut self, is_directory: bool) -> NodeId {
        let node = self.unused.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as NodeId - 1
        });
        self[node].is_directory = is_directory;
        node
    }

    pub fn attach(&mut self, node: NodeId, name: Name) {
        self[name.0].slots.entry(name.1.clone()).or_default().now = Some(node);
        self[node].at = Some(name);
    }

    /// Has the removed file `old` go on as the new file `node`, at that one's name.
    pub fn revive(&mut self, old: NodeId, node: NodeId) {
        if let Some(name) = self[node].at.clone() {
            self.discard(node);
            self.attach(old, name);
        }
    }

    /// Returns where it was.
    pub fn detach(&mut self, node: NodeId) -> Option<Name> {
        let name = self[node].at.take()?;
        let slots = &mut self[name.0].slots;
        match slots.get_mut(&name.1) {
            Some(slot) if slot.before.is_some() => slot.now = None,
            _ => _ = slots.remove(&name.1),
        }
        Some(name)
    }

    /// What the run made and removed again leaves no trace, so a busy run's tree does not grow.
    fn discard(&mut self, top: NodeId) {
        for node in self.walk(top, |slot| slot.now).into_iter().rev() {
            self.detach(node);
            // Without a time of birth, a later file can have the same identity.
            if let Some(Original {
                was, link: None, ..
            }) = self.original_of(node)
                && was.id.born == 0
                && (was.links == 1 || was.is_directory())
            {
                let id = was.id;
                self.by_id.remove(&id);
            }
            if self[node].is_new() && self[node].slots.is_empty() {
                self[node] = Node::default();
                self.unused.push(node);
            }
        }
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node as usize]
    }
}

fn names_in(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    path.as_os_str()
        .as_bytes()
        .split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .map(OsStr::from_bytes)
}
