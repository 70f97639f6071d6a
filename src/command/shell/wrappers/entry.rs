//! A table of `policies/wrappers.toml`. Besides these keys it has `also`, its further names, and
//! `examples`.

use serde::Deserialize;

use crate::command::data::{Index, Words};

static WRAPPERS: Index<Wrapper> = include!(concat!(env!("OUT_DIR"), "/Wrapper.rs"));

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrapper {
    /// What its words are, once options and `operands` are taken away.
    pub runs: Runs,
    pub when: When,
    /// It does more than run commands, so it is judged as a program too.
    pub acts: bool,
    /// How many operands come before the command.
    pub operands: usize,
    /// The command follows one of these words.
    pub after: Words,
    /// `NAME=value` words may come before the command.
    pub assignments: bool,
    /// The command's name is a package's, perhaps with a scope and a version.
    pub packages: bool,
    /// The command's name is that of one of its own parts, whatever directory is written before it.
    pub applets: bool,
    /// Without a command, it starts a shell that reads its input.
    pub interactive: bool,
    /// As a subcommand, it is itself the command's first word.
    pub is_command: bool,
    /// Words that may stand before a subcommand.
    pub nests: Words,

    /// Options may follow operands.
    pub permutes: bool,
    /// The start of a long option stands for it.
    pub abbreviates: bool,
    /// Options that take a value, besides those below.
    pub values: Words,
    /// If there are any, all other options take a value.
    pub switches: Words,
    /// Options whose value, if any, is in the same word.
    pub attached: Words,
    /// Options with which it runs nothing.
    pub stops: Words,
    /// Options after which it takes no more options.
    pub ends: Words,
    /// Options whose value is the directory that the command runs in.
    pub directory: Words,
    /// Options whose value is a shell script.
    pub script: Words,
    /// Options whose value is the first words of the command.
    pub split: Words,
    /// Options whose value is the command's `argv[0]`, where no exec will show that.
    pub renames: Words,
    /// Options that make a `line` of a `command`.
    pub shell: Words,
    /// Options that make a `command` of a `line`.
    pub verbatim: Words,

    pub each: Option<Each>,
    pub settings: Settings,
    pub code: Code,
    /// Set by the build if it has subcommands.
    parent_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runs {
    #[default]
    Nothing,
    /// A program and its arguments.
    Command,
    /// Words that are joined and given to a shell.
    Line,
    /// A shell script each.
    Scripts,
    /// Commands that each start with a word of `after`, and end with `;` or `{} +`.
    Clauses,
    /// What a shell takes: a script after `-c`, or a script's file, and its arguments.
    Shell,
    /// A script's file and its arguments, unless an option gives the code.
    Interpreter,
    /// Code, unless an option gives it.
    Program,
}

/// How sure it is that the command runs, and whether guard will see its exec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    /// It will be exec'd.
    #[default]
    Surely,
    /// It may be exec'd.
    Maybe,
    /// It runs in this very process.
    Itself,
    /// It runs on this machine, but outside the run.
    Unseen,
    /// It runs on another machine or in a container.
    Remote,
}

impl When {
    /// The same, but leaving to its exec what has one.
    pub fn at_most_maybe(self) -> Self {
        if self == Self::Surely {
            Self::Maybe
        } else {
            self
        }
    }
}

/// How a command gets its operands from a list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Each {
    /// Words that stand for an operand.
    pub marks: Words,
    /// Options that name another mark; `{}` if they have no value.
    pub replace: Words,
    /// Without a mark, operands go at the end.
    pub appends: bool,
    /// Words after which the operands are written out.
    pub lists: Words,
}

/// Settings in the form `KEY=value`, with keys in lower case.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub option: Words,
    /// Keys whose value is a shell script.
    pub scripts: Words,
    /// How the keys start that define a subcommand: other words, or a script after `!`.
    pub aliases: Option<String>,
}

/// Code in another language.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Code {
    /// A table of `policies/inline.toml`.
    pub language: String,
    /// Options whose value is code.
    pub options: Words,
    /// Options whose value is a program to run.
    pub module: Words,
}

impl Wrapper {
    pub fn of(program: &str) -> Option<&'static Self> {
        WRAPPERS.get(program).filter(|_| !program.contains(' '))
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&'static Self> {
        let word = str::from_utf8(word)
            .ok()
            .filter(|word| !word.contains(' '))?;
        WRAPPERS.get(&format!("{} {word}", self.parent_key.as_ref()?))
    }

    /// The lists of options that take a value.
    pub fn valued(&self) -> impl Iterator<Item = &Words> {
        [
            &self.values,
            &self.directory,
            &self.script,
            &self.split,
            &self.renames,
            &self.settings.option,
            &self.code.options,
            &self.code.module,
        ]
        .into_iter()
        .chain(self.each.as_ref().map(|each| &each.replace))
    }
}

#[test]
fn every_table_is_read() {
    assert!(WRAPPERS.names().all(|name| WRAPPERS.get(name).is_some()));
}
