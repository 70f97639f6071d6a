//! Commits and trees: what a revision holds at a path, and how two revisions differ.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::objects::{ObjectId, ObjectKind, Objects};

/// Tags can name tags.
const MOST_TAGS: usize = 8;
const MOST_ANCESTORS: usize = 10_000;
/// A comparison ends after this many entries that differ.
const MOST_DIFFERENCES: usize = 200_000;

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
}

/// What a tree holds under one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    /// `S_IFREG`, `S_IFLNK`, `S_IFDIR`, or another for a submodule.
    pub file_type: u32,
    pub id: ObjectId,
}

impl Objects {
    /// The commit `id`, or the one that the tag `id` names.
    pub fn commit(&self, id: &ObjectId) -> Option<Commit> {
        let mut id = id.clone();
        for _ in 0..MOST_TAGS {
            let (kind, text) = self.read(&id)?;
            match kind {
                ObjectKind::Tag => id = fields(&text, b"object ").next()?,
                ObjectKind::Commit => {
                    return Some(Commit {
                        tree: fields(&text, b"tree ").next()?,
                        parents: fields(&text, b"parent ").collect(),
                    });
                }
                _ => return None,
            }
        }
        None
    }

    /// When the commit `id` was first written, in seconds since 1970. The line ends with that time
    /// and its zone.
    pub fn authored_at(&self, id: &ObjectId) -> Option<i64> {
        let (_, text) = self.read(id)?;
        let text = String::from_utf8_lossy(&text);
        let author = text.lines().find(|line| line.starts_with("author "))?;
        author.rsplit(' ').nth(1)?.parse().ok()
    }

    /// All files in the tree `top`, with their objects. `None` if there are too many.
    pub fn files_in(&self, top: &ObjectId) -> Option<FxHashMap<PathBuf, ObjectId>> {
        let files = self.differences(&top.of_content(ObjectKind::Tree, b""), top);
        let is_whole = files.len() < MOST_DIFFERENCES / 2;
        let files = files
            .into_iter()
            .filter_map(|(path, entry)| Some((path, entry?.id)));
        is_whole.then(|| files.collect())
    }

    /// A commit that both lead to, and that lies near them.
    pub fn common_ancestor(&self, one: ObjectId, other: ObjectId) -> Option<ObjectId> {
        let mut pending = VecDeque::from([(one, false), (other, true)]);
        let mut reached_from = FxHashMap::default();
        while let Some((id, side)) = pending
            .pop_front()
            .filter(|_| reached_from.len() < MOST_ANCESTORS)
        {
            match reached_from.insert(id.clone(), side) {
                Some(earlier) if earlier != side => return Some(id),
                Some(_) => {}
                None => {
                    let parents = self
                        .commit(&id)
                        .into_iter()
                        .flat_map(|commit| commit.parents);
                    pending.extend(parents.map(|parent| (parent, side)));
                }
            }
        }
        None
    }

    /// What the tree `top` holds at the relative `path`.
    pub fn entry_at(&self, top: &ObjectId, path: &Path) -> Option<TreeEntry> {
        let top = TreeEntry {
            file_type: libc::S_IFDIR,
            id: top.clone(),
        };
        path.iter().try_fold(top, |above, name| {
            self.entries(&above.id).remove(Path::new(name))
        })
    }

    /// Each file that the tree `new` holds differently from `old`, with what `new` holds there.
    pub fn differences(&self, old: &ObjectId, new: &ObjectId) -> Vec<(PathBuf, Option<TreeEntry>)> {
        let mut pending = vec![(PathBuf::new(), Some(old.clone()), Some(new.clone()))];
        let (mut found, mut seen) = (Vec::new(), 0);
        while let Some((directory, old, new)) = pending.pop() {
            let [old, new] =
                [old, new].map(|id| id.map(|id| self.entries(&id)).unwrap_or_default());
            let removed = old.keys().filter(|name| !new.contains_key(*name));
            for name in new.keys().chain(removed) {
                let (before, after) = (old.get(name), new.get(name));
                if before == after {
                    continue;
                }
                seen += 1;
                let path = directory.join(name);
                if seen > MOST_DIFFERENCES || path.as_os_str().len() > libc::PATH_MAX as usize {
                    return found;
                }
                let trees = [before, after].map(|entry| {
                    Some(
                        entry
                            .filter(|entry| entry.file_type == libc::S_IFDIR)?
                            .id
                            .clone(),
                    )
                });
                if trees[1].is_none() && (after.is_some() || trees[0].is_none()) {
                    found.push((path.clone(), after.cloned()));
                }
                if let [old @ Some(_), new] | [old, new @ Some(_)] = trees {
                    pending.push((path, old, new));
                }
            }
        }
        found
    }

    /// Empty if `tree` is missing or no tree. Each entry is a mode in octal, a space, a name, a zero
    /// byte and an id.
    fn entries(&self, tree: &ObjectId) -> BTreeMap<PathBuf, TreeEntry> {
        let Some((ObjectKind::Tree, content)) = self.read(tree) else {
            return BTreeMap::new();
        };
        let mut rest = &content[..];
        std::iter::from_fn(|| {
            let mode = rest.split_off(..memchr::memchr(b' ', rest)?)?;
            let name = rest.split_off(..memchr::memchr(0, rest)?)?.get(1..)?;
            let entry = TreeEntry {
                file_type: u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()? & libc::S_IFMT,
                id: ObjectId::from_bytes(rest.split_off(..=tree.size())?.get(1..)?),
            };
            let is_a_name = !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
            is_a_name.then(|| (OsStr::from_bytes(name).into(), entry))
        })
        .collect()
    }
}

/// The ids in the lines of a commit's or a tag's header that start with `label`.
fn fields<'a>(text: &'a [u8], label: &'a [u8]) -> impl Iterator<Item = ObjectId> + 'a {
    text.split(|byte| *byte == b'\n')
        .take_while(|line| !line.is_empty())
        .filter_map(move |line| ObjectId::from_hex(line.strip_prefix(label)?))
}
