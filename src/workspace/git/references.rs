//! A repository's references, whether they are loose, packed or in reftables.

use std::collections::BTreeMap;
use std::path::Path;

use walkdir::WalkDir;

use super::index::take_number;
use super::objects::{ObjectId, Objects};
use super::repository::Repository;
use crate::workspace::{below, read_regular};

const MOST_FILES: usize = 20_000;
/// A larger list of references names none.
const LARGEST: u64 = 16 << 20;
/// Git follows no more symbolic references than this.
const MOST_LINKS: usize = 5;

#[derive(Debug)]
enum Target {
    Object(ObjectId),
    Reference(String),
}

#[derive(Debug, Default)]
pub struct References(BTreeMap<String, Target>);

impl References {
    /// Reads them from those of the repository's files that `counts` accepts.
    pub fn read(repository: &Repository, counts: &dyn Fn(&Path) -> bool) -> Self {
        let read = |path: &Path| match counts(path) {
            true => read_regular(path, LARGEST).unwrap_or_default(),
            false => Vec::new(),
        };
        let (mut all, common) = (Self::default(), &repository.common);
        for line in String::from_utf8_lossy(&read(&common.join("packed-refs"))).lines() {
            if let Some((id, name)) = line.split_once(' ') {
                all.set(name, id);
            }
        }
        let loose = WalkDir::new(common.join("refs"))
            .into_iter()
            .take(MOST_FILES);
        for entry in loose.flatten().filter(|entry| entry.file_type().is_file()) {
            let name = below(entry.path(), common).unwrap_or(entry.path());
            all.set(
                &name.to_string_lossy(),
                &String::from_utf8_lossy(&read(entry.path())),
            );
        }
        for name in ["HEAD", "ORIG_HEAD", "FETCH_HEAD"] {
            all.set(
                name,
                &String::from_utf8_lossy(&read(&repository.own.join(name))),
            );
        }
        // Each line of a log starts with the old id and the new one. The newest comes last.
        let stashes = String::from_utf8_lossy(&read(&common.join("logs/refs/stash"))).into_owned();
        for (age, line) in stashes.lines().rev().enumerate() {
            all.set(
                &format!("stash@{{{age}}}"),
                line.split(' ').nth(1).unwrap_or_default(),
            );
        }
        for directory in repository.directories().iter().rev() {
            let tables = directory.join("reftable");
            let list = read_regular(&tables.join("tables.list"), 1 << 16).unwrap_or_default();
            for name in String::from_utf8_lossy(&list).lines().take(64) {
                all.add_table(&read(&tables.join(name)));
            }
        }
        all
    }

    /// The objects that they name: that of `HEAD` first, and branches before tags.
    pub fn tips(&self) -> impl Iterator<Item = &ObjectId> {
        let named = self.0.keys().filter_map(|name| self.follow(name));
        self.follow("HEAD").into_iter().chain(named)
    }

    /// The commit that `revision` means, for the usual ways to write one: a name or an id, followed
    /// by any number of `~N` and `^N`.
    pub fn resolve(&self, revision: &str, objects: &Objects) -> Option<ObjectId> {
        let (name, mut steps) =
            revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let name = if name == "@" { "HEAD" } else { name };
        let places = [
            "",
            "refs/",
            "refs/tags/",
            "refs/heads/",
            "refs/remotes/",
            "refs/remotes/origin/",
        ];
        let named = places
            .iter()
            .find_map(|place| self.follow(&format!("{place}{name}")));
        let mut id = match named {
            Some(id) => id.clone(),
            None if name.len() < 4 => return None,
            None => objects.complete(name, self.tips().next()?.size())?,
        };
        while let Some((sign, rest)) = steps.split_at_checked(1) {
            steps = rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let number = rest[..rest.len() - steps.len()].parse().unwrap_or(1_u16);
            let (generations, parent) = match sign {
                "~" => (number, 0),
                "^" => (number.min(1), number.saturating_sub(1)),
                _ => return None,
            };
            for _ in 0..generations {
                id = objects
                    .commit(&id)?
                    .parents
                    .get(usize::from(parent))?
                    .clone();
            }
        }
        Some(id)
    }

    /// The branches and tags, also those of remotes.
    pub fn shared(&self) -> impl Iterator<Item = (&str, &ObjectId)> {
        let names = self
            .0
            .keys()
            .filter(|name| name.starts_with("refs/") && *name != "refs/stash");
        names.filter_map(|name| Some((name.as_str(), self.follow(name)?)))
    }

    /// The full name of the present branch, or `HEAD` if there is none.
    pub fn named_by_head(&self) -> Option<&str> {
        Some(match self.0.get("HEAD")? {
            Target::Reference(branch) => branch,
            Target::Object(_) => "HEAD",
        })
    }

    /// The object that the reference with this full name leads to.
    pub fn follow<'a>(&'a self, name: &str) -> Option<&'a ObjectId> {
        let mut target = self.0.get(name)?;
        for _ in 0..MOST_LINKS {
            match target {
                Target::Object(id) => return Some(id),
                Target::Reference(other) => target = self.0.get(other)?,
            }
        }
        None
    }

    /// `text` starts with an id, or with `ref: ` and a name.
    fn set(&mut self, name: &str, text: &str) {
        let mut words = text.split_ascii_whitespace();
        let target = match words.next() {
            Some("ref:") => words
                .next()
                .map(|other| Target::Reference(other.to_owned())),
            word => word
                .and_then(|word| ObjectId::from_hex(word.as_bytes()))
                .map(Target::Object),
        };
        self.0
            .extend(target.map(|target| (name.to_owned(), target)));
    }

    /// A reftable starts with blocks of references. Each has a type, a length, records, and at its
    /// end a table of three-byte offsets with their count. The first includes the file's header.
    fn add_table(&mut self, table: &[u8]) -> Option<()> {
        let (header, id_size) = match table.strip_prefix(b"REFT")?.first()? {
            1 => (24, 20),
            _ if table.get(24..28)? == b"sha1" => (28, 20),
            _ => (28, 32),
        };
        let (mut start, mut at) = (0, header);
        while let [b'r', high, middle, low, ..] = *table.get(at..)? {
            let end = start + u32::from_be_bytes([0, high, middle, low]) as usize;
            let (block, count) = table.get(at + 4..end)?.split_last_chunk()?;
            let offsets = 3 * usize::from(u16::from_be_bytes(*count));
            self.add_records(block.get(..block.len().checked_sub(offsets)?)?, id_size)?;
            // Zeros may pad a block.
            start = end + table[end..].iter().position(|byte| *byte != 0)?;
            at = start;
        }
        Some(())
    }

    /// Each record says how much of the previous name it keeps, and what it adds.
    fn add_records(&mut self, mut records: &[u8], id_size: usize) -> Option<()> {
        let mut name = Vec::new();
        while !records.is_empty() && name.len() < 1024 && self.0.len() < 10 * MOST_FILES {
            name.truncate(take_number(&mut records)?);
            let length_and_type = take_number(&mut records)?;
            name.extend_from_slice(records.split_off(..length_and_type >> 3)?);
            let _update = take_number(&mut records)?;
            let name = String::from_utf8_lossy(&name).into_owned();
            match length_and_type & 7 {
                0 => self.0.remove(&name),
                ids @ (1 | 2) => {
                    let id = ObjectId::from_bytes(&records.split_off(..ids * id_size)?[..id_size]);
                    self.0.insert(name, Target::Object(id))
                }
                _ => {
                    let length = take_number(&mut records)?;
                    let other = String::from_utf8_lossy(records.split_off(..length)?);
                    self.0.insert(name, Target::Reference(other.into_owned()))
                }
            };
        }
        Some(())
    }
}
