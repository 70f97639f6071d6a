//! An agent's login, hosts and state are the agent's own, and not those of the commands that it runs.

use std::sync::{Arc, OnceLock};

use crate::inspect::patterns::data::LazyTrie;
use crate::inspect::{Finding, InspectorKind, Level};
use crate::policy::{Profile, Rule};
use crate::request::{Destination, Op, Part, Program, Request, Trust};
use crate::workspace::Workspace;

/// What the known agents own. Nothing is worked out before it is needed.
pub struct Agents {
    workspace: Arc<Workspace>,
    launched: Option<Owned>,
    /// For agents that a command starts.
    all: OnceLock<Vec<Owned>>,
}

struct Owned {
    profile: Profile,
    state: LazyTrie,
    shared_state: LazyTrie,
    credentials: LazyTrie,
    hosts: OnceLock<Vec<Rule>>,
}

impl Agents {
    pub fn new(workspace: &Arc<Workspace>, launched: Option<&Profile>) -> Self {
        Self {
            workspace: workspace.clone(),
            launched: launched.cloned().map(Owned::new),
            all: OnceLock::new(),
        }
    }

    /// Takes from `findings` what does not speak against an agent's use of its own things, and adds
    /// what speaks against a command's use of them.
    pub fn apply<'a>(
        &self,
        request: &Request,
        program: impl Fn() -> &'a Program,
        findings: &mut Vec<Finding>,
    ) {
        let workspace = &self.workspace;
        if findings.iter().any(is_about_ownership)
            && login_answer(program()) == Some(true)
            && self.is_for_started(request, program())
        {
            return findings.retain(|finding| !is_about_ownership(finding));
        }
        let is_edit = matches!(request, Request::Edit(_));
        let launched = self
            .launched
            .as_ref()
            .filter(|_| is_edit || !findings.is_empty());
        let Some(own) = launched.filter(|own| own.includes(request, workspace)) else {
            return;
        };
        let (name, program) = (own.profile.name, program());
        if program.is_agent() {
            // Its state is a free place, and the profile's rules allow its hosts.
            findings.retain(|finding| !finding.id.starts_with("credential."));
        } else if is_edit {
            let has_login =
                login_answer(program) == Some(true) && self.is_for_started(request, program);
            if !has_login && own.keeps_from(program, request, workspace) {
                let finding = Finding::new(
                    Level::Ask,
                    "agent.state",
                    format!("it is {name}'s own state"),
                );
                findings.push(finding.by("edit", InspectorKind::BuiltIn));
            }
        } else {
            let rule = Rule::exactly(request, workspace);
            for finding in findings.iter_mut().filter(|it| is_about_ownership(it)) {
                let why = format!("; only {name} itself has it, unless you allow {rule}");
                finding.reason.to_mut().push_str(&why);
            }
        }
    }

    /// Whether `request` is for the login, a host or the state of the agent that `program` is,
    /// although a command has started it.
    pub fn is_for_started(&self, request: &Request, program: &Program) -> bool {
        let started = self.started(program);
        started.is_some_and(|own| own.includes(request, &self.workspace))
    }

    /// The same, if the user has already said no to that agent's login.
    pub fn is_refused(&self, request: &Request, program: &Program) -> bool {
        login_answer(program) == Some(false) && self.is_for_started(request, program)
    }

    /// Whether `request` is for the login, a host or the state of the launched agent.
    pub fn is_for_launched(&self, request: &Request) -> bool {
        let launched = self.launched.as_ref();
        launched.is_some_and(|own| own.includes(request, &self.workspace))
    }

    fn started(&self, program: &Program) -> Option<&Owned> {
        let name = program.agent.filter(|_| program.part == Part::None)?;
        let first = program.principals().last()?;
        let least = program.trust_as(first)?;
        let is_launched_file = self
            .launched
            .as_ref()
            .is_some_and(|own| own.profile.lies_at(&program.file));
        if least != Trust::Installed && !(least == Trust::Project && is_launched_file) {
            return None;
        }
        let all = self
            .all
            .get_or_init(|| Profile::all().map(Owned::new).collect());
        all.iter().find(|own| own.profile.name == name)
    }
}

fn login_answer(program: &Program) -> Option<bool> {
    let mut principals = program.principals().filter(|it| it.agent == program.agent);
    principals.find_map(|principal| principal.has_login.get().copied())
}

fn is_about_ownership(finding: &Finding) -> bool {
    finding.kind == InspectorKind::BuiltIn
        && finding.level < Level::Deny
        && (finding.id.starts_with("credential.")
            || finding.id == "file.outside"
            || finding.id.starts_with("egress.") && finding.level == Level::Ask)
}

impl Owned {
    fn new(profile: Profile) -> Self {
        Self {
            profile,
            state: LazyTrie::default(),
            shared_state: LazyTrie::default(),
            credentials: LazyTrie::default(),
            hosts: OnceLock::new(),
        }
    }

    fn includes(&self, request: &Request, workspace: &Workspace) -> bool {
        match request {
            Request::Read(file) => {
                let credentials = self.profile.logins();
                self.credentials
                    .get(credentials, workspace)
                    .covers(&file.path)
            }
            Request::Edit(edit) => {
                let state = self.state.get(self.profile.own_state(), workspace);
                let mut leads_there = false;
                if edit.op == Op::Mkdir {
                    state.visit(&edit.file.path, |_| leads_there = true);
                }
                leads_there || state.covers(&edit.file.path)
            }
            Request::Egress(Destination::Internet(_)) => {
                let rules = self.hosts.get_or_init(|| {
                    let texts = self.profile.hosts();
                    texts
                        .filter_map(|text| Rule::parse(&text, workspace).ok())
                        .collect()
                });
                rules.iter().any(|rule| rule.matches(request))
            }
            _ => false,
        }
    }

    /// Whether `request` changes state that is not for `program`, which is not the agent.
    fn keeps_from(&self, program: &Program, request: &Request, workspace: &Workspace) -> bool {
        let Request::Edit(edit) = request else {
            return false;
        };
        let path = &edit.file.path;
        let state = self.state.get(self.profile.own_state(), workspace);
        if !state.covers(path) || workspace.contains(path) {
            return false;
        }
        let mut is_shared = false;
        let shared = self
            .shared_state
            .get(self.profile.shared_state(), workspace);
        // The directories on the way come with it.
        shared.visit(path, |_| is_shared |= edit.op == Op::Mkdir);
        !(is_shared || shared.covers(path) || program.part == Part::Helper)
    }
}
