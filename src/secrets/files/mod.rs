//! Secrets in text files that have other uses: where they are, and how they return to a text that
//! has their stand-ins. Nothing here touches a file.

mod assignments;
#[cfg(any(test, feature = "fuzzing"))]
pub mod check;
mod field;
mod find;
mod hosts;
mod restore;
#[cfg(test)]
mod tests;

pub use field::Field;
pub use find::{Format, find};
pub use restore::{Withheld, restore};

/// `text` with `stand_in` for each of `fields`. It returns `None` for one that is to stay.
pub fn hide(
    text: &[u8],
    fields: &[Field],
    mut stand_in: impl FnMut(&Field) -> Option<String>,
) -> Vec<u8> {
    let (mut hidden, mut done) = (Vec::with_capacity(text.len()), 0);
    for field in fields {
        if let Some(stand_in) = stand_in(field) {
            hidden.extend_from_slice(&text[done..field.range.start]);
            hidden.extend_from_slice(stand_in.as_bytes());
            done = field.range.end;
        }
    }
    hidden.extend_from_slice(&text[done..]);
    hidden
}

/// What a program makes of the secret `field`, if escapes make that something else than its bytes.
pub fn meaning(text: &[u8], field: &Field) -> Option<Vec<u8>> {
    let value = &text[field.range.clone()];
    if field.host.is_some() && text.get(field.range.end) == Some(&b'@') && value.contains(&b'%') {
        return Some(percent_encoding::percent_decode(value).collect());
    }
    if field::quote_around(text, &field.range) == Some(b'\'') || !value.contains(&b'\\') {
        return None;
    }
    let (mut plain, mut bytes) = (Vec::new(), value.iter().copied().peekable());
    while let Some(byte) = bytes.next() {
        let escaped = bytes.next_if(|next| byte == b'\\' && b"nrt\\\"$".contains(next));
        plain.push(match escaped {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            other => other.unwrap_or(byte),
        });
    }
    Some(plain)
}
