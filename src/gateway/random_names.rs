//! Rules that still match next time, when a program makes up other names.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::intent::tree::Tree;
use super::temp_file;
use crate::inspect::{Context, Place};
use crate::policy::{Rule, path_of};
use crate::request::{Destination, File, Request};

/// Stands in for a random part while a rule is written, which would escape a `*`.
const MARK: &str = "\u{2603}any\u{2603}";

/// The rule for `subject` with a `*` for each random part of a name, if it has any.
pub fn rule_for(subject: &Request, context: &Context) -> Option<Rule> {
    let mut marked = subject.clone();
    match &mut marked {
        Request::Shell(command) => {
            for word in command.argv.iter_mut().skip(1) {
                // Only a path is known to be no commit, no version and no name of a server.
                if word.as_encoded_bytes().contains(&b'/') && !word.to_str()?.contains(':') {
                    *word = marked_word(word, &command.cwd, context);
                }
            }
        }
        Request::Edit(edit) => edit.file.path = marked_path(&edit.file.path, context),
        Request::Read(File { path, .. }) => *path = marked_path(path, context),
        Request::Egress(Destination::Unix(path)) if path_of(subject).is_some() => {
            *path = marked_path(path, context)
        }
        Request::Egress(Destination::Unix(name)) => *name = marked_name(name.as_ref()).into(),
        _ => return None,
    }
    let workspace = &context.workspace;
    let text = Rule::exactly(&marked, workspace).to_string();
    let rule = Rule::parse(&text.replace(MARK, "*"), workspace).ok()?;
    (text.contains(MARK) && rule.matches(subject)).then_some(rule)
}

/// The nearest directory above `path` that has no random name on its way.
pub fn lasting_parent<'a>(path: &'a Path, context: &Context) -> Option<&'a Path> {
    let mut above = path.ancestors().skip(1);
    above.find(|directory| marked_path(directory, context) == *directory)
}

fn marked_word(word: &OsStr, cwd: &Path, context: &Context) -> OsString {
    let mut path = cwd.to_owned();
    let names = word.to_string_lossy();
    let names = names.split('/').enumerate().map(|(position, name)| {
        path.push(if position == 0 && name.is_empty() {
            "/"
        } else {
            name
        });
        // In a command's word `*` matches `/` too, so a whole name must not become one.
        Some(marked_name(name.as_ref()))
            .filter(|marked| marked != MARK && is_passing(&path, context))
            .unwrap_or_else(|| name.into())
    });
    names.collect::<Vec<_>>().join("/".as_ref())
}

fn marked_path(path: &Path, context: &Context) -> PathBuf {
    let (mut real, mut marked) = (PathBuf::new(), PathBuf::new());
    for name in path {
        // `~/*` would be a rule for every file there.
        let is_too_wide = |pattern: &OsString| {
            pattern.to_string_lossy().trim_matches('.') == MARK
                && Tree::at(&real, &context.workspace).is_shallow
        };
        let pattern = Some(marked_name(name)).filter(|it| it != name && !is_too_wide(it));
        real.push(name);
        let pattern = pattern.filter(|_| is_passing(&real, context));
        marked.push(pattern.as_deref().unwrap_or(name));
    }
    marked
}

/// Whether what is at `path` will not be there next time. A file of the user's keeps its name,
/// however odd that is.
fn is_passing(path: &Path, context: &Context) -> bool {
    let (file, workspace) = (File::at(path.to_owned()), &context.workspace);
    let is_runtime = || {
        let is_temporary = |path: &Path| context.places.at(path) == Place::Temporary;
        path.starts_with("/proc")
            || path.starts_with("/tmp")
            || path.starts_with("/run") && path.iter().count() > 4
            || is_temporary(path)
    };
    !workspace.bases().any(|base| base.starts_with(path))
        && (file.found.is_none() || workspace.provenance.is_new(&file) || is_runtime())
}

fn marked_name(name: &OsStr) -> OsString {
    static UUID_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
        let uuid = "(?i-u)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        let time = "[0-9]{4}-[0-9]{2}-[0-9]{2}([T_-][0-9][0-9_:-]*[0-9]Z?)?";
        Regex::new(&format!("{uuid}|{time}")).expect("a test uses it")
    });
    let Some(text) = name.to_str().filter(|text| !text.contains(MARK)) else {
        return name.to_owned();
    };
    if let Some(start) = temp_file::start_of_anonymous(text) {
        return format!("{start}{MARK}").into();
    }
    let mut marked = String::new();
    for piece in UUID_OR_TIME
        .replace_all(text, MARK)
        .split_inclusive(['.', '-', '_'])
    {
        let word = piece.trim_end_matches(['.', '-', '_']);
        let is_last = piece.len() == word.len();
        let follows_a_name = !marked.is_empty() && !is_version(&marked);
        marked += &match random_end(word, follows_a_name && is_last) {
            Some(start) => format!("{}{MARK}", &word[..start]),
            None => word.to_owned(),
        };
        marked += &piece[word.len()..];
    }
    marked.into()
}

/// Whether a number that follows `start` would be part of a version, as in `python3.11` or `x86_64`.
fn is_version(start: &str) -> bool {
    let before = start.strip_suffix(['.', '_']).unwrap_or_default();
    before.ends_with(|last: char| last.is_ascii_digit())
}

/// Words that run together, as in `AppData`.
fn is_camel_case(word: &str) -> bool {
    let is_rest_of_word = |it: &str| it.len() >= 2 && it.bytes().all(|it| it.is_ascii_lowercase());
    let mut rests = word.split(|it: char| it.is_ascii_uppercase());
    let first = rests.next().unwrap_or_default();
    (first.is_empty() || is_rest_of_word(first)) && rests.all(is_rest_of_word)
}

/// Where the random part of `word` begins: a long number, a digest, or what `mkstemp` makes.
fn random_end(word: &str, is_ending: bool) -> Option<usize> {
    let count = |test: fn(&u8) -> bool| word.bytes().filter(test).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let before_number = word.trim_end_matches(|it: char| it.is_ascii_digit()).len();
    let is_digest = word.len() >= 8 && digits > 0 && count(u8::is_ascii_hexdigit) == word.len();
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let pairs = word.as_bytes().windows(2);
    let switches = pairs.filter(|it| class(&it[0]) != class(&it[1])).count();
    // `README` and `Dockerfile2` switch between kinds of characters less often than chance does.
    let is_mixed = word.len() >= 6
        && !is_camel_case(word)
        && count(u8::is_ascii_alphanumeric) == word.len()
        && (3 * switches > word.len()
            || is_ending && (switches > 1 || capitals > 1 && capitals < word.len()));
    let is_process_id = before_number == 0 && digits >= if is_ending { 2 } else { 4 };
    if is_digest || is_mixed || is_process_id {
        Some(0)
    } else {
        (before_number >= 3 && word.len() - before_number >= 5).then_some(before_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(name: &str) -> String {
        marked_name(name.as_ref())
            .to_str()
            .unwrap()
            .replace(MARK, "*")
    }

    #[test]
    fn random_parts_become_wildcards() {
        for (name, expected) in [
            ("agent.812", "agent.*"),
            ("ssh-upQjnwsee5de", "ssh-*"),
            ("tmpk3j2x_1q", "tmp*"),
            (".tmpAbcdef", ".tmp*"),
            ("sedQwerty", "sed*"),
            ("0b1e7c1e-8a5f-4a53-9d0c-6f1f2a3b4c5d.dmp", "*.dmp"),
            ("run-2026-03-01T10_11_12Z.log", "run-*.log"),
            ("hsperf40213.lock", "hsperf*.lock"),
            ("cache.9f86d081884c.json", "cache.*.json"),
        ] {
            assert_eq!(pattern(name), expected);
        }
    }

    #[test]
    fn ordinary_names_stay() {
        let names = "README.md Cargo.toml id_ed25519.pub python3.11 sqlite3 x86_64 config.json \
            package-lock.json Dockerfile AppData myFile.txt sha256sums notes.txt ls.1 sedan.txt";
        for name in names.split_whitespace() {
            assert_eq!(pattern(name), name);
        }
    }
}
