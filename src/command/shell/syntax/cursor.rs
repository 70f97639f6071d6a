//! The parser's place in the text: blanks, operators, reserved words and the bodies of heredocs.

use super::Heredoc;

pub struct Parser<'a> {
    pub text: &'a [u8],
    pub at: usize,
    pub is_sound: bool,
    pub is_too_deep: bool,
    /// How many further levels may be opened.
    depth: usize,
    /// Those whose bodies start after the next newline, with their delimiters.
    pub heredocs: Vec<(Heredoc<'a>, Vec<u8>)>,
    pub in_substitution: bool,
}

/// Whether `byte` ends an unquoted word.
pub fn is_delimiter(byte: u8) -> bool {
    matches!(
        byte,
        b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>'
    )
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], depth: usize) -> Self {
        Self {
            text,
            at: 0,
            is_sound: true,
            is_too_deep: false,
            depth,
            heredocs: Vec::new(),
            in_substitution: false,
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    /// Takes up to `count` bytes.
    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let taken = &self.rest()[..count.min(self.text.len() - self.at)];
        self.at += taken.len();
        taken
    }

    pub fn take_while(&mut self, goes_on: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(
            self.rest()
                .iter()
                .take_while(|byte| goes_on(**byte))
                .count(),
        )
    }

    pub fn eat(&mut self, operator: &str) -> bool {
        let is_next = self.rest().starts_with(operator.as_bytes());
        self.at += if is_next { operator.len() } else { 0 };
        is_next
    }

    pub fn expect(&mut self, operator: &str) {
        self.is_sound &= self.eat(operator);
    }

    /// The next word if it is short enough to be a reserved one.
    pub fn keyword(&self) -> &'a [u8] {
        &self.rest()[..self
            .rest()
            .iter()
            .take("function".len() + 1)
            .take_while(|byte| !is_delimiter(**byte))
            .count()]
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.keyword() == keyword.as_bytes() && self.eat(keyword);
        self.skip_blanks();
        is_next
    }

    pub fn expect_keyword(&mut self, keyword: &str) {
        self.is_sound &= self.eat_keyword(keyword);
    }

    /// Skips blanks, continued lines and a comment.
    pub fn skip_blanks(&mut self) {
        loop {
            match self.rest() {
                [b' ' | b'\t', ..] => self.at += 1,
                [b'\\', b'\n', ..] => self.at += 2,
                [b'#', ..] => self.at += line_length(self.rest()),
                _ => return,
            }
        }
    }

    pub fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            std::mem::take(&mut self.heredocs)
                .iter()
                .for_each(|(heredoc, delimiter)| self.read_body(heredoc, delimiter));
            self.skip_blanks();
        }
    }

    fn read_body(&mut self, heredoc: &Heredoc, delimiter: &[u8]) {
        let start = self.at;
        while self.peek().is_some() {
            let end = self.at;
            self.take_while(|byte| heredoc.strips_tabs && byte == b'\t');
            let line = self.take(line_length(self.rest()));
            let after = line.strip_prefix(delimiter);
            // Bash lets `EOF)` close both the heredoc and the substitution around it.
            if let Some(after) =
                after.filter(|after| after.is_empty() || (self.in_substitution && after[0] == b')'))
            {
                self.at -= after.len();
                self.eat("\n");
                return heredoc.span.set((start, end));
            }
            self.eat("\n");
        }
        heredoc.span.set((start, self.at));
    }

    /// Parses one level further in. Past the limit, it gives up on the rest of the text.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == 0 {
            (self.at, self.is_sound, self.is_too_deep) = (self.text.len(), false, true);
            return None;
        }
        self.depth -= 1;
        let parsed = parse(self);
        self.depth += 1;
        Some(parsed)
    }
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}
