//! A report as one page that needs nothing else. It has no script, and its content security policy
//! would let none run. All text goes through [`escape`].

use super::content::{Diff, FileDiff, Report};
use crate::audit::entry::Entry;
use crate::audit::reader::Reader;
use crate::audit::wording::Wording;
use crate::audit::{Denial, Run};
use crate::text::{clip, counted, times};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"#;
/// Past so many rows of each kind, the timeline only counts them, so that a browser stays quick.
const MOST_ROWS: u64 = 3000;
/// With more rows that were quietly allowed, those start hidden.
const MOST_QUIET_ROWS: u64 = 200;
/// Allowed changes in a row, beyond which they are only counted.
const UNFOLDED: u64 = 12;
/// A file with more lines of diff, or after so many files, starts closed.
const OPEN: (usize, usize) = (200, 30);
const LONGEST_LINE: usize = 1000;

pub fn render(report: &Report, run: &Run, diff: &Diff) -> String {
    let (id, style) = (escape(&report.run), include_str!("page.css"));
    let command = escape(&clip(&report.command_line(), LONGEST_LINE));
    let [headline, ending, workspace, started] = [
        &report.headline(),
        &report.ending(),
        &report.workspace,
        &report.started,
    ]
    .map(|text| escape(text));
    let mut page = format!(
        "{HEAD}<title>guard: run {id}</title>\n<style>\n{style}</style>\n\
        <h1>guard: {headline}</h1>\n<p><code>{command}</code> {ending}.</p>\n\
        <p class=dim>Run {id} in <code>{workspace}</code>, started {started}</p>\n\
        <nav><a href=#denials>Denials</a><a href=#timeline>Timeline</a><a href=#changes>Changes</a></nav>\n"
    );
    page += "<div id=denials>\n";
    page += &list("Refused", report.refused.iter().map(denial));
    let title = "Skipped: needed approval, and nobody answered";
    page += &list(title, report.skipped.iter().map(denial));
    page += &left_out(
        report.tally.unlisted_denials,
        "more denial",
        "guard log --denied",
    );
    page += "</div>\n";
    let effects = report.changes.unreachable_effects.iter();
    page += &list(
        "Effects that undo cannot reach",
        effects.map(|it| code(it, 1)),
    );
    let warnings = report.tally.warnings.iter();
    let warnings = warnings.map(|it| code(&it.text, it.count));
    page += &list(
        "Warnings",
        report.losses().iter().map(|it| escape(it)).chain(warnings),
    );
    page += "<h2 id=timeline>Timeline</h2>\n";
    page += &timeline(run).unwrap_or_else(|error| paragraph(&format!("{error:#}")));
    page + "<h2 id=changes>Changes</h2>\n" + &changes(diff)
}

fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("<li>{item}</li>\n")).collect();
    if items.is_empty() {
        return items;
    }
    format!("<h2>{title}</h2>\n<ul>\n{items}</ul>\n")
}

fn denial(denial: &Denial) -> String {
    let mut item = code(&denial.what, denial.count) + "<br>" + &escape(&denial.reason);
    if !denial.rules.is_empty() {
        let rules: Vec<_> = denial.rules.iter().map(|rule| code(rule, 1)).collect();
        item += &format!("<br><span class=dim>to allow: {}</span>", rules.join(", "));
    }
    item
}

/// The rows of the timeline, as they are gathered.
#[derive(Default)]
struct Rows {
    html: String,
    /// How many were quietly allowed, and how many were not.
    counts: [u64; 2],
    /// The allowed changes since any other record.
    streak: u64,
    /// The records that were left out since the last row.
    folded: u64,
}

impl Rows {
    fn add(&mut self, entry: &Entry, wording: &Wording) {
        let is_quiet = entry.event.is_none() && (entry.is_quiet() || entry.silent);
        let is_change = is_quiet && entry.tool == "edit";
        self.streak = if is_change { self.streak + 1 } else { 0 };
        let count = &mut self.counts[usize::from(is_quiet)];
        if (self.streak > UNFOLDED || *count >= MOST_ROWS) && !entry.is_event("end") {
            self.folded = self.folded.saturating_add(entry.times());
            return;
        }
        *count += 1;
        self.unfold();
        let (outcome, class) = (
            Wording::outcome(entry),
            if is_quiet { " quiet" } else { "" },
        );
        let time = wording.local(entry, "%H:%M:%S");
        let mut text = escape(&clip(&wording.what(entry), LONGEST_LINE));
        for line in wording.why(entry).iter().take(UNFOLDED as usize) {
            text += &format!(
                "<br><span class=dim>{}</span>",
                escape(&clip(line, LONGEST_LINE))
            );
        }
        self.html += &format!(
            "<div class=\"row {outcome}{class}\"><time>{time}</time><b>{outcome}</b><span>{text}</span></div>\n"
        );
    }

    fn unfold(&mut self) {
        if self.folded > 0 {
            let more = counted(std::mem::take(&mut self.folded), "more request");
            self.html += &format!(
                "<div class=\"row quiet dim\"><i></i><i></i><span>and {more}; guard log lists them</span></div>\n"
            );
        }
    }
}

fn timeline(run: &Run) -> anyhow::Result<String> {
    let (mut log, mut rows) = (Reader::of(run)?, Rows::default());
    let mut wording = Wording::new(Default::default(), false);
    while log.advance()? {
        let entry = log.entry()?;
        if entry.is_event("start") {
            wording.begin(&entry);
        }
        rows.add(&entry, &wording);
    }
    rows.unfold();
    let checked = if rows.counts[1] > MOST_QUIET_ROWS {
        " checked"
    } else {
        ""
    };
    Ok(format!(
        "<input type=checkbox id=brief{checked}> <label for=brief>Hide what was allowed with nothing against it</label>\n\
        <div class=timeline>\n{}</div>\n",
        rows.html
    ))
}

fn changes(diff: &Diff) -> String {
    let files = diff.files.iter().enumerate();
    let mut html: String = files.map(|(position, it)| file(it, position)).collect();
    html += &left_out(diff.unlisted, "more file", "guard diff");
    if diff.hidden > 0 {
        let files = counted(diff.hidden, "file");
        html += &paragraph(&format!(
            "Not shown: {files} of git's own, or in caches, build output or the agent's state."
        ));
    }
    match &diff.failure {
        Some(why) => html + &paragraph(&format!("The changes cannot be shown: {why}")),
        None if html.is_empty() => paragraph("No changes were recorded."),
        None => html,
    }
}

fn file(diff: &FileDiff, position: usize) -> String {
    let is_short = diff.patch.lines().count() <= OPEN.0;
    let open = if is_short && position < OPEN.1 {
        " open"
    } else {
        ""
    };
    let counts = diff.counts.map_or(String::new(), |(added, removed)| {
        format!(" <span class=added>+{added}</span> <span class=removed>&minus;{removed}</span>")
    });
    let mut html = format!(
        "<details{open}><summary>{}{counts}</summary><pre>",
        code(&diff.name, 1)
    );
    let mut is_in_hunk = false;
    for line in diff.patch.lines().skip(1) {
        is_in_hunk |= line.starts_with("@@");
        let text = escape(&clip(line, LONGEST_LINE));
        html += &match line.bytes().next() {
            Some(b'+' | b'-') if !is_in_hunk => continue,
            Some(b'+') => format!("<ins>{text}</ins>"),
            Some(b'-') => format!("<del>{text}</del>"),
            Some(b' ') => format!("<span>{text}</span>"),
            _ => format!("<span class=dim>{text}</span>"),
        };
    }
    if diff.is_cut {
        html += "<span class=dim>The rest is left out; guard diff shows it.</span>";
    }
    html + "</pre></details>\n"
}

fn left_out(count: u64, noun: &str, command: &str) -> String {
    match count {
        0 => String::new(),
        _ => paragraph(&format!("And {}: {command}", counted(count, noun))),
    }
}

fn paragraph(text: &str) -> String {
    format!("<p class=dim>{}</p>\n", escape(text))
}

fn code(text: &str, count: u64) -> String {
    format!("<code>{}</code>{}", escape(text), times(count))
}

/// Fit for an element's content. Guard puts none of the agent's text in an attribute.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
