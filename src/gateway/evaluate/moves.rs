//! The further parts of a rename, an exchange or a link: the old name, and everything under a
//! directory.

use std::io;
use std::path::Path;

use super::state::Evaluation;
use crate::gateway::Decision;
use crate::inspect::{Context, Finding, InspectorKind, Level, content, secret_files};
use crate::policy::path_of;
use crate::request::{Edit, File, Op, Request};
use crate::workspace::{Walk, below};

/// Past this many entries, a move is refused. No file of the run changes during the walk, so it
/// must end.
const MOST_ENTRIES: usize = 1_000_000;
/// Past this many entries that each need a question of their own, the move is refused.
const MOST_SUBJECTS: usize = 1000;

impl Evaluation<'_> {
    /// If `request` is a move. The change at the new name has been judged.
    pub(super) fn judge_move(&mut self, request: &Request) {
        let Request::Edit(
            edit @ Edit {
                source: Some(source),
                ..
            },
        ) = request
        else {
            return;
        };
        self.judge_read(source, &edit.file.path);
        let old_name = match edit.op {
            Op::Exchange => self.arrival(Op::Exchange, edit.file.clone(), source.clone()),
            // The file can be changed through its new name from then on.
            Op::Link => Edit::new(Op::Write, source.clone()),
            _ => Edit::removing(source.clone()),
        };
        self.add_part(&Request::Edit(old_name));
        self.judge_entries(edit, source, &edit.file.path);
        if edit.op == Op::Exchange {
            self.judge_read(&edit.file, &source.path);
            self.judge_entries(edit, &edit.file, &source.path);
        }
    }

    /// A file must not escape the user's read rules, nor a credential get an innocent name.
    fn judge_read(&mut self, source: &File, target: &Path) {
        let Context {
            workspace,
            policy,
            places,
            ..
        } = self.context;
        let before = Request::Read(source.clone());
        let after = Request::Read(File {
            path: target.to_owned(),
            found: source.found,
        });
        // Under its new name it would not count as a credential, or a rule would open it.
        if policy.watch_reads
            && let Some(stays) = places.credentials().stays_covered(source, target)
            && (!stays
                || self.rules.allow.find(&after).is_some()
                || policy
                    .answers
                    .approval(&after, workspace, |_| true)
                    .is_some())
        {
            return self.add_part(&before);
        }
        if policy.watch_reads && secret_files::exposes_key(self.context, source, target) {
            return self.add_part(&before);
        }
        let findings = self.ask_resolvers(&before);
        let restriction = self.restriction_on(&before);
        if (restriction != (false, false) && self.restriction_on(&after) < restriction)
            || (!findings.is_empty() && self.ask_resolvers(&after) != findings)
        {
            self.judge_part(&before, findings);
        }
    }

    fn ask_resolvers(&self, read: &Request) -> Vec<Finding> {
        self.gateway
            .inspectors
            .inspect(read, self.caller, |kind| kind == InspectorKind::Resolver)
    }

    /// Whether a rule or an answer forbids `read`, and whether a rule asks about it.
    fn restriction_on(&self, read: &Request) -> (bool, bool) {
        let Context {
            workspace, policy, ..
        } = self.context;
        (
            self.rules.deny.find(read).is_some()
                || policy.answers.refusal(read, workspace).is_some(),
            self.rules.ask.find(read).is_some(),
        )
    }

    fn judge_entries(&mut self, edit: &Edit, directory: &File, target: &Path) {
        if !directory.is_directory() {
            return;
        }
        for (count, entry) in Walk::below(&directory.path).enumerate() {
            if self.verdict.decision == Decision::Deny {
                return;
            }
            if count == MOST_ENTRIES || self.verdict.subjects.len() > MOST_SUBJECTS {
                return self.judge_unseen(
                    edit,
                    "moves a directory with more entries than guard can judge",
                );
            }
            let old = match entry {
                Ok(entry) => File::from(entry),
                Err(error) => {
                    if error.kind() != io::ErrorKind::NotFound {
                        self.judge_unseen(edit, "moves a directory that guard cannot list");
                    }
                    continue;
                }
            };
            let new = target.join(below(&old.path, &directory.path).unwrap_or(&old.path));
            self.judge_read(&old, &new);
            let removal = Edit::removing(old.clone());
            content::before_change(self.context, &removal, self.caller);
            self.judge_entry(removal);
            let vacancy = File {
                path: new,
                found: None,
            };
            self.judge_entry(self.arrival(Op::Rename, old, vacancy));
        }
    }

    fn arrival(&self, op: Op, source: File, file: File) -> Edit {
        let edit = Edit {
            source: Some(source),
            ..Edit::new(op, file)
        };
        content::with_moved(self.context, edit, self.caller)
    }

    fn judge_entry(&mut self, edit: Edit) {
        let has_content = edit.content.is_some();
        let part = Request::Edit(edit);
        let findings = self.inspect(&part);
        let ruling = self.rule_on(&part, &findings);
        // That an entry lies outside the workspace, say, adds nothing to a question about its
        // directory.
        let is_said = |finding: &Finding| {
            finding.level == Level::Allow
                || self
                    .verdict
                    .findings
                    .iter()
                    .any(|known| known.id == finding.id)
        };
        let is_news = ruling.decision > self.verdict.decision
            || (ruling.decision > Decision::Allow
                && (has_content
                    || !(findings.iter().all(is_said) && self.is_under_a_subject(&part))));
        if is_news {
            self.record(&part, ruling, findings);
        }
    }

    fn is_under_a_subject(&self, part: &Request) -> bool {
        self.verdict
            .subjects
            .iter()
            .filter_map(path_of)
            .any(|above| path_of(part).is_some_and(|path| path.starts_with(above)))
    }

    /// What guard has not seen may be under a deny rule, so nothing can allow it.
    fn judge_unseen(&mut self, edit: &Edit, reason: &'static str) {
        let finding =
            Finding::new(Level::Deny, "move.unseen", reason).by("edit", InspectorKind::BuiltIn);
        self.judge_part(&Request::Edit(edit.clone()), vec![finding]);
    }
}
