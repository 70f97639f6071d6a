//! `guard doctor`.

mod features;
mod probes;

use std::io::Write;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub use self::probes::{ProbeArgs, probe};
use crate::text;

/// Try each kind of call under guard, and say what this machine lacks
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if guard works here, even with limits; 1 if it does not.")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Guard works, at a cost.
    Limited,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'static str>,
}

impl Check {
    fn ok(name: &'static str, detail: impl ToString) -> Self {
        Self {
            name,
            status: Status::Ok,
            detail: detail.to_string(),
            cost: None,
            fix: None,
        }
    }

    fn limited(
        name: &'static str,
        detail: impl ToString,
        cost: &'static str,
        fix: &'static str,
    ) -> Self {
        Self {
            status: Status::Limited,
            cost: Some(cost),
            fix: Some(fix),
            ..Self::ok(name, detail)
        }
    }

    fn failed(
        name: &'static str,
        detail: impl ToString,
        cost: &'static str,
        fix: &'static str,
    ) -> Self {
        Self {
            status: Status::Failed,
            ..Self::limited(name, detail, cost, fix)
        }
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        let (word, colour) = match self.status {
            Status::Ok => ("ok", AnsiColor::Green),
            Status::Limited => ("limited", AnsiColor::Yellow),
            Status::Failed => ("failed", AnsiColor::Red),
        };
        let style = Style::new().fg_color(Some(colour.into()));
        writeln!(
            out,
            "{style}{word:8}{style:#}{:13}{}",
            self.name,
            text::show(&self.detail)
        )?;
        for (label, advice) in [("cost", self.cost), ("fix", self.fix)] {
            advice.map_or(Ok(()), |advice| writeln!(out, "{:21}{label}: {advice}", ""))?;
        }
        Ok(())
    }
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
    Ok(if works {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
