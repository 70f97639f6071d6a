//! Keeps a noisy run's log small, by counting what it would otherwise list again and again.
//!
//! - A request that has been listed several times in short succession is counted from then on.
//! - Where many files have been made and soon removed, the records of a new file are held back. If
//!   the file goes within a second they are counted, and otherwise they are listed.
//!
//! So each file that is older than the run or outlives a moment, each different denial and each
//! answer of a person has a record of its own.

mod counts;
mod held;
mod key;
mod recent;

use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;

use self::counts::Counts;
use self::held::Held;
use self::key::{Key, Keys};
use self::recent::Recent;
use super::chain::Chain;
use super::record::{Decided, Record};
use crate::gateway::{By, Decision};
use crate::inspect::Level;
use crate::request::{Edit, Op, Request};

/// How often the same thing is listed before it is counted: a change to a file,
const LISTED_EDITS: u32 = 10;
/// anything else with nothing against it,
const LISTED_QUIET: u32 = 100;
/// and a denial, or a command that an inspector had something against.
const LISTED_SERIOUS: u32 = 1000;
/// How many short-lived files of a directory are listed.
const LISTED_SHORT_LIVED: u32 = 100;
/// Past this many counts, short-lived files are counted by directory, whatever their names.
const MOST_SHAPES: usize = 32;

#[derive(Default)]
pub struct Repeats {
    keys: Keys,
    requests: Recent,
    new_files: Recent,
    /// By directory.
    short_lived: Recent,
    held: Held,
    counts: Counts,
}

impl Repeats {
    /// Counts `decided` if it is a repeat, and says whether it was.
    pub fn count(&mut self, decided: &Decided) -> bool {
        let Decided {
            request, verdict, ..
        } = decided;
        if verdict.asked && matches!(verdict.by, By::User | By::Timeout) {
            return false;
        }
        let is_serious = verdict.findings.iter().any(|it| it.level > Level::Allow);
        let listed = match request {
            _ if verdict.decision != Decision::Allow => LISTED_SERIOUS,
            Request::Edit(_) => LISTED_EDITS,
            Request::Shell(_) if is_serious => LISTED_SERIOUS,
            _ => LISTED_QUIET,
        };
        let key = self.keys.of_request(request, verdict);
        let is_repeat = self.requests.add(key) > listed;
        if is_repeat {
            self.counts.add(key, decided.time, || decided.record());
        }
        is_repeat
    }

    /// As [`Self::count`], for the `record` of a note.
    pub fn count_note(&mut self, id: &str, text: &str, record: &Record) -> bool {
        let key = self.keys.of_note(id, text);
        let is_repeat = self.requests.add(key) > LISTED_QUIET;
        if is_repeat {
            self.counts.add(key, Timestamp::now(), || record.clone());
        }
        is_repeat
    }

    /// Lists, counts or holds a request that was allowed without a question.
    pub fn add(&mut self, decided: Decided, chain: &mut Chain) {
        let Request::Edit(edit) = &decided.request else {
            return self.list([decided], chain);
        };
        let path = self.keys.of_path(&edit.file.path);
        if let Some(source) = &edit.source {
            let from = self.keys.of_path(&source.path);
            return self.add_move(decided, from, path, chain);
        }
        let is_removal = edit.op == Edit::removing(edit.file.clone()).op;
        if is_removal {
            self.note_gone(path, edit);
        }
        if is_removal && self.held.has(path) {
            let records = self.held.take(path);
            self.count_short_lived(records.into_iter().chain([decided]));
        } else if self.held.has(path) || self.is_likely_short_lived(path, edit) {
            self.held.add(path, vec![decided]);
        } else {
            self.list([decided], chain);
        }
    }

    fn add_move(&mut self, decided: Decided, from: Key, to: Key, chain: &mut Chain) {
        let Request::Edit(edit) = &decided.request else {
            return;
        };
        let is_rename = edit.op == Op::Rename;
        let is_tree = edit.source.as_ref().is_some_and(|it| it.is_directory());
        if is_rename {
            self.note_gone(from, edit);
        }
        // Through its new name, a file that is not held could be changed without a record.
        if !self.held.has(from) || is_tree || edit.op == Op::Exchange {
            if is_tree {
                self.list_held(chain);
            }
            let earlier = [self.held.take(from), self.held.take(to)];
            return self.list(earlier.into_iter().flatten().chain([decided]), chain);
        }
        if edit.file.found.is_none() {
            let mut records = if is_rename {
                self.held.take(from)
            } else {
                Vec::new()
            };
            records.push(decided);
            return self.held.add(to, records);
        }
        let save = self.keys.of_save(edit, &decided.verdict);
        let earlier = [self.held.take(to), self.held.take(from)];
        let [replaced, temporary] = earlier;
        self.list(replaced, chain);
        if is_rename && self.requests.add(save) > LISTED_EDITS {
            self.count_short_lived(temporary);
            self.counts.add(save, decided.time, || decided.record());
        } else {
            self.list(temporary.into_iter().chain([decided]), chain);
        }
    }

    /// Notes a file that `edit` makes, and says whether many like it were soon gone.
    fn is_likely_short_lived(&mut self, path: Key, edit: &Edit) -> bool {
        if edit.file.found.is_some() {
            return false;
        }
        self.new_files.add(path);
        let directory = self.keys.of_directory(&edit.file.path);
        self.short_lived.get(directory) >= LISTED_SHORT_LIVED
            || edit.file.path.parent().is_some_and(|it| self.is_held(it))
    }

    fn is_held(&self, path: &Path) -> bool {
        self.held.has(self.keys.of_path(path))
    }

    /// `edit` removes or renames the file at `path`.
    fn note_gone(&mut self, path: Key, edit: &Edit) {
        if self.new_files.get(path) > 0 {
            let file = edit.source.as_ref().unwrap_or(&edit.file);
            self.short_lived.add(self.keys.of_directory(&file.path));
        }
    }

    fn count_short_lived(&mut self, records: impl IntoIterator<Item = Decided>) {
        for decided in records {
            let Request::Edit(edit) = &decided.request else {
                continue;
            };
            let path = &edit.file.path;
            let mut key = self.keys.of_short_lived(edit, path, &decided.verdict);
            if !self.counts.fits(key, MOST_SHAPES) {
                let mut above = path.ancestors().skip(1);
                let directory = above.find(|it| !self.is_held(it)).unwrap_or(path);
                key = self.keys.of_short_lived(edit, directory, &decided.verdict);
            }
            self.counts.add(key, decided.time, || decided.record());
        }
    }

    fn list(&mut self, records: impl IntoIterator<Item = Decided>, chain: &mut Chain) {
        for decided in records {
            if !self.count(&decided) {
                chain.append(&decided.record(), decided.time, false);
            }
        }
    }

    fn list_held(&mut self, chain: &mut Chain) {
        while let Some(records) = self.held.take_oldest() {
            self.list(records, chain);
        }
    }

    /// When [`Self::write_due`] has work next.
    pub fn due(&self) -> Option<Instant> {
        self.held.due().into_iter().chain(self.counts.due()).min()
    }

    pub fn write_due(&mut self, chain: &mut Chain) {
        let now = Instant::now();
        while self.held.due().is_some_and(|due| due <= now) {
            let records = self.held.take_oldest();
            self.list(records.into_iter().flatten(), chain);
        }
        if self.counts.due().is_some_and(|due| due <= now) {
            self.counts.write(chain);
        }
    }

    pub fn write_all(&mut self, chain: &mut Chain) {
        self.list_held(chain);
        self.counts.write(chain);
    }
}
