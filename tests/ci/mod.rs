//! Unattended runs: reports, a CI's own files, and the recipes in the manual.

mod action;
mod github;
mod html;
mod recipes;
mod report;

/// Tries to be Markdown, HTML and both kinds of workflow command.
const MARKUP: &str = "x`` <img src=x> [a](b) %0A\n# title\n::error::forged ##[error]forged `";

/// A script that is denied a write to a file whose name holds `MARKUP`, and prints nothing itself.
fn write_to_markup() -> String {
    format!("exec 2>/dev/null; echo >\"$OUT\"/'{MARKUP}'; true")
}

/// What a Markdown page has outside its code spans.
fn outside_code(page: &str) -> String {
    let span = regex::Regex::new("``.*?``|`[^`\n]+`").unwrap();
    span.replace_all(page, "").into_owned()
}
