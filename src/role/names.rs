//! Tells programs apart by the names and arguments of their processes.

use std::time::Duration;

use nix::time::ClockId;

use crate::command::catalogue::BUILDERS;
use crate::policy::Profile;
use crate::request::{Caller, Command, Process, Stage};
use crate::text::fits;

/// How long a process of the agent counts as starting up. A later read of `.env` is the model's
/// doing, and the user may want to allow it.
const START_UP: Duration = Duration::from_secs(30);

/// The unit of a process's start time, on every architecture that guard runs on.
const MILLISECONDS_PER_TICK: u64 = 10;

/// A command with a longer line is no mere look for updates.
const LONGEST_LINE: usize = 64 << 10;

fn name_of(caller: &dyn Caller) -> String {
    caller
        .lineage()
        .into_iter()
        .next()
        .map(|process| process.name)
        .unwrap_or_default()
}

/// Whether the caller runs one of these programs.
pub fn is_named(caller: &dyn Caller, programs: &[&str]) -> bool {
    !programs.is_empty() && programs.contains(&&*name_of(caller))
}

pub fn is_git(caller: &dyn Caller) -> bool {
    is_named(caller, &["git"])
}

/// Whether the caller is `make` or the like, or was started by one.
pub fn is_in_build(caller: &dyn Caller) -> bool {
    caller
        .lineage()
        .iter()
        .any(|process| BUILDERS.holds(process.name.as_bytes()))
}

/// Whether the caller is the agent itself, and not a command that it runs.
pub fn is_agent(caller: &dyn Caller, agent: &Profile) -> bool {
    agent.is_agent_itself(&caller.lineage())
}

/// Whether the caller is a program that the agent runs for its own purposes.
pub fn is_agents_helper(caller: &dyn Caller, agent: &Profile) -> bool {
    agent.is_helper(&caller.lineage())
}

/// Whether the caller's process is only seconds old.
pub fn is_starting(caller: &dyn Caller) -> bool {
    let (Some(process), Ok(now)) = (
        caller.lineage().into_iter().next(),
        ClockId::CLOCK_BOOTTIME.now(),
    ) else {
        return false;
    };
    let started = Duration::from_millis(process.started.saturating_mul(MILLISECONDS_PER_TICK));
    Duration::from(now).saturating_sub(started) < START_UP
}

/// Whether the caller's command needs no network, except to look for a newer version of its
/// program. `patterns` names such commands, and the exceptions after a `!`.
pub fn is_update_check(caller: &dyn Caller, patterns: &[&str]) -> bool {
    let words = caller.arguments().join(" ".as_ref());
    if words.len() > LONGEST_LINE {
        return false;
    }
    let line = words.to_string_lossy();
    let line = line.trim_end();
    let mut exceptions = patterns
        .iter()
        .filter_map(|pattern| pattern.strip_prefix('!'));
    if patterns.iter().any(|pattern| fits(pattern, line))
        && !exceptions.any(|pattern| fits(pattern, line))
    {
        return true;
    }
    // `npx` fetches only what is not installed.
    let tool = line
        .strip_prefix("npm exec ")
        .and_then(|rest| rest.split(' ').next());
    tool.is_some_and(|tool| {
        caller
            .cwd()
            .ancestors()
            .any(|top| top.join("node_modules/.bin").join(tool).is_file())
    })
}

/// Whether `command` is a step of the running command `outer`: `git push` runs `git-remote-https`,
/// and its `helpers` such as `ssh`. What a hook or an install script runs is no step. `between`
/// holds the processes from the caller up to, but without, that of `outer`.
pub fn is_step_of(
    command: &Command,
    outer: &Command,
    helpers: &[String],
    between: &[Process],
) -> bool {
    let is_kin = |name: &str| {
        name.strip_prefix(&outer.program)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', ' ']))
    };
    let is_direct = !between.is_empty()
        && between
            .iter()
            .all(|process| is_kin(&process.name) || helpers.contains(&process.name));
    // `xargs` and `env` run whatever they are told to, themselves included.
    helpers.contains(&command.program)
        || (is_kin(&command.program) && command.stage == Stage::Exec && is_direct && !outer.carrier)
}
