//! The command line: one file for each subcommand.

mod answer;
mod check;
mod check_notes;
mod check_requests;
mod checkpoint;
mod diff;
mod doctor;
mod log;
mod manual;
mod mode;
mod output;
mod pending;
mod policy;
mod policy_rules;
mod progress;
mod review;
mod run;
mod run_selection;
mod runs;
mod secrets;
mod suggest;
mod undo;
mod workspace_option;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::run::FAILED;
use crate::debug::OrLog;

/// Runs an AI agent, and judges each program that it starts, each file that it changes and each
/// connection that it makes
#[derive(Parser)]
#[command(
    name = "guard",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  guard run -- claude                    run an agent, and ask before anything dangerous
  guard check 'git push --force'         explain what guard would do, and run nothing
  guard diff                             show what the last run changed
  guard undo                             put it back
  guard undo --last                      take back only the latest turn, even of a live run
  guard review                           go through the turns and their diffs, and revert some
  guard policy suggest                   turn the last run into a policy
  guard doctor                           see whether guard works on this machine"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Check(check::Args),
    Pending(pending::Args),
    Approve(answer::ApproveArgs),
    Deny(answer::DenyArgs),
    Mode(mode::Args),
    Runs(runs::Args),
    Log(log::Args),
    Checkpoint(checkpoint::TakeArgs),
    Checkpoints(checkpoint::ListArgs),
    Diff(diff::Args),
    Undo(undo::Args),
    Review(review::Args),
    Policy(policy::Args),
    Secrets(secrets::Args),
    Doctor(doctor::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    #[command(hide = true)]
    Probe(doctor::ProbeArgs),
}

/// Describing the other subcommands would take a tenth of the time that a run needs to start.
#[derive(Parser)]
enum OnlyRun {
    Run(run::Args),
}

/// Runs the `guard` command.
pub fn main() -> ExitCode {
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let parsed = match is_run.then(OnlyRun::try_parse) {
        Some(Ok(OnlyRun::Run(args))) => Ok(Command::Run(args)),
        _ => Cli::try_parse().map(|cli| cli.command),
    };
    let command = match parsed {
        Ok(command) => command,
        Err(error) => {
            error.print().or_log();
            // The program's own statuses must not be mistaken for a bad option of guard's.
            return ExitCode::from(if is_run && error.use_stderr() {
                FAILED
            } else {
                error.exit_code() as u8
            });
        }
    };
    let failure = match command {
        Command::Run(_) | Command::Check(_) => FAILED,
        _ => 1,
    };
    dispatch(command).unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        crate::text::tell(format_args!("{error:#}"));
        ExitCode::from(failure)
    })
}

impl Command {
    /// Whether it needs guard's records or controls a run, which no process of a run may do.
    fn is_for_the_user_only(&self) -> bool {
        match self {
            Self::Policy(args) => args.is_for_the_user_only(),
            Self::Run(_) | Self::Check(_) | Self::Doctor(_) | Self::Probe(_) => false,
            Self::Completions(_) | Self::Man(_) => false,
            _ => true,
        }
    }
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    // The run would refuse each step of it anyway. This only makes the message a clear one.
    anyhow::ensure!(
        !command.is_for_the_user_only() || !crate::approval::control::is_inside_a_run(),
        "this cannot be used from inside a run; the user can run it in another terminal"
    );
    match command {
        // These have statuses of their own.
        Command::Run(args) => return run::main(args),
        Command::Check(args) => return check::main(args),
        Command::Pending(args) => return pending::main(args),
        Command::Diff(args) => return diff::main(args),
        Command::Undo(args) => return undo::main(args),
        Command::Doctor(args) => return doctor::main(args),
        Command::Probe(args) => return doctor::probe(args),
        Command::Approve(args) => answer::approve(args),
        Command::Deny(args) => answer::deny(args),
        Command::Mode(args) => mode::main(args),
        Command::Checkpoint(args) => checkpoint::take(args),
        Command::Checkpoints(args) => checkpoint::list(args),
        Command::Review(args) => review::main(args),
        Command::Runs(args) => runs::main(args),
        Command::Log(args) => log::main(args),
        Command::Secrets(args) => secrets::main(args),
        Command::Policy(args) => policy::main(args),
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(args) => manual::man(args, Cli::command()),
    }?;
    Ok(ExitCode::SUCCESS)
}
