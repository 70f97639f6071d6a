//! `guard run`.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

use anyhow::Context;

use crate::approval::editor::Handover;
use crate::library::Guard;
use crate::session::Settings;
use crate::sys::inherited::Inherited;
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
    let (outcome, context, handover) = Guard::new(args.settings).run_to_the_end(args.command)?;
    if let Some(handover) = handover {
        let Err(error) = run_again(&handover);
        let root = handover.root.display();
        return Err(error).with_context(|| format!("cannot start again in {root}"));
    }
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

/// Replaces this process with the same `guard run` in the workspace that the editor has named.
fn run_again(handover: &Handover) -> io::Result<Infallible> {
    let mut words = std::env::args_os();
    let mut guard = Command::new(std::env::current_exe()?);
    guard.arg0(words.next().unwrap_or_default());
    guard
        .args(words.next())
        .arg("--workspace")
        .arg(&handover.root);
    guard.arg(format!("--handover={}", handover.store()?));
    Inherited::get()?.restore()?;
    Err(guard.args(words).exec())
}
