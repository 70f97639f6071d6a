//! The commands that a shell runs by itself, and what they change in it.

use super::scope::{self, PARAMETERS};
use super::{Jump, Walker, output};
use crate::command::shell::identity::PROGRAMS;
use crate::command::shell::syntax::{self, Part, Word};
use crate::command::shell::value::{Stream, Value};
use crate::command::shell::wrappers::{Code, Wrapped, Wrapper, Wrapping};

const DIRECTORY_STACK: &[u8] = b"DIRSTACK";

impl Walker<'_> {
    pub(super) fn builtin(&mut self, words: &[Value], input: &Stream) -> Stream {
        let (name, arguments) = (&words[0].text[..], &words[1..]);
        let program = String::from_utf8_lossy(name).into_owned();
        let operands = operands(arguments);
        let code = match name {
            b"eval" => Some(Code::Text(Value::joined(operands, b" "))),
            b"source" | b"." => Some(Code::in_file(operands.first())),
            _ => None,
        };
        let wrapping = match code {
            Some(code) => Some(Wrapping {
                wrapped: vec![Wrapped::script(code)],
                ..Wrapping::default()
            }),
            None => Wrapper::of(&program).map(|wrapper| wrapper.parse(words, input)),
        };
        let mut call = self.call_of(words, program, input, wrapping.as_ref());
        call.is_carrier = true;
        // A run has no exec for a builtin. These also exist as programs, so that a rule about them
        // seems to apply.
        call.is_shown &= matches!(name, b"echo" | b"printf" | b"kill")
            || (self.is_thorough() && !PROGRAMS.bookkeeping.has(name));
        let output = self.report(&call, input);
        match wrapping
            .as_ref()
            .and_then(|wrapping| wrapping.wrapped.first())
        {
            Some(Wrapped::Script { code, .. }) => self.code(code, input),
            Some(Wrapped::Command(words)) if name == b"exec" => {
                let output = self.program(words, input, self.stage);
                self.jump = Jump::OutOfShell;
                output
            }
            Some(Wrapped::Command(words)) => {
                self.within(|_| {}, |walker| walker.builtin_or_program(words, input))
            }
            _ => {
                self.change_state(name, arguments, input);
                output
            }
        }
    }

    fn change_state(&mut self, name: &[u8], arguments: &[Value], input: &Stream) {
        let operands = operands(arguments);
        match name {
            b"cd" | b"pushd" | b"popd" => self.change_directory(name, operands.first()),
            b"export" | b"declare" | b"typeset" | b"local" | b"readonly" => {
                let exports = name == b"export"
                    || arguments.first().is_some_and(|option| option.text == b"-x");
                for assignment in operands {
                    self.assign(assignment, exports);
                }
            }
            b"unset" => names(operands).for_each(|name| self.scope.set(name, Vec::new())),
            b"read" | b"readarray" | b"mapfile" | b"getopts" => self.read(arguments, input),
            b"printf"
                if let [option, name, rest @ ..] = arguments
                    && option.text == b"-v" =>
            {
                let text = output::printf(rest).filter(|text| self.spend(text.text.len()));
                self.assign(
                    &Value::joined(
                        [name, &text.unwrap_or_else(|| scope::unknown(&name.text))],
                        b"=",
                    ),
                    false,
                );
            }
            // Few shells expand aliases in a script.
            b"alias" if self.is_thorough() => operands
                .iter()
                .for_each(|definition| self.alias(definition)),
            b"set" if !operands.is_empty() && operands.len() == arguments.len() => {
                self.scope.set(PARAMETERS, operands.to_vec())
            }
            b"set" if let Some(end) = arguments.iter().position(|word| word.text == b"--") => {
                self.scope.set(PARAMETERS, arguments[end + 1..].to_vec());
            }
            b"shift" => {
                let rest = |values: Vec<Value>| {
                    Some(values.get(1..)?.to_vec()).filter(|_| !values[0].is_computed)
                };
                let shifted = self
                    .values_of(PARAMETERS)
                    .filter(|_| operands.is_empty())
                    .and_then(rest);
                self.scope.set(
                    PARAMETERS,
                    shifted.unwrap_or_else(|| vec![scope::unknown(PARAMETERS)]),
                );
            }
            b"trap" if operands.len() > 1 => self.later(&operands[0]),
            // `|| exit 1` is how a script fails, which it is not expected to.
            b"exit"
                if self.frame.conditions > 0
                    && operands.first().is_none_or(|status| status.text != b"0") => {}
            b"exit" => self.jump = Jump::OutOfShell,
            b"return" => self.jump = self.jump.max(Jump::OutOfFunction),
            b"break" | b"continue" => self.jump = self.jump.max(Jump::OutOfLoop),
            _ => {}
        }
    }

    fn change_directory(&mut self, builtin: &[u8], operand: Option<&Value>) {
        let mut stack = self.values_of(DIRECTORY_STACK).unwrap_or_default();
        let mut variable = |name: &[u8]| self.values_of(name)?.pop();
        let target = match (builtin, operand) {
            (b"popd", _) => stack.pop(),
            (b"cd", None) => variable(b"HOME"),
            (_, Some(target)) if target.text == b"-" => variable(b"OLDPWD"),
            (_, target) => target.cloned(),
        };
        if builtin == b"pushd" {
            stack.push(variable(b"PWD").unwrap_or_else(|| scope::unknown(b"PWD")));
        }
        self.scope.set(DIRECTORY_STACK, stack);
        self.scope
            .change_directory(&target.unwrap_or_else(|| scope::unknown(b"PWD")));
    }

    fn alias(&mut self, definition: &Value) {
        if let Some(end) = memchr::memchr(b'=', &definition.text) {
            self.scope.define(
                &definition.text[..end],
                &[b"command ", &definition.text[end + 1..], b" \"$@\""].concat(),
            );
        }
    }

    /// Sets each variable that `arguments` name to something from `input`.
    fn read(&mut self, arguments: &[Value], input: &Stream) {
        let text = input
            .text
            .as_ref()
            .filter(|text| names(arguments).count() == 1 && self.spend(text.text.len()));
        let line = text
            .map(|text| text.with_text(text.text.trim_ascii()))
            .filter(|line| !line.text.contains(&b'\n'));
        for name in names(arguments) {
            let unknown = || Value {
                sources: input.sources.clone(),
                ..scope::unknown(name)
            };
            self.scope
                .set(name, vec![line.clone().unwrap_or_else(unknown)]);
        }
    }

    pub(super) fn assign_word(&mut self, word: &Word, exports: bool, input: &Stream) {
        if let [Part::Bare(start), Part::Array(items)] = &word[..]
            && let (name, b"=") = start.split_at(syntax::name_length(start))
        {
            let values = self.fields_of_all(items, input);
            return self.scope.set(name, values);
        }
        let assignment = self.whole(word, input);
        self.assign(&assignment, exports);
    }

    /// `assignment` is `name=value`, `name+=value`, `name[index]=value` or a bare name.
    pub(super) fn assign(&mut self, assignment: &Value, exports: bool) {
        let (name, rest) = assignment
            .text
            .split_at(syntax::name_length(&assignment.text));
        let value = match rest {
            _ if name.is_empty() => return,
            [b'=', value @ ..] => assignment.with_text(value),
            [b'+', b'=', more @ ..] if let Some([old]) = self.values_of(name).as_deref() => {
                Value::joined([old, &assignment.with_text(more)], b"")
            }
            [] if let Some([old]) = self.values_of(name).as_deref() => old.clone(),
            _ => Value {
                sources: assignment.sources.clone(),
                ..scope::unknown(name)
            },
        };
        if exports
            && self.is_thorough()
            && !value.is_computed
            && PROGRAMS.command_variables.has(name)
        {
            self.later(&value);
        }
        if exports {
            self.scope.export(name, vec![value])
        } else {
            self.scope.set(name, vec![value])
        }
    }
}

/// The arguments after the leading options.
fn operands(arguments: &[Value]) -> &[Value] {
    let is_option =
        |word: &&Value| matches!(&word.text[..], [b'-' | b'+', _, ..]) && word.text != b"--";
    let rest = &arguments[arguments.iter().take_while(is_option).count()..];
    if rest.first().is_some_and(|first| first.text == b"--") {
        &rest[1..]
    } else {
        rest
    }
}

fn names(words: &[Value]) -> impl Iterator<Item = &[u8]> {
    words
        .iter()
        .map(|word| &word.text[..syntax::name_length(&word.text)])
        .filter(|name| !name.is_empty())
}
