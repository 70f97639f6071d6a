//! A question as people and front ends see it.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::control::protocol;
use crate::gateway::Question;
use crate::inspect::{Finding, Level};
use crate::request::{Caller, Process, Programs, Request, Stage};
use crate::text::{escape, show};

/// Secrets are masked everywhere in it. Outside `request`, control characters are spelled out too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    pub id: String,
    pub run: String,
    /// `tool` and `input`, as in the audit log.
    #[serde(flatten)]
    pub request: serde_json::Map<String, serde_json::Value>,
    pub findings: Vec<Finding>,
    /// The parts of the request that need the answer, in words.
    pub what: Vec<String>,
    pub why: Vec<String>,
    /// What would be lost.
    pub impact: Vec<String>,
    /// For files that are judged by content: each one's name, then its lines that go (`-`) and come
    /// (`+`).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub difference: Vec<String>,
    /// What else a yes covers.
    pub covers: Vec<String>,
    /// The asking process, then its ancestors.
    pub processes: Vec<Asker>,
    pub cwd: String,
    /// What a lasting answer can apply to, narrowest first.
    pub choices: Vec<Choice>,
    /// There is a third answer: a copy of the file, with stand-ins for its secrets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stand_ins: bool,
    /// Seconds from asking until it is denied.
    pub timeout: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asker {
    pub pid: u32,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    pub rules: Vec<String>,
    /// The built-in policy that a lasting yes adds besides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
}

impl Details {
    pub(super) fn new(
        question: &Question,
        caller: &dyn Caller,
        run: &str,
        number: u64,
        timeout: Option<Duration>,
    ) -> Self {
        let verdict = &question.verdict;
        let findings: Vec<_> = verdict.findings.iter().map(Finding::shown).collect();
        let mut serious: Vec<_> = findings
            .iter()
            .filter(|finding| finding.level > Level::Allow)
            .collect();
        serious.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        let mut why = distinct(serious.iter().map(|finding| finding.reason.to_string()));
        // The verdict's reason is news only where a rule or the mode asks.
        let reason = show(&verdict.reason);
        if !reason.is_empty() && !why.iter().any(|known| reason.contains(known)) {
            why.push(reason);
        }
        let mut lineage = caller.lineage();
        // Until its exec, the first process has guard's own name.
        if let (Request::Shell(command), [process]) = (&question.request, &mut lineage[..])
            && let Some(program) = command
                .argv
                .first()
                .filter(|_| command.stage == Stage::Launch)
        {
            let name = Path::new(program).file_name().unwrap_or(program);
            process.name = name.to_string_lossy().into();
        }
        let processes = lineage.into_iter().map(|it| Asker {
            pid: it.pid,
            name: show(telling_name(&it)),
        });
        let choices = question.scopes.iter().map(|scope| Choice {
            label: show(&scope.label),
            rules: scope.rules.iter().map(show).collect(),
            policy: scope.policy.map(String::from),
        });
        Self {
            id: protocol::question_id(run, number),
            run: run.to_owned(),
            request: serde_json::from_value(crate::audit::describe(&question.request))
                .unwrap_or_default(),
            what: distinct(
                subjects(question)
                    .iter()
                    .map(|subject| escape(&subject.masked()).into_owned()),
            ),
            why,
            impact: distinct(serious.iter().filter_map(|finding| finding.impact.clone())),
            difference: question.difference.iter().map(show).collect(),
            covers: distinct(question.covers.iter().map(show)),
            processes: processes.collect(),
            cwd: show(directory(question).unwrap_or(&caller.cwd()).display()),
            choices: choices.collect(),
            stand_ins: verdict.needs_secrets,
            timeout: timeout.map(|timeout| timeout.as_secs_f64()),
            findings,
        }
    }

    /// Whether it needs a person even in `auto-run`.
    pub fn needs_confirmation(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.level >= Level::Confirm)
    }

    /// All but the choices, as labels with their paragraphs.
    pub fn facts(&self) -> Vec<(&'static str, Vec<String>)> {
        let is_command = self.request.get("tool").is_some_and(|tool| tool == "shell");
        let what = self.what.iter().map(|what| {
            if is_command {
                what.clone()
            } else {
                with_tilde(what)
            }
        });
        let facts = [
            ("what", what.collect()),
            ("why", self.why.clone()),
            ("diff", self.difference.clone()),
            ("loses", self.impact.clone()),
            (
                "covers",
                by_verb(self.covers.iter().map(|cover| with_tilde(cover))),
            ),
            ("who", vec![self.who()]),
            ("offer", Vec::from_iter(self.offer())),
        ];
        facts
            .into_iter()
            .filter(|(_, paragraphs)| !paragraphs.is_empty())
            .collect()
    }

    fn offer(&self) -> Option<String> {
        let name = self.choices.last()?.policy.as_ref()?;
        Some(format!(
            "the last scope is the built-in policy {name}, as with --policy {name}"
        ))
    }

    fn who(&self) -> String {
        let place = with_tilde(&format!("in {}", self.cwd));
        let mut names: Vec<_> = self
            .processes
            .iter()
            .rev()
            .map(|process| process.name.as_str())
            .collect();
        names.dedup();
        match self.processes.first() {
            Some(asker) => format!("{} (pid {}) {place}", names.join(" > "), asker.pid),
            None => place,
        }
    }
}

impl std::fmt::Display for Choice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.label)?;
        if self.rules.is_empty() {
            Ok(())
        } else {
            write!(out, ": {}", self.rules.join(", "))
        }
    }
}

/// Shortens the first path in a phrase such as "read /home/u/x", if it lies in the home directory.
fn with_tilde(phrase: &str) -> String {
    let shortened = || {
        let (words, path) = phrase.split_at(phrase.find(" /")? + 1);
        let home = crate::sys::nss::home_directory().filter(|home| home.parent().is_some())?;
        let rest = path.strip_prefix(home.to_str()?.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{words}~{rest}"))
    };
    shortened().unwrap_or_else(|| phrase.to_owned())
}

/// Joins neighbours that start with the same word: "read a" and "read b" become "read a, b".
fn by_verb(phrases: impl Iterator<Item = String>) -> Vec<String> {
    let mut joined = Vec::<String>::new();
    for phrase in phrases {
        match joined.last_mut().zip(phrase.split_once(' ')) {
            Some((last, (verb, rest))) if last.split(' ').next() == Some(verb) => {
                last.extend([", ", rest])
            }
            _ => joined.push(phrase),
        }
    }
    joined
}

/// What the answer decides.
pub(super) fn subjects(question: &Question) -> &[Request] {
    match question.verdict.subjects.as_slice() {
        [] => std::slice::from_ref(&question.request),
        subjects => subjects,
    }
}

/// Where the first command will run, which after a script's `cd` is not where its caller is.
fn directory(question: &Question) -> Option<&Path> {
    subjects(question).iter().find_map(|subject| match subject {
        Request::Shell(command) if command.cwd.is_absolute() => Some(command.cwd.as_path()),
        _ => None,
    })
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

/// Recent versions of Node.js give every process the same name.
fn telling_name(process: &Process) -> String {
    let program = Programs::of_run().program_of(process.pid);
    match process.name.ends_with("MainThread") && !program.name.is_empty() {
        true => program.name.clone(),
        false => process.name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_covered_is_grouped_by_its_verb() {
        let phrases = ["read /a", "read /b", "connect to c:22", "read /d"].map(String::from);
        assert_eq!(
            by_verb(phrases.into_iter()),
            ["read /a, /b", "connect to c:22", "read /d"]
        );
    }
}
