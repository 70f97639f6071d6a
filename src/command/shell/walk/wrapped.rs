//! Walks what a wrapper runs.

use super::scope::{self, PARAMETERS};
use super::{Coverage, Frame, Walker};
use crate::command::shell::inline::{self, Operation};
use crate::command::shell::value::{Stream, Value};
use crate::command::shell::wrappers::{Code, When, Wrapped, Wrapping};
use crate::request::Stage;

impl Walker<'_> {
    /// `stage` is the wrapper's own, and `is_shown` says whether it was noted.
    pub(super) fn walk_wrapping(
        &mut self,
        wrapping: Wrapping,
        input: &Stream,
        stage: Stage,
        is_shown: bool,
    ) -> Stream {
        for hook in &wrapping.hooks {
            self.later(hook);
        }
        if wrapping.wrapped.is_empty() {
            return Stream::default();
        }
        let is_unseen = matches!(wrapping.when, When::Itself | When::Unseen | When::Remote);
        let change = |frame: &mut Frame| {
            frame.conditions +=
                usize::from(wrapping.when == When::Maybe || wrapping.marks.is_some());
            if is_shown && matches!(wrapping.when, When::Unseen | When::Remote) {
                frame.coverage = Coverage::All;
            }
            frame.is_unseen = frame.is_remote || (is_shown && is_unseen);
            frame.is_remote |= wrapping.when == When::Remote;
        };
        let (marks, nothing) = (self.marks.len(), Stream::default());
        self.marks.extend(wrapping.marks.iter().flatten().cloned());
        // `xargs` keeps its input to itself.
        let input = if wrapping.marks.is_some() {
            &nothing
        } else {
            input
        };
        let walk =
            |walker: &mut Self| {
                walker.enter(&wrapping);
                let mut output = Stream::empty();
                for wrapped in &wrapping.wrapped {
                    let inner_stage =
                        if wrapping.when == When::Itself || matches!(wrapped, Wrapped::Module(_)) {
                            stage
                        } else {
                            walker.stage
                        };
                    output.append(&walker.subshell(|walker| {
                        walker.walk_wrapped(wrapped, input, inner_stage, is_shown)
                    }));
                }
                output
            };
        let output = self.within(change, |walker| walker.subshell(walk));
        self.marks.truncate(marks);
        if wrapping.marks.is_some() {
            Stream {
                text: None,
                ..output
            }
        } else {
            output
        }
    }

    fn enter(&mut self, wrapping: &Wrapping) {
        if wrapping.when == When::Remote {
            self.scope.start_shell(true);
        }
        for directory in &wrapping.directories {
            self.scope.change_directory(directory);
        }
        wrapping
            .assignments
            .iter()
            .for_each(|assignment| self.assign(assignment, true));
    }

    fn walk_wrapped(
        &mut self,
        wrapped: &Wrapped,
        input: &Stream,
        stage: Stage,
        is_shown: bool,
    ) -> Stream {
        match wrapped {
            Wrapped::Command(words) | Wrapped::Module(words) => self.program(words, input, stage),
            Wrapped::Script { code, parameters } => {
                self.scope.start_shell(false);
                self.scope.set(
                    b"0",
                    vec![
                        parameters
                            .first()
                            .cloned()
                            .unwrap_or_else(|| scope::unknown(b"0")),
                    ],
                );
                self.scope
                    .set(PARAMETERS, parameters.get(1..).unwrap_or_default().to_vec());
                self.code(code, input)
            }
            Wrapped::Program { code, language } => {
                let text = match code {
                    Code::Text(text) => Some(text),
                    Code::File(file) => file
                        .content
                        .as_ref()
                        .and_then(|content| content.text.as_ref()),
                    Code::Input => input.text.as_ref(),
                };
                if let Some(text) = text.filter(|text| is_shown && self.spend(text.text.len())) {
                    self.inline(text, language);
                }
                Stream::default()
            }
        }
    }

    /// Walks a script in the current shell.
    pub(super) fn code(&mut self, code: &Code, input: &Stream) -> Stream {
        let (text, input) = match code {
            Code::Text(text) => return self.script(text, input),
            Code::File(file) => {
                self.open(file, None);
                (
                    self.content_of(file).and_then(|content| content.text),
                    input,
                )
            }
            Code::Input => (input.text.clone(), &Stream::default()),
        };
        text.map(|text| self.script(&text, input))
            .unwrap_or_default()
    }

    /// Walks a script that may run at some other time, such as a trap.
    pub(super) fn later(&mut self, script: &Value) {
        self.subshell(|walker| walker.maybe(|walker| walker.script(script, &Stream::default())));
    }

    fn inline(&mut self, code: &Value, language: &str) {
        let home = self
            .scope
            .get(b"HOME")
            .and_then(|home| home.first().cloned())
            .unwrap_or(Value::computed("~"));
        let (stage, input) = (self.stage, Stream::default());
        let remove = |walker: &mut Self, options: &[&str], path: Value| {
            let words: Vec<_> = options
                .iter()
                .copied()
                .map(Value::literal)
                .chain([path])
                .collect();
            walker.program(&words, &input, stage)
        };
        for operation in inline::operations(language, &code.text, &home) {
            match operation {
                Operation::Script(script) => {
                    // Most languages put an expression into a string between braces.
                    let marks = self.marks.len();
                    self.marks.extend(script.is_computed.then(|| b"{".to_vec()));
                    self.subshell(|walker| walker.script(&script, &input));
                    self.marks.truncate(marks);
                }
                Operation::Command(words) => _ = self.program(&words, &input, stage),
                // No exec will show it, so it counts even if its path is computed.
                Operation::RemoveTree(path) => {
                    self.within(
                        |frame| frame.coverage = Coverage::All,
                        |walker| remove(walker, &["rm", "-r", "--"], path),
                    );
                }
                Operation::Remove(path) => {
                    _ = self.maybe(|walker| remove(walker, &["rm", "--"], path))
                }
                Operation::Read(path) => _ = self.open(&path, None),
                Operation::Write(path) => _ = self.open(&path, Some(true)),
                Operation::PseudoCommand(name) => self.note(self.pseudo_command(name)),
            }
        }
    }
}
