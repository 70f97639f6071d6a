//! The parts of an exec: each command that it will evidently run, and what those name.

use super::outside;
use super::state::Evaluation;
use crate::command::{catalogue, shell};
use crate::gateway::grants::grant::{Claim, command_of};
use crate::gateway::grants::same_command::is_same_command;
use crate::inspect::Finding;
use crate::request::{Command, Request, Stage};
use crate::role;

impl Evaluation<'_> {
    pub(super) fn judge_exec(&mut self, command: &Command, mut known: Option<Vec<Finding>>) {
        let parts = shell::unfold(command, &self.context.workspace);
        if command.stage == Stage::Launch {
            self.context
                .launch
                .record(self.caller, parts.iter().filter_map(command_of));
        }
        let mut last_local = None;
        for (position, part) in parts.iter().enumerate() {
            let mut findings = if position == 0 {
                self.inspect_whole(part, known.take())
            } else {
                self.inspect(part)
            };
            let Request::Shell(inner) = part else {
                // A redirection is the shell's doing.
                self.naming = Some((Command::default(), role::suppose("sh", self.program())));
                self.add_named_file(part);
                self.naming = None;
                continue;
            };
            self.verdict.is_carrier |= position == 0 && inner.carrier;
            if position == 0 {
                self.verdict.outside = outside::by_findings(&findings);
            }
            let is_frame = position == 0 && command.stage == Stage::Check;
            self.is_launched = self
                .context
                .launch
                .commands()
                .iter()
                .any(|launched| is_same_command(launched, inner));
            if is_frame || inner.carrier || self.is_launched {
                findings.retain(|finding| finding.class.is_none());
            }
            // The shell around a line that is only being checked is guard's invention, and no rule
            // is about it.
            if !is_frame || !findings.is_empty() {
                let ruling = self.rule_on(part, &findings);
                // What runs elsewhere is asked about, and remembered, as the command that takes it
                // there.
                self.record(
                    last_local.filter(|_| inner.remote).unwrap_or(part),
                    ruling,
                    findings,
                );
            }
            if !inner.remote {
                last_local = Some(part);
                self.judge_named(part, inner, command.stage, position == 0);
            }
        }
    }

    /// The destinations that a command names, and under `guard check` its files.
    fn judge_named(
        &mut self,
        part: &Request,
        command: &Command,
        stage: Stage,
        is_the_request: bool,
    ) {
        let workspace = &self.context.workspace;
        let destinations = catalogue::destinations(command, workspace, self.caller);
        if stage == Stage::Check {
            self.add_foreseen(&command.argv, &command.cwd);
        } else if destinations.is_empty() || self.context.is_left_to_relay(command, self.caller) {
            return;
        }
        self.gather_grants(part, command);
        let program = match self.is_launched {
            true => role::supposed_agent(),
            false => role::suppose(&command.program, self.program()),
        };
        self.naming = Some((command.clone(), program));
        let subjects = self.verdict.subjects.len();
        for destination in destinations {
            if is_the_request {
                let named = outside::by_direction(&destination);
                self.verdict.outside = self.verdict.outside.max(named);
            }
            self.add_part(&destination);
        }
        // A yes to the host of `git fetch` is one to the fetch, with the key that it needs.
        if self.verdict.subjects.len() > subjects && self.needs_credentials(command) {
            self.add_subject(part);
        }
        if stage == Stage::Check {
            for file in catalogue::effects(command, workspace, self.caller).files {
                self.add_named_file(&file);
                self.judge_move(&file);
            }
        }
        self.naming = None;
        self.acting.clear();
    }

    fn gather_grants(&mut self, part: &Request, command: &Command) {
        // An everyday command needs no grant to start, and may have been given one for its host.
        if !self.earned.iter().any(|grant| grant.is_for(command)) {
            self.permitted_by_grant(&Claim {
                part,
                findings: &[],
                has_ask_rule: false,
            });
        }
        let own = self.earned.iter().filter(|grant| grant.is_for(command));
        self.acting = own.cloned().collect();
    }

    fn needs_credentials(&self, command: &Command) -> bool {
        let needs = catalogue::effects(command, &self.context.workspace, self.caller).needs;
        needs
            .iter()
            .any(|need| matches!(need.request, Request::Read(_)))
    }
}
