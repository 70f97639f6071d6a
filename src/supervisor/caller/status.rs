//! What guard must know of a caller to make a file for it. Only `/proc` tells, and that is slow.

use std::cell::{Cell, OnceCell};

use nix::errno::Errno;
use nix::sys::resource::Resource;

use super::fd_cache;
use crate::supervisor::call::Call;
use crate::supervisor::scout::Errand;
use crate::sys::process;
use crate::sys::procfs::{self, Fields};

#[derive(Clone, Copy)]
pub struct Maker {
    pub pid: u32,
    pub umask: u32,
    pub has_other_threads: bool,
    /// Its limit on descriptors, if its table has grown to that. Most never do.
    reached_limit: Option<u64>,
}

impl Maker {
    pub fn read(tid: u32) -> nix::Result<Self> {
        Self::from_status(tid, &fd_cache::status(tid)?)
    }

    fn from_status(tid: u32, status: &Fields) -> nix::Result<Self> {
        let limit = process::soft_limit(tid, Resource::RLIMIT_NOFILE);
        Ok(Self {
            pid: status.number("Tgid", 10)? as u32,
            umask: status.number("Umask", 8)? as u32,
            has_other_threads: status.number("Threads", 10)? != 1,
            reached_limit: (status.number("FDSize", 10)? >= limit).then_some(limit),
        })
    }

    /// Whether thread `tid`, which this describes, has no number left for a descriptor.
    pub fn has_no_room(&self, tid: u32) -> bool {
        let is_taken = |fd| procfs::stat_entry(tid, format_args!("fd/{fd}")).is_ok();
        self.reached_limit
            .is_some_and(|limit| (0..limit).rev().all(is_taken))
    }
}

/// How far one call has got in finding its [`Maker`].
#[derive(Default)]
pub struct Inquiry {
    errand: Cell<Option<Errand>>,
    result: OnceCell<nix::Result<Maker>>,
}

impl Inquiry {
    pub fn known(&self) -> Option<Maker> {
        self.result.get()?.ok()
    }
}

impl Call<'_> {
    /// For a call that will probably need [`Self::maker`], as early as can be.
    pub fn expect_to_make(&self) {
        self.inquiry
            .errand
            .set(self.scout().map(|scout| scout.ask_about(self.tid())));
    }

    pub fn maker(&self) -> nix::Result<Maker> {
        let scouted = || self.supervisor.scout.answer_to(self.inquiry.errand.take()?);
        let read = || Maker::from_status(self.tid(), self.status()?);
        *self
            .inquiry
            .result
            .get_or_init(|| scouted().map_or_else(read, Ok))
    }

    /// The kernel picks the descriptor's number first, so a caller that has none left makes and empties no file.
    pub fn check_room_for_descriptor(&self) -> nix::Result<()> {
        if self.maker()?.has_no_room(self.tid()) {
            Err(Errno::EMFILE)
        } else {
            Ok(())
        }
    }
}
