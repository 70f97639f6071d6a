//! Running a command under guard from another program.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::Arc;

use crate::approval::editor::Handover;
use crate::inspect::{Context, Inspector};
use crate::session::{Session, Settings};
use crate::supervisor;
use crate::sys::inherited::Inherited;

/// A run that has not started yet.
pub struct Guard {
    settings: Settings,
    inspectors: Vec<Arc<dyn Inspector>>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The program's status: 126 if it was refused or could not be run, 127 if it was not found.
    pub status: ExitStatus,
    /// Whether any request was denied.
    pub denied: bool,
}

impl Guard {
    /// `Settings::default()` is a bare `guard run`, with the user's policy files.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            inspectors: Vec::new(),
        }
    }

    /// Adds an inspector to the built-in ones.
    #[must_use]
    pub fn inspector(mut self, inspector: impl Inspector + 'static) -> Self {
        self.inspectors.push(Arc::new(inspector));
        self
    }

    /// Runs a command line until it, and all that it started, has ended.
    ///
    /// Call this once, from the main thread of a process that has no other children. The process becomes the
    /// supervisor: it handles and forwards signals, collects orphans, and stops being dumpable.
    pub fn run(
        self,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> anyhow::Result<Outcome> {
        self.run_to_the_end(command).map(|(outcome, ..)| outcome)
    }

    /// Also returns the run's tables, for a caller that is about to exit and need not free it,
    /// and what the next run needs if the editor's conversation goes on in another workspace.
    pub(crate) fn run_to_the_end(
        self,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> anyhow::Result<(Outcome, Context, Option<Handover>)> {
        let argv: Vec<OsString> = command.into_iter().map(Into::into).collect();
        anyhow::ensure!(!argv.is_empty(), "no program to run");
        supervisor::check_support()?;
        Inherited::get()?;
        let (session, argv) = Session::open(&self.settings, &argv, self.inspectors)?;
        let session = Arc::new(session);
        let status = supervisor::run(&session, &argv);
        let closed = session.close(status.as_ref().ok().copied());
        let status = status?;
        closed.map(|()| {
            (
                Outcome {
                    status,
                    denied: session.records.summary.has_denials(),
                },
                session.context.clone(),
                session.approver.take_handover(),
            )
        })
    }
}
