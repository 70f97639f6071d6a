//! Finds the secrets in a text, in one pass. A NUL separates the words of a command.

use std::ops::Range;

use super::known::Known;

/// The shortest part of a key after its prefix.
const SHORTEST_KEY: usize = 12;
/// How far to look for a closing quote or an `@`. It keeps the pass linear.
const REACH: usize = 512;

/// The places of the secrets, in any order. They may overlap, and hold no NUL.
pub fn secrets(text: &str, known: &Known) -> Vec<Range<usize>> {
    let mut found = by_shape(text.as_bytes(), known);
    for value in &known.values {
        let starts = value.find_iter(text.as_bytes());
        found.extend(starts.map(|start| start..start + value.needle().len()));
    }
    found
}

/// The same for the secrets that the text itself gives away.
pub fn by_shape(text: &[u8], known: &Known) -> Vec<Range<usize>> {
    let mut scan = Scan {
        text,
        known,
        options: "",
        found: Vec::new(),
    };
    let mut at = 0;
    while at < text.len() {
        if is_name(text[at]) {
            let name = at..scan.end(at, is_name);
            let count = scan.found.len();
            scan.look_at(name.clone());
            at = scan.found[count..]
                .iter()
                .fold(name.end, |end, secret| end.max(secret.end));
        } else {
            if matches!(text[at], b';' | b'|' | b'\n') && scan.before(at) != b'\\'
                || text[at..].starts_with(b"&&")
            {
                scan.options = "";
            }
            at += 1;
        }
    }
    scan.found
}

struct Scan<'a> {
    text: &'a [u8],
    known: &'a Known,
    /// The current command's options that take a secret.
    options: &'static str,
    found: Vec<Range<usize>>,
}

impl Scan<'_> {
    fn look_at(&mut self, name: Range<usize>) {
        if name.len() > SHORTEST_KEY {
            self.key(name.clone());
        }
        let (word, rest) = (&self.text[name.clone()], &self.text[name.end..]);
        if word[0] == b'-' && self.program_option(name.clone()) {
            return;
        }
        match rest {
            [] | [b'/', ..] => {}
            [b':', b'/', b'/', ..] => self.url(name.end + 3),
            _ if word == b"-----BEGIN" => self.private_key(name.end),
            _ => match self.separator(name.end) {
                Some((separator, value)) => self.assignment(name, separator, value),
                None if is_gap(rest[0]) => self.next_word(name),
                None => {}
            },
        }
    }

    /// A key of a known shape, anywhere in a name.
    fn key(&mut self, name: Range<usize>) {
        for start in name.start..name.end - SHORTEST_KEY {
            let is_escaped = start == name.start + 1 && self.before(name.start) == b'\\';
            if start > name.start && self.text[start - 1].is_ascii_alphanumeric() && !is_escaped {
                continue;
            }
            let Some(prefix) = self.known.prefix_of(&self.text[start..name.end]) else {
                continue;
            };
            let body = &self.text[start + prefix..name.end];
            // `npm_config_registry` and `sk-learn-examples` are no keys.
            let mut pieces =
                body[..body.len().min(REACH)].split(|byte| !byte.is_ascii_alphanumeric());
            let is_capitals = self.text[start..start + prefix]
                .iter()
                .all(u8::is_ascii_uppercase);
            if body.len() >= SHORTEST_KEY
                && pieces.any(|piece| {
                    piece.len() >= 20
                        || piece.len() >= 16 && is_capitals
                        || piece.len() >= 8 && is_mixed(piece)
                })
            {
                let end = if self.text[name.end - 1] == b'.' {
                    name.end - 1
                } else {
                    name.end
                };
                return self.hide(start + prefix..end);
            }
        }
    }

    /// The password in `scheme://user:password@host`, or a token in the user's place.
    fn url(&mut self, start: usize) {
        let reach = &self.text[start..self.text.len().min(start + REACH)];
        let url = reach
            .split(|&byte| is_gap(byte) || is_quote(byte) || b"\n`(".contains(&byte))
            .next()
            .unwrap_or(reach);
        let slash = url
            .iter()
            .position(|&byte| byte == b'/')
            .unwrap_or(url.len());
        let colon = url[..slash].iter().position(|&byte| byte == b':');
        // A password may hold a slash, but `host:8080/@scope` has no password.
        let has_port =
            |colon: usize| url[colon + 1..slash].iter().all(u8::is_ascii_digit) || url[0] == b'[';
        let at = url[..slash]
            .iter()
            .rposition(|&byte| byte == b'@')
            .or_else(|| {
                colon
                    .filter(|&colon| !has_port(colon))
                    .and_then(|_| url.iter().position(|&byte| byte == b'@'))
            });
        let Some(at) = at else {
            if url.starts_with(b"hooks.slack.com/services/")
                || url.starts_with(b"discord.com/api/webhooks/")
            {
                let last = url.iter().rposition(|&byte| byte == b'/').unwrap_or(slash);
                self.hide(start + last + 1..self.end(start + last + 1, is_name));
            }
            return;
        };
        let colon = colon.filter(|&colon| colon < at);
        let user = &url[..colon.unwrap_or(at)];
        if user.len() >= 16 && is_mixed(user) && !user.contains(&b'$') {
            self.hide(start..start + user.len());
        }
        if let Some(colon) = colon.filter(|&colon| !is_reference(&url[colon + 1..at])) {
            self.hide(start + colon + 1..start + at);
        }
    }

    /// The lines of a PEM block, which may be joined by a written `\n`. Only what looks encoded is
    /// hidden.
    fn private_key(&mut self, after_begin: usize) {
        let label_end = self.end(after_begin, |byte| {
            byte == b' ' || byte.is_ascii_uppercase() || byte.is_ascii_digit()
        });
        if memchr::memmem::find(&self.text[after_begin..label_end], b"PRIVATE KEY").is_none() {
            return;
        }
        let (mut at, mut body) = (
            self.end(label_end, |byte| byte == b'-'),
            None::<Range<usize>>,
        );
        loop {
            let rest = &self.text[at..];
            let is_header = [&b"Proc-Type:"[..], b"DEK-Info:", b"Version:"]
                .iter()
                .any(|name| rest.starts_with(name));
            at = match rest {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => at + 1,
                [b'\\', b'n' | b'r', ..] => at + 2,
                _ if is_header && body.is_none() => {
                    self.end(at, |byte| is_name(byte) || b": ,".contains(&byte))
                }
                _ => {
                    let end = self.end(at, |byte| {
                        byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
                    });
                    let next = self.end(end, |byte| b" \t\r\n\\nr".contains(&byte));
                    let is_last =
                        self.text[next..].starts_with(b"-----END") || self.before(end) == b'=';
                    if end == at || end - at < 16 && !is_last {
                        break;
                    }
                    body = Some(body.map_or(at, |body| body.start)..end);
                    end
                }
            };
        }
        self.found.extend(body);
    }

    /// The `=` or `:` after a name, which may be quoted, and where the value starts.
    fn separator(&self, name_end: usize) -> Option<(u8, usize)> {
        let quote_end = name_end + self.quote_at(name_end).len();
        let at = self.end(quote_end, |byte| byte == b' ');
        match self.text[at..] {
            [b'=', b'=', ..] | [b':', b':', ..] => None,
            [b'=', ..] if at == name_end => Some((b'=', at + 1)),
            [b'=', b'>', ..] | [b':', b'=', ..] => {
                Some((b'=', self.end(at + 2, |byte| byte == b' ')))
            }
            [separator @ (b'=' | b':'), ..] => {
                Some((separator, self.end(at + 1, |byte| byte == b' ')))
            }
            _ => None,
        }
    }

    fn assignment(&mut self, name: Range<usize>, separator: u8, start: usize) {
        let (word, before) = (&self.text[name.clone()], self.before(name.start));
        let ends_with =
            |tail: &[u8]| word[word.len().saturating_sub(tail.len())..].eq_ignore_ascii_case(tail);
        if before == b'/' && separator == b':' {
            return;
        }
        if ends_with(b"authorization") {
            let start = start + self.quote_at(start).len();
            let scheme_end = self.end(start, |byte| byte.is_ascii_alphabetic() || byte == b'-');
            let has_scheme = self.at(scheme_end) == b' ' && !ends_value(self.at(scheme_end + 1));
            return self.hide(self.value(if has_scheme { scheme_end + 1 } else { start }));
        }
        if ends_with(b"cookie") {
            return self.cookies(start + self.quote_at(start).len());
        }
        let is_query = matches!(before, b'?' | b'&');
        if !(self.known.is_secret_name(word) || is_query && word == b"key") {
            return;
        }
        let mut value = self.value(start);
        if before == b'/' {
            value.end = value
                .clone()
                .find(|&at| self.text[at] == b'/')
                .unwrap_or(value.end);
        } else if separator == b':' {
            // In "cannot read the token: no such file", a sentence goes on.
            let is_word = self.text[value.clone()]
                .iter()
                .all(|byte| byte.is_ascii_alphabetic() || *byte == b',');
            if is_word && value.start == start && self.at(value.end) == b' ' {
                return;
            }
        } else if value.start == start && !value.is_empty() {
            value.end = value
                .end
                .max(self.end_of_argument(name.start, start).unwrap_or(0));
        }
        self.hide(value);
    }

    /// Where an argument that is one assignment ends. `sh -c 'TOKEN=x make'` is none.
    fn end_of_argument(&self, name_start: usize, value_start: usize) -> Option<usize> {
        let opening = self.before(name_start);
        if name_start == 0 || !(opening == 0 || is_quote(opening)) {
            return None;
        }
        let end = self.closing(value_start, &[opening])?;
        let earlier = self.text[name_start.saturating_sub(REACH)..name_start - 1].trim_ascii_end();
        let previous = earlier
            .rsplit(|&byte| is_gap(byte) || byte == b'/')
            .next()?;
        let is_script =
            previous.starts_with(b"-") && previous.ends_with(b"c") || previous == b"eval";
        let takes_spaces =
            self.text[name_start] == b'-' || [&b"env"[..], b"-e", b"--env"].contains(&previous);
        let value = &self.text[value_start..end];
        let is_form = value
            .split(|&byte| byte == b'&')
            .skip(1)
            .any(|field| field.contains(&b'='));
        (!is_script && !is_form && !is_code(value) && (takes_spaces || !value.contains(&b' ')))
            .then_some(end)
    }

    /// The values of `a=1; b=2`.
    fn cookies(&mut self, mut at: usize) {
        let first = at;
        loop {
            let name_end = self.end(at, is_name);
            if self.at(name_end) != b'=' {
                let value = self.value(at);
                if at == first && is_mixed(&self.text[value.clone()]) {
                    self.hide(value);
                }
                return;
            }
            let value = self.value(name_end + 1);
            self.hide(value.clone());
            if self.at(value.end) != b';' {
                return;
            }
            at = self.end(value.end + 1, |byte| byte == b' ');
        }
    }

    /// A secret that the word before it announces: `--password X`, `Bearer X`, `IDENTIFIED BY 'X'`.
    fn next_word(&mut self, name: Range<usize>) {
        let word = &self.text[name.clone()];
        if let Some(options) = self.known.options_of(word) {
            self.options = options;
        }
        let is_option = word[0] == b'-' && word.len() > 2;
        let is_bearer = word.eq_ignore_ascii_case(b"bearer");
        let is_sql = word.eq_ignore_ascii_case(b"by")
            && self.text[name.start.saturating_sub(11)..name.start]
                .eq_ignore_ascii_case(b"identified ");
        if !(is_bearer || is_sql || self.known.is_secret_name(word)) {
            return;
        }
        let value = self.argument_after(name.end);
        let text = &self.text[value.clone()];
        let is_quoted = is_quote(self.before(value.start));
        let is_path = text.starts_with(b"/") && !is_mixed(text)
            || text.starts_with(b"~/")
            || text.starts_with(b"./");
        let is_secret = if is_option {
            !text.starts_with(b"-") && !is_path
        } else if is_bearer {
            text.len() >= 16 || text.len() >= 6 && !text.iter().all(u8::is_ascii_alphabetic)
        } else {
            is_quoted && (is_sql || word.eq_ignore_ascii_case(b"password"))
                || text.len() >= 7
                    && is_mixed(text)
                    && !text.iter().any(|byte| b".: ".contains(byte))
                    && {
                        text[0].is_ascii_alphanumeric()
                            && (text.len() >= 32 || !text.contains(&b'/'))
                    }
        };
        if is_secret {
            self.hide(value);
        }
    }

    /// Whether `name` is one of the current program's options that take a secret.
    fn program_option(&mut self, name: Range<usize>) -> bool {
        let word = &self.text[name.clone()];
        let is_alone = is_gap(self.at(name.end)) && name.end < self.text.len();
        for option in self.options.split_terminator(' ') {
            let flag = option.trim_end_matches(['*', ':']).as_bytes();
            let is_short = flag.len() == 2;
            let ends_cluster =
                is_short && word.ends_with(&flag[1..]) && word.len() <= 6 && word[1] != b'-';
            let mut value = if is_alone && !option.ends_with('*') && (word == flag || ends_cluster)
            {
                self.argument_after(name.end)
            } else if word == flag && self.at(name.end) == b'=' {
                self.rest_of_word(name.start, name.end + 1)
            } else if is_short && word.starts_with(flag) && option.len() > flag.len() {
                self.rest_of_word(name.start, name.start + 2)
            } else {
                continue;
            };
            if option.ends_with(':') {
                let Some(colon) = value.clone().find(|&at| b":,".contains(&self.text[at])) else {
                    continue;
                };
                value.start = colon + 1;
            }
            if !value.is_empty() && !is_reference(&self.text[value.clone()]) {
                self.hide(value);
                // What follows `sshpass -p X` is another program's.
                if !option.ends_with(':') && flag == b"-p" {
                    self.options = "";
                }
                return true;
            }
        }
        false
    }

    fn argument_after(&self, gap: usize) -> Range<usize> {
        let start = if self.at(gap) == 0 {
            gap + 1
        } else {
            self.end(gap, |byte| byte == b' ' || byte == b'\t')
        };
        self.rest_of_word(start, start)
    }

    /// The value at `start`, in a word that begins at `word`.
    fn rest_of_word(&self, word: usize, start: usize) -> Range<usize> {
        let opening = self.before(word);
        let end = if opening == 0 || is_quote(opening) {
            self.closing(start, &[opening])
        } else {
            None
        };
        match end.map(|end| &self.text[start..end]) {
            Some(value) if !is_code(value) && !is_reference(value) => start..start + value.len(),
            _ => self.value(start),
        }
    }

    /// The value at `start`, without its quotes. Empty if it only names a variable.
    fn value(&self, start: usize) -> Range<usize> {
        let quote = self.quote_at(start);
        let start = start + quote.len();
        let quoted = if quote.is_empty() {
            None
        } else {
            self.closing(start, quote)
        };
        let end = quoted
            .filter(|&end| !is_code(&self.text[start..end]))
            .unwrap_or_else(|| {
                let end = self.end(start, |byte| !ends_value(byte));
                let is_cut = matches!(
                    (self.before(end), self.at(end)),
                    (b'\\', b'"' | b'\'') | (b'$', b'(')
                );
                if is_cut && end > start { end - 1 } else { end }
            });
        // A bracket alone starts a list.
        if is_reference(&self.text[start..end]) || &self.text[start..end] == b"[" {
            start..start
        } else {
            start..end
        }
    }

    /// The next `quote` within reach and within the word. A NUL is also the end of the text.
    fn closing(&self, start: usize, quote: &[u8]) -> Option<usize> {
        let stop = (start..=self.text.len().min(start + REACH)).find(|&at| {
            self.at(at) == 0 || self.text[at..].starts_with(quote) && self.before(at) != b'\\'
        })?;
        (self.at(stop) == quote[0]).then_some(stop)
    }

    /// A quote, also as it is written within other quotes.
    fn quote_at(&self, at: usize) -> &'static [u8] {
        let quotes: [&[u8]; 6] = [br"'\''", br#"'"'"'"#, br#"\""#, br"\'", b"\"", b"'"];
        quotes
            .into_iter()
            .find(|quote| self.text[at..].starts_with(quote))
            .unwrap_or_default()
    }

    fn hide(&mut self, secret: Range<usize>) {
        if !secret.is_empty() {
            self.found.push(secret);
        }
    }

    fn end(&self, start: usize, goes_on: impl Fn(u8) -> bool) -> usize {
        self.text[start..]
            .iter()
            .position(|&byte| !goes_on(byte))
            .map_or(self.text.len(), |length| start + length)
    }

    fn at(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    fn before(&self, at: usize) -> u8 {
        at.checked_sub(1).map_or(b' ', |at| self.text[at])
    }
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn is_gap(byte: u8) -> bool {
    matches!(byte, 0 | b' ' | b'\t')
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn ends_value(byte: u8) -> bool {
    byte <= b' ' || is_quote(byte) || b";&|<>()`".contains(&byte)
}

/// Letters with digits, or many changes of case: not a word that a person would write.
pub fn is_mixed(text: &[u8]) -> bool {
    let humps = text
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        .count();
    text.iter().any(u8::is_ascii_digit) && text.iter().any(u8::is_ascii_alphabetic)
        || humps * 5 > text.len()
}

/// `$TOKEN` or `${TOKEN}`.
pub fn is_reference(value: &[u8]) -> bool {
    let is_variable = |name: &[u8]| {
        name.iter()
            .all(|&byte| byte.is_ascii_uppercase() || b"_0123456789".contains(&byte))
    };
    value.starts_with(b"${") || value.strip_prefix(b"$").is_some_and(is_variable)
}

/// Whether a shell could find a command in what looks like a quoted value.
fn is_code(value: &[u8]) -> bool {
    let has = |bytes: &[u8]| value.iter().any(|byte| bytes.contains(byte));
    has(b"`\n") || value.windows(2).any(|pair| pair == b"$(") || has(b" \t") && has(b";|&<>\"'")
}
