//! One grant, and whether it allows a request.

use std::sync::Arc;

use super::cover::{Cover, Covers, Lifts, is_removal};
use super::holding::{Claimant, Holding, Share, is_exclusive};
use super::same_command::is_same_command;
use crate::gateway::{By, containers};
use crate::inspect::{Finding, InspectorKind, Level};
use crate::policy::Rule;
use crate::request::{Command, Request, Stage};
use crate::role;

/// On whose word a grant stands.
#[derive(Debug)]
pub struct Authority {
    pub by: By,
    pub reason: String,
    /// The allow rule or remembered answer; `None` for the answer to a question.
    pub rule: Option<Rule>,
    /// The findings that the question showed.
    pub shown: Vec<Finding>,
}

impl Authority {
    /// Whether it is an answer, and the person who gave it saw every word.
    fn outranks_ask_rules(&self) -> bool {
        self.by == By::Answer && self.rule.as_ref().is_none_or(Rule::is_exact)
    }

    /// Whether it answers all that speaks against a request. `lifts` tells of a `confirm` that no
    /// question showed.
    fn answers(&self, claim: &Claim, lifts: impl Fn(&Finding) -> bool) -> bool {
        claim
            .findings
            .iter()
            .filter(|finding| finding.level > Level::Allow)
            .all(|finding| {
                // What a hook or a resolver objects to is no foreseeable effect of a command.
                let is_foreseeable =
                    finding.kind == InspectorKind::BuiltIn && finding.id != Finding::MOVED_SECRET;
                let was_shown = |shown: &Finding| {
                    shown.inspector == finding.inspector
                        && shown.id == finding.id
                        && shown.level == finding.level
                };
                self.shown.iter().any(was_shown)
                    || (is_foreseeable && (finding.level == Level::Ask || lifts(finding)))
            })
    }
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub authority: Arc<Authority>,
    pub command: Option<Command>,
    pub covers: Covers,
    /// Hosts and files of the command that its rule does not write out. They are judged at their
    /// own calls.
    pub deferred: Covers,
    /// Other programs that the command runs as steps of its own.
    pub helpers: Vec<String>,
}

/// A part of a request that a grant may allow.
pub struct Claim<'a> {
    pub part: &'a Request,
    pub findings: &'a [Finding],
    /// An ask rule matches it.
    pub has_ask_rule: bool,
}

pub fn command_of(request: &Request) -> Option<&Command> {
    match request {
        Request::Shell(command) => Some(command),
        _ => None,
    }
}

/// Whether `rule`, which matches `part`, spells out each thing in it that needs confirmation.
pub fn lifts(rule: &Rule, part: &Request, findings: &[Finding]) -> bool {
    findings
        .iter()
        .filter(|finding| finding.level >= Level::Confirm)
        .all(|it| it.id != Finding::MOVED_SECRET && rule.spells_out(part, &it.spelled_by))
}

impl Grant {
    /// One that covers nothing yet.
    pub fn new(authority: &Arc<Authority>) -> Self {
        Self {
            authority: authority.clone(),
            command: None,
            covers: Covers::default(),
            deferred: Covers::default(),
            helpers: Vec::new(),
        }
    }

    /// `command` alone, without its effects.
    pub fn of_bare(command: &Command, authority: &Arc<Authority>) -> Self {
        Self {
            command: Some(command.clone()),
            ..Self::new(authority)
        }
    }

    pub fn is_for(&self, command: &Command) -> bool {
        self.command
            .as_ref()
            .is_some_and(|own| is_same_command(own, command))
    }

    pub fn is_running(&self) -> bool {
        self.command
            .as_ref()
            .is_some_and(|command| command.stage != Stage::Foreseen)
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let words = self.command.iter().flat_map(|command| &command.argv);
        words.map(|word| word.len() + 32).sum::<usize>()
            + 256 * (1 + self.covers.list.len() + self.deferred.list.len())
    }

    /// Whether it allows `claim` to `claimant`, whose process or ancestor has it by this `holding`.
    pub fn permits(&self, claim: &Claim, holding: &Holding, claimant: Claimant) -> bool {
        if claim.has_ask_rule && !self.authority.outranks_ask_rules() {
            return false;
        }
        let Request::Shell(command) = claim.part else {
            // A script need not run the command that a rule allows, and must not borrow its
            // effects. `kill` has no exec.
            let is_dormant = self.authority.rule.is_some()
                && !self.is_running()
                && !matches!(holding, Holding::Earned);
            let mut covers = self
                .covers
                .including(claim.part)
                .filter(|(cover, _)| !is_dormant || *cover == Cover::Signals);
            return covers.any(|(cover, lifts)| {
                let share = self.share(claim.part, *lifts, holding, claimant);
                share > Share::Nothing && self.extends_to(claim, cover, *lifts, share)
            });
        };
        if self.is_for(command) {
            let lifts = |finding: &Finding| {
                self.authority.rule.as_ref().is_some_and(|rule| {
                    rule.is_exact() || rule.spells_out(claim.part, &finding.spelled_by)
                })
            };
            return self.authority.answers(claim, lifts);
        }
        self.is_running()
            && self
                .command
                .as_ref()
                .zip(holding.program())
                .is_some_and(|outer| {
                    role::is_step_of((command, claimant.program), outer, &self.helpers)
                })
            && self
                .authority
                .answers(claim, |_| is_push_over_http(command, claimant))
    }

    /// Whether `claim`, which its command names, can wait for its own call.
    pub fn defers(&self, claim: &Claim) -> bool {
        !claim.has_ask_rule
            && self.deferred.including(claim.part).next().is_some()
            && self.authority.answers(claim, |_| false)
    }

    fn share(&self, part: &Request, lifts: Lifts, holding: &Holding, claimant: Claimant) -> Share {
        let is_own = claimant.naming.is_some_and(|command| self.is_for(command));
        match &self.command {
            _ if is_own || matches!(holding, Holding::Earned) => Share::All,
            // The scripts of a system package may change what its installer may.
            Some(command) if matches!(lifts, Lifts::Need(..)) && !is_exclusive(part, lifts) => {
                let Some(program) = holding.program() else {
                    return Share::Nothing;
                };
                let tool = Claimant {
                    program,
                    naming: None,
                };
                holding.share_of_command(command, self.authority.rule.is_none(), lifts, tool)
            }
            _ if !is_exclusive(part, lifts) => Share::All,
            None => holding.share_of_single(claimant),
            Some(_) if !self.is_running() => Share::Nothing,
            Some(command) => {
                holding.share_of_command(command, self.authority.rule.is_none(), lifts, claimant)
            }
        }
    }

    fn extends_to(&self, claim: &Claim, cover: &Cover, lifts: Lifts, share: Share) -> bool {
        let lifts = match lifts {
            Lifts::Never => false,
            Lifts::Removals => is_removal(claim.part),
            Lifts::Need(_, lifts) => lifts && self.is_running() && share == Share::All,
            Lifts::Always => true,
        };
        let lifts = lifts
            && match cover {
                Cover::Containers(words) => containers::is_spelled_out(claim.part, words),
                _ => true,
            };
        // A yes to removing a hook is none to planting another in its place.
        let replants = cover.is_removal()
            && !is_removal(claim.part)
            && claim
                .findings
                .iter()
                .any(|finding| finding.level >= Level::Confirm);
        (lifts || !claim.has_ask_rule || self.command.is_none())
            && !replants
            && self.authority.answers(claim, |_| lifts)
    }
}

/// `git send-pack` needs confirmation by itself. Git's HTTP helper runs it to encode a push that
/// has been judged already.
fn is_push_over_http(command: &Command, claimant: Claimant) -> bool {
    let is_encoder = command
        .argv
        .get(1..3)
        .is_some_and(|it| it == ["send-pack", "--stateless-rpc"]);
    is_encoder && command.program == "git" && claimant.program.fits("git-remote-http*")
}
