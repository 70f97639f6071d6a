//! The audit log of a live run.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::chain::{Chain, VERSION, event, note};
use super::record::Fields;
use super::sink::Sink;
use super::writer::Writer;
use super::{Run, prune};
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::Level;
use crate::policy::{Policy, Records};
use crate::request::{Caller, Edit, Kind, Request};
use crate::workspace::Workspace;

/// How many processes are remembered as parents.
const PROGRAMS_LIMIT: usize = 50_000;

/// The audit log of a live run.
pub struct Log {
    writer: Arc<Writer>,
    run: Run,
    retention: Records,
    /// The processes that have started a program.
    programs: Mutex<FxHashSet<u32>>,
}

impl Log {
    /// Writes the first record. `path` is `--audit`, which gets a copy of the run's own log. Starts no thread.
    pub fn create(
        run: &Run,
        path: Option<&Path>,
        argv: &[OsString],
        workspace: &Workspace,
        policy: &Policy,
    ) -> anyhow::Result<Self> {
        // A run that never began is not worth listing.
        Self::begin(run, path, argv, workspace, policy)
            .inspect_err(|_| _ = std::fs::remove_dir_all(&run.directory))
    }

    fn begin(
        run: &Run,
        path: Option<&Path>,
        argv: &[OsString],
        workspace: &Workspace,
        policy: &Policy,
    ) -> anyhow::Result<Self> {
        let copy = path.map(|path| Sink::copy(path, workspace)).transpose()?;
        let sinks = [Sink::own(run.log_path())?]
            .into_iter()
            .chain(copy)
            .collect();
        let mut chain = Chain::new(sinks, &run.id);
        let mut fields = event(std::process::id(), "start", |input| {
            _ = input.argv(argv).path("cwd", &workspace.cwd)
        });
        fields
            .plain("version", VERSION)
            .plain("guard", env!("CARGO_PKG_VERSION"))
            .plain("policy", policy.hash());
        fields
            .plain("mode", policy.mode)
            .path("workspace", &workspace.root);
        chain
            .write(&fields, None)
            .context("cannot write the audit log")?;
        let (writer, retention) = (Writer::new(chain), policy.records.clone());
        Ok(Self {
            writer,
            run: run.clone(),
            retention,
            programs: Mutex::default(),
        })
    }

    /// Records a final verdict (`Allow` or `Deny`), unless it allows an ordinary read or a harmless device. All but an
    /// edit or a connection that needed no question is in the file when this returns. On an error the request is denied.
    pub fn record(
        &self,
        request: &Request,
        verdict: &Verdict,
        caller: &dyn Caller,
    ) -> io::Result<()> {
        let is_allowed = verdict.decision == Decision::Allow;
        let is_quiet = is_allowed
            && !verdict.asked
            && verdict
                .findings
                .iter()
                .all(|found| found.level == Level::Allow);
        let can_wait = match request {
            Request::Read(_) if is_quiet && verdict.by != By::Answer => return Ok(()),
            Request::Edit(edit)
                if is_quiet && matches!(edit.file.kind(), Some(Kind::CharDevice(..))) =>
            {
                return Ok(());
            }
            Request::Edit(edit) => is_allowed && !verdict.asked && is_small(edit),
            Request::Egress(_) => is_allowed && !verdict.asked,
            _ => false,
        };
        if can_wait && self.writer.defer(caller.pid(), request, verdict) {
            return Ok(());
        }
        let mut fields = Fields::new();
        fields.plain("pid", caller.pid());
        if let Request::Shell(_) = request {
            fields.plain("parent", self.parent_of(caller));
        }
        fields.request(request).verdict(request, verdict);
        self.writer
            .with_chain(|chain| chain.write(&fields, Some(verdict)))
    }

    /// Records something that is no verdict on a request: a refused route, a failed hook, a change of mode.
    pub fn note(&self, pid: u32, id: &str, text: &str) -> io::Result<()> {
        self.writer
            .with_chain(|chain| chain.write(&note(pid, id, text), None))
    }

    /// Writes the last record, then prunes old runs if that is due. `status` is `None` if guard itself failed.
    pub fn finish(&self, status: Option<ExitStatus>) -> io::Result<()> {
        let closed = self.close(status);
        prune::if_due(&self.run, &self.retention);
        closed
    }

    /// Only writes the last record.
    pub fn close(&self, status: Option<ExitStatus>) -> io::Result<()> {
        self.writer.stop();
        self.writer.with_chain(|chain| chain.close(status))
    }

    /// The nearest ancestor that has a record of its own: a subshell has none.
    fn parent_of(&self, caller: &dyn Caller) -> Option<u32> {
        let mut parent = Some(caller.parent()).filter(|&parent| parent != std::process::id());
        if parent.is_some_and(|parent| !self.programs.lock().contains(&parent)) {
            let (lineage, programs) = (caller.lineage(), self.programs.lock());
            parent = lineage
                .iter()
                .skip(1)
                .map(|process| process.pid)
                .find(|pid| programs.contains(pid))
                .or(parent);
        }
        let mut programs = self.programs.lock();
        if programs.len() >= PROGRAMS_LIMIT {
            programs.clear();
            programs.extend(parent);
        }
        programs.insert(caller.pid());
        parent
    }
}

/// Whether it takes little memory to keep.
fn is_small(
    Edit {
        file,
        source,
        content,
        ..
    }: &Edit,
) -> bool {
    content.is_none()
        && source
            .iter()
            .chain([file])
            .all(|end| end.path.as_os_str().len() < libc::PATH_MAX as usize)
}
