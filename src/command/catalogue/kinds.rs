//! The kinds of programs in `policies/extensions.list`.

use std::ffi::OsStr;
use std::path::Path;

const LIST: &str = include_str!("../../../policies/extensions.list");

/// The lines of one kind, without the kind.
pub fn lines(kind: &'static str) -> impl Iterator<Item = &'static str> {
    LIST.lines()
        .filter_map(move |line| line.strip_prefix(kind)?.strip_prefix(' '))
}

/// The words of one kind.
pub fn listed(kind: &'static str) -> impl Iterator<Item = &'static str> {
    lines(kind).flat_map(|words| words.split(' '))
}

/// Whether the program at `path` is of this kind, whatever version its name ends in.
pub fn is_a(kind: &'static str, path: impl AsRef<OsStr>) -> bool {
    let name = Path::new(&path)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    listed(kind).any(|word| word == stem || word == name)
}

/// `claude` for the agent Claude Code.
pub fn short_name(agent: &str) -> String {
    agent.split(' ').next().unwrap_or(agent).to_lowercase()
}

/// Whether the program at `path` runs code that it is given.
pub fn runs_code(path: impl AsRef<OsStr>) -> bool {
    is_a("shell", &path) || is_a("interpreter", &path)
}
