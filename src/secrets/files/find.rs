//! Finds the secrets in a text file that has other uses.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::assignments;
use super::field::{Assignment, Field, is_quote, quote_around, shifted};
use super::hosts::{self, Registries};
use crate::secrets::binding::Host;
use crate::secrets::judge::{SHORTEST, Setting, secret_parts, secret_parts_of_text};
use crate::secrets::known;

/// A file with more text, or more secrets, is not searched for other copies of each secret.
const LARGEST_WITH_REPEATS: (usize, usize) = (256 << 10, 1000);
/// How much of a line counts towards the key of a secret without a name.
const LONGEST_CONTEXT: usize = 256;

/// The syntax of a file with secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// An environment file, whose values are secret unless they are evidently harmless.
    Env,
    /// A shell's profile or history.
    Shell,
    Git,
    Npm,
    /// Other settings with a name and a value on each line.
    Settings,
}

/// The secrets in `text`, in order and apart.
pub fn find(format: Format, text: &[u8]) -> Vec<Field> {
    let assignments = assignments_in(format, text);
    let mut ranges = Vec::new();
    let mut done = 0;
    for assignment in &assignments {
        ranges.extend(in_free_text(format, text, done..assignment.value.start));
        ranges.extend_from_slice(&assignment.secrets);
        done = assignment.value.end;
    }
    ranges.extend(in_free_text(format, text, done..text.len()));
    add_repeats(text, &mut ranges);

    let hosts = Hosts::new(format, text, &assignments);
    let mut fields = Vec::with_capacity(ranges.len());
    let mut previous = 0;
    for range in ranges {
        let before = &text[previous.max(range.start.saturating_sub(LONGEST_CONTEXT))..range.start];
        let before = before
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or(before);
        let next = assignments.partition_point(|it| it.value.end <= range.start);
        let name = match assignments.get(next) {
            Some(it) if it.value.start <= range.start && !it.name.is_empty() => it.name.clone(),
            _ => name_at_end(before),
        };
        // A proxy's password goes in no request to its host, but in those to all others.
        let is_proxy = name.to_ascii_lowercase().ends_with("proxy");
        let host = hosts.of(text, &range, &name).filter(|_| !is_proxy);
        let key = match &host {
            Some(host) => format!("host {host}"),
            None if name.is_empty() => format!("after {}", before.trim_ascii().escape_ascii()),
            None => format!("name {name}"),
        };
        previous = range.end;
        fields.push(Field {
            range,
            name,
            host,
            key,
        });
    }
    fields
}

fn assignments_in(format: Format, text: &[u8]) -> Vec<Assignment> {
    if format == Format::Shell {
        return Vec::new();
    }
    let mut assignments = assignments::read(text);
    for assignment in &mut assignments {
        let value = &text[assignment.value.clone()];
        let parts = match format {
            Format::Env => in_variable(assignment.name.as_bytes(), value),
            _ => in_setting(&assignment.name.to_ascii_lowercase(), value),
        };
        assignment.secrets = shifted(parts, assignment.value.start);
    }
    assignments
}

fn in_variable(name: &[u8], value: &[u8]) -> Vec<Range<usize>> {
    const SHORTEST_PASSWORD: usize = 6;
    let known = known::get();
    // Such as `hunter2`. In an environment it would be too short to tell from a setting.
    let is_short_password = (SHORTEST_PASSWORD..SHORTEST).contains(&value.len())
        && value[0].is_ascii_alphabetic()
        && !value.iter().all(u8::is_ascii_alphabetic)
        && known.is_secret_name(name)
        && !known.is_sample(value);
    match is_short_password {
        true => Vec::from_iter(Some(0..value.len())),
        false => secret_parts(name, value, Setting::EnvironmentFile),
    }
}

/// `name` is in lower case.
fn in_setting(name: &str, value: &[u8]) -> Vec<Range<usize>> {
    let name = name.rsplit(':').next().unwrap_or(name);
    if name == "extraheader"
        && let Some(colon) = memchr::memchr(b':', value)
    {
        let parts = secret_parts(
            &value[..colon],
            &value[colon + 1..],
            Setting::EnvironmentFile,
        );
        return shifted(parts, colon + 1);
    }
    let is_login = ["_auth", "authident", "pass"]
        .iter()
        .any(|end| name.ends_with(end));
    let name = if is_login { "password" } else { name };
    secret_parts(name.as_bytes(), value, Setting::Environment)
}

/// In comments, and in all of a shell's file.
fn in_free_text(format: Format, text: &[u8], range: Range<usize>) -> Vec<Range<usize>> {
    let mut parts = shifted(secret_parts_of_text(&text[range.clone()]), range.start);
    match format {
        // A shell must still find its code in the copy.
        Format::Shell => parts.retain(|part| {
            quote_around(text, part) == Some(b'\'') || !is_expansion(&text[part.clone()])
        }),
        Format::Env => add_generated_words(text, range, &mut parts),
        _ => {}
    }
    parts
}

fn is_expansion(value: &[u8]) -> bool {
    let mut pairs = value.windows(2);
    value.starts_with(b"$")
        || value.contains(&b'`')
        || pairs.any(|pair| pair[0] == b'$' && b"{(".contains(&pair[1]))
}

/// People keep an old key in a comment, with nothing to say what it is.
fn add_generated_words(text: &[u8], range: Range<usize>, parts: &mut Vec<Range<usize>>) {
    const SHORTEST_WORD: usize = 16;
    let mut start = range.start;
    for word in text[range].split(|&byte| byte <= b' ' || is_quote(byte) || b"#=,".contains(&byte))
    {
        if word.len() >= SHORTEST_WORD
            && !word.iter().all(|byte| {
                b"_".contains(byte) || byte.is_ascii_uppercase() || byte.is_ascii_digit()
            })
        {
            parts.extend(shifted(
                secret_parts(b"", word, Setting::EnvironmentFile),
                start,
            ));
        }
        start += word.len() + 1;
    }
    keep_apart(parts);
}

/// A password often comes again where nothing gives it away, as in the URL of a local database.
fn add_repeats(text: &[u8], ranges: &mut Vec<Range<usize>>) {
    let (most_text, most_secrets) = LARGEST_WITH_REPEATS;
    if text.len() > most_text || ranges.len() > most_secrets {
        return;
    }
    let mut values: Vec<_> = ranges.iter().map(|range| &text[range.clone()]).collect();
    values.sort_unstable();
    values.dedup();
    for value in values.into_iter().filter(|value| is_distinctive(value)) {
        let starts = memchr::memmem::find_iter(text, value);
        ranges.extend(starts.map(|start| start..start + value.len()));
    }
    keep_apart(ranges);
}

/// A password that is a plain word may well be a user's or a database's name too.
fn is_distinctive(value: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || b"_-".contains(byte);
    value.len() >= SHORTEST && (value.len() >= 16 || !value.iter().all(is_plain))
}

/// Sorts `ranges`, and joins those that overlap.
fn keep_apart(ranges: &mut Vec<Range<usize>>) {
    *ranges = crate::secrets::judge::merged(std::mem::take(ranges));
}

/// `TOKEN` for `export TOKEN="` and for fish's `set -x TOKEN `.
fn name_at_end(before: &[u8]) -> String {
    let before = match before {
        [rest @ .., last] if is_quote(*last) => rest,
        _ => before,
    };
    let is_assigned = before.ends_with(b"=");
    let before = before.strip_suffix(b"=").unwrap_or(before).trim_ascii_end();
    let mut words = before.rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let name = words.next().unwrap_or_default();
    match is_assigned || known::get().is_secret_name(name) {
        true => String::from_utf8_lossy(name).into_owned(),
        false => String::new(),
    }
}

/// How a format ties secrets to hosts.
enum Hosts {
    None,
    ByLogin,
    Git(Vec<(usize, Option<Host>)>),
    Npm(Registries),
}

impl Hosts {
    fn new(format: Format, text: &[u8], assignments: &[Assignment]) -> Self {
        match format {
            Format::Env | Format::Shell => Self::None,
            Format::Settings => Self::ByLogin,
            Format::Git => Self::Git(hosts::of_git_sections(text)),
            Format::Npm => Self::Npm(Registries::new(text, assignments)),
        }
    }

    fn of(&self, text: &[u8], secret: &Range<usize>, name: &str) -> Option<Host> {
        match self {
            Self::None => None,
            Self::ByLogin => hosts::of_login(text, secret),
            Self::Git(sections) => hosts::of_login(text, secret).or_else(|| {
                let next = sections.partition_point(|(start, _)| *start <= secret.start);
                sections[..next].last()?.1.clone()
            }),
            Self::Npm(registries) => {
                hosts::of_login(text, secret).or_else(|| registries.host_of(name))
            }
        }
    }
}
