//! Reads lines of `NAME=value` as the many readers of environment files do, and so also the lines
//! of INI, TOML and YAML files. Where those readers disagree, the value is the longest that any takes.

use std::ops::Range;

use super::field::{Assignment, is_quote, trimmed};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const BEFORE_NAME: [&str; 4] = ["export ", "export\t", "declare -x ", "set "];

/// Each value in `text`, in order, also of assignments that are commented out. Any other line that
/// is no comment counts as a value without a name.
pub fn read(text: &[u8]) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut start = usize::from(text.starts_with(BYTE_ORDER_MARK)) * BYTE_ORDER_MARK.len();
    while start < text.len() {
        let line = trimmed(text, start..line_end(text, start));
        let assignment = read_line(text, line.clone());
        let last = assignment.as_ref().map_or(line.end, |it| it.value.end);
        start = line_end(text, last.max(line.end)) + 1;
        found.extend(assignment);
    }
    found
}

fn read_line(text: &[u8], line: Range<usize>) -> Option<Assignment> {
    let signs = text[line.clone()]
        .iter()
        .take_while(|byte| b"#;".contains(byte));
    let statement = trimmed(text, line.start + signs.count()..line.end);
    let is_comment = statement != line;
    let Some((name, start)) = name_of(text, statement, is_comment) else {
        let value = line.start..end_of_block(text, line.start).unwrap_or(line.end);
        return (!is_comment && !line.is_empty()).then(|| Assignment {
            value,
            ..Assignment::default()
        });
    };
    let rest = trimmed(text, start..line.end);
    let reach = if is_comment { &text[..line.end] } else { text };
    let value = quoted(reach, rest.clone()).unwrap_or_else(|| unquoted(reach, rest));
    Some(Assignment {
        name: String::from_utf8_lossy(&text[name]).into_owned(),
        value,
        secrets: Vec::new(),
    })
}

/// The name that `line` starts with, and where its separator ends.
fn name_of(text: &[u8], line: Range<usize>, is_comment: bool) -> Option<(Range<usize>, usize)> {
    let mut keywords = BEFORE_NAME.iter().map(|word| word.as_bytes());
    let keyword = keywords.find(|word| text[line.clone()].starts_with(word));
    let line = trimmed(text, line.start + keyword.map_or(0, <[u8]>::len)..line.end);
    let rest = &text[line.clone()];
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    // npm puts a registry before a name, as in `//registry.example/:_authToken`.
    let length = match rest.starts_with(b"//") || rest.starts_with(b"@") {
        true => rest.iter().position(|byte| b"= \t".contains(byte))?,
        false => rest.iter().take_while(|byte| is_name(byte)).count(),
    };
    let after = trimmed(text, line.start + length..line.end);
    let is_assignment = match text[after.clone()] {
        // This may be the last line of something in base64.
        [b'='] | [b'=', b'='] => !crate::secrets::scan::is_mixed(&rest[..length]),
        [b'=', ..] => true,
        [b':', b' ' | b'\t', ..] => !is_comment,
        _ => false,
    };
    (is_assignment && length > 0).then(|| (line.start..line.start + length, after.start + 1))
}

/// What lies between the quote that starts `rest` and its match, which may be on a later line.
/// `None` unless only a comment follows that.
fn quoted(text: &[u8], rest: Range<usize>) -> Option<Range<usize>> {
    let quote = *text[rest.clone()].first().filter(|byte| is_quote(**byte))?;
    let (start, mut at) = (rest.start + 1, rest.start + 1);
    loop {
        let end = at + memchr::memchr(quote, &text[at..])?;
        let escapes = text[start..end].iter().rev();
        let is_escaped = escapes.take_while(|byte| **byte == b'\\').count() % 2 == 1;
        let after = text[end + 1..].iter().find(|byte| !b" \t,;".contains(byte));
        let is_last = matches!(after, None | Some(b'\r' | b'\n' | b'#'));
        // A shell knows no escapes within single quotes.
        if is_last && (!is_escaped || quote == b'\'') {
            return Some(start..end);
        }
        // Pasted JSON has quotes of its own, and ends on its line.
        if !is_escaped && end > rest.end {
            return None;
        }
        at = end + 1;
    }
}

/// Up to a comment, or over the lines that a backslash joins, or to the end of a PEM block.
fn unquoted(text: &[u8], mut rest: Range<usize>) -> Range<usize> {
    if let Some(end) = end_of_block(text, rest.start) {
        return rest.start..end;
    }
    let mut pairs = text[rest.start.saturating_sub(1)..rest.end].windows(2);
    if let Some(length) = pairs.position(|pair| matches!(pair, [b' ' | b'\t', b'#'])) {
        return trimmed(text, rest.start..rest.start + length);
    }
    while text[rest.clone()].ends_with(b"\\") && line_end(text, rest.end) < text.len() {
        let next = line_end(text, rest.end) + 1;
        let line = trimmed(text, next..line_end(text, next));
        if line.is_empty() {
            break;
        }
        rest.end = line.end;
    }
    rest
}

/// Where the PEM block ends that begins at `start`.
fn end_of_block(text: &[u8], start: usize) -> Option<usize> {
    const DASHES: &[u8] = b"-----";
    if !text[start..].starts_with(b"-----BEGIN ") {
        return None;
    }
    let mut dashes = memchr::memmem::find_iter(&text[start..], DASHES).skip(2);
    let (last_line, end) = (dashes.next()?, dashes.next()?);
    text[start + last_line..]
        .starts_with(b"-----END ")
        .then_some(start + end + DASHES.len())
}

fn line_end(text: &[u8], from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text[from..]).map_or(text.len(), |length| from + length)
}
