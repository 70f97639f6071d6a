//! What a process may do because a person or a rule allowed a request of its, or of an ancestor's.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::By;
use super::cover::Cover;
use crate::inspect::{Context, Finding, Level, Place};
use crate::policy::Rule;
use crate::request::{Caller, Command, Edit, File, Input, Op, Process, Request, Stage};
use crate::{catalogue, scene, shell};

/// On whose word a grant stands.
#[derive(Debug)]
pub struct Warrant {
    pub by: By,
    pub reason: String,
    /// The allow rule or remembered answer; `None` for the answer to a question.
    pub rule: Option<Rule>,
    /// The ids of the findings that the question showed.
    pub shown: Vec<Cow<'static, str>>,
}

impl Warrant {
    /// Whether every word of the command was seen by a person, in a question or in a rule.
    fn is_specific(&self) -> bool {
        self.rule.as_ref().is_none_or(Rule::is_exact)
    }

    pub fn outranks_ask_rules(&self) -> bool {
        self.by == By::Answer && self.is_specific()
    }
}

/// Whether a cover lifts a `confirm` that no question showed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifts {
    Never,
    /// `rm -r` takes the hooks and keys in its tree along, but `cp -r` plants none.
    Removals,
    /// The credential for `git push` is for git, and not for the rest of the script.
    WhileRunning,
    Always,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub warrant: Arc<Warrant>,
    pub command: Option<Command>,
    pub covers: Vec<(Cover, Lifts)>,
    /// Other programs that the command runs as steps of its own.
    helpers: Vec<String>,
}

pub fn command_of(request: &Request) -> Option<&Command> {
    if let Request::Shell(command) = request { Some(command) } else { None }
}

impl Grant {
    pub fn of_covers(covers: impl IntoIterator<Item = Cover>, warrant: &Arc<Warrant>) -> Self {
        let covers = covers.into_iter().map(|cover| (cover, Lifts::Never)).collect();
        Self { warrant: warrant.clone(), command: None, covers, helpers: Vec::new() }
    }

    /// `command` alone, without its effects.
    pub fn of_bare(command: &Command, warrant: &Arc<Warrant>) -> Self {
        Self { command: Some(command.clone()), ..Self::of_covers([], warrant) }
    }

    /// `command` with its effects.
    pub fn of_command(command: &Command, warrant: &Arc<Warrant>, context: &Context, caller: &dyn Caller) -> Self {
        Self::with_effects(command, warrant, warrant.is_specific(), context, caller)
    }

    fn with_effects(
        command: &Command,
        warrant: &Arc<Warrant>,
        is_specific: bool,
        context: &Context,
        caller: &dyn Caller,
    ) -> Self {
        let mut grant = Self::of_bare(command, warrant);
        if command.remote {
            return grant;
        }
        let effects = catalogue::effects(command, &context.scene, caller);
        let when = |holds: bool, lifts| if holds { lifts } else { Lifts::Never };
        let named = effects.destinations.into_iter().chain(effects.files.into_iter().flat_map(with_old_name));
        grant.covers.extend(named.map(|request| match Cover::of(request) {
            tree @ (Cover::Tree(_) | Cover::Reads(_)) => (tree, when(is_specific, Lifts::Removals)),
            cover => (cover, when(is_specific, Lifts::Always)),
        }));
        grant
            .covers
            .extend(effects.trees.into_iter().map(|tree| (Cover::Tree(tree), when(is_specific, Lifts::Removals))));
        if warrant.rule.is_some() && !context.scene.in_workspace(&command.cwd) {
            // `rm -rf build` was allowed with the workspace in mind, not after `cd ~`.
            let is_written =
                |path: &Path| command.argv.iter().any(|word| Path::new(word).is_absolute() && path.starts_with(word));
            grant.covers.retain(|(cover, _)| {
                cover.path().is_none_or(|path| is_written(path) || context.scene.in_workspace(path))
            });
        }
        let is_deliberate = warrant.rule.as_ref().is_none_or(Rule::names_an_action) && is_installed(command, context);
        let needs = effects.needs.into_iter().map(Cover::of_need);
        grant.covers.extend(needs.map(|need| (need, when(is_deliberate, Lifts::WhileRunning))));
        //INTERIM        grant.covers.extend(effects.signals.then_some((Cover::Signals, Lifts::Never)));
        grant // INTERIM
    }

    /// What a rule that allows `command` brings: its effects, and the commands in it that the rule names too.
    pub fn by_rule(command: &Command, warrant: &Arc<Warrant>, context: &Context, caller: &dyn Caller) -> Vec<Self> {
        let mut grants = vec![Self::of_command(command, warrant, context, caller)];
        if let Some(rule) = warrant.rule.as_ref().filter(|rule| rule.names_an_action()) {
            let is_written = |word: &OsString| {
                command.argv.iter().any(|outer| memchr::memmem::find(outer.as_bytes(), word.as_bytes()).is_some())
            };
            let is_named = |inner: &Command| {
                if rule.is_exact() { inner.argv.iter().all(is_written) } else { rule.mentions(inner) }
            };
            let inner = commands_in(command, context).into_iter().filter(is_named);
            grants.extend(inner.map(|inner| Self::of_command(&inner, warrant, context, caller)));
        }
        // What a computed word stands for must meet the rules again at its exec.
        grants.retain(|grant| {
            grant.command.as_ref().is_some_and(|command| command.computed.is_empty()) || command.stage == Stage::Check
        });
        grants
    }

    /// The grant for the real exec of the command that this one foresaw. It has the effects that were shown then.
    pub fn handed_to(&self, command: &Command, context: &Context, caller: &dyn Caller) -> Option<Self> {
        let shown = self.command.as_ref().filter(|shown| !self.is_running() && is_same(shown, command))?;
        if !shown.computed.is_empty() {
            return Some(Self::with_effects(command, &self.warrant, false, context, caller));
        }
        let mut grant = Self { command: Some(command.clone()), ..self.clone() };
        if !is_installed(command, context) {
            grant.covers.retain(|(_, lifts)| *lifts != Lifts::WhileRunning);
        }
        Some(grant)
    }

    fn is_running(&self) -> bool {
        self.command.as_ref().is_some_and(|command| command.stage != Stage::Foreseen)
    }

    /// Whether it allows `part`. `below` holds the processes from the caller up to, but without, the grant's holder;
    /// it is `None` for a grant from the same request.
    pub fn permits(&self, part: &Request, findings: &[Finding], below: Option<&[Process]>) -> bool {
        let answers_all = |lifts: &dyn Fn(&Finding) -> bool| {
            findings.iter().filter(|finding| finding.level > Level::Allow).all(|finding| {
                // What a hook or a resolver objects to is no foreseeable effect of a command.
                let is_foreseeable = ["shell", "edit", "egress", "signal"].contains(&&*finding.inspector);
                self.warrant.shown.contains(&finding.id)
                    || (is_foreseeable && (finding.level == Level::Ask || lifts(finding)))
            })
        };
        let Request::Shell(command) = part else {
            let is_removal = matches!(part, Request::Edit(Edit { op: Op::Unlink | Op::Rmdir, .. }));
            return self.covers.iter().any(|(cover, lifts)| {
                let lifts = match lifts {
                    Lifts::Never => false,
                    Lifts::Removals => is_removal,
                    Lifts::WhileRunning => self.is_running(),
                    Lifts::Always => true,
                };
                cover.includes(part) && answers_all(&|_| lifts)
            });
        };
        let Some(shown) = &self.command else { return false };
        if is_same(shown, command) {
            let rule = self.warrant.rule.as_ref();
            return answers_all(&|finding| {
                rule.is_some_and(|rule| rule.is_exact() || rule.spells_out(part, &finding.spelled_by))
            });
        }
        self.is_running()
            && below.is_some_and(|below| self.is_own_step(shown, command, below))
            && answers_all(&|_| false)
    }

    /// `git push` runs `git-remote-https` and `ssh`. What a hook or an install script runs is no step of its own.
    fn is_own_step(&self, shown: &Command, command: &Command, below: &[Process]) -> bool {
        let is_kin = |name: &str| {
            name.strip_prefix(&shown.program).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', ' ']))
        };
        let is_helper = |name: &str| self.helpers.iter().any(|helper| helper == name);
        let is_direct =
            !below.is_empty() && below.iter().all(|process| is_kin(&process.name) || is_helper(&process.name));
        // `xargs` and `env` run whatever they are told to, themselves included.
        let is_step = is_kin(&command.program) && command.stage == Stage::Exec && is_direct && !shown.carrier;
        is_step || is_helper(&command.program)
    }
}

/// The commands that `command` carries.
pub fn commands_in(command: &Command, context: &Context) -> Vec<Command> {
    shell::unfold(command, &context.scene).iter().skip(1).filter_map(command_of).cloned().collect()
}

/// A move changes its old name too.
fn with_old_name(request: Request) -> impl Iterator<Item = Request> {
    let old = match &request {
        Request::Edit(Edit { op: Op::Rename, source: Some(source), .. }) => Some(super::moves::removal(source)),
        _ => None,
    };
    std::iter::once(request).chain(old.map(Request::Edit))
}

/// Whether the program is not one that the agent can have written and named after another.
fn is_installed(command: &Command, context: &Context) -> bool {
    command.executable.as_ref().is_none_or(|path| {
        let file = File::at(path.clone());
        context.places.of(&file) == Place::Outside
            && !file.found.is_some_and(|found| context.scene.created.contains(found.id))
    })
}

/// Whether `command` is `shown` again: at its own exec, or on its way through its interpreter.
pub fn is_same(shown: &Command, command: &Command) -> bool {
    let is_alike = shown.program == command.program && has_words(shown, command);
    (is_alike || is_interpreting(shown, command))
        && shown.remote == command.remote
        && (command.input == Input::Unknown || command.input == shown.input)
        && (shown.cwd == command.cwd
            || !shown.cwd.is_absolute()
            || crate::policy::interim::resolve(&shown.cwd) == command.cwd)
}

fn is_interpreting(shown: &Command, command: &Command) -> bool {
    let name = |word: &OsString| Path::new(word).file_name().map(ToOwned::to_owned);
    let (Some(first), Some(words)) = (command.argv.first(), shown.argv.get(1..)) else { return false };
    let is_script =
        |word: &OsString| [&shown.invoked_as, &shown.executable].into_iter().flatten().any(|path| path == word);
    shown
        .interpreter
        .iter()
        .flat_map(|word| word.as_bytes().split(|byte| *byte == b' '))
        .any(|word| name(&std::ffi::OsStr::from_bytes(word).to_owned()) == name(first))
        && command.argv.strip_suffix(words).and_then(<[_]>::last).is_some_and(is_script)
}

/// A computed word stands for any number of words that start as its text does.
fn has_words(shown: &Command, command: &Command) -> bool {
    let words = command.argv.get(1..).unwrap_or_default();
    if shown.computed.is_empty() || shown.argv == command.argv {
        return shown.argv.get(1..).unwrap_or_default() == words;
    }
    // `reached[n]`: the shown words so far can stand for the first `n` words.
    let mut reached: Vec<_> = (0..=words.len()).map(|count| count == 0).collect();
    for (position, text) in shown.argv.iter().enumerate().skip(1) {
        if shown.computed.contains(&position) {
            let start = text.as_bytes().split(|byte| b"$`*?[{~(<>\"'\\".contains(byte)).next().unwrap_or_default();
            (0..words.len())
                .for_each(|count| reached[count + 1] |= reached[count] && words[count].as_bytes().starts_with(start));
        } else {
            (0..words.len()).rev().for_each(|count| reached[count + 1] = reached[count] && words[count] == *text);
            reached[0] = false;
        }
    }
    reached[words.len()]
}
use crate::policy::interim::Interim; // INTERIM
