//! Words: quotes, expansions and substitutions.

use super::cursor::{Parser, is_delimiter};
use super::{Expansion, Part, Step, Word, name_length, unescape};

/// How far to look for the `))` that tells arithmetic from two subshells.
const LONGEST_ARITHMETIC: usize = 512;

fn is_special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`')
}

impl<'a> Parser<'a> {
    /// The next word; empty at a delimiter.
    pub fn word(&mut self) -> Word<'a> {
        // Most words have one part, and a long script's unused capacity costs page faults.
        let mut parts = Vec::with_capacity(usize::from(
            self.peek().is_some_and(|byte| !is_delimiter(byte)),
        ));
        loop {
            match (self.rest(), parts.last()) {
                ([b'<' | b'>', b'(', ..], _) => self.expansion(&mut parts, false),
                ([b'(', ..], Some(Part::Bare([.., b'=']))) => {
                    parts.extend(self.nested(Self::array))
                }
                ([b'(', next, ..], Some(Part::Bare([.., b'?' | b'*' | b'+' | b'@' | b'!'])))
                    if *next != b')' =>
                {
                    parts.push(Part::Bare(self.take(1)));
                    parts.extend(self.enclosed(b'(', b')', false));
                    parts.push(Part::Bare(b")"));
                }
                ([byte, ..], _) if is_special(*byte) => self.special(&mut parts),
                ([byte, ..], _) if !is_delimiter(*byte) => {
                    parts.push(Part::Bare(
                        self.take_while(|byte| !is_delimiter(byte) && !is_special(byte)),
                    ));
                }
                _ => return parts,
            }
        }
    }

    /// Words up to the next operator or newline.
    pub fn words(&mut self) -> Vec<Word<'a>> {
        std::iter::from_fn(|| {
            self.skip_blanks();
            Some(self.word()).filter(|word| !word.is_empty())
        })
        .collect()
    }

    fn array(&mut self) -> Part<'a> {
        self.eat("(");
        let mut items = self.words();
        while self.peek() == Some(b'\n') {
            self.skip_lines();
            items.extend(self.words());
        }
        self.expect(")");
        Part::Array(items)
    }

    /// A backslash, a quote or an expansion outside quotes.
    fn special(&mut self, parts: &mut Word<'a>) {
        if self.eat("\\\n") {
        } else if self.eat("\\") {
            parts.push(Part::Quoted(
                if self.peek().is_some() {
                    self.take(1)
                } else {
                    b"\\"
                }
                .into(),
            ));
        } else if self.eat("'") {
            let length = memchr::memchr(b'\'', self.rest()).unwrap_or(usize::MAX);
            parts.push(Part::Quoted(self.take(length).into()));
            self.expect("'");
        } else if self.eat("$'") {
            let mut text = unescape(self.escaped_until(b'\''));
            text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
            parts.push(Part::Quoted(text.into()));
        } else if self.eat("\"") || self.eat("$\"") {
            let count = parts.len();
            self.interpolated(parts, Some(b'"'));
            self.expect("\"");
            if parts.len() == count {
                parts.push(Part::Quoted(b"".into()));
            }
        } else {
            self.expansion(parts, false);
        }
    }

    /// The text up to an unescaped `end`, which is skipped.
    fn escaped_until(&mut self, end: u8) -> &'a [u8] {
        let start = self.at;
        while let Some(byte) = self.peek().filter(|byte| *byte != end) {
            self.take(if byte == b'\\' { 2 } else { 1 });
        }
        let text = &self.text[start..self.at];
        self.is_sound &= !self.take(1).is_empty();
        text
    }

    /// The inside of double quotes or, without an `end`, of a heredoc.
    pub fn interpolated(&mut self, parts: &mut Word<'a>, end: Option<u8>) {
        while self.peek().is_some_and(|byte| Some(byte) != end) {
            match self.rest() {
                [b'\\', b'\n', ..] => self.at += 2,
                [b'\\', next, ..] if b"$`\\".contains(next) || Some(*next) == end => {
                    parts.push(Part::Quoted(self.take(2)[1..].into()));
                }
                [b'\\', ..] => parts.push(Part::Quoted(self.take(1).into())),
                [b'$' | b'`', ..] => self.expansion(parts, true),
                _ => {
                    let text = self.take_while(|byte| {
                        !matches!(byte, b'\\' | b'$' | b'`') && Some(byte) != end
                    });
                    parts.push(Part::Quoted(text.into()));
                }
            }
        }
    }

    fn expansion(&mut self, parts: &mut Word<'a>, is_quoted: bool) {
        let start = self.at;
        let kind = self
            .nested(|parser| parser.expansion_kind(is_quoted))
            .flatten();
        let source = &self.text[start..self.at];
        parts.push(
            kind.map_or(Part::Quoted(source.into()), |kind| Part::Expansion {
                kind,
                source,
                is_quoted,
            }),
        );
    }

    /// `None` for a `$` that stands for itself.
    fn expansion_kind(&mut self, is_quoted: bool) -> Option<Expansion<'a>> {
        Some(match self.take(1) {
            b"`" => Expansion::Backquoted(without_backquote_escapes(
                self.escaped_until(b'`'),
                is_quoted,
            )),
            b"<" => Expansion::Producer(self.substitution()),
            b">" => Expansion::Consumer(self.substitution()),
            _ if self.is_at_arithmetic() => Expansion::Opaque(self.arithmetic()),
            _ if self.peek() == Some(b'(') => Expansion::Output(self.substitution()),
            _ if self.eat("{") => self.braced_variable(is_quoted),
            _ => {
                let name = Some(self.parameter(1)).filter(|name| !name.is_empty())?;
                Expansion::Variable {
                    name,
                    index: None,
                    rest: Vec::new(),
                }
            }
        })
    }

    fn parameter(&mut self, most_digits: usize) -> &'a [u8] {
        self.take(match self.peek() {
            Some(b'0'..=b'9') => self
                .rest()
                .iter()
                .take(most_digits)
                .take_while(|byte| byte.is_ascii_digit())
                .count(),
            Some(b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => 1,
            _ => name_length(self.rest()),
        })
    }

    fn braced_variable(&mut self, is_quoted: bool) -> Expansion<'a> {
        let name = self.parameter(usize::MAX);
        let index = match self.rest() {
            [b'[', b'@' | b'*' | b'0'..=b'9', b']', ..] => Some(&self.take(3)[1..2]),
            _ => None,
        };
        // Unlike parentheses, braces do not nest here.
        let rest = self.enclosed(b'}', b'}', is_quoted);
        match name {
            b"" | b"#" | b"!" => Expansion::Opaque(rest),
            _ => Expansion::Variable { name, index, rest },
        }
    }

    fn substitution(&mut self) -> Vec<Step<'a>> {
        let outer = (
            std::mem::replace(&mut self.in_substitution, true),
            std::mem::take(&mut self.heredocs),
        );
        self.eat("(");
        let steps = self.list();
        self.expect(")");
        (self.in_substitution, self.heredocs) = outer;
        steps
    }

    pub fn is_at_arithmetic(&self) -> bool {
        let Some(inside) = self.rest().strip_prefix(b"((") else {
            return false;
        };
        let mut open = 1;
        let close = inside.iter().take(LONGEST_ARITHMETIC).position(|byte| {
            open += i32::from(*byte == b'(') - i32::from(*byte == b')');
            open == 0
        });
        close.is_some_and(|close| inside.get(close + 1) == Some(&b')'))
    }

    pub fn arithmetic(&mut self) -> Word<'a> {
        self.eat("(");
        self.enclosed(b'(', b')', false)
    }

    /// Text in which delimiters are plain, up to the `close` that matches an `open` just read.
    fn enclosed(&mut self, open: u8, close: u8, is_quoted: bool) -> Word<'a> {
        let (mut parts, mut depth) = (Vec::new(), 0_usize);
        while let Some(byte) = self.peek() {
            if byte == close && depth == 0 {
                self.at += 1;
                return parts;
            } else if byte == close || byte == open {
                depth = if byte == close { depth - 1 } else { depth + 1 };
                parts.push(Part::Bare(self.take(1)));
            } else if is_quoted && matches!(byte, b'$' | b'`') {
                self.expansion(&mut parts, true);
            } else if is_special(byte) {
                self.special(&mut parts);
            } else {
                parts.push(Part::Bare(self.take_while(|byte| {
                    byte != open && byte != close && !is_special(byte)
                })));
            }
        }
        self.is_sound = false;
        parts
    }
}

fn without_backquote_escapes(text: &[u8], is_quoted: bool) -> Vec<u8> {
    let is_escapable = |byte: &u8| b"$`\\".contains(byte) || (is_quoted && *byte == b'"');
    let mut bytes = text.iter().copied().peekable();
    std::iter::from_fn(|| {
        let byte = bytes.next()?;
        Some(
            bytes
                .next_if(|next| byte == b'\\' && is_escapable(next))
                .unwrap_or(byte),
        )
    })
    .collect()
}
