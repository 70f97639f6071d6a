//! A table of `policies/inline.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::command::data::{Index, Words};

pub static LANGUAGES: Index<Language> = include!(concat!(env!("OUT_DIR"), "/Language.rs"));

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Language {
    /// What starts a comment that lasts to the end of its line.
    pub comment: String,
    pub backquotes: Backquotes,
    /// What turns the text in the brackets after it into a command.
    pub command_quote: Option<String>,
    /// What starts an expression inside double quotes.
    pub interpolates: Option<String>,
    /// `| "command"` and `"command" |` run it.
    pub pipes: bool,

    /// Calls that take a shell script, or a program and its arguments.
    pub runs: Words,
    /// More of those, with names so common that they count only if the code mentions their module.
    pub imported: BTreeMap<String, Words>,
    /// Calls that take a program, and then its arguments from `argv[0]` on.
    pub runs_named: Words,
    pub removes_trees: Words,
    /// Calls that remove a tree if their options mention `recursive`, and else a file.
    pub removes_if_recursive: Words,
    pub removes: Words,
    /// In code that mentions one of these, a computed path that is removed stands for many files.
    pub lists: Words,
    /// Calls that write a file.
    pub writes: Words,
    /// Methods of a path that remove its file, and that write it.
    pub path_removes: Words,
    pub path_writes: Words,
    /// Calls that read a file, or write it if their mode says so.
    pub reads: Words,
    /// Calls that take more code.
    pub evaluates: Words,

    /// Calls whose result names the same file as their argument.
    pub same: Words,
    /// Calls that join paths.
    pub joins: Words,
    /// Calls and environment variables that give the home directory.
    pub home: Words,
    /// Calls and variables that give the current directory.
    pub here: Words,
    /// In code that mentions one of these, a computed path is taken to be a temporary one.
    pub temporary: Words,
    /// Fork bombs, without their blanks.
    pub bombs: Words,
    /// Entries of `policies/commands/scripts.toml`. Code is one if it has a name from each of its
    /// lists.
    pub signs: BTreeMap<String, Vec<Words>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backquotes {
    #[default]
    Nothing,
    Text,
    Command,
}
