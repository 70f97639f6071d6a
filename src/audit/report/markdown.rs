//! A report as Markdown. Whatever the agent could have chosen stands in a code span, where no
//! markup counts.

use super::content::Report;
use crate::audit::{Denial, Listener};
use crate::text::{clip, code_span, times};

const COMMAND_LENGTH: usize = 300;

/// With `section_bytes`, each list ends before it grows longer than that.
pub fn render(report: &Report, section_bytes: Option<usize>) -> String {
    let command = code_span(&clip(&report.command_line(), COMMAND_LENGTH));
    let (headline, ending, changes) = (report.headline(), report.ending(), &report.changes);
    let mut page = format!("## guard: {headline}\n\n{command} {ending}.\n");
    for loss in report.losses() {
        page += &format!("\n{loss}\n");
    }

    let sections: [(_, Vec<_>); _] = [
        (
            "Skipped: needed approval, and nobody answered",
            report.skipped.iter().map(denial).collect(),
        ),
        ("Refused", report.refused.iter().map(denial).collect()),
        (
            "Effects that undo cannot reach",
            changes
                .unreachable_effects
                .iter()
                .map(|it| item(it, 1))
                .collect(),
        ),
        (
            "Warnings",
            report
                .tally
                .warnings
                .iter()
                .map(|it| item(&it.text, it.count))
                .collect(),
        ),
        (
            "Listening ports",
            report.tally.listeners.iter().map(listener).collect(),
        ),
    ];
    let mut unlisted = report.tally.unlisted_denials + report.tally.unlisted_warnings;
    for (title, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
        page += &format!("\n### {title}\n\n");
        let end = page
            .len()
            .saturating_add(section_bytes.unwrap_or(usize::MAX));
        for item in items {
            if page.len() + item.len() <= end {
                page.push_str(item)
            } else {
                unlisted += 1
            }
        }
    }
    page.push('\n');
    if unlisted > 0 {
        page += &format!("{unlisted} more did not fit here. ");
    }
    if changes.audit_log_lost {
        return page;
    }
    format!(
        "{page}The audit log of run {} has every decision: {}\n",
        report.run,
        code_span(&report.audit_log)
    )
}

fn denial(denial: &Denial) -> String {
    let mut item = item(&denial.what, denial.count);
    if !denial.reason.is_empty() {
        item += &format!("  - why: {}\n", code_span(&denial.reason));
    }
    if !denial.rules.is_empty() {
        let rules: Vec<_> = denial.rules.iter().map(|rule| code_span(rule)).collect();
        item += &format!("  - to allow: {}\n", rules.join(", "));
    }
    item
}

fn listener(listener: &Listener) -> String {
    format!(
        "- {}, {} to other machines\n",
        listener.port,
        if listener.open { "open" } else { "closed" }
    )
}

fn item(text: &str, count: u64) -> String {
    format!("- {}{}\n", code_span(text), times(count))
}
