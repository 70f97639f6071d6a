//! The one place where reads are judged.

use nix::errno::Errno;

use crate::request::{File, Request};
use crate::session::Operation;
use crate::supervisor::call::Call;
use crate::supervisor::serve::{Error, Result};

/// Has the reading of `file` decided, and returns the request if there was one. `foresee` fails as
/// the open would if it were allowed.
pub fn judge(call: &Call, file: File, foresee: &dyn Fn() -> Result<()>) -> Result<Option<Request>> {
    let operation = Reading {
        call,
        foresee,
        was_locked: call.pending.holds_lock(),
    };
    let request = call.features.watch_reads.then_some(Request::Read(file));
    if let Some(request) = &request {
        call.decide_for(request, &operation)?;
    }
    if operation.will_retry() {
        Err(Error::Stale)
    } else {
        Ok(request)
    }
}

struct Reading<'a> {
    call: &'a Call<'a>,
    foresee: &'a dyn Fn() -> Result<()>,
    /// The same open also writes, so its path must stay locked.
    was_locked: bool,
}

impl Operation for Reading<'_> {
    fn natural_result(&self) -> Option<Errno> {
        self.call.natural_result((self.foresee)())
    }

    fn will_retry(&self) -> bool {
        self.was_locked && !self.call.pending.holds_lock()
    }
}
