//! A file that the run has opened for writing, until it has finished with it.
//!
//! Guard traps neither writes nor closes. Inotify reports them in order, though not whose they are,
//! and a lease says whether any writer is left. Since guard counts the run's opens, a close too many
//! or a write after the last close must be somebody else's.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::inotify::{AddWatchFlags, WatchDescriptor};

use crate::sys::backup::is_open_elsewhere;

/// The kernel reports a close just before it stops counting the writer.
const CLOSE_LAG: Duration = Duration::from_millis(50);

pub struct Writing {
    pub file: File,
    /// Where it was opened, and how many names the run had moved by then.
    path: Option<(PathBuf, u64)>,
    pub watch: Option<WatchDescriptor>,
    /// The run's opens that have not been seen to close.
    own: i32,
    /// The opens that are neither the run's for writing nor known to be closed readers.
    unexplained: i32,
    is_modified: bool,
    /// Since when the file has had a writer although the run should have none.
    doubted_since: Option<Instant>,
    /// Somebody else has had it open for writing at the same time.
    has_company: bool,
    /// So its content may hold their writes.
    pub is_shared: bool,
    /// A program outside the run may write it on the run's behalf.
    pub is_delegated: bool,
}

#[derive(PartialEq)]
pub enum Progress {
    Open,
    /// No event will tell, so it has to be looked at again.
    Unclear,
    Finished,
}

impl Writing {
    pub const EVENTS: AddWatchFlags = AddWatchFlags::IN_OPEN
        .union(AddWatchFlags::IN_MODIFY)
        .union(AddWatchFlags::IN_CLOSE);

    pub fn new(file: File, path: Option<(PathBuf, u64)>) -> Self {
        Self {
            file,
            path,
            watch: None,
            own: 1,
            unexplained: 0,
            is_modified: false,
            doubted_since: None,
            has_company: false,
            is_shared: false,
            is_delegated: false,
        }
    }

    pub fn path_unless_moved(&self, moves: u64) -> Option<&Path> {
        let (path, then) = self.path.as_ref()?;
        (*then == moves).then_some(path)
    }

    /// Must come before the events of that open are read.
    pub fn opened_again(&mut self) {
        self.own += 1;
        self.unexplained -= i32::from(self.watch.is_some());
        self.doubted_since = None;
    }

    /// With `is_in_call`, guard itself is changing the file for the run.
    pub fn note(&mut self, event: AddWatchFlags, is_in_call: bool) {
        if self.is_delegated {
            return;
        }
        if event.contains(AddWatchFlags::IN_OPEN) {
            self.unexplained += 1;
        } else if event.contains(AddWatchFlags::IN_CLOSE_NOWRITE) {
            self.unexplained -= 1;
        } else if event.contains(AddWatchFlags::IN_CLOSE_WRITE) {
            self.own -= 1;
            if self.own < 0 && !is_in_call {
                self.note_company();
            }
        } else if event.contains(AddWatchFlags::IN_MODIFY) {
            self.is_modified = true;
            if self.has_company || self.own <= 0 && !is_in_call {
                self.note_company();
            }
        }
    }

    fn note_company(&mut self) {
        self.has_company = true;
        self.is_shared |= self.is_modified;
    }

    /// A checkpoint has kept the content, so earlier writes no longer matter.
    pub fn start_afresh(&mut self) {
        self.is_modified = false;
        self.is_shared = false;
    }

    /// Opens and closes were not counted meanwhile, so a writer that is left is taken for the run.
    pub fn end_delegation(&mut self) {
        self.is_delegated = false;
        self.own = (is_open_elsewhere(&self.file, false) == Some(true)).into();
        self.unexplained = 0;
        self.doubted_since = None;
    }

    pub fn progress(&mut self) -> Progress {
        if self.is_delegated {
            return Progress::Open;
        }
        match is_open_elsewhere(&self.file, false) {
            Some(false) => Progress::Finished,
            None if self.own <= 0 || self.watch.is_none() => Progress::Finished,
            _ if self.watch.is_none() => Progress::Unclear,
            _ if self.own > 0 => Progress::Open,
            _ if self
                .doubted_since
                .get_or_insert_with(Instant::now)
                .elapsed()
                < CLOSE_LAG =>
            {
                Progress::Unclear
            }
            _ => {
                self.note_company();
                Progress::Open
            }
        }
    }

    /// Whether it has a writer that may be the run's last one closing, or may be somebody else.
    pub fn is_in_doubt(&self) -> bool {
        self.own <= 0 && self.doubted_since.is_some() && !self.has_company && !self.is_delegated
    }

    /// The kernel merges equal events that follow each other, so two closes can arrive as one. An
    /// open that nobody holds any more, and that no reader's close explains, gives that away.
    pub fn may_hide_a_writer(&self) -> bool {
        self.unexplained > 0
            && self.is_modified
            && is_open_elsewhere(&self.file, true) == Some(false)
    }

    pub fn has_unexplained_opens(&self) -> bool {
        self.unexplained > 0
    }
}
