//! `guard pending`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::Style;

use crate::approval::Details;
use crate::approval::control::Client;
use crate::approval::control::protocol::{self, Call};
use crate::approval::control::watch::{News, Watch};
use crate::audit::Run;
use crate::text::{self, escape};
use crate::workspace::Workspace;

/// List the questions that wait in your live runs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  guard pending\n  guard pending --watch\n  guard pending --json | jq -r .id"
)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Keep showing questions as they come, from later runs too; on a terminal, answer them there
    #[arg(long)]
    watch: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    if args.watch {
        return watch(args.json).map(|()| ExitCode::SUCCESS);
    }
    let mut out = anstream::stdout().lock();
    let mut status = ExitCode::SUCCESS;
    let mut count = 0;
    for run in Run::all(&Workspace::find(None)?)?.iter().rev() {
        // One run that is stopped must not hide the questions of the others.
        let cards = questions_of(run).unwrap_or_else(|error| {
            if run.is_live() {
                text::tell(format_args!("run {}: {error:#}", run.id));
                status = ExitCode::FAILURE;
            }
            Vec::new()
        });
        for details in &cards {
            if args.json {
                out.write_all(protocol::line(details).as_bytes())?
            } else {
                describe(details, &mut out)?
            }
        }
        count += cards.len();
    }
    match (args.json, count) {
        (false, 0) if status == ExitCode::SUCCESS => writeln!(out, "No question is waiting.")?,
        (false, 1..) => writeln!(out, "Answer with `guard approve ID` or `guard deny ID`.")?,
        _ => {}
    }
    Ok(status)
}

fn watch(json: bool) -> anyhow::Result<()> {
    let workspace = Workspace::find(None)?;
    let watch = Watch::new(&workspace, !json);
    if watch.takes_answers() {
        writeln!(
            io::stdout(),
            "Waiting for questions. Ctrl-C ends this, and answers none."
        )?;
    }
    watch.run(&mut |news| {
        let out = &mut anstream::stdout().lock();
        match news {
            News::Failure(error) => text::tell(format_args!("{error:#}")),
            News::Asked(details) if json => out.write_all(protocol::line(details).as_bytes())?,
            News::Closed(details) if json => {
                out.write_all(protocol::closed(&details.id).as_bytes())?
            }
            News::Asked(details) => describe(details, out)?,
            News::Closed(details) => writeln!(out, "{}", summarize(details, "no longer waits"))?,
            News::Answered(details, answer) => {
                let outcome = if answer.allow { "approved" } else { "denied" };
                writeln!(out, "{}", summarize(details, outcome))?
            }
        }
        out.flush()
    })
}

fn summarize(details: &Details, outcome: &str) -> String {
    let what = text::clip(&details.what.join("; "), 200);
    escape(&format!("{} {outcome}: {what}", details.id)).into()
}

fn questions_of(run: &Run) -> anyhow::Result<Vec<Details>> {
    Ok(match Client::connect(&run.directory)? {
        Some(mut client) => client.call(&Call::Pending {})?.0,
        None => Vec::new(),
    })
}

fn describe(details: &Details, out: &mut impl Write) -> io::Result<()> {
    let bold = Style::new().bold();
    let dim = Style::new().dimmed();
    writeln!(out, "{bold}{}{bold:#}", escape(&details.id))?;
    let third = format!(
        "`guard deny {} --stand-ins` gives it a copy with stand-ins",
        details.id
    );
    let third = ("or", Vec::from_iter(details.stand_ins.then_some(third)));
    let choices = details
        .choices
        .iter()
        .enumerate()
        .map(|(number, choice)| format!("{number}  {choice}"));
    for (mut label, paragraphs) in details
        .facts()
        .into_iter()
        .chain([("choice", choices.collect()), third])
    {
        for paragraph in paragraphs {
            writeln!(
                out,
                "  {dim}{:<7}{dim:#} {}",
                std::mem::take(&mut label),
                escape(&paragraph)
            )?;
        }
    }
    writeln!(out)
}
