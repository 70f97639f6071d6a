//! Turns a run's audit log into a least-privilege policy.
//!
//! The log says which requests needed more than the defaults give. The gateway, with only the defaults, says which
//! part of each it was: the command in a script, or the end of a rename.

mod commands;
mod paths;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context as _, ensure};
use clap::ValueEnum;
use rustc_hash::{FxHashMap, FxHashSet};

use self::paths::Paths;
use crate::audit::{Entry, Reader};
use crate::gateway::{APPROVAL_COVERS_IT, By, Decision, Gateway, Verdict};
use crate::inspect::{self, Context, Level};
use crate::policy::{Mode, Options, Policy, Profile, Rule};
use crate::request::{Destination, Edit, File, FileId, Found, Kind, Nobody, Op, Request, Tool};
use crate::text::{self, counted};
use crate::workspace::Workspace;

pub struct Suggestion {
    /// The text of a policy file.
    pub policy: String,
    /// What it leaves out.
    pub remarks: Vec<String>,
}

/// What a run needed.
struct Needs {
    context: Context,
    gateway: Gateway,
    rules: BTreeSet<String>,
    /// The verdicts on the commands that need a rule.
    commands: Vec<Verdict>,
    /// For each command that was run, whether there was never anything against it.
    ran_quietly: FxHashMap<commands::Digest, bool>,
    edits: Paths,
    reads: Paths,
    /// Those without a port come last: a rule for the host and a port covers the lookup too.
    lookups: Vec<(String, Rule)>,
    hosts: FxHashSet<String>,
    /// What no rule can allow.
    beyond_rules: BTreeSet<String>,
}

impl Suggestion {
    /// With `with_unanswered`, questions that nobody answered count as allowed.
    pub fn from_log(
        log: &mut Reader,
        here: &Workspace,
        with_unanswered: bool,
    ) -> anyhow::Result<Self> {
        ensure!(log.advance()?, "{} holds no record", log.path.display());
        let first = log.entry()?;
        ensure!(
            first.is_event("start"),
            "{}: the log does not start with a run's first record",
            log.position()
        );
        let (mut needs, mut seen, mut unanswered) =
            (Needs::new(&first, here)?, FxHashSet::default(), 0);
        let is_strict = needs.gateway.mode() != Mode::default();
        while log.advance()? {
            let entry = log.entry()?;
            let is_unanswered = entry.is_denied()
                && entry.asked
                && !matches!(entry.by, By::User | By::Answer | By::Withdrawn);
            let is_notable = entry.is_serious()
                || is_strict
                || entry.by == By::Rule && entry.input.protocol == "listen";
            if entry.tool == "shell" {
                needs.note_exec(&entry, is_notable);
            }
            if is_unanswered && !with_unanswered {
                unanswered += 1;
            } else if (is_unanswered || !entry.is_denied())
                && is_notable
                && entry.by != By::Profile
                && !is_covered_by_a_command(&entry)
                && let Some(request) = entry.request()
                && (matches!(request, Request::Edit(_))
                    || seen.insert(blake3::hash(format!("{request:?}").as_bytes())))
            {
                needs.add(request, &entry);
            }
        }
        let mut remarks: Vec<_> = needs
            .beyond_rules
            .iter()
            .take(20)
            .map(|what| format!("no rule can be written for: {what}"))
            .collect();
        if unanswered > 0 {
            remarks.push(format!(
                "left out: {} that nobody answered; --denied allows those too",
                counted(unanswered, "question")
            ));
        }
        Ok(Self {
            policy: needs.policy(&first),
            remarks,
        })
    }
}

/// Whether an allowed command brought the permission with it, as its rule will again.
fn is_covered_by_a_command(entry: &Entry) -> bool {
    let cites_a_command = ["the rule shell(", "the remembered answer shell("]
        .iter()
        .any(|start| entry.reason.starts_with(start));
    entry.tool != "shell"
        && !entry.is_denied()
        && (cites_a_command || entry.reason == APPROVAL_COVERS_IT)
}

impl Needs {
    /// The user's own layers and answers are left out, so that the policy also works on another machine.
    fn new(first: &Entry, here: &Workspace) -> anyhow::Result<Self> {
        let recorded = first
            .workspace
            .as_deref()
            .map(Path::new)
            .filter(|workspace| workspace.is_absolute());
        let workspace = recorded.context("the log's first record names no workspace")?;
        let is_home = here.home.as_deref() == Some(workspace) || workspace.parent().is_none();
        // A log from another machine names a workspace that does not exist here.
        let mut workspace = Workspace::at(
            workspace.to_owned(),
            here.home.as_deref(),
            (workspace.is_dir() && !is_home).then_some(workspace),
        )?;
        workspace.state_dir = here.state_dir.clone();
        let mode = first
            .mode
            .as_deref()
            .and_then(|mode| Mode::from_str(mode, true).ok());
        let mode = mode
            .filter(|mode| matches!(mode, Mode::AllowList | Mode::Manual))
            .unwrap_or_default();
        let argv: Vec<OsString> = first.input.argv.iter().map(Into::into).collect();
        let policy = Policy::load(
            &Options {
                mode: Some(mode),
                ..Options::default()
            },
            &workspace,
            Profile::of(&argv).as_ref(),
        )?;
        let context = Context::new(workspace, policy);
        Ok(Self {
            gateway: Gateway::new(&context, Vec::new(), None),
            context,
            rules: BTreeSet::new(),
            commands: Vec::new(),
            ran_quietly: FxHashMap::default(),
            edits: Paths::default(),
            reads: Paths::default(),
            lookups: Vec::new(),
            hosts: FxHashSet::default(),
            beyond_rules: BTreeSet::new(),
        })
    }

    fn judge(&self, request: &Request) -> Verdict {
        let cwd = if let Request::Shell(command) = request {
            &command.cwd
        } else {
            &self.context.workspace.cwd
        };
        self.gateway.judge(request, &Nobody { cwd: cwd.clone() })
    }

    fn add(&mut self, request: Request, entry: &Entry) {
        if entry
            .findings
            .iter()
            .any(|found| found.level > Level::Allow && !inspect::is_guards_own(&found.inspector))
            && entry.asked
        {
            self.beyond_rules
                .insert(format!("{request} ({})", entry.reason));
        }
        match request {
            Request::Shell(command) => self.add_command(command, entry),
            Request::Edit(edit) => self.add_edit(edit, entry),
            Request::Read(file) => self.reads.add(&file.path, paths::Use::Exact),
            _ if !entry.is_serious()
                && entry.input.protocol != "listen"
                && self.judge(&request).decision == Decision::Allow => {}
            _ => {
                let rule = Rule::exactly(&request, &self.context.workspace);
                match request {
                    Request::Egress(Destination::Internet(peer)) if peer.port.is_none() => {
                        self.lookups.push((peer.host.unwrap_or_default(), rule))
                    }
                    Request::Egress(Destination::Internet(peer)) => {
                        self.hosts.extend(peer.host);
                        self.rules.insert(rule.to_string());
                    }
                    _ => _ = self.rules.insert(rule.to_string()),
                }
            }
        }
    }

    /// Each end of a rename is judged by itself, as a file that is older than the run.
    fn add_edit(
        &mut self,
        Edit {
            op, file, source, ..
        }: Edit,
        entry: &Entry,
    ) {
        let kind = if entry.input.directory {
            Kind::Directory
        } else {
            Kind::Regular
        };
        let existing = |path: &Path| File {
            path: path.to_owned(),
            found: Some(Found {
                kind,
                id: FileId::default(),
            }),
        };
        let is_new = matches!(
            op,
            Op::Create | Op::Mkdir | Op::Symlink | Op::Mknod | Op::Bind | Op::Link
        );
        let mut ends = vec![Edit::new(
            op,
            if is_new {
                file.clone()
            } else {
                existing(&file.path)
            },
        )];
        ends.extend(source.as_ref().map(|source| {
            Edit::new(
                if op == Op::Link {
                    Op::Write
                } else {
                    Op::Unlink
                },
                existing(&source.path),
            )
        }));
        let verdicts: Vec<_> = ends
            .iter()
            .map(|end| self.judge(&Request::Edit(end.clone())))
            .collect();
        let is_explained = verdicts
            .iter()
            .any(|verdict| verdict.decision != Decision::Allow);
        let needed = ends
            .iter()
            .zip(&verdicts)
            .filter(|(_, verdict)| verdict.decision != Decision::Allow);
        let is_grave = entry
            .findings
            .iter()
            .any(|found| found.level == Level::Confirm);
        if !is_explained && entry.is_serious() {
            match &source {
                Some(source) if self.context.places.is_credential(&source.path) => {
                    self.reads.add(&source.path, paths::Use::Exact)
                }
                _ => self.edits.add(
                    &file.path,
                    if is_grave {
                        paths::Use::Exact
                    } else {
                        paths::Use::Changed
                    },
                ),
            }
        }
        for (end, verdict) in needed {
            let is_source = end.file.path != file.path;
            let usage = match op {
                Op::Rename | Op::Exchange if entry.input.directory => paths::Use::MovedTree,
                _ if is_grave
                    && verdict
                        .findings
                        .iter()
                        .any(|found| found.level == Level::Confirm) =>
                {
                    paths::Use::Exact
                }
                Op::Rename if is_source => paths::Use::RenamedTo(file.path.clone()),
                Op::Mkdir => paths::Use::MadeDirectory,
                Op::Create => paths::Use::Made,
                _ => paths::Use::Changed,
            };
            self.edits.add(&end.file.path, usage);
        }
    }

    fn policy(mut self, first: &Entry) -> String {
        self.add_rules_for_commands();
        let (workspace, mode) = (&self.context.workspace, self.gateway.mode());
        self.rules.extend(
            self.lookups
                .iter()
                .filter(|(host, _)| !self.hosts.contains(host))
                .map(|(_, rule)| rule.to_string()),
        );
        self.rules.extend(self.edits.rules(Tool::Edit, workspace));
        self.rules.extend(self.reads.rules(Tool::Read, workspace));
        let mut policy = format!(
            "# What run {} needed beyond guard's defaults. Read it before you use it.\n",
            text::show(&first.run)
        );
        if mode != Mode::default() {
            let _ = writeln!(policy, "mode = \"{mode}\"");
        }
        policy.push_str("\n[rules]\nallow = [\n");
        for rule in self
            .rules
            .iter()
            .filter(|rule| Rule::parse(rule, workspace).is_ok())
        {
            let _ = writeln!(policy, "  {},", text::toml_string(rule));
        }
        policy + "]\n"
    }
}
