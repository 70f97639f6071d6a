//! Undoes the escapes of JSON and of URLs, and remembers where each byte came from.
//!
//! Any number of backslashes counts as one, so JSON within JSON reads the same as plain text. That
//! loses the backslashes themselves, which does not matter when both a text and what is sought in
//! it are read this way.

use std::ops::Range;

/// A longer run is taken in pieces. It is enough for a quote in JSON that is nested five deep.
const MOST_BACKSLASHES: usize = 32;

#[derive(Default)]
pub struct Unescaped {
    pub text: Vec<u8>,
    /// How much of the source this covers. The rest may be the start of an escape.
    pub consumed: usize,
    escapes: Vec<Escape>,
}

struct Escape {
    text: Range<usize>,
    source: Range<usize>,
}

/// What the bytes from a `\` or a `%` on stand for, and how many they are.
enum Read {
    Byte(u8, usize),
    Character(char, usize),
    Nothing(usize),
}

/// The source ends before the escape does.
struct Cut;

impl Unescaped {
    /// Unless `is_whole`, more of the source may follow.
    pub fn of(source: &[u8], is_whole: bool) -> Self {
        let (mut text, mut escapes, mut done) = (Vec::with_capacity(source.len()), Vec::new(), 0);
        let mut consumed = source.len();
        while let Some(distance) = memchr::memchr2(b'\\', b'%', &source[done..]) {
            let at = done + distance;
            let read = match read_escape(&source[at..]) {
                Ok(read) => read,
                Err(Cut) if is_whole && source[at] == b'%' => Read::Byte(b'%', 1),
                Err(Cut) if is_whole => Read::Nothing(1),
                Err(Cut) => {
                    consumed = at;
                    break;
                }
            };
            text.extend_from_slice(&source[done..at]);
            let start = text.len();
            let (Read::Byte(_, length) | Read::Character(_, length) | Read::Nothing(length)) = read;
            match read {
                Read::Byte(b'\\', _) | Read::Character('\\', _) | Read::Nothing(_) => {}
                Read::Byte(byte, _) => text.push(byte),
                Read::Character(character, _) => {
                    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
                }
            }
            done = at + length;
            escapes.push(Escape {
                text: start..text.len(),
                source: at..done,
            });
        }
        text.extend_from_slice(&source[done..consumed]);
        Self {
            text,
            consumed,
            escapes,
        }
    }

    /// The bytes of the source that gave `text[at]`.
    pub fn source_of(&self, at: usize) -> Range<usize> {
        let count = self.escapes.partition_point(|it| it.text.start <= at);
        let start = match self.escapes[..count].last() {
            Some(escape) if escape.text.contains(&at) => return escape.source.clone(),
            Some(escape) => escape.source.end + at - escape.text.end,
            None => at,
        };
        start..start + 1
    }
}

fn read_escape(source: &[u8]) -> Result<Read, Cut> {
    if source[0] == b'%' {
        let byte = number(&source[1..], 2)?;
        return Ok(byte.map_or(Read::Byte(b'%', 1), |byte| Read::Byte(byte as u8, 3)));
    }
    let run = backslashes(source);
    let byte = match *source.get(run).ok_or(Cut)? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'f' => 12,
        byte @ (b'"' | b'/' | b'\'') => byte,
        b'u' => return read_unicode(source, run),
        _ => return Ok(Read::Nothing(run)),
    };
    Ok(Read::Byte(byte, run + 1))
}

/// `\uXXXX`, or two of those for a surrogate pair. The first `run` bytes are backslashes.
fn read_unicode(source: &[u8], run: usize) -> Result<Read, Cut> {
    let Some(first) = number(&source[run + 1..], 4)? else {
        return Ok(Read::Nothing(run));
    };
    let end = run + 5;
    if let Some(character) = char::from_u32(first.into()) {
        return Ok(Read::Character(character, end));
    }
    let marker = end + backslashes(&source[end..]);
    let second = match source.get(marker).ok_or(Cut)? {
        b'u' if marker > end => number(&source[marker + 1..], 4)?,
        _ => None,
    };
    let pair = second.and_then(|second| char::decode_utf16([first, second]).next()?.ok());
    Ok(pair.map_or(Read::Nothing(run), |pair| Read::Character(pair, marker + 5)))
}

fn backslashes(source: &[u8]) -> usize {
    let start = source.iter().take(MOST_BACKSLASHES);
    start.take_while(|&&byte| byte == b'\\').count()
}

/// The hexadecimal number of so many `digits` that `source` starts with, if it does.
fn number(source: &[u8], digits: usize) -> Result<Option<u16>, Cut> {
    let mut number = 0;
    for at in 0..digits {
        match char::from(*source.get(at).ok_or(Cut)?).to_digit(16) {
            Some(digit) => number = number << 4 | digit as u16,
            None => return Ok(None),
        }
    }
    Ok(Some(number))
}
