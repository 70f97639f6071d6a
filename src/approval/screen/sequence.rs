//! Splits a terminal's byte stream, in either direction, into text and escape sequences. Unlike an
//! emulator's parser it skips text at the speed of `memchr`, and tells what is unfinished.

/// Ends whatever sequence a terminal is in the middle of. Some end a string only at its terminator.
pub const INTERRUPT_SEQUENCE: &[u8] = b"\x18\x1b\\";
pub const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;
/// Of a longer sequence, such as an image, only the beginning is kept.
const MAX_KEPT: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Text(&'a [u8]),
    /// `ESC`, intermediates and a final byte.
    Escape(&'a [u8]),
    /// `ESC [` and the rest.
    Control(&'a [u8]),
    /// OSC, DCS, APC, PM or SOS, with its terminator.
    String(&'a [u8]),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Text,
    Escape,
    Control,
    String,
    /// An `ESC` within a string.
    Terminator,
}

#[derive(Default)]
pub struct Scanner {
    state: State,
    sequence: Vec<u8>,
}

impl Scanner {
    /// The beginning of the sequence that the stream is in the middle of, or nothing.
    pub fn unfinished(&self) -> &[u8] {
        &self.sequence
    }

    pub fn abandon(&mut self) {
        self.state = State::Text;
        self.sequence.clear();
    }

    pub fn feed(&mut self, bytes: &[u8], take: impl FnMut(Token)) {
        let text_length = |bytes: &[u8]| memchr::memchr(ESC, bytes).unwrap_or(bytes.len());
        self.scan(bytes, text_length, take);
    }

    /// As `feed`, but sequences that only draw stay within their text, which is much quicker.
    pub fn feed_output(&mut self, bytes: &[u8], take: impl FnMut(Token)) {
        self.scan(bytes, drawing_length, take);
    }

    fn scan(
        &mut self,
        mut bytes: &[u8],
        text_length: impl Fn(&[u8]) -> usize,
        mut take: impl FnMut(Token),
    ) {
        while let [byte, rest @ ..] = bytes {
            if self.state == State::Text
                && let length @ 1.. = text_length(bytes)
            {
                take(Token::Text(&bytes[..length]));
                bytes = &bytes[length..];
            } else {
                self.step(*byte, &mut take);
                bytes = rest;
            }
        }
    }

    fn step(&mut self, byte: u8, take: &mut impl FnMut(Token)) {
        if self.state == State::Terminator && byte != b'\\' {
            self.begin();
        }
        match (self.state, byte) {
            (_, CANCEL | SUBSTITUTE) => return self.abandon(),
            (State::String, ESC) => self.state = State::Terminator,
            (_, ESC) => return self.begin(),
            _ => {}
        }
        if self.sequence.len() < MAX_KEPT {
            self.sequence.push(byte);
        }
        match (self.state, self.sequence.as_slice(), byte) {
            (State::Escape, [_, _], b'[') => return self.state = State::Control,
            (State::Escape, [_, _], b']' | b'P' | b'_' | b'^' | b'X') => {
                return self.state = State::String;
            }
            (State::Escape, sequence, 0x30..) => take(Token::Escape(sequence)),
            (State::Control, sequence, 0x40..=0x7e) => take(Token::Control(sequence)),
            (State::Terminator, string, b'\\') | (State::String, string @ [_, b']', ..], BEL) => {
                take(Token::String(string));
            }
            _ => return,
        }
        self.abandon();
    }

    fn begin(&mut self) {
        self.sequence.clear();
        self.sequence.push(ESC);
        self.state = State::Escape;
    }
}

/// How far `bytes` hold only text, and whole sequences that colour it, move the cursor or erase.
fn drawing_length(bytes: &[u8]) -> usize {
    let only_draws = |sequence: &[u8]| {
        let end = sequence
            .strip_prefix(b"[")
            .and_then(|rest| rest.iter().find(|byte| !matches!(byte, b'0'..=b';')));
        matches!(end, Some(b'A'..=b'Z' | b'm'))
    };
    memchr::memchr_iter(ESC, bytes)
        .find(|&at| !only_draws(&bytes[at + 1..]))
        .unwrap_or(bytes.len())
}

/// The numbers in the middle of a control sequence. One that is left out is 0.
pub fn numbers(parameters: &[u8]) -> impl Iterator<Item = u16> {
    parameters.split(|&byte| byte == b';').map(|number| {
        let digits = number.iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0u16, |value, digit| {
            value
                .saturating_mul(10)
                .saturating_add((digit - b'0').into())
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sequences(chunks: &[&[u8]]) -> (Vec<String>, Vec<u8>, Vec<u8>) {
        let (mut scanner, mut sequences, mut text) = (Scanner::default(), Vec::new(), Vec::new());
        for chunk in chunks {
            scanner.feed(chunk, |token| match token {
                Token::Text(bytes) => text.extend(bytes),
                Token::Escape(bytes) | Token::Control(bytes) | Token::String(bytes) => {
                    sequences.push(String::from_utf8_lossy(bytes).into_owned());
                }
            });
        }
        (sequences, text, scanner.unfinished().to_vec())
    }

    #[test]
    fn each_kind_of_sequence_ends_where_a_terminal_ends_it() {
        let (found, text, unfinished) = sequences(&[
            b"a\x1b[1;2$yb\x1b]0;t\x07c\x1bP\x07q\x1b\\d\x1b(0e\x1b[1\x18f\x1b]8;\x1b[mg\x1b[3",
        ]);
        assert_eq!(
            found,
            [
                "\x1b[1;2$y",
                "\x1b]0;t\x07",
                "\x1bP\x07q\x1b\\",
                "\x1b(0",
                "\x1b[m"
            ]
        );
        assert_eq!(
            (text.as_slice(), unfinished.as_slice()),
            (&b"abcdefg"[..], &b"\x1b[3"[..])
        );
    }

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn where_a_read_ends_makes_no_difference(stream in "[\x1b\x07\x18\\[\\]\\\\P;1m(é]{0,40}", cut in 0..80usize) {
            let (first, second) = stream.as_bytes().split_at(cut.min(stream.len()));
            prop_assert_eq!(sequences(&[first, second]), sequences(&[stream.as_bytes()]));
        }

        #[test]
        fn the_quick_way_misses_no_sequence_that_does_more_than_draw(
            stream in "(\x1b|\x1b\\[|[\x07\x18\\]\\\\P;1?mhHé]){0,30}",
            cut in 0..80usize,
        ) {
            let (first, second) = stream.as_bytes().split_at(cut.min(stream.len()));
            let [slow, quick] = [false, true].map(|is_quick| {
                let (mut scanner, mut all, mut telling) = (Scanner::default(), Vec::new(), Vec::new());
                let mut take = |token: Token| {
                    let (Token::Text(bytes) | Token::Escape(bytes) | Token::Control(bytes) | Token::String(bytes)) = token;
                    all.extend(bytes.iter().copied());
                    if token != Token::Text(bytes) && drawing_length(bytes) < bytes.len() {
                        telling.push(bytes.to_vec());
                    }
                };
                for chunk in [first, second] {
                    if is_quick { scanner.feed_output(chunk, &mut take) } else { scanner.feed(chunk, &mut take) }
                }
                (all, telling, scanner.unfinished().to_vec())
            });
            prop_assert_eq!(slow, quick);
        }
    }
}
