//! Redirections: what they feed to a statement, and the files and sockets that they open.

use std::path::PathBuf;

use super::{MOST_LEVELS, Walker};
use crate::command::shell::syntax::{
    self, Body, Expansion, Heredoc, Part, Redirect, Statement, Step, Target, Word,
};
use crate::command::shell::value::{Stream, Value};
use crate::request::{Destination, Edit, File, Op, Peer, Protocol, Request, Stage};
use crate::workspace;

/// What the redirections of a statement come to.
#[derive(Default)]
struct Redirections {
    input: Option<Stream>,
    /// Its output does not go where its neighbours' does.
    is_diverted: bool,
    /// The file that it goes to, under `guard check`, and whether that is emptied first.
    file: Option<(PathBuf, bool)>,
}

impl Walker<'_> {
    pub(super) fn redirected(
        &mut self,
        statement: &Statement,
        input: &Stream,
        walk: impl FnOnce(&mut Self, &Stream) -> Stream,
    ) -> Stream {
        let mut redirections = Redirections::default();
        for redirect in &statement.redirects {
            self.redirect(redirect, input, &mut redirections);
        }
        let consumers = consumers(statement);
        let is_kept = redirections.file.is_some() || !consumers.is_empty();
        let output = self.within(
            |frame| frame.is_captured = is_kept || (frame.is_captured && !redirections.is_diverted),
            |walker| walk(walker, redirections.input.as_ref().unwrap_or(input)),
        );
        for steps in consumers {
            self.within(
                |_| {},
                |walker| walker.subshell(|walker| walker.steps(steps, &output)),
            );
        }
        if let Some((path, truncates)) = redirections.file {
            let content = self.written.entry(path).or_insert_with(Stream::empty);
            if truncates {
                *content = output
            } else {
                content.append(&output)
            }
            return Stream::empty();
        }
        if redirections.is_diverted {
            Stream::empty()
        } else {
            output
        }
    }

    fn redirect(&mut self, redirect: &Redirect, input: &Stream, redirections: &mut Redirections) {
        let fed = match &redirect.target {
            Target::Read(word) => {
                let target = self.target(word, input);
                let path = self.open(&target, None);
                self.content_of(&target).unwrap_or(Stream {
                    file: path,
                    ..Stream::default()
                })
            }
            Target::HereString(word) => {
                let mut text = self.whole(word, input);
                text.text.push(b'\n');
                Stream::of(text)
            }
            Target::Heredoc(heredoc) => Stream::of(self.heredoc(heredoc, input)),
            Target::Copy(word) if redirect.descriptor == 0 => {
                let number = self.target(word, input);
                self.content_of(&number.with_text([b"/dev/fd/", &number.text[..]].concat()))
                    .unwrap_or_default()
            }
            Target::Copy(word) => {
                let target = self.target(word, input);
                let is_file = target
                    .known()
                    .is_some_and(|name| !name.iter().all(|byte| b"0123456789-".contains(byte)));
                if is_file && redirect.descriptor == 1 {
                    self.divert(1, &target, true, redirections);
                }
                return;
            }
            Target::Write { word, truncates } => {
                let target = self.target(word, input);
                return self.divert(redirect.descriptor, &target, *truncates, redirections);
            }
        };
        if redirect.descriptor == 0 {
            redirections.input = Some(fed);
        } else {
            let name = format!("/dev/fd/{}", redirect.descriptor);
            self.scope.export(
                name.as_bytes(),
                vec![Value {
                    content: Some(fed.into()),
                    ..Value::default()
                }],
            );
        }
    }

    fn divert(
        &mut self,
        descriptor: u32,
        target: &Value,
        truncates: bool,
        redirections: &mut Redirections,
    ) {
        let path = self.open(target, Some(truncates));
        if descriptor == 1 && !is_own_descriptor(target) {
            redirections.is_diverted = true;
            redirections.file = path
                .filter(|_| self.stage == Stage::Check)
                .map(|path| (path, truncates));
        }
    }

    fn target(&mut self, word: &Word, input: &Stream) -> Value {
        self.fields_of_all(std::slice::from_ref(word), input)
            .pop()
            .unwrap_or_default()
    }

    fn heredoc(&mut self, heredoc: &Heredoc, input: &Stream) -> Value {
        if !self.spend(heredoc.body().len()) {
            return Value::computed("");
        }
        let lines = heredoc.body().split_inclusive(|byte| *byte == b'\n');
        let tabs = |line: &[u8]| {
            line.iter()
                .take_while(|byte| heredoc.strips_tabs && **byte == b'\t')
                .count()
        };
        let text = lines
            .map(|line| &line[tabs(line)..])
            .collect::<Vec<_>>()
            .concat();
        if !heredoc.expands {
            return Value::literal(text);
        }
        self.whole(
            &syntax::document(&text, MOST_LEVELS.saturating_sub(self.frame.level)),
            input,
        )
    }

    /// What the script itself has put into the file that `name` names.
    pub(super) fn content_of(&mut self, name: &Value) -> Option<Stream> {
        let opened = name
            .text
            .starts_with(b"/dev/fd/")
            .then(|| self.scope.get(&name.text))
            .flatten();
        let content = match &opened
            .as_ref()
            .and_then(|opened| opened.first())
            .unwrap_or(name)
            .content
        {
            Some(content) => content,
            None if self.written.is_empty() => return None,
            None => self.written.get(&self.local_path(name)?)?,
        };
        let content = content.clone();
        self.spend(content.text.as_ref().map_or(0, |text| text.text.len()))
            .then_some(content)
    }

    pub(super) fn local_path(&self, name: &Value) -> Option<PathBuf> {
        name.known().filter(|name| {
            (1..libc::PATH_MAX as usize).contains(&name.len()) && !self.frame.is_remote
        })?;
        Some(
            self.scope
                .directory()
                .unwrap_or(self.start)
                .join(name.as_path()),
        )
    }

    /// Notes the opening of a file, for reading unless `truncates` is given. A run judges it when
    /// it happens.
    pub(super) fn open(&mut self, name: &Value, truncates: Option<bool>) -> Option<PathBuf> {
        if self.stage == Stage::Check
            && let Some(peer) = peer_in(name)
        {
            self.note(Request::Egress(Destination::Internet(peer)));
            return None;
        }
        if name.text == b"/dev/null" || is_own_descriptor(name) {
            return None;
        }
        let path = self.local_path(name)?;
        if self.stage == Stage::Check && self.spend(path.as_os_str().len() * super::OVERHEAD) {
            let file = File::at(workspace::resolve(&path));
            self.note(match truncates {
                None => Request::Read(file),
                Some(_) if file.found.is_none() => Request::Edit(Edit::new(Op::Create, file)),
                Some(truncates) => Request::Edit(Edit::new(
                    if truncates { Op::Truncate } else { Op::Write },
                    file,
                )),
            });
        }
        Some(path)
    }
}

/// The steps of each `>(..)` in a statement.
fn consumers<'a>(statement: &'a Statement<'a>) -> Vec<&'a [Step<'a>]> {
    let words = if let Body::Simple { words, .. } = &statement.body {
        &words[..]
    } else {
        &[]
    };
    let targets = statement
        .redirects
        .iter()
        .filter_map(|redirect| match &redirect.target {
            Target::Write { word, .. } | Target::Copy(word) | Target::Read(word) => Some(word),
            _ => None,
        });
    let steps = |part: &'a Part<'a>| match part {
        Part::Expansion {
            kind: Expansion::Consumer(steps),
            ..
        } => Some(&steps[..]),
        _ => None,
    };
    words
        .iter()
        .chain(targets)
        .flatten()
        .filter_map(steps)
        .collect()
}

fn is_own_descriptor(name: &Value) -> bool {
    matches!(
        &name.text[..],
        b"/dev/stdin" | b"/dev/stdout" | b"/dev/stderr"
    ) || name
        .text
        .strip_prefix(b"/dev/fd/")
        .or(name.text.strip_prefix(b"/proc/self/fd/"))
        .is_some_and(|number| number.iter().all(u8::is_ascii_digit))
}

/// The peer that bash connects to for `/dev/tcp/HOST/PORT`.
fn peer_in(name: &Value) -> Option<Peer> {
    let mut pieces = str::from_utf8(name.text.strip_prefix(b"/dev/")?)
        .ok()?
        .splitn(3, '/');
    let protocol = match pieces.next()? {
        "tcp" => Protocol::Tcp,
        "udp" => Protocol::Udp,
        _ => return None,
    };
    let (host, port) = (pieces.next()?, pieces.next()?.parse().ok());
    let address = host.parse().ok();
    let host = address
        .is_none()
        .then(|| host.trim_end_matches('.').to_ascii_lowercase());
    Some(Peer {
        host,
        address,
        port,
        protocol,
        ..Peer::default()
    })
}
