//! Gathers the rules that the requests of a run needed.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::path::Path;

use anyhow::Context as _;
use clap::ValueEnum;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::paths::{Paths, Use};
use super::requests::Requests;
use crate::audit::Entry;
use crate::gateway::{Decision, Gateway, Verdict};
use crate::inspect::{self, Context, Level};
use crate::policy::{Mode, Options, Policy, Profile, Rule};
use crate::request::{
    Command, Destination, Edit, File, FileId, Found, Kind, Nobody, Op, Request, Stage, Tool,
};
use crate::workspace::Workspace;
use crate::{secrets, text};

/// Stands for a masked secret while a command is judged, and becomes a wildcard in its rule.
const SECRET: &str = "GUARDxMASKEDxSECRET";

/// What a run needed.
pub struct Needs {
    context: Context,
    pub gateway: Gateway,
    rules: BTreeSet<String>,
    /// The verdicts on the commands that need a rule.
    commands: Vec<Verdict>,
    /// For each command that was run, whether there was never anything against it.
    ran_quietly: FxHashMap<u64, bool>,
    edits: Paths,
    reads: Paths,
    /// Those without a port come last: a rule for the host and a port covers the lookup too.
    lookups: Vec<(String, String)>,
    hosts: FxHashSet<String>,
    requests: Requests,
    /// The rules for connections that carried more than requests that guard has judged.
    whole: FxHashSet<String>,
    /// What no rule can allow.
    pub beyond_rules: BTreeSet<String>,
}

impl Needs {
    /// The user's own layers and answers are left out, so that the policy also works on another
    /// machine.
    pub fn new(first: &Entry, here: &Workspace) -> anyhow::Result<Self> {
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
        Profile::load_own(here)?;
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
            requests: Requests::default(),
            whole: FxHashSet::default(),
            beyond_rules: BTreeSet::new(),
        })
    }

    pub fn judge(&self, request: &Request) -> Verdict {
        let cwd = if let Request::Shell(command) = request {
            &command.cwd
        } else {
            &self.context.workspace.cwd
        };
        self.gateway.judge(request, &Nobody { cwd: cwd.clone() })
    }

    pub fn add(&mut self, request: Request, entry: &Entry) {
        if entry
            .serious_findings()
            .any(|found| !inspect::is_guards_own(&found.inspector))
            && entry.asked
        {
            self.beyond_rules
                .insert(format!("{request} ({})", entry.reason));
        }
        let workspace = &self.context.workspace;
        if let Request::Egress(Destination::Internet(peer)) = &request {
            if let Some(http) = peer.traffic.http() {
                return self.requests.add(peer, http, workspace);
            } else if entry.asked || entry.input.opaque {
                self.whole
                    .insert(Rule::exactly(&request, workspace).to_string());
            }
        }
        let narrowed = entry
            .beneficiary
            .as_ref()
            .filter(|_| !matches!(request, Request::Edit(_)));
        let rule =
            narrowed.and_then(|who| Rule::exactly(&request, workspace).only_by(who, workspace));
        if let Some(rule) = rule {
            return self.add_rule(request, rule.to_string());
        }
        match request {
            Request::Shell(command) => self.add_command(command, entry),
            Request::Edit(edit) => self.add_edit(edit, entry),
            Request::Container(_) => {
                let (parts, workspace) = (self.judge(&request).subjects, &self.context.workspace);
                let rules = parts.iter().map(|part| Rule::exactly(part, workspace));
                self.rules.extend(rules.map(|rule| rule.to_string()));
            }
            Request::Read(file) => self.reads.add(&file.path, Use::Exact),
            _ if !entry.is_serious()
                && entry.input.protocol != "listen"
                && self.judge(&request).decision == Decision::Allow => {}
            _ => {
                let rule = Rule::exactly(&request, &self.context.workspace).to_string();
                self.add_rule(request, rule);
            }
        }
    }

    fn add_rule(&mut self, request: Request, rule: String) {
        if let Request::Egress(Destination::Internet(peer)) = request {
            if peer.port.is_none() {
                return self.lookups.push((peer.host.unwrap_or_default(), rule));
            }
            self.hosts.extend(peer.host);
        }
        self.rules.insert(rule);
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
        let target = if is_new {
            file.clone()
        } else {
            existing(&file.path)
        };
        let source_op = if op == Op::Link {
            Op::Write
        } else {
            Op::Unlink
        };
        let mut ends = vec![Edit::new(op, target)];
        ends.extend(
            source
                .iter()
                .map(|source| Edit::new(source_op, existing(&source.path))),
        );
        let mut needed: Vec<_> = ends
            .iter()
            .map(|end| (end, self.judge(&Request::Edit(end.clone()))))
            .collect();
        needed.retain(|(_, verdict)| verdict.decision != Decision::Allow);
        let is_grave = entry.findings.iter().any(|it| it.level == Level::Confirm);
        if needed.is_empty() && entry.is_serious() {
            match &source {
                Some(source) if self.context.places.is_credential(&source.path) => {
                    self.reads.add(&source.path, Use::Exact)
                }
                _ => self
                    .edits
                    .add(&file.path, if is_grave { Use::Exact } else { Use::Changed }),
            }
        }
        for (end, verdict) in needed {
            let is_source = end.file.path != file.path;
            let usage = match op {
                Op::Rename | Op::Exchange if entry.input.directory => Use::MovedTree,
                _ if is_grave
                    && verdict
                        .findings
                        .iter()
                        .any(|found| found.level == Level::Confirm) =>
                {
                    Use::Exact
                }
                Op::Rename if is_source => Use::RenamedTo(file.path.clone()),
                Op::Mkdir => Use::MadeDirectory,
                Op::Create => Use::Made,
                _ => Use::Changed,
            };
            self.edits.add(&end.file.path, usage);
        }
    }

    pub fn policy(mut self, first: &Entry) -> String {
        self.add_rules_for_commands();
        let workspace = &self.context.workspace;
        let mode = self.gateway.mode();
        for (host, rule) in self.lookups {
            if !self.hosts.contains(&host) {
                self.rules.insert(rule);
            }
        }
        self.rules
            .retain(|rule| self.whole.contains(rule) || !self.requests.replace(rule));
        self.rules.extend(self.requests.rules(workspace));
        self.rules.extend(self.edits.rules(Tool::Edit, workspace));
        self.rules.extend(self.reads.rules(Tool::Read, workspace));
        let mut policy = format!(
            "# What run {} needed beyond guard's defaults. Read it before you use it.\n",
            text::show(&first.run)
        );
        if mode != Mode::default() {
            policy += &format!("mode = \"{mode}\"\n");
        }
        policy.push_str("\n[rules]\nallow = [\n");
        for rule in self
            .rules
            .iter()
            .filter(|rule| Rule::parse(rule, workspace).is_ok())
        {
            policy += &format!("  {},\n", text::toml_string(rule));
        }
        policy + "]\n"
    }

    pub fn note_exec(&mut self, entry: &Entry, is_notable: bool) {
        *self
            .ran_quietly
            .entry(digest(&entry.input.argv))
            .or_insert(true) &= !is_notable;
    }

    fn add_command(&mut self, mut command: Command, entry: &Entry) {
        for word in &mut command.argv {
            *word = word.to_string_lossy().replace(secrets::MASK, SECRET).into();
        }
        let recorded: Vec<_> = entry.serious_findings().map(|found| &*found.id).collect();
        let has = |verdict: &Verdict, id: &str| verdict.findings.iter().any(|found| found.id == id);
        let mut verdict = self.judge(&Request::Shell(command.clone()));
        // What it removed is gone by now, so judge it as `guard check` does, which takes operands
        // to exist.
        if !recorded.iter().all(|id| has(&verdict, id)) {
            verdict = self.judge(&Request::Shell(Command {
                stage: Stage::Check,
                ..command
            }));
        }
        // Files have records of their own, and a part that was harmless then may not look so now.
        let was_an_issue = |part: &Request| {
            let own = self.judge(part);
            let is_serious = own.findings.iter().any(|found| found.level > Level::Allow);
            !matches!(part, Request::Edit(_) | Request::Read(_))
                && (!is_serious || recorded.iter().any(|id| has(&own, id)))
        };
        verdict.subjects.retain(was_an_issue);
        if verdict.decision == Decision::Allow || verdict.subjects.is_empty() {
            return;
        }
        self.commands.push(verdict);
    }

    /// A part of a script that later ran with nothing against it, as `rm -r` of what the run made
    /// does, needs no rule.
    fn add_rules_for_commands(&mut self) {
        for mut verdict in std::mem::take(&mut self.commands) {
            let is_harmless = |part: &Request| matches!(part, Request::Shell(part) if self.ran_quietly.get(&digest(&part.argv)) == Some(&true));
            verdict.subjects.retain(|part| !is_harmless(part));
            if !verdict.subjects.is_empty() {
                self.rules.extend(
                    self.gateway
                        .remedy(&verdict)
                        .rules
                        .iter()
                        .map(secrets_as_wildcards),
                );
            }
        }
    }
}

/// Within quotes a star would stand for itself.
fn secrets_as_wildcards(rule: &Rule) -> String {
    let rule = rule.to_string();
    let pieces = rule.split('\'').zip(["*", "'*'"].iter().cycle());
    Vec::from_iter(pieces.map(|(piece, star)| piece.replace(SECRET, star))).join("'")
}

fn digest(argv: &[impl AsRef<OsStr>]) -> u64 {
    FxBuildHasher.hash_one(argv.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}
