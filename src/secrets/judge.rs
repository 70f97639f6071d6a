//! Decides which parts of a variable's value are secret, in an environment or in a file.

use std::net::IpAddr;
use std::ops::Range;

use super::known::{self, Known};
use super::scan;

/// A shorter value is no secret.
pub const SHORTEST: usize = 8;

/// Where a name has its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// Most variables hold no secret, so the name or the value must show that this one does.
    Environment,
    /// An environment file is kept for secrets, so a value is one unless it is evidently harmless.
    EnvironmentFile,
}

/// The secret parts of `value`, in order and apart. That is all of a token, but only the password
/// of a URL.
pub fn secret_parts(name: &[u8], value: &[u8], setting: Setting) -> Vec<Range<usize>> {
    let known = known::get();
    let start = value.len() - value.trim_ascii_start().len();
    let text = value.trim_ascii();
    if text.len() < SHORTEST {
        return Vec::new();
    }
    let is_named = known.is_secret_name(name) && !known.is_public_name(name);
    let is_doubted = setting == Setting::EnvironmentFile && !known.is_public_name(name);
    let mut parts = secret_parts_of_text(text);
    let is_suspect = is_named || is_doubted || !parts.is_empty();
    if !is_suspect || is_path(text) || known.is_sample(text) || is_reference(text) {
        return Vec::new();
    }
    let is_structured = is_url(text)
        || !parts.is_empty() && (is_document(text) || !is_named && is_list_of_settings(text));
    if is_url(text) && (is_named || is_doubted) && !is_local_url(text) {
        parts.extend(generated_pieces_of_url(text));
    } else if is_structured && (is_named || is_doubted) && text.starts_with(b"{") {
        parts.extend(generated_strings_of_json(text));
    } else if !is_structured && (is_named || is_doubted && !is_harmless(text)) {
        parts = Vec::from_iter(Some(after_scheme(text)..text.len()));
    }
    let parts = merged(parts).into_iter();
    parts
        .map(|part| start + part.start..start + part.end)
        .collect()
}

/// Whether a variable, a header or a parameter of this name holds a secret.
pub fn is_secret_name(name: &[u8]) -> bool {
    known::get().is_secret_name(name)
}

/// The secrets that free text gives away, such as a shell's history: in order and apart.
pub fn secret_parts_of_text(text: &[u8]) -> Vec<Range<usize>> {
    let known = known::get();
    let parts = scan::by_shape(text, known).into_iter();
    let parts = parts
        .map(|part| with_prefix(text, part, known))
        .filter(|part| {
            let value = &text[part.clone()];
            value.len() >= SHORTEST
                && !known.is_sample(value)
                && !is_path(value)
                && !is_expansion(value)
                && (known.prefix_of(value).is_some() || !is_local_url(word_around(text, part)))
        });
    merged(parts.collect())
}

/// A mask leaves a key's prefix to be seen, but the secret is the whole key.
fn with_prefix(text: &[u8], part: Range<usize>, known: &Known) -> Range<usize> {
    const LONGEST_PREFIX: usize = 20;
    let start = (part.start.saturating_sub(LONGEST_PREFIX)..part.start)
        .find(|&start| known.prefix_of(&text[start..part.end]) == Some(part.start - start));
    start.unwrap_or(part.start)..part.end
}

pub fn merged(mut parts: Vec<Range<usize>>) -> Vec<Range<usize>> {
    parts.sort_unstable_by_key(|part| part.start);
    parts.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    parts
}

/// The word that holds `part`, as far as a URL could reach.
fn word_around<'a>(text: &'a [u8], part: &Range<usize>) -> &'a [u8] {
    const REACH: usize = 256;
    let is_gap = |byte: &u8| *byte <= b' ' || b"\"'=,".contains(byte);
    let before = text[..part.start].iter().rev().take(REACH);
    let after = text[part.end..].iter().take(REACH);
    let start = part.start - before.take_while(|byte| !is_gap(byte)).count();
    &text[start..part.end + after.take_while(|byte| !is_gap(byte)).count()]
}

/// Where the credentials start in `Bearer X` or `Basic X`.
fn after_scheme(value: &[u8]) -> usize {
    let mut schemes = ["bearer ", "basic ", "token "].into_iter();
    let has = |scheme: &&str| {
        value.len() >= scheme.len() + SHORTEST
            && value[..scheme.len()].eq_ignore_ascii_case(scheme.as_bytes())
    };
    schemes.find(has).map_or(0, str::len)
}

/// `$token` or `$1$2` in a script, but not a hash such as `$2b$10$...`.
fn is_expansion(value: &[u8]) -> bool {
    value.starts_with(b"$") && !scan::is_mixed(value)
}

fn is_reference(value: &[u8]) -> bool {
    let is_whole = !value.starts_with(b"${") || value.ends_with(b"}") && !value.contains(&b'-');
    scan::is_reference(value) && is_whole || value.starts_with(b"<") && value.ends_with(b">")
}

/// Base64 can start with a slash too, but its pieces are not words.
fn is_path(value: &[u8]) -> bool {
    let is_relative = [&b"~/"[..], b"./", b"../"]
        .iter()
        .any(|start| value.starts_with(start));
    let first = value.split(|&byte| byte == b'/').nth(1).unwrap_or_default();
    let is_directory = || {
        let first = String::from_utf8_lossy(first);
        !first.is_empty() && std::path::Path::new("/").join(&*first).exists()
    };
    is_relative
        || value.starts_with(b"/")
            && (value[1..].contains(&b'/') || value.contains(&b'.'))
            && (is_harmless(value) || is_directory())
}

fn is_url(value: &[u8]) -> bool {
    memchr::memmem::find(value, b"://").is_some_and(|end| {
        let is_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.:".contains(byte);
        end > 0 && value[..end].iter().all(is_scheme)
    })
}

/// JSON or a PEM block, which must still parse with its stand-ins.
fn is_document(value: &[u8]) -> bool {
    value.starts_with(b"{") || value.starts_with(b"-----BEGIN")
}

/// Such as a connection string.
fn is_list_of_settings(value: &[u8]) -> bool {
    value.contains(&b'=') && (value.contains(&b';') || value.contains(&b' '))
}

fn generated_strings_of_json(json: &[u8]) -> Vec<Range<usize>> {
    let quotes: Vec<_> = memchr::memchr_iter(b'"', json).collect();
    let strings = quotes.chunks_exact(2).map(|pair| pair[0] + 1..pair[1]);
    let is_generated = |string: &Range<usize>| {
        let text = &json[string.clone()];
        let is_token = |byte: &u8| byte.is_ascii_graphic() && !b"\\:@".contains(byte);
        text.len() >= SHORTEST && text.iter().all(is_token) && !is_harmless(text)
    };
    strings.filter(is_generated).collect()
}

fn is_local_url(value: &[u8]) -> bool {
    let url = str::from_utf8(value)
        .ok()
        .and_then(|text| url::Url::parse(text).ok());
    url.as_ref()
        .and_then(url::Url::host_str)
        .is_some_and(|host| {
            let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
            host == "localhost"
                || host.ends_with(".localhost")
                || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
        })
}

/// What looks generated in a URL's path or query, as in the address of a webhook.
fn generated_pieces_of_url(url: &[u8]) -> Vec<Range<usize>> {
    const SHORTEST_PIECE: usize = 20;
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (index, piece) in url.split(|byte| b"/?&=#".contains(byte)).enumerate() {
        // The scheme, the gap between its slashes, and the host come first.
        if index > 2 && piece.len() >= SHORTEST_PIECE && !is_harmless(piece) {
            pieces.push(start..start + piece.len());
        }
        start += piece.len() + 1;
    }
    pieces
}

/// Whether `value` is made of what people write: words, numbers, versions, hosts and addresses.
fn is_harmless(value: &[u8]) -> bool {
    const LONGEST_WORD: usize = 20;
    const LONGEST_NUMBER: usize = 13;
    let mut pieces = value.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    pieces.all(|piece| {
        let runs = piece.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        if piece.iter().all(u8::is_ascii_digit) {
            piece.len() <= LONGEST_NUMBER
        } else if scan::is_mixed(piece) {
            // `s3`, `utf8mb4` and `python3`, but not `hunter2pass`.
            piece.len() < SHORTEST && runs.count() <= 4
        } else {
            piece.len() <= LONGEST_WORD || !piece.is_ascii()
        }
    }) && !(value.iter().any(|byte| b"!#$^&".contains(byte))
        && scan::is_mixed(value)
        && !value.contains(&b' ')
        && !value.starts_with(b"#")
        && memchr::memmem::find(value, b"${").is_none())
}
