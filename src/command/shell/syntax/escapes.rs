//! Backslash escapes, as in `$'..'`, `printf` and the strings of most languages.

/// Replaces each escape with what it stands for. An unknown one stays as it is.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        plain.extend(&text[..at]);
        text = &text[at + 1..];
        text = &text[push_escape(text, &mut plain)..];
    }
    plain.extend(text);
    plain
}

/// Returns how many bytes of `escape`, which follows a backslash, were used.
fn push_escape(escape: &[u8], plain: &mut Vec<u8>) -> usize {
    const LETTERS: &[u8] = b"abeEfnrtv\\'\"?";
    const MEANINGS: &[u8] = b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?";
    let (byte, length) = match escape {
        [b'0'..=b'7', ..] => {
            let (value, digits) = number(escape, 8, 3);
            (value as u8, digits)
        }
        [b'x', digits @ ..] if let (value, digits @ 1..) = number(digits, 16, 2) => {
            (value as u8, digits + 1)
        }
        [letter @ (b'u' | b'U'), digits @ ..]
            if let (value, digits @ 1..) =
                number(digits, 16, if *letter == b'u' { 4 } else { 8 }) =>
        {
            plain.extend(
                char::from_u32(value)
                    .unwrap_or_default()
                    .encode_utf8(&mut [0; 4])
                    .as_bytes(),
            );
            return digits + 1;
        }
        [b'c', letter, ..] if letter.is_ascii_alphabetic() => (letter & 0x1f, 2),
        [letter, ..] if let Some(at) = memchr::memchr(*letter, LETTERS) => (MEANINGS[at], 1),
        _ => (b'\\', 0),
    };
    plain.push(byte);
    length
}

/// The value of the leading digits, and their count.
fn number(text: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = text
        .iter()
        .take(most)
        .map_while(|byte| char::from(*byte).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| {
        (value * radix + digit, count + 1)
    })
}
