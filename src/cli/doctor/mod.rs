//! `guard doctor`.

mod check;
mod features;
mod probes;

use std::io::Write;
use std::process::ExitCode;

use self::check::Status;
pub use self::probes::{ProbeArgs, probe};

/// Try each kind of call under guard, and say what this machine lacks
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if guard works here, even with limits; 1 if it does not.")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let mut checks = vec![features::kernel()];
    if checks[0].status != Status::Failed {
        checks.extend(probes::all()?);
        checks.extend(features::optional()?);
    }
    checks.push(features::policy());

    let works = checks.iter().all(|check| check.status != Status::Failed);
    let mut out = anstream::stdout().lock();
    if args.json {
        writeln!(
            out,
            "{}",
            serde_json::json!({"version": 1, "ok": works, "checks": checks})
        )?;
    } else {
        checks.iter().try_for_each(|check| check.print(&mut out))?;
        writeln!(
            out,
            "\n{}",
            if works {
                "Guard works here."
            } else {
                "Guard does not work here."
            }
        )?;
    }
    Ok(u8::from(!works).into())
}
