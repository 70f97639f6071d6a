//! Walks what a wrapper carries.

use super::scope::{self, PARAMETERS};
use super::{Regard, Setting, Walker};
use crate::command::shell::inline::{self, Deed};
use crate::command::shell::value::{Stream, Value};
use crate::command::shell::wrappers::{Cargo, Code, Load, When};
use crate::request::Stage;

impl Walker<'_> {
    /// `stage` is the wrapper's own, and `is_shown` says whether it was noted.
    pub(super) fn carry(
        &mut self,
        load: Load,
        input: &Stream,
        stage: Stage,
        is_shown: bool,
    ) -> Stream {
        load.hooks.iter().for_each(|hook| self.later(hook));
        if load.cargo.is_empty() {
            return Stream::default();
        }
        let is_unseen = matches!(load.when, When::Itself | When::Unseen | When::Remote);
        let change = |setting: &mut Setting| {
            setting.doubts += usize::from(load.when == When::Maybe || load.marks.is_some());
            if is_shown && matches!(load.when, When::Unseen | When::Remote) {
                setting.regard = Regard::All;
            }
            setting.is_unseen = setting.is_remote || (is_shown && is_unseen);
            setting.is_remote |= load.when == When::Remote;
        };
        let (marks, nothing) = (self.marks.len(), Stream::default());
        self.marks.extend(load.marks.iter().flatten().cloned());
        // `xargs` keeps its input to itself.
        let input = if load.marks.is_some() {
            &nothing
        } else {
            input
        };
        let walk = |walker: &mut Self| {
            walker.enter(&load);
            let mut output = Stream::empty();
            for cargo in &load.cargo {
                let inner_stage = if load.when == When::Itself || matches!(cargo, Cargo::Module(_))
                {
                    stage
                } else {
                    walker.stage
                };
                output.append(
                    &walker.subshell(|walker| walker.unload(cargo, input, inner_stage, is_shown)),
                );
            }
            output
        };
        let output = self.within(change, |walker| walker.subshell(walk));
        self.marks.truncate(marks);
        if load.marks.is_some() {
            Stream {
                text: None,
                ..output
            }
        } else {
            output
        }
    }

    fn enter(&mut self, load: &Load) {
        if load.when == When::Remote {
            self.scope.start_shell(true);
        }
        load.directories
            .iter()
            .for_each(|directory| self.scope.change_directory(directory));
        load.assignments
            .iter()
            .for_each(|assignment| self.assign(assignment, true));
    }

    fn unload(&mut self, cargo: &Cargo, input: &Stream, stage: Stage, is_shown: bool) -> Stream {
        match cargo {
            Cargo::Command(words) | Cargo::Module(words) => self.program(words, input, stage),
            Cargo::Script { code, parameters } => {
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
            Cargo::Program { code, language } => {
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
        for deed in inline::deeds(language, &code.text, &home) {
            match deed {
                Deed::Script(script) => {
                    // Most languages put an expression into a string between braces.
                    let marks = self.marks.len();
                    self.marks.extend(script.is_computed.then(|| b"{".to_vec()));
                    self.subshell(|walker| walker.script(&script, &input));
                    self.marks.truncate(marks);
                }
                Deed::Command(words) => _ = self.program(&words, &input, stage),
                // No exec will show it, so it counts even if its path is computed.
                Deed::RemoveTree(path) => {
                    self.within(
                        |setting| setting.regard = Regard::All,
                        |walker| remove(walker, &["rm", "-r", "--"], path),
                    );
                }
                Deed::Remove(path) => _ = self.maybe(|walker| remove(walker, &["rm", "--"], path)),
                Deed::Read(path) => _ = self.open(&path, None),
                Deed::Write(path) => _ = self.open(&path, Some(true)),
                Deed::Notion(name) => self.note(self.notion(name)),
            }
        }
    }
}
