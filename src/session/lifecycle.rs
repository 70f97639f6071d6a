//! The start and the end of a run.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::editor::{self, Followers};
use super::records::Records;
use super::secret_hosts::SecretHosts;
use super::untold::Untold;
use crate::approval::{self, Approver, AskVia};
use crate::audit::report::Reports;
use crate::audit::{Ending, Log, Run, Summary};
use crate::command::{catalogue, shell};
use crate::debug;
use crate::gateway::Gateway;
use crate::hooks::Hooks;
use crate::inspect::secret_files;
use crate::inspect::{AdversaryInspector, Context, Inspector};
use crate::model::{self, Classifier, Failures};
use crate::policy::{self, Policy, Profile};
use crate::request::{Command, Nobody, Request, Stage};
use crate::text;
use crate::undo::Journal;
use crate::wire::rewriter::Rewriting;
use crate::wire::tls::trust::Trust;
use crate::workspace::{Workspace, resolve};

pub struct Session {
    pub context: Context,
    pub approver: Approver,
    pub records: Arc<Records>,
    pub wire: Arc<Rewriting>,
    pub trust: Arc<Trust>,
    pub(super) gateway: Arc<Gateway>,
    pub(super) journal: Arc<Journal>,
    pub(super) hooks: Option<Arc<Hooks>>,
    /// The process and the line of the latest refused exec.
    pub(super) refused_exec: Mutex<(u32, Option<String>)>,
    secret_hosts: Arc<SecretHosts>,
    pub(super) untold: Untold,
    run: Run,
    reports: Reports,
    quiet: bool,
}

/// The options of `guard run`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Settings {
    /// The mode, policies, rules and workspace.
    #[command(flatten)]
    pub policy: policy::Options,
    /// Where questions go: auto is the editor or the terminal if there is one, and none denies
    #[arg(long, value_name = "WHERE", default_value = "auto")]
    pub ask_via: AskVia,
    /// Deny a question that waits this long [default: no limit on a terminal or in an editor, 300 on the socket]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub ask_timeout: Option<Duration>,
    /// Write a copy of the audit log here
    #[arg(long, value_name = "FILE")]
    pub audit: Option<PathBuf>,
    /// Write a summary of the run, as .json, .md or .html
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// What the agent was asked to do, as context for the adversary inspector
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Print no closing summary
    #[arg(long)]
    pub quiet: bool,
    /// Whether guard starts again in the project of an editor's first session. Only the command
    /// line can.
    #[doc(hidden)]
    #[arg(skip = true)]
    pub follows_editor: bool,
    /// The descriptor in which the run before has then left the conversation.
    #[doc(hidden)]
    #[arg(long, hide = true)]
    pub handover: Option<RawFd>,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.0..=YEAR).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| anyhow::anyhow!("expected a number of seconds, up to a year"))
}

impl approval::History for Journal {
    fn checkpoint(&self, name: Option<&str>) -> std::io::Result<u32> {
        self.checkpoint(name)
    }

    fn pause(&self) -> std::io::Result<()> {
        self.pause()
    }

    fn resume(&self) {
        self.resume();
    }
}

impl Session {
    /// Sets a run up. Returns the command line to launch, which the agent's profile may have changed.
    pub fn open(
        settings: &Settings,
        argv: &[OsString],
        mut inspectors: Vec<Arc<dyn Inspector>>,
    ) -> anyhow::Result<(Self, Vec<OsString>)> {
        let workspace = Workspace::find(settings.policy.workspace.as_deref())?;
        debug::file().inspect(|file| workspace.protect(file));
        debug::open();
        Profile::load_own(&workspace)?;
        let profile = Profile::of(argv);
        let policy = Policy::load(&settings.policy, &workspace, profile.as_ref())?;
        let (argv, notice) =
            profile.map_or_else(|| (argv.to_vec(), None), |profile| profile.adjust(argv));
        policy.notices.iter().chain(&notice).for_each(text::tell);

        let reports = Reports::prepare(settings.report.as_deref(), &argv, &workspace)?;
        let context = Context::new(workspace, policy);
        let (workspace, policy) = (&context.workspace, &context.policy);
        let run = Run::create(workspace)?;
        let trust = Arc::new(super::trust::create(&run, &context)?);
        let log = Log::create(&run, settings.audit.as_deref(), &argv, workspace, policy)?;
        let records = Arc::new(Records {
            log,
            summary: Summary::default(),
        });
        let (on_failure, on_change) = (records.clone(), records.clone());
        let failures = Failures::new(move |pid, id, text| on_failure.warn(pid, id, text));
        let adversary = AdversaryInspector::load(&context, settings.task.as_deref(), &failures)?;
        if let Some(model) = policy.model.as_ref().filter(|_| adversary.is_some())
            && let Err(why) = model::probe(model)
        {
            let outcome = model.on_failure.outcome();
            text::tell(format_args!(
                "the adversary inspector cannot reach its model ({why:#}); while that lasts, what it would review is {outcome}"
            ));
        }
        let adversary = adversary.map(Arc::new);
        let journal = Arc::new(Journal::new(&run, &context));
        let for_hooks = journal.clone();
        let hooks = Hooks::load(
            &context,
            &run.id,
            &failures,
            Box::new(move |path, work| for_hooks.delegate(path, work)),
        )?;
        inspectors.extend(hooks.clone().map(|hooks| hooks as _));
        inspectors.extend(adversary.clone().map(|adversary| adversary as _));
        let classifier = policy
            .model
            .as_ref()
            .map(|model| Classifier::new(model, workspace, &failures));
        let gateway = Arc::new(Gateway::new(&context, inspectors, classifier));

        let profile = policy.profile.as_ref();
        let has_editor = editor::is_present(settings.ask_via, profile);
        let editor = has_editor.then(|| approval::editor::Settings {
            workspace: workspace.clone(),
            may_hand_over: settings.follows_editor && settings.policy.workspace.is_none(),
            handover: settings.handover,
            extensions: profile.map_or(&[], Profile::acp_extensions),
            session_settings: profile.and_then(Profile::acp_session_settings),
            listener: Box::new(Followers {
                journal: journal.clone(),
                adversary,
                hooks: hooks.clone(),
                records: records.clone(),
            }),
        });
        let approver = approval::Settings {
            editor,
            history: journal.clone(),
            via: settings.ask_via,
            timeout: settings.ask_timeout,
            run: run.id.clone(),
            directory: run.directory.clone(),
            note: Box::new(move |pid, id, text| on_change.note(pid, id, text)),
        };
        let approver = Approver::open(approver, &gateway)?;
        if let Some(hooks) = &hooks {
            hooks.session_started(settings.task.as_deref())?;
        }
        let (quiet, refused_exec) = (settings.quiet, Default::default());
        let wire = Arc::default();
        let secret_hosts = SecretHosts::connect(&context, &records, &wire);
        Ok((
            Self {
                context,
                approver,
                records,
                run,
                gateway,
                journal,
                hooks,
                reports,
                quiet,
                refused_exec,
                untold: Untold::default(),
                trust,
                wire,
                secret_hosts,
            },
            argv,
        ))
    }

    pub(super) fn run_directory(&self) -> &std::path::Path {
        &self.run.directory
    }

    /// Whether opens for reading are judged.
    pub fn watches_reads(&self) -> bool {
        self.context.policy.watch_reads
    }

    /// Loads what judging the launch of `argv` will need, and decides nothing.
    pub fn prepare_for_launch(&self, argv: &[OsString], program: PathBuf) {
        let (workspace, cwd) = (&self.context.workspace, &self.context.workspace.cwd);
        let (executable, invoked_as) = (Some(resolve(&cwd.join(&program))), Some(program));
        let (argv, nobody) = (argv.to_vec(), Nobody { cwd: cwd.clone() });
        let launch = Command {
            argv,
            cwd: cwd.clone(),
            invoked_as,
            executable,
            stage: Stage::Launch,
            ..Command::default()
        };
        for part in shell::unfold(&launch, workspace) {
            if let Request::Shell(command) = part {
                catalogue::destinations(&command, workspace, &nobody);
            }
        }
    }

    /// The agent's process has ended, though others may still run.
    pub fn agent_ended(&self) {
        self.hooks.iter().for_each(|hooks| hooks.stopped());
    }

    /// Every process has ended, so questions are denied from now on.
    pub fn stop_asking(&self) {
        self.approver.close();
    }

    /// No request needs a hook's opinion any more either.
    pub fn stop_waiting(&self) {
        self.stop_asking();
        self.hooks.iter().for_each(|hooks| hooks.catch_up());
    }

    /// Closes the records once every process has ended. `status` is `None` if guard itself failed.
    pub fn close(&self, status: Option<ExitStatus>) -> anyhow::Result<()> {
        self.stop_waiting();
        for warning in secret_files::finish(&self.context) {
            self.records.warn(0, "secret.removed", &warning);
        }
        let totals = self.journal.finish().unwrap_or_else(|error| {
            self.records.warn(
                0,
                "undo.not-closed",
                &format!("the undo data could not be closed: {error}"),
            );
            Default::default()
        });
        self.trust.remove_files();
        let files_changed = totals.files_changed;
        if let Some(text) = self.context.containers.left_running() {
            self.records.warn(0, "container.left-running", &text);
        }
        if let Some(hooks) = &self.hooks {
            hooks.session_ended();
        }
        let logged = self.records.log.finish(status);
        if let Some(status) = status {
            let ending = Ending {
                files_changed,
                quiet: self.quiet,
                changes_not_kept: totals.not_kept,
            };
            self.records.summary.publish(&self.run, &ending);
            self.secret_hosts.explain_failure(status);
            let diff = || super::report_diff::of(&self.run, &self.context);
            self.reports
                .write(&self.run, &self.records.summary, status, &ending, &diff)?;
        }
        logged.map_err(|error| anyhow::anyhow!("the audit log could not be closed: {error}"))
    }
}
