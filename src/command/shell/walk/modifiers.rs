//! What follows the name in `${name..}`: defaults, trimming, replacing, slicing and letter case.

use std::ops::Range;

use crate::text::fits;

/// Trimming tries each length, so it is kept to short texts.
const LONGEST_TEXT: usize = 512;

/// `None` if the result is not worked out. `value` is `None` for a variable that is unset.
pub fn apply(value: Option<&[u8]>, modifier: &[u8]) -> Option<Vec<u8>> {
    let text = value.unwrap_or_default();
    let (is_set, test) = modifier
        .strip_prefix(b":")
        .map_or((value.is_some(), modifier), |test| (!text.is_empty(), test));
    match test {
        [b'-' | b'=' | b'?', ..] if is_set => return Some(text.to_vec()),
        [b'+', ..] if !is_set => return Some(Vec::new()),
        [b'-' | b'+', word @ ..] => return (!word.starts_with(b"~")).then(|| word.to_vec()),
        _ if text.len() > LONGEST_TEXT || modifier.len() > LONGEST_TEXT || !text.is_ascii() => {
            return None;
        }
        _ => {}
    }
    let all = text.len();
    let without_start = |length: Option<usize>| text[length.unwrap_or(0)..].to_vec();
    let without_end = |start: Option<usize>| text[..start.unwrap_or(all)].to_vec();
    Some(match modifier {
        b",," => text.to_ascii_lowercase(),
        b"^^" => text.to_ascii_uppercase(),
        [b'#', b'#', pattern @ ..] => without_start(
            simple(pattern).map(|glob| (0..=all).rfind(|at| fits(glob, &text[..*at])))?,
        ),
        [b'#', pattern @ ..] => without_start(
            simple(pattern).map(|glob| (0..=all).find(|at| fits(glob, &text[..*at])))?,
        ),
        [b'%', b'%', pattern @ ..] => {
            without_end(simple(pattern).map(|glob| (0..=all).find(|at| fits(glob, &text[*at..])))?)
        }
        [b'%', pattern @ ..] => {
            without_end(simple(pattern).map(|glob| (0..=all).rfind(|at| fits(glob, &text[*at..])))?)
        }
        [b'/', b'/', rule @ ..] => replaced(text, rule, usize::MAX)?,
        [b'/', rule @ ..] => replaced(text, rule, 1)?,
        [b':', bounds @ ..] => text[slice(bounds, all)?].to_vec(),
        _ => return None,
    })
}

/// `pattern`, if it has at most one `*`, and no other wildcard.
fn simple(pattern: &[u8]) -> Option<&[u8]> {
    let is_simple = memchr::memchr_iter(b'*', pattern).count() <= 1;
    (is_simple && !pattern.iter().any(|byte| b"?[(~".contains(byte))).then_some(pattern)
}

/// `rule` is `old/new`, in plain text.
fn replaced(text: &[u8], rule: &[u8], count: usize) -> Option<Vec<u8>> {
    let rule = str::from_utf8(rule)
        .ok()
        .filter(|rule| !rule.contains(['*', '?', '[', '(', '#', '%', '&', '~']))?;
    let (old, new) = rule.split_once('/').unwrap_or((rule, ""));
    (!old.is_empty()).then_some(str::from_utf8(text).ok()?.replacen(old, new, count).into())
}

/// `bounds` is `offset` or `offset:length`.
fn slice(bounds: &[u8], all: usize) -> Option<Range<usize>> {
    let mut numbers = str::from_utf8(bounds)
        .ok()?
        .splitn(2, ':')
        .map(|number| number.parse::<usize>().ok());
    let start = numbers.next()??.min(all);
    Some(start..start + numbers.next().unwrap_or(Some(all))?.min(all - start))
}
