//! Which command a process belongs to.

use std::time::Duration;

use crate::command::catalogue::{self, kinds};
use crate::inspect::Context;
use crate::request::{Process, Program, Programs};

/// One thing that the agent has started, with all that this starts in turn.
#[derive(Clone, Debug)]
pub struct RunningCommand {
    /// Its first process.
    pid: u32,
    started: u64,
    /// It is the launched program itself, which may be an agent that guard does not know.
    may_be_agent: bool,
}

impl RunningCommand {
    /// The command of the first process in `lineage`, which runs `program`. A known agent's own
    /// calls belong to none, since each may be another tool call of its model's.
    pub fn of(lineage: &[Process], program: &Program, context: &Context) -> Option<Self> {
        let is_one_job = is_one_job(context);
        let is_agent =
            |program: &Program| program.agent.is_some() || program.is_agent() && !is_one_job;
        let (caller, ancestors) = lineage.split_first()?;
        let may_be_agent = is_agent(program);
        if may_be_agent && (program.agent.is_some() || context.policy.profile.is_some()) {
            return None;
        }
        let below_agent = ancestors.iter().take_while(|ancestor| {
            !may_be_agent && !is_agent(&Programs::of_run().program_of(ancestor.pid))
        });
        let first = below_agent.last().unwrap_or(caller);
        Some(Self {
            pid: first.pid,
            started: first.started,
            may_be_agent,
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    /// How long an answer holds after its last use. A server or a shell can live as long as the
    /// run, and what it asks after such a pause is a new intent.
    pub fn longest_pause(&self) -> Duration {
        Duration::from_secs(if self.may_be_agent { 10 } else { 120 })
    }
}

/// Whether the user has launched a job and no agent: `sh -c LINE`, or a known tool such as `make`.
fn is_one_job(context: &Context) -> bool {
    let Some(launched) = context.launch.commands().first() else {
        return false;
    };
    let program = &launched.program;
    context.policy.profile.is_none()
        && match kinds::is_a("shell", program) {
            true => launched
                .argv
                .iter()
                .any(|word| is_line_option(word.as_encoded_bytes())),
            false => catalogue::knows(program) && !kinds::runs_code(program) && !launched.carrier,
        }
}

/// `-c`, alone or among other letters as in `-ec`.
fn is_line_option(word: &[u8]) -> bool {
    let letters = word.strip_prefix(b"-").unwrap_or_default();
    letters.contains(&b'c') && letters.iter().all(u8::is_ascii_alphabetic)
}
