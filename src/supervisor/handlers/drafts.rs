//! A copy of a repository writes git's settings in place, where guard could not judge them beforehand. So the file is
//! made empty, and the copier writes to a draft without a name. Once that is closed, and before the run's next call,
//! guard judges what it holds and fills the file.

use std::fs::{File, FileTimes};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::substitute::LARGEST;
use crate::command::catalogue::COPIERS;
use crate::gateway::Decision;
use crate::inspect::Place;
use crate::request::{self, Caller, Edit, Nobody, Op, Request};
use crate::session::Session;
use crate::supervisor::call::Call;
use crate::supervisor::path::resolved::{self, Resolved};
use crate::sys::{fs, procfs};

/// While this many are open, a further file is judged like any that is written in place.
const MOST_DRAFTS: usize = 16;

#[derive(Default)]
pub struct Drafts {
    any: AtomicBool,
    open: Mutex<Vec<Draft>>,
}

struct Draft {
    /// The copier's own descriptor holds a lock on it, which ends when that is closed.
    written: File,
    target: File,
    copier: u32,
}

impl Drafts {
    /// If the caller copies settings into a directory that the run made, a draft for the new `file`.
    pub fn blank_for(&self, call: &Call, file: &Resolved) -> Option<File> {
        let (context, (directory, name)) = (&call.supervisor.session.context, file.entry().ok()?);
        let is_wanted = name.starts_with(b"config")
            && context.places.is_judged_by_content(&file.path)
            && context.places.of(&file.file()) == Place::Workspace
            && context
                .workspace
                .created
                .contains(resolved::found(&fs::stat(directory).ok()?).id)
            && COPIERS.holds(call.lineage().first()?.name.as_bytes())
            && self.open.lock().len() < MOST_DRAFTS;
        let make = || {
            call.creating(|| fs::open(directory, ".", libc::O_TMPFILE | libc::O_RDWR, 0o600, 0))
                .ok()
        };
        is_wanted
            .then(make)?
            .map(File::from)
            .filter(|blank| blank.try_lock().is_ok())
    }

    /// Returns the descriptor that the caller gets in place of `target`.
    pub fn begin(&self, call: &Call, blank: File, target: OwnedFd) -> nix::Result<OwnedFd> {
        let (written, target) = (
            File::from(procfs::reopen(&blank, libc::O_RDONLY, 0)?),
            File::from(target),
        );
        target
            .metadata()
            .and_then(|made| blank.set_permissions(made.permissions()))
            .map_err(|_| Errno::EIO)?;
        let mut open = self.open.lock();
        open.push(Draft {
            written,
            target,
            copier: call.pid(),
        });
        self.any.store(true, SeqCst);
        Ok(blank.into())
    }

    /// Decides on the drafts that have been closed. A copier learns of a refusal by the failure of its next call.
    pub fn settle(&self, call: &Call) -> nix::Result<()> {
        while self.any.load(SeqCst) {
            // Other calls wait for this lock, so none of them finds the file still empty.
            let mut open = self.open.lock();
            self.any.store(!open.is_empty(), SeqCst);
            let Some(closed) = open
                .iter()
                .position(|draft| draft.written.try_lock().is_ok())
            else {
                break;
            };
            let draft = open.swap_remove(closed);
            let Ok(request) = draft.request() else {
                continue;
            };
            let verdict = call.judge(&request);
            // A question must not hold up the rest of the run.
            let _held = (verdict.decision == Decision::Allow).then_some(open);
            // The verdict is on the draft, so it holds even if this caller has died.
            let settled = call.supervisor.session.settle(&request, verdict, call);
            let filled = settled
                .map_err(|denial| call.deny(denial, Errno::EACCES))
                .and_then(|()| draft.fill(&request).map_err(|_| Errno::EIO));
            if filled.is_err() && draft.copier == call.pid() {
                return filled;
            }
            call.denial_line.take();
        }
        Ok(())
    }

    /// Decides on what the run's last process has left, with nobody to wait for an answer.
    pub fn finish(&self, session: &Session) {
        for draft in self.open.lock().drain(..) {
            let (Ok(request), nobody) = (
                draft.request(),
                Nobody {
                    cwd: session.context.workspace.cwd.clone(),
                },
            ) else {
                continue;
            };
            let verdict = session.judge(&request, &nobody);
            if verdict.decision == Decision::Ask {
                session.refuse(&request, "draft.unanswered", &verdict.reason, &nobody);
            } else if session.settle(&request, verdict, &nobody).is_ok()
                && let Err(error) = draft.fill(&request)
            {
                session
                    .records
                    .summary
                    .warn(&format!("could not {request}: {error}"));
            }
        }
    }
}

impl Draft {
    fn request(&self) -> io::Result<Request> {
        let mut content = Vec::new();
        (&self.written).take(LARGEST).read_to_end(&mut content)?;
        let found = Some(resolved::found(&fs::stat(&self.target)?));
        let file = request::File {
            path: procfs::name_of(&self.target)?.into(),
            found,
        };
        Ok(Request::Edit(Edit {
            content: Some(content),
            ..Edit::new(Op::Write, file)
        }))
    }

    /// Writes the judged bytes, with the owner, mode and times that the copier gave the draft.
    fn fill(&self, request: &Request) -> io::Result<()> {
        let Request::Edit(Edit {
            content: Some(content),
            ..
        }) = request
        else {
            return Ok(());
        };
        let like = self.written.metadata()?;
        self.target.set_len(0)?;
        (&self.target).write_all(content)?;
        let _ = fchown(&self.target, Some(like.uid()), Some(like.gid()));
        self.target.set_permissions(like.permissions())?;
        self.target.set_times(
            FileTimes::new()
                .set_accessed(like.accessed()?)
                .set_modified(like.modified()?),
        )
    }
}
