//! The one place where reads are judged.

use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;

use super::{copy, draft, substitute};
use crate::request::{File, Request};
use crate::session::{Operation, Substitute};
use crate::supervisor::call::Call;
use crate::supervisor::path::Resolved;
use crate::supervisor::serve::{Error, Result};

/// The file that a caller wants to read.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// With its size.
    Opened(&'a OwnedFd, u64),
    Resolved(&'a Resolved),
}

/// A read that may go ahead.
pub struct Allowed {
    request: Option<Request>,
    /// What the caller gets in the place of the file's content.
    pub copy: Option<Vec<u8>>,
}

impl Allowed {
    /// The descriptor for the caller. `real` is the file as the caller would open it, with `flags`.
    pub fn hand_over(self, call: &Call, real: Result<OwnedFd>, flags: i32) -> Result<OwnedFd> {
        let opened = match &self.copy {
            Some(content) => real.and_then(|real| copy::open(call, real, content, flags)),
            None => real,
        };
        match &self.request {
            Some(request) => call.completed(request, opened),
            None => opened,
        }
    }
}

/// Has the reading of `file` decided. `foresee` fails as the open would if it were allowed.
pub fn judge(
    call: &Call,
    file: File,
    source: Source,
    foresee: &dyn Fn() -> Result<()>,
) -> Result<Allowed> {
    let mut allowed = Allowed {
        request: None,
        copy: None,
    };
    if !call.features.watch_reads {
        return Ok(allowed);
    }
    match source {
        Source::Opened(fd, size) => call.door.before_read(&file, size, Some(fd.as_fd())),
        Source::Resolved(resolved) => {
            let size = resolved.stat.map_or(0, |stat| stat.size);
            call.door.before_read(&file, size, None);
        }
    }
    let operation = Reading {
        call,
        source,
        foresee,
        was_locked: call.pending.holds_lock(),
    };
    let request = allowed.request.insert(Request::Read(file));
    if let Some(Substitute::Copy { bytes, line }) = call.decide_for(request, &operation)? {
        line.inspect(|line| draft::tell(call, line));
        allowed.copy = Some(bytes);
    }
    if operation.will_retry() {
        Err(Error::Stale)
    } else {
        Ok(allowed)
    }
}

struct Reading<'a> {
    call: &'a Call<'a>,
    source: Source<'a>,
    foresee: &'a dyn Fn() -> Result<()>,
    /// The same open also writes, so its path must stay locked.
    was_locked: bool,
}

impl Operation for Reading<'_> {
    fn natural_result(&self) -> Option<Errno> {
        self.call.natural_result((self.foresee)())
    }

    fn has_content(&self) -> bool {
        true
    }

    fn content(&self) -> Option<Vec<u8>> {
        match self.source {
            Source::Opened(fd, _) => substitute::read_opened(fd),
            Source::Resolved(resolved) => substitute::read(self.call, resolved),
        }
    }

    fn will_retry(&self) -> bool {
        self.was_locked && !self.call.pending.holds_lock()
    }
}
