//! The programs that guard makes exceptions for, such as git for its own steps.

use std::time::Duration;

use nix::time::ClockId;

use super::code::is_kin;
use crate::command::catalogue::{BUILDERS, npx};
use crate::request::{Caller, Command, Program, Stage};
use crate::text::fits;

/// How long a process of the agent counts as starting up. A later read of `.env` is the model's
/// doing, and the user may want to allow it.
const START_UP: Duration = Duration::from_secs(30);

/// The unit of a process's start time, on every architecture that guard runs on.
const MILLISECONDS_PER_TICK: u64 = 10;

/// A command with a longer line is no mere look for updates.
const LONGEST_LINE: usize = 64 << 10;

/// Whether the caller runs one of these programs.
pub fn is_named(caller: &dyn Caller, programs: &[&str]) -> bool {
    let program = caller.program();
    program
        .genuine_name()
        .is_some_and(|name| programs.contains(&name))
}

pub fn is_git(caller: &dyn Caller) -> bool {
    is_named(caller, &["git"])
}

/// Whether the caller is `make` or the like, or was started by one.
pub fn is_in_build(caller: &dyn Caller) -> bool {
    /// A build writes these scripts itself, before it runs them.
    const GENERATED: [&str; 3] = ["configure", "config.status", "libtool"];
    let program = caller.program();
    let mut labels = program
        .labels
        .iter()
        .chain(program.starters.iter().flatten());
    labels.any(|label| {
        BUILDERS.holds(label.name.as_bytes())
            && (label.is_intact || GENERATED.contains(&&*label.name))
    })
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
/// program. `patterns` names such commands, and the exceptions after a `!`. A process can pose as
/// one, and only gets a refusal in place of a question by that.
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
    // For a package in its cache it asks the registry, and tries again for a minute if that fails.
    tool.is_some_and(|tool| npx::has_package(tool, &caller.cwd(), None))
}

/// Whether `command`, which `starter` runs, is a step of the command `outer`, which `tool` carries
/// out: `git push` runs `git-remote-https`, and its `helpers` such as `ssh`. What a hook or an
/// install script runs is no step.
pub fn is_step_of(
    (command, starter): (&Command, &Program),
    (outer, tool): (&Command, &Program),
    helpers: &[String],
) -> bool {
    let is_helper = helpers
        .iter()
        .any(|pattern| fits(pattern, &command.program));
    // `xargs` and `env` run whatever they are told to, themselves included.
    let is_part = is_kin(&command.program, &outer.program)
        && command.stage == Stage::Exec
        && !outer.carrier
        && !starter.is_relay;
    starter.trust_as(tool).is_some() && (is_helper || is_part)
}
