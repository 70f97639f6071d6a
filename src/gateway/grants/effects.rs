//! Which of a command's effects its grant covers: for an answer, those that the question showed;
//! for a rule, those that the agent cannot choose.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::cover::{Cover, Lifts};
use super::grant::{Authority, Grant, command_of};
use crate::command::catalogue::{self, Effects};
use crate::command::shell;
use crate::gateway::By;
use crate::inspect::{Context, Place};
use crate::policy::Rule;
use crate::request::{Caller, Command, Edit, File, Nobody, Op, Request, Stage};
use crate::workspace;

impl Grant {
    /// `command` with all its effects.
    pub fn of_command(
        command: &Command,
        authority: &Arc<Authority>,
        context: &Context,
        caller: &dyn Caller,
    ) -> Self {
        let effects = catalogue::effects(command, &context.workspace, caller);
        Self::with_effects(command, effects, authority)
    }

    fn with_effects(command: &Command, effects: Effects, authority: &Arc<Authority>) -> Self {
        let mut grant = Self::of_bare(command, authority);
        if command.remote {
            return grant;
        }
        for request in effects.destinations.into_iter().chain(effects.files) {
            // A move changes its old name too.
            let old_name = match &request {
                Request::Edit(edit) if edit.op == Op::Rename => edit.source.clone(),
                _ => None,
            };
            grant.cover_named(Cover::of(request));
            if let Some(file) = old_name {
                grant.cover_named(Cover::of(Request::Edit(Edit::removing(file))));
            }
        }
        for tree in effects.trees {
            grant.cover_named(Cover::Tree(tree));
        }
        for need in effects.needs {
            grant
                .covers
                .push(Cover::of_need(need.request), Lifts::Need(need.users, true));
        }
        if effects.signals {
            grant.covers.push(Cover::Signals, Lifts::Never);
        }
        if effects.containers {
            let seen = match &authority.rule {
                Some(rule) => rule.words_for(command),
                None => command.argv.clone(),
            };
            let for_the_client = Lifts::Need(catalogue::Users::Tool, true);
            grant.covers.push(Cover::Containers(seen), for_the_client);
        }
        grant.helpers = effects.helpers;
        // A rule on `find` is none on what that is told to run.
        if authority.rule.as_ref().is_none_or(Rule::is_exact) {
            grant.helpers.extend(effects.told);
        }
        grant
    }

    fn cover_named(&mut self, cover: Cover) {
        let is_tree = matches!(cover, Cover::Tree(_) | Cover::Reads(_));
        self.covers.push(
            cover,
            if is_tree {
                Lifts::Removals
            } else {
                Lifts::Always
            },
        );
    }

    /// What a rule that allows `command` brings: a grant for it, and for each command in it that
    /// the rule names too.
    pub fn by_rule(command: &Command, authority: &Arc<Authority>, context: &Context) -> Vec<Self> {
        let Some(rule) = &authority.rule else {
            return Vec::new();
        };
        // `shell` and `shell(*)` cover nothing, and leave all that a command names to its own
        // calls.
        if !rule.names_a_program() {
            let deferred =
                Self::of_command(command, authority, context, &Nobody::at(&command.cwd)).covers;
            return vec![Self {
                deferred,
                ..Self::of_bare(command, authority)
            }];
        }
        let is_written = |word: &OsString| {
            command
                .argv
                .iter()
                .any(|outer| memchr::memmem::find(outer.as_bytes(), word.as_bytes()).is_some())
        };
        let is_named = |inner: &Command| {
            if rule.is_exact() {
                inner.argv.iter().all(is_written)
            } else {
                rule.mentions(inner)
            }
        };
        let inner = if rule.names_an_action() {
            commands_in(command, context)
        } else {
            Vec::new()
        };
        let commands = std::iter::once(command).chain(inner.iter().filter(|inner| is_named(inner)));
        // What a computed word stands for must meet the rules again at its exec.
        let evident =
            commands.filter(|command| command.computed.is_empty() || command.stage == Stage::Check);
        evident
            .map(|command| Self::within_rule(command, rule, authority, context))
            .collect()
    }

    /// The agent chooses the words for a wildcard, the environment, the links and the workspace's
    /// settings. None of these may lead the grant to a further host, or to a further file outside
    /// the workspace.
    fn within_rule(
        command: &Command,
        rule: &Rule,
        authority: &Arc<Authority>,
        context: &Context,
    ) -> Self {
        let workspace = &context.workspace;
        let words = rule.words_for(command);
        let effects = catalogue::effects(command, workspace, &Nobody::at(&command.cwd));
        // A remembered answer keeps to the hosts that its question showed.
        let has_old_remotes = effects.has_old_remotes && authority.by == By::Rule;
        let mut grant = Self::with_effects(command, effects, authority);
        let base = if workspace.contains(&command.cwd) {
            &command.cwd
        } else {
            &workspace.root
        };
        let written: FxHashSet<_> = words
            .iter()
            .map(|word| workspace::join_as_written(base, word.as_ref()))
            .collect();
        let fixed_hosts = std::cell::LazyCell::new(|| {
            let argv = command.argv.iter().take(1).chain(&words).cloned().collect();
            let bare = Command {
                argv,
                cwd: "/".into(),
                program: command.program.clone(),
                ..Command::default()
            };
            Self::of_command(&bare, authority, context, &Nobody::at("/")).covers
        });
        for (cover, lifts) in std::mem::take(&mut grant.covers).list {
            let is_need = matches!(lifts, Lifts::Need(..));
            let kept = match (cover.host(), cover.path()) {
                (Some(host), _) => {
                    let is_fixed = rule.hosts.iter().any(|shown| shown.matches(host))
                        || has_old_remotes
                        || fixed_hosts.contains(&cover)
                        || fixed_hosts.including(host).next().is_some();
                    is_fixed.then_some(lifts)
                }
                (_, Some(path)) if is_need || written.contains(path) => Some(lifts),
                (_, Some(path)) => {
                    let is_written =
                        path.ancestors().any(|above| written.contains(above)) || has_old_remotes;
                    let edit = Request::Edit(Edit::writing(File::at(path.to_owned())));
                    let was_shown = matches!(cover, Cover::Tree(_))
                        && rule.hosts.iter().any(|shown| shown.matches(&edit));
                    (is_written || was_shown || !is_outside(path, context)).then_some(Lifts::Never)
                }
                _ => Some(lifts),
            };
            match kept {
                Some(lifts) => grant.covers.push(cover, lifts),
                None => grant.deferred.push(cover, lifts),
            }
        }
        grant.keep_needs_if(rule.names_an_action());
        grant
    }

    /// The grant for the real exec of the command that this one foresaw. `None` if its computed
    /// words have turned out to name a host, or something outside the workspace, that the question
    /// did not show.
    pub fn handed_to(
        &self,
        command: &Command,
        context: &Context,
        caller: &dyn Caller,
    ) -> Option<Self> {
        let mut grant = Self {
            command: Some(command.clone()),
            ..self.clone()
        };
        if self
            .command
            .as_ref()
            .is_some_and(|shown| !shown.computed.is_empty())
        {
            for (cover, lifts) in Self::of_command(command, &self.authority, context, caller)
                .covers
                .list
            {
                if self.covers.contains(&cover) {
                    continue;
                }
                if cover.host().is_some()
                    || cover.path().is_some_and(|path| is_outside(path, context))
                {
                    return None;
                }
                grant.covers.push(
                    cover,
                    if lifts == Lifts::Removals {
                        lifts
                    } else {
                        Lifts::Never
                    },
                );
            }
        }
        Some(grant)
    }

    /// Unless `is_deserved`, what the command needs no longer includes credentials and the like.
    fn keep_needs_if(&mut self, is_deserved: bool) {
        for (_, lifts) in &mut self.covers.list {
            if let Lifts::Need(_, lifts) = lifts {
                *lifts &= is_deserved;
            }
        }
    }
}

/// The commands that `command` carries.
pub fn commands_in(command: &Command, context: &Context) -> Vec<Command> {
    shell::unfold(command, &context.workspace)
        .iter()
        .skip(1)
        .filter_map(command_of)
        .cloned()
        .collect()
}

fn is_outside(path: &Path, context: &Context) -> bool {
    context.places.at(path) == Place::Outside
}
