//! What a question shows, and what is learned from its answer.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::containers::Projects;
use super::evaluate::state::Evaluation;
use super::grants::cover::{Cover, Lifts};
use super::grants::effects::commands_in;
use super::grants::grant::{Authority, Grant, command_of};
use super::intent::answered::{Asking, Outcome};
use super::intent::reach::Reach;
use super::intent::tool::WorkingTool;
use super::scope::{self, Scope, scopes, scopes_for_caller};
use super::{APPROVAL_COVERS_IT, By, Gateway, Verdict, temp_file};
use crate::command::catalogue;
use crate::inspect::{Level, content};
use crate::policy::{List, Profile, Target};
use crate::request::{Caller, Op, Request};

/// How long an answer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    /// For this request
    Once,
    /// Until the run ends
    Run,
    /// In this workspace, until it is forgotten
    Always,
}

/// What a question shows.
#[derive(Clone, Debug)]
pub struct Question {
    /// The request that waits.
    pub request: Request,
    /// Why it is asked, and about which of its parts.
    pub verdict: Verdict,
    /// Narrowest first; never empty.
    pub scopes: Vec<Scope>,
    /// What else a yes covers, in words: "connect to github.com:22".
    pub covers: Vec<String>,
    /// How the files would change that are judged by content, line by line.
    pub difference: Vec<String>,
    /// Which later requests of the same command its answer holds for.
    reaches: Vec<Reach>,
    /// The running tool that a yes is also one to.
    tool: Option<WorkingTool>,
}

/// How a question ended.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Yes or no.
    pub allow: bool,
    /// How long it holds.
    pub lifetime: Lifetime,
    /// A position in the question's scopes.
    pub scope: usize,
    /// What the user wants the agent to be told.
    pub message: Option<String>,
    /// `User`, `Timeout`, `Nobody` or `Withdrawn`; or `StandIns`, for a no that lets the caller have
    /// a copy.
    pub by: By,
}

impl Gateway {
    /// The question for a verdict of `Ask`.
    pub fn question(&self, request: &Request, verdict: &Verdict, caller: &dyn Caller) -> Question {
        let verdict = self.about_targets(verdict, caller);
        let mut said: FxHashSet<_> = verdict.subjects.iter().map(Request::to_string).collect();
        let mut grants = self.grants_for(&verdict, caller);
        let tool = WorkingTool::behind(request, caller, &self.context.workspace);
        grants.extend(
            tool.iter()
                .map(|tool| self.grant_for_tool(tool, &verdict, caller)),
        );
        let covers = grants
            .iter()
            .flat_map(|grant| &grant.covers.list)
            .map(|(cover, _)| cover.to_string());
        let commands = grants.iter().filter_map(|grant| grant.command.as_ref());
        let agents = commands.filter_map(|command| Profile::of(&command.argv));
        let commands = grants.iter().filter_map(|grant| grant.command.as_ref());
        let secrets = commands.filter_map(|command| self.describe_secrets(command, caller));
        let started = self.started_agent(&verdict, caller);
        let logins = agents.map(|agent| agent.name).chain(started);
        let logins = logins.map(|name| format!("use the login, hosts and state of {name}"));
        let reaches = self
            .intents
            .reaches(&verdict.intents, caller, &self.context);
        let covers = covers
            .chain(logins)
            .chain(Projects::describe(&verdict.subjects))
            .chain(secrets)
            .chain(reaches.iter().filter_map(Reach::describe))
            .filter(|text| said.insert(text.clone()))
            .collect();
        let mut scopes = match (request, &tool) {
            (Request::Shell(_), _) => scopes(&self.context, &verdict, caller),
            (_, Some(tool)) if tool.names_it => {
                scope::of_tool(&self.context, &tool.command, &verdict, caller)
            }
            _ => scopes_for_caller(&self.context, &verdict, caller),
        };
        if let Some(offer) = self.offers.best(&verdict, &caller.program(), &self.context) {
            scopes.push(scope::of_offer(&self.context, &offer, &scopes[0], caller));
        }
        let mut difference = content::difference(&self.context, &verdict.subjects);
        if let Some(credentials) = self.context.places.credentials_if_used() {
            credentials.memory.mask(&mut difference);
        }
        Question {
            request: request.clone(),
            reaches,
            tool,
            scopes,
            difference,
            verdict,
            covers,
        }
    }

    /// Lets the caller ask `question`, which must be answered and learned from before the result is
    /// dropped. `None` if it has waited for another question instead, and is to be judged again.
    pub fn begin_asking(&self, question: &Question, caller: &dyn Caller) -> Option<Asking<'_>> {
        self.intents
            .begin_asking(&question.reaches, caller, &self.context)
    }

    /// The known agent that the caller is, if a command has started it and it asks for its own.
    fn started_agent(&self, verdict: &Verdict, caller: &dyn Caller) -> Option<&'static str> {
        let program = caller.program();
        let is_its_own = |subject| self.context.agents.is_for_started(subject, &program);
        program
            .agent
            .filter(|_| verdict.subjects.iter().any(is_its_own))
    }

    /// Puts the file that is being saved in the place of its temporary file, so that one question
    /// settles both.
    pub(super) fn about_targets(&self, verdict: &Verdict, caller: &dyn Caller) -> Verdict {
        let mut verdict = verdict.clone();
        for subject in &mut verdict.subjects {
            let Some(target) = temp_file::target_of(subject, caller, &self.context.workspace)
            else {
                continue;
            };
            let mut evaluation = Evaluation::new(self, caller);
            evaluation.add_part(&target);
            let Verdict {
                asked: true,
                mut findings,
                reason,
                intents,
                ..
            } = evaluation.verdict
            else {
                continue;
            };
            *subject = target;
            verdict.intents.splice(..0, intents);
            findings.retain(|finding| verdict.findings.iter().all(|known| known.id != finding.id));
            if findings
                .iter()
                .any(|finding| finding.level == Level::Confirm)
            {
                verdict.reason = reason;
            }
            verdict.findings.splice(..0, findings);
        }
        verdict.subjects.dedup_by_key(|subject| subject.to_string());
        verdict
    }

    fn grant_for_tool(&self, tool: &WorkingTool, verdict: &Verdict, caller: &dyn Caller) -> Grant {
        Grant::of_command(&tool.command, &authority_of(verdict), &self.context, caller)
    }

    /// What a yes would grant.
    fn grants_for(&self, verdict: &Verdict, caller: &dyn Caller) -> Vec<Grant> {
        let authority = authority_of(verdict);
        let mut grants = Vec::new();
        // The command's own grant covers these, and for it alone.
        let commands = verdict.subjects.iter().filter_map(command_of);
        let implied: FxHashSet<_> = commands
            .flat_map(|command| catalogue::destinations(command, &self.context.workspace, caller))
            .collect();
        for subject in verdict.subjects.iter().filter(|it| !implied.contains(it)) {
            if let Request::Shell(command) = subject {
                let inner = commands_in(command, &self.context);
                // First, so that an inner command's own grant, with its effects, is found before
                // this one.
                grants.splice(
                    ..0,
                    inner.iter().map(|inner| Grant::of_bare(inner, &authority)),
                );
                grants.push(Grant::of_command(
                    command,
                    &authority,
                    &self.context,
                    caller,
                ));
                continue;
            }
            let mut grant = Grant::new(&authority);
            grant.covers.push(Cover::of(subject.clone()), Lifts::Never);
            if let Request::Edit(edit) = subject
                && edit.op == Op::Create
                && temp_file::is_anonymous(&edit.file.path)
            {
                grant.covers.push(
                    Cover::Replacement(edit.file.path.clone(), Arc::default()),
                    Lifts::Never,
                );
            }
            grants.push(grant);
        }
        grants
    }

    /// Lets `answer` cover what the question showed, and stores it for as long as it holds. An
    /// error means that it could not be saved; it still holds for this run.
    pub fn learn(
        &self,
        question: &Question,
        answer: &Answer,
        caller: &dyn Caller,
    ) -> anyhow::Result<()> {
        let answers = &self.context.policy.answers;
        let workspace = &self.context.workspace;
        if (answer.allow || answer.by == By::User)
            && self.started_agent(&question.verdict, caller).is_some()
        {
            let program = caller.program();
            for agent in program.principals().filter(|it| it.agent == program.agent) {
                agent.has_login.get_or_init(|| answer.allow);
                agent.approved.raise();
            }
        }
        if let (Request::Read(file), By::StandIns) = (&question.request, answer.by) {
            let memory = &self.context.places.credentials().memory;
            memory.note_declined(&file.path, caller.program().name());
            return Ok(());
        }
        if answer.allow {
            self.approve(question, caller);
        } else if matches!(answer.by, By::User | By::Timeout) {
            let reason = match (&answer.message, answer.by) {
                (Some(message), _) => format!("the user has just refused this: {message}"),
                (None, By::User) => "the user has just refused this".into(),
                (None, _) => "the question about this has just gone unanswered".into(),
            };
            self.intents
                .record(&question.reaches, &Outcome::No(reason.clone()));
            self.refusals
                .add(&question.verdict.subjects, reason, caller, workspace);
        }
        let Some(scope) = question.scopes.get(answer.scope) else {
            return Ok(());
        };
        let rules = if answer.allow {
            &scope.rules
        } else {
            &scope.refusals
        };
        if let Some(name) = scope.policy.filter(|_| answer.allow) {
            self.adopt(name, answer.lifetime)?;
        }
        match answer.lifetime {
            Lifetime::Once => {}
            Lifetime::Always if scope.can_be_saved || !answer.allow => {
                answers.keep_always(answer.allow, rules, workspace)?
            }
            _ => answers.keep_for_run(answer.allow, rules, answer.message.as_deref()),
        }
        Ok(())
    }

    /// Has the built-in policy `name` hold for as long as the answer does.
    fn adopt(&self, name: &str, lifetime: Lifetime) -> anyhow::Result<()> {
        let (policy, workspace) = (&self.context.policy, &self.context.workspace);
        if lifetime != Lifetime::Once {
            policy.add_built_in(name, workspace)?;
        }
        if lifetime == Lifetime::Always {
            Target::Local.add(List::Allow, &[name.into()], workspace)?;
        }
        Ok(())
    }

    fn approve(&self, question: &Question, caller: &dyn Caller) {
        let mut grants = self.grants_for(&question.verdict, caller);
        // While the question waited, the agent may have pointed a remote or a link elsewhere.
        let subjects = question.verdict.subjects.iter().map(Request::to_string);
        let shown: FxHashSet<_> = subjects.chain(question.covers.iter().cloned()).collect();
        grants.iter_mut().for_each(|it| keep_shown(it, &shown));
        if let Some(tool) = &question.tool {
            let mut grant = self.grant_for_tool(tool, &question.verdict, caller);
            keep_shown(&mut grant, &shown);
            tool.program.shield();
            let (program, grants) = (tool.program.clone(), vec![Arc::new(grant)]);
            self.grants.grant(&tool.lineage, program, None, grants);
        }
        let outcome = Outcome::Yes(authority_of(&question.verdict), Arc::new(shown));
        self.intents.record(&question.reaches, &outcome);
        self.projects.approve(&question.verdict.subjects);
        let exec = command_of(&question.request);
        let mut findings = question.verdict.findings.iter();
        if exec.is_none() && findings.any(|finding| finding.id.starts_with("credential.")) {
            // It is about to hold the credential.
            caller.program().shield();
        }
        self.grants.grant(
            &caller.lineage(),
            caller.program(),
            exec,
            grants.into_iter().map(Arc::new).collect(),
        );
        if exec.is_some() {
            // Now that the whole is allowed, the parts that rules allow get their grants too.
            self.judge_again(&question.request, &question.verdict, caller);
        }
    }
}

/// That of a yes to the question about `verdict`.
fn authority_of(verdict: &Verdict) -> Arc<Authority> {
    Arc::new(Authority {
        by: By::Answer,
        reason: APPROVAL_COVERS_IT.into(),
        rule: None,
        shown: verdict.findings.clone(),
    })
}

fn keep_shown(grant: &mut Grant, shown: &FxHashSet<String>) {
    let covers = grant.covers.list.drain(..);
    grant.covers = covers
        .filter(|(cover, _)| shown.contains(&cover.to_string()))
        .collect();
}
