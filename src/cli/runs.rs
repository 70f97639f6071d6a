//! `guard runs`.

use std::io::Write;

use anstyle::Style;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::output::{Output, short};
use crate::audit::{Run, command_line};

use super::workspace_option::WorkspaceOption;
use crate::text::{self, clip, elapsed};

/// List the runs in this workspace, the latest first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  guard runs\n  guard runs --all --json")]
pub struct Args {
    /// List the runs of every workspace
    #[arg(long)]
    all: bool,
    /// Print one JSON object for each run
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

/// What is not known of a run that is live, or whose guard was killed, is `None`.
#[derive(Serialize)]
struct Row {
    id: String,
    started: String,
    seconds: Option<f64>,
    /// `running`, `ended` or `cut-off`.
    state: &'static str,
    status: Option<i32>,
    signal: Option<i32>,
    questions: Option<u64>,
    denials: Option<u64>,
    files_changed: Option<usize>,
    workspace: String,
    argv: Vec<String>,
    directory: String,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let runs = Run::all(&workspace)?;
    let mut rows = runs
        .iter()
        .filter(|run| args.all || run.is_in(&workspace))
        .filter_map(|run| Some((run, Row::of(run)?)))
        .peekable();
    if rows.peek().is_none() {
        text::tell(if args.all {
            "no runs yet"
        } else {
            "no runs in this workspace yet; `guard runs --all` lists every run"
        });
        return Ok(());
    }
    let mut out = Output::open(!args.json && !args.no_pager);
    let zone = TimeZone::system();
    if !args.json {
        let bold = out.colours.paint(Style::new().bold());
        let last = if args.all {
            "WORKSPACE: COMMAND"
        } else {
            "COMMAND"
        };
        writeln!(
            out,
            "{bold}RUN       STARTED              TOOK  ENDED      DENIED   FILES  {last}{bold:#}"
        )?;
    }
    for (run, row) in rows {
        if args.json {
            out.write_all(text::json_line(&row).as_bytes())?;
            continue;
        }
        let ended = match (row.status, row.signal) {
            (Some(status), _) => format!("status {status}"),
            (_, Some(signal)) => format!("signal {signal}"),
            _ if row.state == "ended" => "failed".into(),
            _ => row.state.replace('-', " "),
        };
        let denials = or_dash(row.denials);
        let files = or_dash(row.files_changed);
        let started = zone.to_datetime(run.started).strftime("%Y-%m-%d %H:%M");
        let took = or_dash(row.seconds.map(elapsed));
        let prefix = if args.all {
            short(row.workspace.as_ref(), &workspace) + ": "
        } else {
            String::new()
        };
        let command = clip(&command_line(&row.argv), 60);
        writeln!(
            out,
            "{}  {started}  {took:>7}  {ended:10} {denials:>6}  {files:>6}  {prefix}{command}",
            row.id
        )?;
    }
    out.flush()?;
    Ok(())
}

impl Row {
    /// `None` for a run that never got as far as its first record.
    fn of(run: &Run) -> Option<Self> {
        // In this order, so that a run that ends meanwhile does not seem cut off.
        let is_live = run.is_live();
        let first = run.first_record()?;
        let last = run.last_record();
        let last = last.as_ref();
        let size = run.undo_size();
        let ended = last.and_then(|last| last.ts.parse::<jiff::Timestamp>().ok());
        Some(Self {
            id: run.id.clone(),
            started: format!("{:.3}", run.started),
            seconds: ended.map(|ended| run.seconds_until(ended)),
            state: if last.is_some() {
                "ended"
            } else if is_live {
                "running"
            } else {
                "cut-off"
            },
            status: last.and_then(|last| last.status),
            signal: last.and_then(|last| last.signal),
            questions: last.and_then(|last| last.questions),
            denials: last.and_then(|last| last.denials),
            files_changed: size
                .map(|size| size.files)
                .or(last.filter(|_| !run.undo_path().exists()).map(|_| 0)),
            workspace: first.workspace?,
            argv: first.input.argv,
            directory: text::escape_non_utf8(run.directory.as_os_str()).into_owned(),
        })
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
