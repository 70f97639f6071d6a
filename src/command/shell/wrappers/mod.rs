//! Finds the commands, scripts and code that a program is told to run.

mod each;
mod entry;
mod options;

pub use entry::{Runs, When, Wrapper};
use options::OwnWords;

use super::identity;
use super::value::{Stream, Value};
use crate::command::catalogue;

/// Something that a wrapper runs.
pub enum Wrapped {
    Command(Vec<Value>),
    /// A command that an interpreter runs without an exec, such as `pip` in `python -m pip`.
    Module(Vec<Value>),
    /// A shell script, with its `$0` and its arguments.
    Script {
        code: Code,
        parameters: Vec<Value>,
    },
    /// Code in a language of `policies/inline.toml`.
    Program {
        code: Code,
        language: &'static str,
    },
}

/// Where code comes from.
pub enum Code {
    Text(Value),
    File(Value),
    Input,
}

/// All that a wrapper runs, and in which surroundings.
#[derive(Default)]
pub struct Wrapping {
    pub wrapped: Vec<Wrapped>,
    /// Scripts in its settings, which run on this machine if they run at all.
    pub hooks: Vec<Value>,
    pub when: When,
    /// It is of no interest beyond what it wraps.
    pub only_wraps: bool,
    /// Where it changes to, one after the other.
    pub directories: Vec<Value>,
    /// Variables that it sets, as `NAME=value`.
    pub assignments: Vec<Value>,
    /// Set if it reads operands from its input or finds them by itself: the words that stand for
    /// one.
    pub marks: Option<Vec<Vec<u8>>>,
}

impl Wrapper {
    /// What it runs, given the words of its command from its own name on.
    pub fn parse(&'static self, words: &[Value], input: &Stream) -> Wrapping {
        let mut wrapping = Wrapping::default();
        let (mut wrapper, mut rest) = (self, words.get(1..).unwrap_or_default());
        loop {
            let tail = wrapper.split_off_tail(&mut rest);
            let arguments = OwnWords::read(wrapper, rest);
            wrapping
                .directories
                .extend(arguments.values(&wrapper.directory));
            wrapper.read_settings(&words[0], &arguments, &mut wrapping);
            let Some((subcommand, its_words)) = wrapper.descend(arguments.rest) else {
                wrapping.when = wrapper.when;
                if !arguments.has(&wrapper.stops) {
                    wrapper.add_wrapped(
                        &words[0],
                        &arguments,
                        tail.unwrap_or(arguments.rest),
                        input,
                        &mut wrapping,
                    );
                }
                return wrapping;
            };
            (wrapper, rest) = (subcommand, its_words);
        }
    }

    /// For a wrapper with `after`, leaves its own words in `words` and returns the others.
    fn split_off_tail<'a>(&self, words: &mut &'a [Value]) -> Option<&'a [Value]> {
        if self.after.is_empty() {
            return None;
        }
        let tail;
        (*words, tail) = words.split_at(
            words
                .iter()
                .position(|word| self.after.has(&word.text))
                .unwrap_or(words.len()),
        );
        Some(tail.get(1..).unwrap_or_default())
    }

    fn descend<'a>(&'static self, words: &'a [Value]) -> Option<(&'static Self, &'a [Value])> {
        let (word, rest) = words.split_first()?;
        let next = if self.nests.has(&word.text) {
            self
        } else {
            self.subcommand(&word.text)?
        };
        Some((next, if next.is_command { words } else { rest }))
    }

    fn read_settings(&self, name: &Value, arguments: &OwnWords, wrapping: &mut Wrapping) {
        let mut alias = None;
        for setting in arguments.values(&self.settings.option) {
            let Some(end) = setting.text.iter().position(|byte| b"= ".contains(byte)) else {
                continue;
            };
            let (key, value) = (
                setting.text[..end].to_ascii_lowercase(),
                &setting.text[end + 1..],
            );
            let defined = self
                .settings
                .aliases
                .as_ref()
                .and_then(|start| key.strip_prefix(start.as_bytes()));
            if self.settings.scripts.has(&key) {
                wrapping.hooks.push(setting.with_text(value));
            } else if defined
                .zip(arguments.rest.first())
                .is_some_and(|(key, word)| key.eq_ignore_ascii_case(&word.text))
            {
                alias = Some(setting.with_text(value));
            }
        }
        let Some(alias) = alias else { return };
        wrapping.wrapped.push(match alias.text.strip_prefix(b"!") {
            Some(script) => {
                let code = Code::Text(alias.with_text([script, b" \"$@\""].concat()));
                Wrapped::Script {
                    code,
                    parameters: arguments.rest.to_vec(),
                }
            }
            None => Wrapped::Command(
                [
                    std::slice::from_ref(name),
                    &split(&alias),
                    &arguments.rest[1..],
                ]
                .concat(),
            ),
        });
    }

    fn add_wrapped(
        &'static self,
        name: &Value,
        arguments: &OwnWords,
        rest: &[Value],
        input: &Stream,
        wrapping: &mut Wrapping,
    ) {
        wrapping.wrapped.extend(
            arguments
                .values(&self.script)
                .map(Code::Text)
                .map(Wrapped::script),
        );
        wrapping.only_wraps = !self.acts && self.when != When::Remote;
        match self.runs {
            Runs::Nothing => {}
            Runs::Command | Runs::Line => self.add_command(arguments, rest, input, wrapping),
            Runs::Scripts => wrapping
                .wrapped
                .extend(rest.iter().cloned().map(Code::Text).map(Wrapped::script)),
            Runs::Clauses => self
                .clauses(rest)
                .for_each(|words| self.add_command(arguments, words, input, wrapping)),
            Runs::Shell => wrapping.wrapped.extend(shell_wrapped(name, arguments)),
            Runs::Interpreter | Runs::Program => {
                wrapping.only_wraps = false;
                wrapping.wrapped.extend(self.interpreter_wrapped(arguments));
            }
        }
        if self.interactive && wrapping.wrapped.is_empty() {
            wrapping.wrapped.push(Wrapped::script(Code::Input));
        }
        // A bare `env` prints the environment.
        wrapping.only_wraps &= !wrapping.wrapped.is_empty();
    }

    fn add_command(
        &self,
        arguments: &OwnWords,
        rest: &[Value],
        input: &Stream,
        wrapping: &mut Wrapping,
    ) {
        let mut words: Vec<_> = arguments
            .values(&self.split)
            .flat_map(|text| split(&text))
            .chain(rest.iter().cloned())
            .collect();
        let is_preamble =
            |word: &&Value| self.assignments && (word.text.contains(&b'=') || word.text == b"-");
        wrapping
            .assignments
            .extend(words.drain(..words.iter().take_while(is_preamble).count()));
        // What follows an image's name is then for its entry point.
        if words.first().is_some_and(|word| word.text == b"--") {
            words.remove(0);
        } else if words
            .first()
            .is_some_and(|word| word.text.starts_with(b"-"))
        {
            return;
        }
        match words.first_mut() {
            Some(name) if self.packages => name.text = program_of_package(&name.text).to_vec(),
            Some(name) if self.applets => {
                _ = name
                    .text
                    .drain(..memchr::memrchr(b'/', &name.text).map_or(0, |at| at + 1))
            }
            _ => {}
        }
        // The file may be one that goes by its `argv[0]`.
        if let (Some(name), [_, others @ ..]) = (arguments.values(&self.renames).last(), &words[..])
        {
            wrapping
                .wrapped
                .push(Wrapped::Command([&[name], others].concat()));
        }
        let is_line = arguments.has(&self.shell)
            || (self.runs == Runs::Line && !arguments.has(&self.verbatim));
        let commands = match &self.each {
            Some(each) => each.commands(
                &words,
                wrapping.marks.insert(each.marks_in(arguments)),
                input,
                is_line,
            ),
            None => vec![words],
        };
        let wrapped = |words: Vec<_>| {
            if is_line {
                Wrapped::script(Code::Text(Value::joined(&words, b" ")))
            } else {
                Wrapped::Command(words)
            }
        };
        wrapping.wrapped.extend(
            commands
                .into_iter()
                .filter(|words| !words.is_empty())
                .map(wrapped),
        );
    }

    /// `words` start with the first clause's command.
    fn clauses<'a>(&self, mut words: &'a [Value]) -> impl Iterator<Item = &'a [Value]> {
        std::iter::from_fn(move || {
            let ends = |at: &usize| {
                words[*at].text == b";" || (words[*at].text == b"+" && words[at - 1].text == b"{}")
            };
            let (clause, mut others) =
                words.split_at((1..words.len()).find(ends).unwrap_or(words.len()));
            words = self.split_off_tail(&mut others)?;
            Some(clause).filter(|clause| !clause.is_empty())
        })
    }

    fn interpreter_wrapped(&'static self, arguments: &OwnWords) -> Option<Wrapped> {
        if let Some(name) = arguments.values(&self.code.module).next() {
            let program = str::from_utf8(name.known()?).ok()?;
            let program = program.strip_suffix(".__main__").unwrap_or(program);
            return catalogue::knows(program)
                .then(|| Wrapped::Module([&[Value::literal(program)], arguments.rest].concat()));
        }
        let code = match arguments.rest.split_first() {
            _ if arguments.has(&self.code.options) => Code::Text(Value::joined(
                &Vec::from_iter(arguments.values(&self.code.options)),
                b"\n",
            )),
            Some((first, _)) if self.runs == Runs::Program => Code::Text(first.clone()),
            Some((first, _)) if identity::is_installed_script(first.as_path()) => {
                return Some(Wrapped::Module(arguments.rest.to_vec()));
            }
            first => Code::in_file(first.map(|(first, _)| first)),
        };
        Some(Wrapped::Program {
            code,
            language: &self.code.language,
        })
    }
}

impl Wrapping {
    /// That of a script which is started by its path.
    pub fn of_script(words: &[Value]) -> Self {
        let wrapped = Wrapped::Script {
            code: Code::File(words[0].clone()),
            parameters: words.to_vec(),
        };
        Self {
            wrapped: vec![wrapped],
            ..Self::default()
        }
    }

    /// Whether its input may be code whose commands no exec will show.
    pub fn hides_input(&self) -> bool {
        let is_out_of_sight = matches!(self.when, When::Remote | When::Unseen);
        self.wrapped.iter().any(|wrapped| {
            is_out_of_sight
                || matches!(
                    wrapped,
                    Wrapped::Program {
                        code: Code::Input,
                        ..
                    }
                )
        })
    }
}

impl Wrapped {
    /// A script without parameters.
    pub fn script(code: Code) -> Self {
        Self::Script {
            code,
            parameters: Vec::new(),
        }
    }

    pub fn code(&self) -> Option<&Code> {
        match self {
            Self::Script { code, .. } | Self::Program { code, .. } => Some(code),
            Self::Command(_) | Self::Module(_) => None,
        }
    }
}

impl Code {
    /// The code that an interpreter's first operand names.
    pub fn in_file(operand: Option<&Value>) -> Self {
        let is_input = |file: &&Value| {
            matches!(
                &file.text[..],
                b"-" | b"/dev/stdin" | b"/dev/fd/0" | b"/proc/self/fd/0"
            )
        };
        operand
            .filter(|file| !is_input(file))
            .cloned()
            .map_or(Self::Input, Self::File)
    }
}

fn shell_wrapped(name: &Value, arguments: &OwnWords) -> Option<Wrapped> {
    let (code, parameters) = if arguments.has_option("-c") {
        let (code, parameters) = arguments.rest.split_first()?;
        (
            Code::Text(code.clone()),
            if parameters.is_empty() {
                vec![name.clone()]
            } else {
                parameters.to_vec()
            },
        )
    } else if arguments.has_option("-s") {
        (
            Code::Input,
            [std::slice::from_ref(name), arguments.rest].concat(),
        )
    } else {
        (
            Code::in_file(arguments.rest.first()),
            arguments.rest.to_vec(),
        )
    };
    Some(Wrapped::Script { code, parameters })
}

fn split(text: &Value) -> Vec<Value> {
    shlex::bytes::Shlex::new(&text.text)
        .map(|word| text.with_text(word))
        .collect()
}

/// `a` for `@scope/a@1.2`.
fn program_of_package(package: &[u8]) -> &[u8] {
    let unscoped = package
        .strip_prefix(b"@")
        .and_then(|rest| rest.splitn(2, |byte| *byte == b'/').nth(1));
    unscoped
        .unwrap_or(package)
        .split(|byte| b"@=".contains(byte))
        .next()
        .unwrap_or_default()
}
