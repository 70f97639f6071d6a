//! The parts of an exec: each command that it will evidently run, and what those name.

use super::outside;
use super::state::Evaluation;
use crate::command::{catalogue, shell};
use crate::gateway::grants::grant::command_of;
use crate::gateway::grants::same_command::is_same_command;
use crate::inspect::Finding;
use crate::request::{Command, Request, Stage};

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
                self.judge_part(part, findings);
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
                self.acting = self
                    .earned
                    .iter()
                    .filter(|grant| grant.is_for(inner))
                    .cloned()
                    .collect();
                self.judge_named(inner, command.stage, position == 0);
                self.acting.clear();
            }
        }
    }

    /// The destinations that a command names, and under `guard check` its files.
    fn judge_named(&mut self, command: &Command, stage: Stage, is_the_request: bool) {
        let workspace = &self.context.workspace;
        for destination in catalogue::destinations(command, workspace, self.caller) {
            if is_the_request {
                let named = outside::by_direction(&destination);
                self.verdict.outside = self.verdict.outside.max(named);
            }
            self.add_part(&destination);
        }
        if stage != Stage::Check {
            return;
        }
        for file in catalogue::effects(command, workspace, self.caller).files {
            self.add_part(&file);
            self.judge_move(&file);
        }
    }
}
