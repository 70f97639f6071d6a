//! Writes the fields of a record as JSON, by hand: this runs for every change to a file.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Write as _;
use std::path::Path;

use serde::Serialize;

use crate::gateway::Verdict;
use crate::request::{Destination, Kind, Request};
use crate::secrets;
use crate::text::{self, spell};

/// The members of a JSON object, without its braces. Every string is masked on its way in.
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn new() -> Self {
        Self(Vec::with_capacity(512))
    }

    /// For numbers and guard's own enums.
    pub fn plain(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.name(name);
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, &value);
        self
    }

    pub fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.name(name);
        self.string(&secrets::mask(text));
        self
    }

    /// Text that is part of the program holds no secret, and most findings' is.
    #[expect(clippy::ptr_arg, reason = "whether it is borrowed is what matters")]
    fn wording(&mut self, name: &str, text: &Cow<'static, str>) -> &mut Self {
        match text {
            Cow::Borrowed(fixed) => {
                self.name(name);
                self.string(fixed);
                self
            }
            Cow::Owned(text) => self.repeated_text(name, text),
        }
    }

    /// For text that tends to be the same in one record after another, such as the rule that allows a whole tree.
    fn repeated_text(&mut self, name: &str, text: &str) -> &mut Self {
        const REMEMBERED: usize = 4;
        const LONGEST: usize = 1024;
        thread_local!(static RECENT: RefCell<VecDeque<(String, Vec<u8>)>> = const { RefCell::new(VecDeque::new()) });
        self.name(name);
        RECENT.with_borrow_mut(
            |recent| match recent.iter().find(|(known, _)| known == text) {
                Some((_, encoded)) => self.0.extend_from_slice(encoded),
                None => {
                    let start = self.0.len();
                    self.string(&secrets::mask(text));
                    if text.len() <= LONGEST {
                        recent.truncate(REMEMBERED - 1);
                        recent.push_front((text.into(), self.0[start..].to_vec()));
                    }
                }
            },
        );
        self
    }

    pub fn path(&mut self, name: &str, path: &Path) -> &mut Self {
        self.text(name, &spell(path.as_ref()))
    }

    pub fn argv(&mut self, argv: &[OsString]) -> &mut Self {
        let words: Vec<_> = argv.iter().map(|word| spell(word)).collect();
        self.list("argv", &secrets::mask_words(&words), |fields, word| {
            fields.string(word)
        })
    }

    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.name(name);
        self.braces(fill);
        self
    }

    /// `tool` and `input`.
    pub fn request(&mut self, request: &Request) -> &mut Self {
        self.plain("tool", request.tool())
            .object("input", |input| match request {
                Request::Shell(command) => {
                    input.argv(&command.argv).path("cwd", &command.cwd);
                    if let Some(executable) = &command.executable {
                        input.path("executable", executable);
                    }
                }
                Request::Edit(edit) => {
                    input.plain("op", edit.op).path("path", &edit.file.path);
                    if let Some(source) = &edit.source {
                        input.path("source", &source.path);
                        if [source, &edit.file]
                            .iter()
                            .any(|end| end.kind() == Some(Kind::Directory))
                        {
                            input.plain("directory", true);
                        }
                    }
                }
                Request::Read(file) => _ = input.plain("op", "read").path("path", &file.path),
                Request::Egress(Destination::Internet(peer)) => {
                    match &peer.host {
                        Some(host) => input.text("host", host),
                        None => input.plain("host", ()),
                    };
                    input
                        .plain("address", peer.address)
                        .plain("port", peer.port)
                        .plain("protocol", peer.protocol);
                }
                Request::Egress(Destination::Unix(path)) => {
                    _ = input.plain("protocol", "unix").path("path", path)
                }
                Request::Egress(Destination::Listen(port)) => {
                    _ = input.plain("protocol", "listen").plain("port", port)
                }
                Request::Signal(signal) => {
                    input
                        .plain("signal", signal.number)
                        .plain("pid", signal.target.pid)
                        .text("name", &signal.target.name);
                }
            })
    }

    pub fn verdict(&mut self, request: &Request, verdict: &Verdict) -> &mut Self {
        self.plain("decision", verdict.decision)
            .plain("asked", verdict.asked)
            .plain("by", verdict.by);
        if !verdict.reason.is_empty() {
            self.repeated_text("reason", &verdict.reason);
        }
        if verdict.silent {
            self.plain("silent", true);
        }
        let is_the_request = |subject: &Request| match (subject, request) {
            (Request::Shell(part), Request::Shell(whole)) => part.argv == whole.argv,
            _ => subject == request,
        };
        if !verdict.subjects.iter().all(is_the_request) {
            self.list("subjects", &verdict.subjects, |list, subject| {
                list.braces(|fields| _ = fields.request(subject))
            });
        }
        self.list("findings", &verdict.findings, |list, finding| {
            list.braces(|fields| {
                fields
                    .wording("inspector", &finding.inspector)
                    .wording("id", &finding.id);
                fields
                    .plain("level", finding.level)
                    .wording("reason", &finding.reason);
                if finding.confidence < 1.0 {
                    fields.plain("confidence", finding.confidence);
                }
                if let Some(impact) = &finding.impact {
                    fields.text("impact", impact);
                }
            });
        })
    }

    fn list<T>(&mut self, name: &str, items: &[T], write: impl Fn(&mut Self, &T)) -> &mut Self {
        self.name(name);
        self.0.push(b'[');
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                self.0.push(b',');
            }
            write(self, item);
        }
        self.0.push(b']');
        self
    }

    fn braces(&mut self, fill: impl FnOnce(&mut Self)) {
        self.0.push(b'{');
        fill(self);
        self.0.push(b'}');
    }

    fn name(&mut self, name: &str) {
        if self.0.last().is_some_and(|&last| last != b'{') {
            self.0.push(b',');
        }
        self.0.push(b'"');
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
    }

    /// Escapes more than JSON asks for, so that the log is safe to `cat`.
    fn string(&mut self, text: &str) {
        let is_plain = |byte: u8| {
            matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\') & (byte != b'#')
        };
        self.0.push(b'"');
        if text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
            self.0.extend_from_slice(text.as_bytes());
        } else {
            for c in text.chars() {
                match c {
                    '"' | '\\' => self.0.extend_from_slice(&[b'\\', c as u8]),
                    '\n' => self.0.extend_from_slice(b"\\n"),
                    // A CI runner takes `##[` for a command, and the log may go to stderr.
                    '[' if self.0.ends_with(b"##") => self.0.extend_from_slice(b"\\u005b"),
                    ' '..='~' => self.0.push(c as u8),
                    _ => match text::escape(c.encode_utf8(&mut [0; 4])) {
                        Cow::Borrowed(harmless) => self.0.extend_from_slice(harmless.as_bytes()),
                        Cow::Owned(_) => {
                            for unit in c.encode_utf16(&mut [0; 2]) {
                                let _ = write!(self.0, "\\u{unit:04x}");
                            }
                        }
                    },
                }
            }
        }
        self.0.push(b'"');
    }
}

/// A request's `tool` and `input`, as its record has them.
pub fn describe(request: &Request) -> serde_json::Value {
    let mut fields = Fields::new();
    fields.braces(|fields| _ = fields.request(request));
    serde_json::from_slice(&fields.0).unwrap_or_default()
}
