//! Foresees which guarded files a git command is about to write, so that they are judged before its
//! first change and a refusal leaves the work tree as it was.
//!
//! This is no boundary: each file is judged again when it is written.

use std::path::{Path, PathBuf};

use super::version::LARGEST;
use crate::request::{Caller, Edit, File, Found, Kind, Op};
use crate::role;
use crate::workspace::{ObjectId, Objects, References, Repository, join_as_written};

/// The subcommands that bring files to the state of a commit.
const CHECKING_OUT: [&str; 13] = [
    "checkout",
    "switch",
    "restore",
    "reset",
    "merge",
    "rebase",
    "cherry-pick",
    "revert",
    "stash",
    "pull",
    "am",
    "read-tree",
    "sparse-checkout",
];
/// Git's own options that take the next word as their value.
const WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];
const MOST_OPERANDS: usize = 64;
const MOST_FILES: usize = 256;

/// A running git command that checks files out.
pub struct Checkout {
    subcommand: String,
    words: Vec<String>,
}

impl Checkout {
    pub fn of(caller: &dyn Caller) -> Option<Self> {
        let arguments = role::is_git(caller).then(|| caller.arguments())?;
        let mut words = arguments
            .iter()
            .skip(1)
            .map(|word| word.to_string_lossy().into_owned());
        loop {
            let word = words.next()?;
            if WITH_VALUE.contains(&&*word) {
                words.next();
            } else if !word.starts_with('-') {
                return CHECKING_OUT.contains(&&*word).then(|| Self {
                    subcommand: word,
                    words: words.collect(),
                });
            }
        }
    }

    /// Whether it is a rebase that puts commands in its list of steps.
    pub fn lists_commands(&self) -> bool {
        let is_exec = |word: &String| match word.strip_prefix("--") {
            Some(long) => long.starts_with("ex"),
            None => {
                word.starts_with('-')
                    && word
                        .trim_start_matches(['-', 'i', 'q', 'v'])
                        .starts_with('x')
            }
        };
        self.subcommand == "rebase" && self.words.iter().any(is_exec)
    }

    /// The changes that it will make to the files that `is_guarded` accepts. `cwd` is the top of the
    /// work tree by now.
    pub fn edits(&self, cwd: &Path, is_guarded: &dyn Fn(&Edit) -> bool) -> Option<Vec<Edit>> {
        let repository = Repository::at(cwd)?;
        let objects = Objects::open(&repository.common);
        let references = References::read(&repository, &|_| true);
        let (old, new, paths) = self.trees(&references, &objects)?;
        let mut edits = Vec::new();
        for (path, entry) in objects.differences(&old, &new) {
            if !paths.is_empty() && !paths.iter().any(|named| path.starts_with(named)) {
                continue;
            }
            let (op, kind) = match entry.as_ref().map(|entry| entry.file_type) {
                Some(libc::S_IFREG) => (Op::Write, Kind::Regular),
                Some(libc::S_IFLNK) => (Op::Symlink, Kind::Symlink),
                None => (Op::Unlink, Kind::Regular),
                Some(_) => continue,
            };
            let mut edit = Edit::new(op, File::at(cwd.join(path)));
            edit.file.found = edit.file.found.map(|found| Found { kind, ..found });
            if edits.len() < MOST_FILES && is_guarded(&edit) {
                let blob = entry.and_then(|entry| objects.read(&entry.id));
                edit.content = blob.map(|(_, bytes)| bytes.to_vec());
                edit.content
                    .take_if(|content| content.len() as u64 > LARGEST);
                edits.push(edit);
            }
        }
        Some(edits)
    }

    /// The trees whose difference it applies, and the paths to which that is limited.
    fn trees(
        &self,
        references: &References,
        objects: &Objects,
    ) -> Option<(ObjectId, ObjectId, Vec<PathBuf>)> {
        let (revision, operands) = self.revision(references, objects)?;
        let tree = |name: &str| Some(objects.commit(&references.resolve(name, objects)?)?.tree);
        let parent = format!("{revision}^");
        let (old, new) = match &*self.subcommand {
            "cherry-pick" | "stash" => (tree(&parent)?, tree(revision)?),
            "revert" => (tree(revision)?, tree(&parent)?),
            "merge" => {
                let [head, other] =
                    ["HEAD", revision].map(|name| references.resolve(name, objects));
                (
                    tree(&objects.common_ancestor(head?, other?)?.hex())?,
                    tree(revision)?,
                )
            }
            _ => (tree("HEAD")?, tree(revision)?),
        };
        let paths = match &*self.subcommand {
            "checkout" | "restore" => operands,
            _ => Vec::new(),
        };
        let paths = paths
            .iter()
            .map(|path| join_as_written("".as_ref(), path.as_ref()));
        Some((old, new, paths.collect()))
    }

    /// The revision that it takes files from, and the operands after that.
    fn revision(&self, references: &References, objects: &Objects) -> Option<(&str, Vec<&str>)> {
        let has = |options: &[&str]| self.words.iter().any(|word| options.contains(&&**word));
        let mut operands: Vec<&str> = self
            .words
            .iter()
            .map(|word| word.strip_prefix("--source=").unwrap_or(word))
            .filter(|word| !word.starts_with('-'))
            .take(MOST_OPERANDS)
            .collect();
        match &*self.subcommand {
            "stash" if has(&["pop", "apply"]) => {
                return Some((operands.get(1).unwrap_or(&"stash"), Vec::new()));
            }
            "stash" | "pull" | "am" | "read-tree" | "sparse-checkout" => return None,
            "reset" if !has(&["--hard", "--merge", "--keep"]) => return None,
            "restore" if has(&["--staged", "-S"]) && !has(&["--worktree", "-W"]) => return None,
            // The first operand is the name of the new branch.
            "checkout" | "switch" if has(&["-B", "-C"]) => {
                _ = operands.drain(..operands.len().min(1))
            }
            _ => {}
        }
        let is_revision = |word: &&str| references.resolve(word, objects).is_some();
        let position = operands.iter().position(is_revision)?;
        Some((operands[position], operands.split_off(position + 1)))
    }
}
