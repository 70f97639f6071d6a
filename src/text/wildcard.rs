//! Patterns in which only `*` is special, as guard's own data has them.

/// Whether `text` fits `pattern`.
pub fn fits(pattern: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> bool {
    fits_by(pattern.as_ref(), text.as_ref(), <[u8]>::eq)
}

/// As [`fits`], with `is_same` comparing the parts between the stars.
pub fn fits_by(pattern: &[u8], text: &[u8], is_same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    let mut pieces = pattern.split(|byte| *byte == b'*');
    let first = pieces.next().unwrap_or_default();
    let Some((_, mut rest)) = text
        .split_at_checked(first.len())
        .filter(|(start, _)| is_same(start, first))
    else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let Some(at) = rest
            .windows(piece.len())
            .position(|window| is_same(window, piece))
        else {
            return false;
        };
        rest = &rest[at + piece.len()..];
    }
    rest.len()
        .checked_sub(last.len())
        .is_some_and(|start| is_same(&rest[start..], last))
}
