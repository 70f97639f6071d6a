//! A command, with the entry that describes it and its words parsed.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::context::CommandContext;
use super::entry::{Entry, Style};
use super::index;
use crate::command::options::{self, Arguments, Guess, Word};
use crate::request::{Caller, Command};
use crate::workspace::Workspace;

/// With more words than this, the rest of the run goes on without waiting for their paths to be
/// looked up.
const MOST_QUICK_WORDS: usize = 256;

/// The most aliases that are expanded in a row.
const MOST_ALIASES: usize = 8;

/// One command as the catalogue reads it.
pub struct Invocation<'a> {
    pub(super) context: CommandContext<'a>,
    /// The entry for its subcommand, or else for its program.
    pub(super) entry: &'static Entry,
    /// The entries of the program and of outer subcommands, each with the options that it was
    /// given.
    pub(super) outer: Vec<(&'static Entry, Arguments<'a>)>,
    /// The words that `entry` describes.
    pub(super) words: Vec<Word<'a>>,
    pub(super) arguments: Arguments<'a>,
    /// The position of the word that names the program or subcommand.
    pub(super) named_at: usize,
}

impl<'a> Invocation<'a> {
    pub fn new(command: &'a Command, workspace: &'a Workspace, caller: &'a dyn Caller) -> Self {
        if command.argv.len() > MOST_QUICK_WORDS {
            caller.will_wait();
        }
        let mut this = Self {
            context: CommandContext::new(command, workspace, caller),
            entry: entry_of(command),
            outer: Vec::new(),
            words: options::words(command),
            arguments: Arguments::default(),
            named_at: 0,
        };
        if this.entry.name == "_unknown" && this.is_local() {
            this.entry = index::shared("_local");
        }
        while this.entry.subcommands && this.enter_subcommand() {}
        this.arguments = this.parse(Guess::Value);
        this
    }

    pub(super) fn parse(&self, guess: Guess) -> Arguments<'a> {
        Arguments::parse(&self.words, self.entry, guess)
    }

    /// Steps into the subcommand, if it has an entry of its own.
    fn enter_subcommand(&mut self) -> bool {
        let mut globals = Arguments::default();
        let mut rest = &self.words[..];
        globals.take_options(&mut rest, self.entry, Guess::Value);
        let mut rest = rest.to_vec();
        if self.entry.name == "git" {
            expand_alias(&globals, &mut rest);
            for directory in globals.values(&["-C"]).filter(|word| !word.text.is_empty()) {
                self.context.directory = self
                    .context
                    .path(directory)
                    .map(|path| crate::workspace::resolve(&path))
                    .unwrap_or_default()
                    .into();
            }
        }
        let name = rest.first().and_then(|word| str::from_utf8(word.text).ok());
        let inner = name.and_then(|name| index::entry(&format!("{} {name}", self.entry.name)));
        self.outer.push((self.entry, globals));
        let Some(inner) = inner else { return false };
        (self.entry, self.named_at) = (inner, rest.remove(0).at);
        self.words = rest;
        true
    }

    /// Whether it only prints help, or what it would do.
    pub(super) fn is_idle(&self) -> bool {
        let asks_for_help = |(entry, globals): &(&Entry, Arguments)| {
            globals.has(&entry.help) || globals.has(&["--help"])
        };
        self.outer.iter().any(asks_for_help) || self.asks_for_help() || self.is_dry_run()
    }

    fn asks_for_help(&self) -> bool {
        let Arguments {
            flags, operands, ..
        } = &self.arguments;
        let is_open = matches!(self.entry.style, Style::Open | Style::Go);
        // What follows an operand may be meant for another program, and some builds of `rm` take it
        // for a file.
        let trusts_all =
            (is_open || self.named_at > 0) && !self.entry.dry.as_ref().is_some_and(Vec::is_empty);
        let is_heeded = |at| trusts_all || operands.first().is_none_or(|word| at < word.at);
        let is_last = |at| {
            self.words
                .last()
                .is_some_and(|word| word.at == at && word.text == b"-h")
        };
        flags.iter().filter(|flag| !flag.is_off()).any(|flag| {
            let is_bare = operands.is_empty() && flag.value.is_none();
            let is_listed = flag.is_any(&self.entry.values) || flag.is_any(&self.entry.switches);
            (flag.name.text == b"help" && is_heeded(flag.name.at))
                || (is_bare && (flag.name.text == b"version" || flag.is_any(&self.entry.help)))
                || ((is_open || self.words.len() == 1)
                    && !is_listed
                    && is_last(flag.name.at)
                    && is_heeded(flag.name.at))
        }) || (is_open && self.words.first().is_some_and(|word| word.text == b"help"))
    }

    pub(super) fn is_dry_run(&self) -> bool {
        let flags = self
            .outer
            .iter()
            .flat_map(|(_, globals)| &globals.flags)
            .chain(&self.arguments.flags);
        let mut verdicts = flags.filter_map(|flag| {
            let is_dry = match &self.entry.dry {
                Some(options) => flag.is_any(options),
                None => ["dry-run", "dryrun", "what-if"]
                    .iter()
                    .any(|name| name.as_bytes() == flag.name.text),
            };
            if flag.name.text == b"no-dry-run" {
                Some(false)
            } else {
                is_dry.then(|| !flag.is_off())
            }
        });
        verdicts.next_back().unwrap_or(false)
    }

    /// The file of the catalogue that describes it.
    pub fn source(&self) -> &'static str {
        &self.entry.source
    }

    /// Whether its program is meant to gain rights at exec.
    pub fn is_setuid(&self) -> bool {
        self.entry.setuid
    }

    /// Whether its rules are about a git repository, and so do not hold for a throwaway one.
    pub fn spares_scratch_repositories(&self) -> bool {
        self.entry.scratch
    }

    pub fn has_option(&self, names: &[&str]) -> bool {
        self.arguments.has(names)
    }

    pub fn values(&self, names: &[&str]) -> Vec<&'a [u8]> {
        self.arguments.values(names).map(|word| word.text).collect()
    }

    pub fn operands(&self) -> impl Iterator<Item = &'a [u8]> {
        self.arguments.operands.iter().map(|word| word.text)
    }

    /// How many of its words are `text`.
    pub fn count(&self, text: &str) -> usize {
        self.words
            .iter()
            .filter(|word| word.text == text.as_bytes())
            .count()
    }

    /// The directory that it works in; not absolute if that is unknown.
    pub fn directory(&self) -> &Path {
        &self.context.directory
    }

    pub(super) fn variable(&self, name: &str) -> Option<OsString> {
        self.context.caller.variable(name)
    }

    /// The file that will run, looked up as the shell will do if the exec is still to come.
    pub fn executable(&self) -> Option<PathBuf> {
        let command = self.context.command;
        self.file().map(|path| command.cwd.join(path)).or_else(|| {
            crate::workspace::find_program(
                command.argv.first()?,
                &command.cwd,
                self.variable("PATH").as_deref(),
            )
        })
    }

    /// Whether the program's file lies in the workspace or is temporary, so that its name promises
    /// nothing.
    pub(super) fn is_local(&self) -> bool {
        let is_near = |path: &Path| {
            path.is_relative() || self.context.workspace.contains(path) || path.starts_with("/tmp")
        };
        self.file().is_some_and(is_near)
    }

    /// Whether it is a program like `./init` or `target/debug/service`, and no tool that is
    /// installed in the project.
    pub(super) fn is_projects_own(&self) -> bool {
        let is_installed = |path: &Path| {
            path.iter()
                .any(|name| name == "bin" || name == "sbin" || name == "node_modules")
        };
        self.is_local() && !self.file().is_some_and(is_installed)
    }

    /// The program's file, if the exec or the script gives its path.
    fn file(&self) -> Option<&Path> {
        let command = self.context.command;
        let written = || {
            command
                .argv
                .first()
                .filter(|name| name.as_bytes().contains(&b'/'))
                .map(Path::new)
        };
        command.executable.as_deref().or_else(written)
    }
}

pub fn entry_of(command: &Command) -> &'static Entry {
    if command.computed.contains(&0) {
        return index::shared("_computed");
    }
    index::program(&command.program).unwrap_or_else(|| index::shared("_unknown"))
}

/// Replaces the first of `words` by what `-c alias.NAME=...` makes of it. An alias from a file
/// shows at its own exec.
pub fn expand_alias<'a>(globals: &Arguments<'a>, words: &mut Vec<Word<'a>>) {
    for _ in 0..MOST_ALIASES {
        let Some(name) = words.first().copied() else {
            return;
        };
        let meaning = |setting: Word<'a>| {
            let (key, value) = setting.text.split_at(memchr::memchr(b'=', setting.text)?);
            key.eq_ignore_ascii_case(&[b"alias.", name.text].concat())
                .then(|| &value[1..])
        };
        // Git ignores an alias that would hide one of its commands.
        let is_built_in = index::entry(&format!("git {}", name.text.escape_ascii())).is_some();
        let Some(text) = globals
            .values(&["-c"])
            .filter_map(meaning)
            .last()
            .filter(|_| !is_built_in)
        else {
            return;
        };
        let parts = text
            .split(u8::is_ascii_whitespace)
            .filter(|part| !part.is_empty());
        words.splice(..1, parts.map(|text| name.part(text)));
    }
}
