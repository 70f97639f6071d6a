//! `guard run`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use crate::library::Guard;
use crate::session::Settings;
use crate::sys::signals;

/// Guard's own failure, as for `env`.
pub const FAILED: u8 = 125;
const DENIED: u8 = 4;

/// Run a program, and judge what it does
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard run -- claude
  guard run --allow 'egress(*.github.com:443)' --deny 'shell(terraform apply *)' -- codex
  guard run --mode dont-ask --fail-on-deny --report report.md -- make test

Exit status: the program's own; 125 if guard failed, 126 if the program was refused or cannot be run, 127 if it was not found.")]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Exit 4 if the program exited 0 but something was denied
    #[arg(long)]
    fail_on_deny: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (outcome, context) = Guard::new(args.settings).run_to_the_end(args.command)?;
    // Freeing the tables piece by piece would only delay the exit.
    std::mem::forget(context);
    if let Some(signal) = outcome.status.signal() {
        signals::die_by(signal);
        return Ok(ExitCode::from(128 + signal as u8));
    }
    Ok(match outcome.status.code() {
        Some(0) if args.fail_on_deny && outcome.denied => DENIED.into(),
        code => code.map_or(FAILED, |code| code as u8).into(),
    })
}
