//! Simple commands: which of them are worth noting, and with what input.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use super::{OVERHEAD, Walker, output, size_of_words};
use crate::command::catalogue;
use crate::command::shell::identity::{self, PROGRAMS};
use crate::command::shell::syntax::Word;
use crate::command::shell::value::{Sources, Stream, Value};
use crate::command::shell::wrappers::{Code, Wrapped, Wrapper, Wrapping};
use crate::request::{Command, Input, Request, Stage};

/// A command at hand.
pub struct SimpleCommand<'a> {
    pub words: &'a [Value],
    pub program: String,
    pub stage: Stage,
    pub is_carrier: bool,
    /// It is noted, and not left to its own exec.
    pub is_shown: bool,
    /// The commands whose output it gets, on its input or in its words.
    pub fed: Sources,
}

impl Walker<'_> {
    pub(super) fn simple(
        &mut self,
        assignments: &[Word],
        words: &[Word],
        input: &Stream,
    ) -> Stream {
        let values = self.fields_of_all(words, input);
        self.was_test = false;
        let Some(name) = values.first() else {
            for word in assignments {
                self.assign_word(word, false, input);
            }
            // `$(<file)` is the file's text.
            return if assignments.is_empty() {
                Stream {
                    sources: input.sources.clone(),
                    ..Stream::default()
                }
            } else {
                Stream::empty()
            };
        };
        let before = self.scope.mark();
        for word in assignments {
            self.assign_word(word, true, input);
        }
        let assigned = self.scope.mark();
        let output = match name.known().and_then(|name| self.scope.function(name)) {
            Some(source) => self.call(&source[0], &values, input),
            None => self.builtin_or_program(&values, input),
        };
        self.scope.withdraw(before, assigned);
        output
    }

    pub(super) fn builtin_or_program(&mut self, words: &[Value], input: &Stream) -> Stream {
        // What it wraps, if anything, has the last word.
        self.was_test = words[0].known().is_none_or(|name| PROGRAMS.tests.has(name));
        if words[0]
            .known()
            .is_some_and(|name| PROGRAMS.builtins.has(name))
        {
            self.builtin(words, input)
        } else {
            self.program(words, input, self.stage)
        }
    }

    /// `words` must not be empty.
    pub(super) fn program(&mut self, words: &[Value], input: &Stream, stage: Stage) -> Stream {
        // Following a path costs system calls.
        let path = words[0]
            .text
            .contains(&b'/')
            .then(|| self.local_path(&words[0]))
            .flatten();
        if !self.spend(
            size_of_words(words)
                + path
                    .as_ref()
                    .map_or(0, |path| path.as_os_str().len() * OVERHEAD),
        ) {
            return Stream::default();
        }
        let program = words[0]
            .known()
            .map(|_| identity::of_word(words[0].as_path(), path.as_deref()))
            .unwrap_or_default();
        let wrapping = match path.and_then(|_| self.content_of(&words[0])) {
            Some(_) => Some(Wrapping::of_script(words)),
            None => Wrapper::of(&program).map(|wrapper| wrapper.parse(words, input)),
        };
        let mut call = self.call_of(words, program, input, wrapping.as_ref());
        // A check takes operands to predate the run, which what `mktemp` makes does not.
        call.stage = if output::are_temporary(&words[1..]) && stage == Stage::Check {
            Stage::Foreseen
        } else {
            stage
        };
        call.is_carrier = wrapping
            .as_ref()
            .is_some_and(|wrapping| self.is_read_through(wrapping, input));
        call.is_shown |= is_running(stage);
        // The command in `if ..; then ssh host <<EOF` shows at no exec.
        call.is_shown |= input.is_evident()
            && self.minds_input()
            && wrapping.as_ref().is_some_and(Wrapping::hides_input);
        let mut output = self.report(&call, input);
        if let Some(wrapping) = wrapping {
            let only_wraps = wrapping.only_wraps;
            let inner = self.walk_wrapping(wrapping, input, stage, call.is_shown);
            output.sources.extend(&inner.sources);
            if only_wraps {
                (output.text, output.is_decoded) = (inner.text, inner.is_decoded);
            }
        }
        output
    }

    pub(super) fn call_of<'w>(
        &mut self,
        words: &'w [Value],
        program: String,
        input: &Stream,
        wrapping: Option<&Wrapping>,
    ) -> SimpleCommand<'w> {
        let mut fed = input.sources.clone();
        match wrapping
            .and_then(|wrapping| wrapping.wrapped.last())
            .and_then(Wrapped::code)
        {
            // A download is no code for being among a script's arguments.
            Some(Code::Text(code) | Code::File(code)) => fed.extend(&code.sources),
            _ => words.iter().for_each(|word| fed.extend(&word.sources)),
        }
        self.spend(fed.size());
        let is_shown =
            self.is_thorough() || (self.is_evident() && words.iter().all(|word| !word.is_computed));
        SimpleCommand {
            words,
            program,
            stage: self.stage,
            is_carrier: false,
            is_shown,
            fed,
        }
    }

    /// Whether all that a wrapper does will be judged. A check, unlike a run, cannot wait for a
    /// script's execs.
    fn is_read_through(&self, wrapping: &Wrapping, input: &Stream) -> bool {
        let is_unread = |code: &Code| match code {
            Code::Text(text) => text.is_computed,
            Code::File(_) => true,
            Code::Input => input.text.as_ref().is_none_or(|text| text.is_computed),
        };
        wrapping.only_wraps
            && !(self.is_thorough()
                && wrapping
                    .wrapped
                    .iter()
                    .filter_map(Wrapped::code)
                    .any(is_unread))
    }

    /// Notes a command if it is to be shown, or if its verdict depends on input that its own exec
    /// will not show. Returns its output.
    pub(super) fn report(&mut self, call: &SimpleCommand, input: &Stream) -> Stream {
        let is_fed = (input.is_evident() || !call.fed.is_empty()) && self.minds_input();
        if !(call.is_shown || is_fed || self.frame.is_captured) {
            return Stream::default();
        }
        let mut command = self.describe(call.words, call.program.clone(), call.stage);
        command.input = input.file.clone().map_or(Input::Unknown, Input::File);
        if call.is_shown || (is_fed && catalogue::judges_input(&command)) {
            // Whether one that may not run is read-only, ordinary or unknown can wait for its exec.
            let carrier = call.is_carrier || !call.is_shown;
            let mut inputs = self.inputs(call, input);
            if inputs.len() > 1 && !catalogue::judges_input(&command) {
                inputs.pop();
            }
            if inputs.is_empty() {
                inputs.push(command.input.clone());
            }
            for input in inputs {
                self.note(Request::Shell(Command {
                    input,
                    carrier,
                    ..command.clone()
                }));
            }
        }
        if !self.frame.is_captured {
            return Stream::default();
        }
        let mut output = output::of(
            &call.program,
            &call.words[1..],
            call.stage,
            input,
            self.scope.directory(),
        );
        self.spend(output.text.as_ref().map_or(0, |text| text.text.len()));
        output.sources.extend(&call.fed);
        output.sources.push(&Rc::new(command));
        output
    }

    /// Two for `echo "DROP $(cat name)" | psql`, where both the text and its origin matter.
    fn inputs(&mut self, call: &SimpleCommand, input: &Stream) -> Vec<Input> {
        let mut inputs = Vec::new();
        let text = input
            .text
            .as_ref()
            .filter(|text| self.spend(text.text.len()));
        inputs.extend(text.map(|text| Input::Text(String::from_utf8_lossy(&text.text).into())));
        let is_spelled_out = text.is_some_and(|text| text.sources.is_empty())
            && !input.is_decoded
            && call.words.iter().all(|word| word.sources.is_empty());
        let size = call
            .fed
            .commands()
            .flat_map(|source| &source.argv)
            .map(|word| word.len() + OVERHEAD)
            .sum();
        if !is_spelled_out && !call.fed.is_empty() && self.spend(size) {
            inputs.push(Input::Output(call.fed.commands().cloned().collect()));
        }
        inputs
    }

    pub(super) fn describe(&self, words: &[Value], program: String, stage: Stage) -> Command {
        // A program that is running already has no exec to say which file it is.
        let has_file = is_running(stage) && words[0].text.contains(&b'/');
        // What a substitution has decoded is known, but the script does not show it.
        let is_computed =
            |position: &usize| words[*position].is_computed || !words[*position].sources.is_empty();
        Command {
            argv: words
                .iter()
                .map(|word| OsString::from_vec(word.text.clone()))
                .collect(),
            cwd: self.scope.directory().map(Into::into).unwrap_or_default(),
            executable: has_file
                .then(|| identity::real_file(&self.local_path(&words[0])?))
                .flatten(),
            stage,
            program,
            computed: (0..words.len()).filter(is_computed).collect(),
            remote: self.frame.is_remote,
            ..Command::default()
        }
    }
}

/// Whether a command of this stage is part of the exec itself, as `rm` is of `busybox rm`.
fn is_running(stage: Stage) -> bool {
    matches!(stage, Stage::Exec | Stage::Launch)
}
