//! The rules that a recorded command needs. A rule on a command is never wider than that command.

use std::ffi::OsStr;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::Needs;
use crate::audit::Entry;
use crate::gateway::{Decision, Verdict};
use crate::inspect::Level;
use crate::request::{Command, Request, Stage};
use crate::secrets;

/// Stands for a masked secret while the command is judged, and becomes a wildcard in its rule.
const SECRET: &str = "GUARDxMASKEDxSECRET";

pub type Digest = u64;

fn digest(argv: &[impl AsRef<OsStr>]) -> Digest {
    FxBuildHasher.hash_one(argv.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

impl Needs {
    pub(super) fn note_exec(&mut self, entry: &Entry, is_notable: bool) {
        *self
            .ran_quietly
            .entry(digest(&entry.input.argv))
            .or_insert(true) &= !is_notable;
    }

    pub(super) fn add_command(&mut self, mut command: Command, entry: &Entry) {
        for word in &mut command.argv {
            *word = word.to_string_lossy().replace(secrets::MASK, SECRET).into();
        }
        let recorded: Vec<_> = entry
            .findings
            .iter()
            .filter(|found| found.level > Level::Allow)
            .map(|found| &*found.id)
            .collect();
        let has = |verdict: &Verdict, id: &str| verdict.findings.iter().any(|found| found.id == id);
        let mut verdict = self.judge(&Request::Shell(command.clone()));
        // What it removed is gone by now, so judge it as `guard check` does, which takes operands to exist.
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

    /// A part of a script that later ran with nothing against it, as `rm -r` of what the run made does, needs no rule.
    pub(super) fn add_rules_for_commands(&mut self) {
        let mut rules = Vec::new();
        for mut verdict in std::mem::take(&mut self.commands) {
            let is_harmless = |part: &Request| matches!(part, Request::Shell(part) if self.ran_quietly.get(&digest(&part.argv)) == Some(&true));
            verdict.subjects.retain(|part| !is_harmless(part));
            if !verdict.subjects.is_empty() {
                rules.extend(self.gateway.rules_to_allow(&verdict));
            }
        }
        for rule in rules.iter().map(ToString::to_string) {
            // Within quotes a star would stand for itself.
            let mut pieces = rule.split('\'').enumerate().map(|(position, piece)| {
                piece.replace(SECRET, if position % 2 == 1 { "'*'" } else { "*" })
            });
            let first = pieces.next().unwrap_or_default();
            self.rules
                .insert(pieces.fold(first, |rule, piece| rule + "'" + &piece));
        }
    }
}
