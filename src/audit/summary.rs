//! What the user hears when a run ends.

use parking_lot::Mutex;

use serde::Serialize;

use super::Run;
use super::ending::{Changes, Ending};
use crate::gateway::{By, Verdict};
use crate::policy::Rule;
use crate::request::{Request, Tool};
use crate::text::{self, clip, counted, times};

/// How many different denials, warnings and ports are kept. The audit log has them all.
const KEPT: usize = 1000;
/// How many of each are printed.
const PRINTED: usize = 8;
/// How many characters of a text are kept, and printed.
const KEPT_LENGTH: usize = 1000;
const PRINTED_LENGTH: usize = 200;

/// What the closing summary and the reports tell, gathered during the run in bounded memory.
#[derive(Default)]
pub struct Summary(Mutex<Tally>);

/// A summary's content, in the order of first appearance. All text has been through `text::show`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    /// A report lists these in two groups.
    #[serde(skip)]
    pub denials: Vec<Denial>,
    /// Denied requests beyond those listed.
    pub unlisted_denials: u64,
    pub warnings: Vec<Warning>,
    /// Warnings beyond those listed.
    pub unlisted_warnings: u64,
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Denial {
    pub tool: Tool,
    /// What was denied: for a script, the commands in it that were.
    pub what: String,
    pub reason: String,
    pub count: u64,
    pub by: By,
    /// It was a question that nobody answered: there was nobody, the mode does not wait, or time
    /// ran out.
    pub unanswered: bool,
    /// The rules that together would allow it; none if no rule can.
    pub rules: Vec<String>,
    /// The command that would allow it from now on.
    #[serde(skip)]
    pub step: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Listener {
    pub port: u16,
    /// Other machines could reach it.
    pub open: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub text: String,
    pub count: u64,
}

impl Summary {
    /// `rules` would allow it. A silent denial is left out.
    pub fn denied(
        &self,
        request: &Request,
        verdict: &Verdict,
        rules: &[Rule],
        step: Option<String>,
    ) {
        if verdict.silent {
            return;
        }
        let subjects: Vec<_> = verdict.subjects.iter().map(Request::masked).collect();
        let is_about_parts = !subjects.is_empty() && request.tool() == Tool::Shell;
        let what = kept(if is_about_parts {
            subjects.join("; ")
        } else {
            request.masked()
        });
        let unanswered = verdict.asked && !matches!(verdict.by, By::User | By::Answer);
        let mut tally = self.0.lock();
        if let Some(known) = tally
            .denials
            .iter_mut()
            .find(|it| it.what == what && it.unanswered == unanswered)
        {
            known.count += 1;
        } else if tally.denials.len() < KEPT {
            let mut rules: Vec<_> = rules.iter().map(Rule::to_string).collect();
            // A rule that was cut or masked would not do what it says.
            if rules.iter().any(|rule| *rule != kept(rule)) {
                rules.clear();
            }
            tally.denials.push(Denial {
                tool: request.tool(),
                what,
                reason: kept(&verdict.reason),
                count: 1,
                by: verdict.by,
                unanswered,
                rules,
                step,
            });
        } else {
            tally.unlisted_denials += 1;
        }
    }

    /// A port that the run listened on, and whether other machines could reach it.
    pub fn listened(&self, port: u16, open: bool) {
        let listeners = &mut self.0.lock().listeners;
        let listener = Listener { port, open };
        if listeners.len() < KEPT && !listeners.contains(&listener) {
            listeners.push(listener);
        }
    }

    /// The socket on `port` has turned out to be a client's, which nobody needs to reach.
    pub fn was_no_listener(&self, port: u16) {
        let listeners = &mut self.0.lock().listeners;
        listeners.retain(|listener| listener.open || listener.port != port);
    }

    /// The names of the processes that guard has ended with the run.
    pub fn ended(&self, names: &[String]) {
        let mut distinct = names.to_vec();
        distinct.sort();
        distinct.dedup();
        if !names.is_empty() {
            let noun = if names.len() == 1 {
                "process"
            } else {
                "processes"
            };
            let distinct = clip(&distinct.join(", "), PRINTED_LENGTH);
            self.warn(&format!(
                "ended {} {noun} that the run left running: {distinct}",
                names.len()
            ));
        }
    }

    /// A failed hook, a refused route, or anything else that the user should hear of. Repeats are
    /// counted.
    pub fn warn(&self, text: &str) {
        let text = kept(text);
        let tally = &mut self.0.lock();
        let has_room = tally.warnings.len() < KEPT;
        match tally
            .warnings
            .iter_mut()
            .find(|warning| warning.text == text)
        {
            Some(warning) => warning.count += 1,
            None if has_room => tally.warnings.push(Warning { text, count: 1 }),
            None => tally.unlisted_warnings += 1,
        }
    }

    pub fn has_denials(&self) -> bool {
        !self.0.lock().denials.is_empty()
    }

    pub fn tally(&self) -> Tally {
        self.0.lock().clone()
    }

    /// Prints the summary on stderr, unless `quiet` or there is nothing to tell.
    pub fn publish(&self, run: &Run, ending: &Ending) {
        if !ending.quiet {
            let changes = Changes::of(run, ending);
            let log = (!changes.audit_log_lost).then_some(&*run.id);
            let text = self.tally().render(log) + &changes.render(run);
            text::stderr::write(text.as_bytes());
        }
    }
}

impl Tally {
    /// How many requests were denied.
    pub fn denied(&self) -> u64 {
        self.denials.iter().map(|denial| denial.count).sum::<u64>() + self.unlisted_denials
    }

    /// `log` is the run's id, if its audit log still exists.
    fn render(&self, log: Option<&str>) -> String {
        let see_log = log.map(|run| format!(": guard log {run}"));
        let mut out = String::new();
        let mut unprinted = self.denied();
        if unprinted > 0 {
            out += &format!("guard: {} denied:\n", counted(unprinted, "request"));
        }
        for denial in self.denials.iter().take(PRINTED) {
            out += &denial.render();
            unprinted -= denial.count;
        }
        if unprinted > 0 {
            let see = see_log.clone().map(|see| see + " --denied");
            out += &format!("  and {unprinted} more{}\n", see.unwrap_or_default());
        }
        if self
            .denials
            .iter()
            .filter(|it| !it.rules.is_empty())
            .count()
            > 2
            && let Some(run) = log
        {
            out += &format!("  for these rules as a policy: guard policy suggest {run} --denied\n");
        }
        for warning in self.warnings.iter().take(PRINTED) {
            out += &format!("guard: {}{}\n", warning.text, times(warning.count));
        }
        let more = self.warnings.len().saturating_sub(PRINTED) as u64 + self.unlisted_warnings;
        if more > 0 {
            out += &format!(
                "guard: and {}{}\n",
                counted(more, "more warning"),
                see_log.unwrap_or_default()
            );
        }
        for open in [true, false] {
            let listeners = self.listeners.iter().filter(|it| it.open == open);
            let ports: Vec<_> = listeners.map(|it| it.port.to_string()).collect();
            let Some(first) = ports.first() else { continue };
            let noun = if ports.len() == 1 { "port" } else { "ports" };
            out += &format!(
                "guard: listened on {noun} {}, ",
                clip(&ports.join(", "), 60)
            );
            if open {
                out += "open to other machines\n";
            } else {
                out += &format!(
                    "closed to other machines; to open: --allow 'egress(listen:{first})'\n"
                );
            }
        }
        out
    }
}

impl Denial {
    fn render(&self) -> String {
        // No line starts with the agent's text, where a CI runner would look for a command.
        let mut out = format!(
            "  - {}{}\n",
            clip(&self.what, PRINTED_LENGTH),
            times(self.count)
        );
        if !self.reason.is_empty() {
            out += &format!("      why: {}\n", clip(&self.reason, PRINTED_LENGTH));
        }
        if !self.rules.is_empty() {
            out += "      to allow:";
            for rule in &self.rules {
                out += &format!(" --allow '{}'", rule.replace('\'', r"'\''"));
            }
            out += "\n";
        }
        if let Some(step) = &self.step {
            out += &format!("      for good: {step}\n");
        }
        out
    }
}

fn kept(text: impl ToString) -> String {
    clip(&text::show(text), KEPT_LENGTH)
}
