//! Files that are written in place but judged by content. The file is made empty, and the caller
//! writes to a draft without a name. Once that is closed, and before the run's next call, guard has
//! the draft judged and fills the file.

use std::fs::{File, FileTimes};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Condvar, Mutex};

use super::serve::{Error, Result};
use crate::debug::OrLog;
use crate::request::{self, Caller, Edit, Found, Op, Request};
use crate::session::{Door, Ruling};
use crate::sys::ids::Pid;
use crate::sys::procfs;

/// A larger file is judged like one whose content is unknown.
pub const LARGEST_CONTENT: u64 = 64 << 20;
/// While this many are open, so is a further one.
const MOST_DRAFTS: usize = 16;

#[derive(Default)]
pub struct Drafts {
    /// Spares every call the lock while there is none.
    any: AtomicBool,
    all: Mutex<Vec<Arc<Draft>>>,
    settled: Condvar,
}

struct Draft {
    /// The writer's own descriptor holds a lock on it, which ends when that is closed.
    written: File,
    target: File,
    found: Found,
    writer: Pid,
    is_being_judged: AtomicBool,
}

impl Drafts {
    pub fn has_room(&self) -> bool {
        self.all.lock().len() < MOST_DRAFTS
    }

    /// `blank` is a locked file without a name. Returns what `writer` gets in place of `target`.
    pub fn begin(&self, writer: Pid, blank: File, target: OwnedFd) -> Result<OwnedFd> {
        let written = procfs::reopen(&blank, libc::O_RDONLY, 0)?.into();
        let target = File::from(target);
        let made = target.metadata()?;
        blank.set_permissions(made.permissions())?;
        let mut all = self.all.lock();
        all.push(Arc::new(Draft {
            written,
            target,
            found: Found::from(&made),
            writer,
            is_being_judged: false.into(),
        }));
        self.any.store(true, SeqCst);
        Ok(blank.into())
    }

    /// Has the closed drafts decided. A writer learns of a denial by the failure of its next call.
    pub fn settle_closed(&self, door: &Door, caller: &dyn Caller) -> Result<()> {
        while let Some(draft) = self.take(|draft| draft.written.try_lock().is_ok()) {
            let result = self.settle(&draft, door);
            if draft.writer.0 == caller.pid() {
                result?;
            }
        }
        Ok(())
    }

    /// Has all that is left decided, once the run has ended.
    pub fn finish(&self, door: &Door) {
        while let Some(draft) = self.take(|_| true) {
            if let Err(Error::Errno(errno)) = self.settle(&draft, door) {
                door.warn(
                    "draft.not-written",
                    &format!(
                        "a file that the run copied was left empty: {}",
                        errno.desc()
                    ),
                );
            }
        }
    }

    /// Waits while a closed draft for `file` is judged, so that nobody finds it still empty.
    pub fn wait_for(&self, file: &request::File, caller: &dyn Caller) {
        let is_awaited = |all: &mut Vec<Arc<Draft>>| {
            all.iter()
                .any(|draft| Some(draft.found) == file.found && draft.is_being_judged.load(SeqCst))
        };
        if self.any.load(SeqCst) && is_awaited(&mut self.all.lock()) {
            caller.will_wait();
            self.settled.wait_while(&mut self.all.lock(), is_awaited);
        }
    }

    fn take(&self, is_ready: impl Fn(&Draft) -> bool) -> Option<Arc<Draft>> {
        let all = self.any.load(SeqCst).then(|| self.all.lock())?;
        all.iter()
            .find(|draft| is_ready(draft) && !draft.is_being_judged.swap(true, SeqCst))
            .cloned()
    }

    fn settle(&self, draft: &Arc<Draft>, door: &Door) -> Result<()> {
        let result = draft.decide_and_fill(door);
        let mut all = self.all.lock();
        all.retain(|other| !Arc::ptr_eq(other, draft));
        self.any.store(!all.is_empty(), SeqCst);
        self.settled.notify_all();
        result
    }
}

impl Draft {
    fn decide_and_fill(&self, door: &Door) -> Result<()> {
        let mut content = Vec::new();
        (&self.written)
            .take(LARGEST_CONTENT)
            .read_to_end(&mut content)?;
        let file = request::File {
            path: procfs::name_of(&self.target)?.into(),
            found: Some(self.found),
        };
        let request = Request::Edit(Edit {
            content: Some(content.clone()),
            ..Edit::new(Op::Write, file)
        });
        // The verdict is on the draft, so it holds even if the caller has died.
        match door.decide(&request, &|| None) {
            Ruling::Deny(denial) => Err(Error::Denied(denial)),
            Ruling::Proceed | Ruling::Substitute(_) => Ok(self.fill(&content)?),
        }
    }

    /// Writes the judged bytes, with the owner, mode and times that the writer gave the draft.
    fn fill(&self, content: &[u8]) -> io::Result<()> {
        let like = self.written.metadata()?;
        self.target.set_len(0)?;
        (&self.target).write_all(content)?;
        fchown(&self.target, Some(like.uid()), Some(like.gid())).or_log();
        self.target.set_permissions(like.permissions())?;
        self.target.set_times(
            FileTimes::new()
                .set_accessed(like.accessed()?)
                .set_modified(like.modified()?),
        )
    }
}
