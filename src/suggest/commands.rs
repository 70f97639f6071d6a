//! The rules that a recorded command needs. A rule on a command is never wider than that command.

use super::Needs;
use crate::audit::Entry;
use crate::gateway::{Decision, Verdict};
use crate::inspect::Level;
use crate::request::{Command, Request, Stage};
use crate::text;

/// Stands for a masked secret while the command is judged, and becomes a wildcard in its rule.
const SECRET: &str = "GUARDxMASKEDxSECRET";

impl Needs {
    pub(super) fn add_command(&mut self, mut command: Command, entry: &Entry) {
        for word in &mut command.argv {
            *word = word.to_string_lossy().replace(text::MASK, SECRET).into();
        }
        let recorded: Vec<_> =
            entry.findings.iter().filter(|found| found.level > Level::Allow).map(|found| &*found.id).collect();
        let has = |verdict: &Verdict, id: &str| verdict.findings.iter().any(|found| found.id == id);
        let mut verdict = self.judge(&Request::Shell(command.clone()));
        // What it removed is gone by now, so judge it as `guard check` does, which takes operands to exist.
        if !recorded.iter().all(|id| has(&verdict, id)) {
            verdict = self.judge(&Request::Shell(Command { stage: Stage::Check, ..command }));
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
        for rule in self.gateway.rules_to_allow(&verdict).iter().map(ToString::to_string) {
            // Within quotes a star would stand for itself.
            let mut pieces = rule
                .split('\'')
                .enumerate()
                .map(|(position, piece)| piece.replace(SECRET, if position % 2 == 1 { "'*'" } else { "*" }));
            let first = pieces.next().unwrap_or_default();
            self.rules.insert(pieces.fold(first, |rule, piece| rule + "'" + &piece));
        }
    }
}
