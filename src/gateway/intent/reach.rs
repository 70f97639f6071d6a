//! Which later requests the answer to one intent also answers.
//!
//! A no reaches all of the same kind nearby. A yes reaches only what is no graver, and what the
//! question has said.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command::RunningCommand;
use super::tree::Tree;
use super::{Gravity, Intent};
use crate::command::catalogue;
use crate::gateway::beneficiary::Beneficiary;
use crate::gateway::containers;
use crate::gateway::grants::cover::{Cover, domain_of};
use crate::gateway::grants::same_command::is_same_command;
use crate::inspect::Context;
use crate::policy::path_of;
use crate::request::{Caller, Command, Destination, Edit, Process, Program, Request};
use crate::workspace::{Workspace, program_on_path, resolve};

/// An intent that a question is about, with what else its answer holds for.
#[derive(Clone, Debug)]
pub struct Reach {
    pub(super) command: RunningCommand,
    pub(super) shown: Intent,
    /// For an intent about files.
    pub(super) tree: Option<Tree>,
    asker: Process,
    /// A yes to a credential or a key agent is for this program alone.
    only_for: Option<Arc<Program>>,
}

/// Who makes a later request.
#[derive(Clone, Copy)]
pub struct Later<'a> {
    pub intent: &'a Intent,
    pub caller: &'a dyn Caller,
    pub lineage: &'a [Process],
}

impl Reach {
    /// `None` if the caller belongs to no command.
    pub fn of(later: Later, context: &Context) -> Option<Self> {
        let Later { intent, caller, .. } = later;
        let (workspace, program) = (&*context.workspace, caller.program());
        let command = RunningCommand::of(later.lineage, &program, context)?;
        let tree = match &intent.part {
            Request::Shell(command) => tree_of_operands(command, caller, workspace),
            part => path_of(part).and_then(|path| tree_of_file(intent, path, caller, workspace)),
        };
        let is_exclusive = match &intent.part {
            Request::Read(_) | Request::Egress(_) if intent.needs_confirmation() => true,
            Request::Shell(_) | Request::Egress(_) => false,
            part => !matches!(
                Beneficiary::of(part, &intent.findings, caller, context),
                Beneficiary::Everyone
            ),
        };
        Some(Self {
            command,
            shown: intent.clone(),
            tree,
            asker: later.lineage.first()?.clone(),
            only_for: is_exclusive.then_some(program),
        })
    }

    /// Whether a no holds for `later`, which belongs to the same command.
    pub fn refuses(&self, later: Later, workspace: &Workspace) -> bool {
        let part = &later.intent.part;
        // A no to a start-up file or a file under an ask rule says nothing about its neighbours.
        self.shown.has_grounds_of(later.intent)
            && later.intent.has_grounds_of(&self.shown)
            && match (&self.shown.part, part) {
                (Request::Shell(shown), Request::Shell(command)) => {
                    shown.program == command.program
                }
                (
                    Request::Egress(Destination::Internet(shown)),
                    Request::Egress(Destination::Internet(peer)),
                ) => match (&shown.host, &peer.host) {
                    (Some(shown), Some(host)) => {
                        domain_of(shown).unwrap_or(shown) == domain_of(host).unwrap_or(host)
                    }
                    _ => shown.address.is_some() && shown.address == peer.address,
                },
                (Request::Signal(shown), Request::Signal(signal)) => {
                    shown.target.name == signal.target.name
                }
                (Request::Container(_), _) if later.intent.is_plain() => true,
                (shown, _) => shown == part || self.is_in_tree(part, workspace),
            }
    }

    /// Whether a yes holds for `later`, which belongs to the same command. What a command will go
    /// on to do must pass [`Self::admits`] too.
    pub fn allows(&self, later: Later, workspace: &Workspace) -> bool {
        let (shown, intent) = (&self.shown, later.intent);
        if let ([first], [action]) = (
            shown.part.container_actions(),
            intent.part.container_actions(),
        ) && intent.is_plain()
        {
            return intent.actor.1 >= shown.actor.1 && containers::extends_to(first, action);
        }
        let is_holder = |holder: &Arc<Program>| {
            Arc::ptr_eq(holder, &later.caller.program()) && holder.trust() >= shown.actor.1
        };
        if !shown.has_grounds_of(intent) || !self.only_for.as_ref().is_none_or(is_holder) {
            return false;
        }
        let is_same = || Cover::Like(shown.part.clone()).includes(&intent.part);
        match (&shown.part, &intent.part) {
            (Request::Shell(first), Request::Shell(command)) => {
                // What the approved command itself starts is no retry, but a hook or the like.
                let is_asker =
                    |it: &Process| (it.pid, it.started) == (self.asker.pid, self.asker.started);
                !later.lineage.iter().any(is_asker)
                    && (is_same_command(first, command)
                        || self.spreads() && differs_in_files(first, command, later, workspace))
            }
            (Request::Edit(first), Request::Edit(edit)) => {
                self.is_in_tree(&intent.part, workspace) && self.allows_edit(first, edit, intent)
            }
            (Request::Read(_), _) => {
                is_same() || self.spreads() && self.is_in_tree(&intent.part, workspace)
            }
            (Request::Signal(first), Request::Signal(signal)) => {
                self.spreads()
                    && (first.number, &first.target.name) == (signal.number, &signal.target.name)
            }
            // A hook or an install script is another program than the one that got the host.
            _ => is_same() && shown.actor.0 == intent.actor.0 && intent.actor.1 >= shown.actor.1,
        }
    }

    /// Whether a later command may have `cover`, which the question did not show.
    pub fn admits(&self, cover: &Cover, workspace: &Workspace) -> bool {
        let tree = self.tree.as_ref().filter(|_| self.spreads());
        tree.zip(cover.path())
            .is_some_and(|(tree, path)| tree.contains(path, workspace))
    }

    fn allows_edit(&self, first: &Edit, edit: &Edit, intent: &Intent) -> bool {
        let shown = &self.shown;
        // Content that has not been seen yet may turn out to need confirmation.
        if !intent.needs_confirmation() && (!intent.goes_by_content || edit.content.is_some()) {
            return intent.gravity <= shown.gravity;
        }
        // A yes to removing a hook is none to planting another.
        let is_removal = shown.gravity == Gravity::Removes;
        if intent.gravity > shown.gravity || is_removal != (intent.gravity == Gravity::Removes) {
            return false;
        }
        let hides_a_command = || {
            edit.file
                .path
                .file_name()
                .is_none_or(|name| program_on_path(name.as_ref()).is_some())
        };
        match intent.confirms_only("startup.path") {
            _ if is_removal || intent.confirms_only("shared.") => self.spreads(),
            _ if intent.goes_by_content => {
                first.content.is_some()
                    && (&first.content, first.brings_link()) == (&edit.content, edit.brings_link())
            }
            true => self.spreads() && intent.gravity == Gravity::Adds && !hides_a_command(),
            false => false,
        }
    }

    /// Whether a yes holds for other files or processes than the one that was shown.
    fn spreads(&self) -> bool {
        let shown = &self.shown;
        let is_narrow = self.tree.as_ref().is_some_and(|tree| !tree.is_shallow);
        match &shown.part {
            Request::Shell(_) => is_narrow && !shown.needs_confirmation(),
            Request::Egress(_) => false,
            _ if !shown.needs_confirmation() => true,
            Request::Edit(_) if shown.gravity != Gravity::Removes => {
                is_narrow && (shown.confirms_only("shared.") || shown.confirms_only("startup.path"))
            }
            _ => is_narrow,
        }
    }

    fn is_in_tree(&self, part: &Request, workspace: &Workspace) -> bool {
        let pair = self.tree.as_ref().zip(path_of(part));
        pair.is_some_and(|(tree, path)| tree.contains(path, workspace))
    }

    /// What a yes holds for besides the request and its retries, in words.
    pub fn describe(&self) -> Option<String> {
        let (shown, tree) = (&self.shown, self.tree.as_ref());
        if let [action] = shown.part.container_actions() {
            return containers::describe(action);
        }
        let verbs = match (&shown.part, shown.gravity) {
            (Request::Edit(edit), _) if !self.spreads() && edit.content.is_some() => {
                return Some(format!(
                    "let this command write the same to such files {}",
                    tree?
                ));
            }
            _ if !self.spreads() => return None,
            (Request::Signal(signal), _) => {
                let name = &signal.target.name;
                return Some(format!("let this command signal each process named {name}"));
            }
            (Request::Shell(_), _) => "do the same to",
            (Request::Read(_), _) => "read",
            (_, Gravity::Adds) => "add",
            (_, Gravity::ChangesAttributes) => "add, or set attributes of,",
            (_, Gravity::Overwrites) => "add or change",
            (_, Gravity::Removes) if shown.needs_confirmation() => "remove",
            (_, Gravity::Removes) => "add, change or remove",
        };
        Some(format!(
            "let this command {verbs} more such files {}",
            tree?
        ))
    }
}

fn tree_of_file(
    intent: &Intent,
    path: &Path,
    caller: &dyn Caller,
    workspace: &Workspace,
) -> Option<Tree> {
    let is_mild = !intent.needs_confirmation() || intent.confirms_only("shared.");
    match &intent.part {
        // A serial port and the keyboard have one directory, and nothing else in common.
        Request::Edit(edit) if edit.file.is_char_device() => None,
        Request::Edit(_) | Request::Read(_) if is_mild => Tree::around(path, caller, workspace),
        _ => Some(Tree::at(path.parent()?, workspace)),
    }
}

fn tree_of_operands(command: &Command, caller: &dyn Caller, workspace: &Workspace) -> Option<Tree> {
    let operands = operands(command, caller, workspace);
    let mut trees = operands
        .iter()
        .filter_map(|path| Some(Tree::at(path.parent()?, workspace)));
    let first = trees.next()?;
    trees.try_fold(first, |all, tree| all.joined_with(&tree, workspace))
}

/// The files and trees that `command` names.
fn operands(command: &Command, caller: &dyn Caller, workspace: &Workspace) -> Vec<PathBuf> {
    let effects = catalogue::effects(command, workspace, caller);
    let files = effects.files.iter().filter_map(path_of).map(PathBuf::from);
    files.chain(effects.trees).collect()
}

/// Whether the two commands have the same words, apart from the files that they name.
fn differs_in_files(one: &Command, other: &Command, later: Later, workspace: &Workspace) -> bool {
    let [one_words, other_words] = [one, other].map(|command| {
        let files: rustc_hash::FxHashSet<_> = operands(command, later.caller, workspace)
            .into_iter()
            .collect();
        let words = command.argv.iter().skip(1);
        let words = words.filter(|word| !files.contains(&resolve(&command.cwd.join(word))));
        words.collect::<Vec<&OsString>>()
    });
    (&one.program, &one.input, one.remote) == (&other.program, &other.input, other.remote)
        && one.computed.is_empty()
        && other.computed.is_empty()
        && one_words == other_words
        && one_words.len() + 1 < one.argv.len()
        && other_words.len() + 1 < other.argv.len()
}
