//! The audit log of a live run.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::chain::{Chain, VERSION};
use super::export::Export;
use super::record::{Decided, Record};
use super::signature::Signer;
use super::sink::Sink;
use super::stream::Stream;
use super::writer::Writer;
use super::{Run, prune};
use crate::debug::OrLog;
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::Level;
use crate::policy::{Policy, Records};
use crate::request::json::Form;
use crate::request::{Caller, Edit, Kind, Request};

use crate::workspace::Workspace;

/// How many processes are remembered as parents.
const PROGRAMS_LIMIT: usize = 50_000;

/// The audit log of a live run.
pub struct Log {
    writer: Arc<Writer>,
    /// Where `--audit` leads, if that is no regular file.
    stream: Option<Arc<Stream>>,
    run: Run,
    retention: Records,
    export: Export,
    signer: Option<Signer>,
    /// The processes that have started a program.
    programs: Mutex<FxHashSet<u32>>,
}

impl Log {
    /// Writes the first record. `path` is `--audit`, which gets a copy of the run's own log. Starts
    /// a thread only to export or to sign.
    pub fn create(
        run: &Run,
        path: Option<&Path>,
        argv: &[OsString],
        workspace: &Workspace,
        policy: &Policy,
    ) -> anyhow::Result<Self> {
        // A run that never began is not worth listing.
        let mut chain = open_chain(run, path, workspace).inspect_err(|_| run.discard())?;
        let key = policy.records.signing_key(workspace);
        let signer = key.map(|key| Signer::new(key, run, path, workspace));
        let signer = signer.transpose().inspect_err(|_| run.discard())?;
        let input =
            json!({"argv": Form::Masked.words(argv), "cwd": Form::Masked.text(&workspace.cwd)});
        let details = json!({
            "version": VERSION,
            "guard": env!("CARGO_PKG_VERSION"),
            "policy": policy.hash(),
            "mode": policy.mode,
            "workspace": Form::Masked.text(&workspace.root),
        });
        // This write may block: no call waits for it yet, and a signal still ends guard.
        chain
            .write(
                &Record::event(std::process::id(), "start", input, details),
                None,
            )
            .inspect_err(|_| run.discard())
            .context("cannot write the audit log")?;
        chain.allow_all_of_reserve(false);
        run.reserve().fill().or_log();
        let stream = chain
            .sinks
            .get_mut(1)
            .map_or(Ok(None), Sink::start_stream)?;
        Ok(Self {
            writer: Writer::new(chain),
            stream,
            run: run.clone(),
            retention: policy.records.clone(),
            export: Export::start(run, &policy.records.export)?,
            signer,
            programs: Mutex::default(),
        })
    }

    /// Records a final verdict (`Allow` or `Deny`), unless it allows an ordinary read or a harmless
    /// device. All but an edit or a connection that needed no question, and a repeat, is in the
    /// file when this returns. On an error the request is denied.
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
        let is_behind = self
            .stream
            .as_ref()
            .is_some_and(|stream| stream.is_behind());
        let is_command = matches!(request, Request::Shell(_));
        let mut decided = Decided {
            time: Timestamp::now(),
            pid: caller.pid(),
            parent: is_command.then(|| self.parent_of(caller)).flatten(),
            request: request.clone(),
            verdict: verdict.clone(),
        };
        if can_wait && !is_behind {
            match self.writer.defer(decided) {
                Some(returned) => decided = returned,
                None => return Ok(()),
            }
        }
        let written = self.writer.with_chain(|chain, repeats| {
            if !chain.has_outage() && repeats.count(&decided) {
                chain.tally(verdict);
                return chain.flush().map(|()| None);
            }
            chain.write(&decided.record(), Some(verdict)).map(Some)
        });
        let Some(seq) = written? else {
            return Ok(());
        };
        if is_command {
            self.note_program(&decided);
        }
        // The chain is free again, so a stalled reader holds up only those who wait here.
        let written = self
            .stream
            .as_ref()
            .map_or(Ok(()), |stream| stream.wait(caller));
        written.inspect_err(|_| {
            self.writer
                .with_chain(|chain, _| chain.overrule(seq, verdict))
        })
    }

    /// Records something that is no verdict on a request: a refused route, a failed hook, a change
    /// of mode. It does not wait for the reader of a stream.
    pub fn note(&self, pid: u32, id: &str, text: &str) -> io::Result<()> {
        let record = Record::note(pid, id, text);
        self.writer.with_chain(|chain, repeats| {
            if repeats.count_note(id, text, &record) {
                return chain.flush();
            }
            chain.write(&record, None).map(drop)
        })
    }

    /// Writes the last record, signs and exports the log, and prunes old runs if that is due.
    /// `status` is `None` if guard itself failed.
    pub fn finish(&self, status: Option<ExitStatus>) -> io::Result<()> {
        let mut closed = self.close(status);
        if let (Ok(()), Some(signer)) = (&closed, &self.signer) {
            let signed = signer.sign(&self.run);
            closed = signed.map_err(|error| io::Error::other(format!("{error:#}")));
        }
        self.export
            .finish(&self.run)
            .iter()
            .for_each(crate::text::tell);
        prune::if_due(&self.run, &self.retention);
        self.run.reserve().fill().or_log();
        closed
    }

    /// Only writes the last record.
    pub fn close(&self, status: Option<ExitStatus>) -> io::Result<()> {
        self.writer.stop();
        self.writer.with_chain(|chain, repeats| {
            repeats.write_all(chain);
            chain.close(status)
        })?;
        self.stream.as_ref().map_or(Ok(()), |stream| stream.drain())
    }

    /// The nearest ancestor that has a record of its own: a subshell has none.
    fn parent_of(&self, caller: &dyn Caller) -> Option<u32> {
        let mut parent = Some(caller.parent()).filter(|&parent| parent != std::process::id());
        let has_record = |pid: &u32| self.programs.lock().contains(pid);
        if parent.is_some_and(|parent| !has_record(&parent)) {
            let ancestors = caller.lineage().into_iter().skip(1);
            parent = ancestors.map(|it| it.pid).find(has_record).or(parent);
        }
        parent
    }

    fn note_program(&self, command: &Decided) {
        let mut programs = self.programs.lock();
        if programs.len() >= PROGRAMS_LIMIT {
            programs.clear();
            programs.extend(command.parent);
        }
        programs.insert(command.pid);
    }
}

/// Whether it takes little memory to keep.
fn is_small(edit: &Edit) -> bool {
    let mut ends = edit.source.iter().chain([&edit.file]);
    edit.content.is_none() && ends.all(|end| end.path.as_os_str().len() < libc::PATH_MAX as usize)
}

/// The run's own log comes first, then the copy at `path`.
fn open_chain(run: &Run, path: Option<&Path>, workspace: &Workspace) -> anyhow::Result<Chain> {
    let copy = path
        .map(|path| Sink::copy(path, workspace, run.reserve()))
        .transpose()?;
    let mut sinks = vec![Sink::own(run.log_path(), run.reserve())?];
    sinks.extend(copy);
    Ok(Chain::new(sinks, &run.id))
}
