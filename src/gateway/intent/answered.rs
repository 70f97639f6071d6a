//! The intents that have been answered, and those whose question is waiting.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

use super::Intent;
use super::command::RunningCommand;
use super::reach::{Later, Reach};
use crate::gateway::grants::grant::{Authority, Grant, command_of};
use crate::inspect::Context;
use crate::request::{Caller, Request};

/// Past this number the oldest are lost, which can only cause a question.
const MOST_ANSWERS: usize = 256;
/// How often a request that waits behind a question looks whether its caller still waits.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Intents {
    answered: Mutex<VecDeque<Arc<Answered>>>,
    waiting: Mutex<Vec<Arc<[Reach]>>>,
    closed: Condvar,
}

struct Answered {
    reach: Reach,
    outcome: Outcome,
    last_used: Mutex<Instant>,
}

#[derive(Clone)]
pub enum Outcome {
    /// With what the question said that it covers, in words.
    Yes(Arc<Authority>, Arc<FxHashSet<String>>),
    /// With the reason to give.
    No(String),
}

/// What an earlier answer says about a request.
pub enum Settled {
    /// For a command, with the grant for what it goes on to do.
    Allowed(Option<Arc<Grant>>),
    Refused(String),
}

/// While this lives, requests that its question would settle wait for that, and ask nothing.
pub struct Asking<'a> {
    intents: &'a Intents,
    reaches: Arc<[Reach]>,
}

impl Intents {
    /// What a question about `intents` would reach.
    pub fn reaches(
        &self,
        intents: &[Intent],
        caller: &dyn Caller,
        context: &Context,
    ) -> Vec<Reach> {
        let lineage = &caller.lineage();
        let reach_of = |intent| {
            let later = Later {
                intent,
                caller,
                lineage,
            };
            Some(self.widened(Reach::of(later, context)?, context))
        };
        intents.iter().filter_map(reach_of).collect()
    }

    /// A command that asks the same again in a directory nearby is at work in the tree above both.
    fn widened(&self, mut reach: Reach, context: &Context) -> Reach {
        let is_widened = matches!(reach.shown.part, Request::Edit(_) | Request::Read(_))
            && !reach.shown.needs_confirmation();
        for earlier in self
            .of_command(&reach.command)
            .iter()
            .filter(|_| is_widened)
        {
            if earlier.reach.shown.has_grounds_of(&reach.shown)
                && let Some((own, other)) = reach.tree.as_ref().zip(earlier.reach.tree.as_ref())
                && let Some(joined) = own.joined_with(other, &context.workspace)
            {
                reach.tree = Some(joined);
            }
        }
        reach
    }

    pub fn record(&self, reaches: &[Reach], outcome: &Outcome) {
        let mut answered = self.answered.lock();
        answered.extend(reaches.iter().map(|reach| {
            Arc::new(Answered {
                reach: reach.clone(),
                outcome: outcome.clone(),
                last_used: Mutex::new(Instant::now()),
            })
        }));
        let surplus = answered.len().saturating_sub(MOST_ANSWERS);
        answered.drain(..surplus);
    }

    /// The answers that still hold for `command`, the oldest first.
    fn of_command(&self, command: &RunningCommand) -> Vec<Arc<Answered>> {
        let mut answered = self.answered.lock();
        answered.retain(|it| it.last_used.lock().elapsed() < it.reach.command.longest_pause());
        let own = answered.iter().filter(|it| it.reach.command.is(command));
        own.cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.answered.lock().is_empty()
    }

    /// The oldest answer that reaches `later` decides, so a wider yes does not take back a no.
    pub fn settle(&self, later: Later, context: &Context) -> Option<Settled> {
        let command = RunningCommand::of(later.lineage, &later.caller.program(), context)?;
        self.of_command(&command).iter().find_map(|answered| {
            let settled = answered.settle(later, context)?;
            *answered.last_used.lock() = Instant::now();
            Some(settled)
        })
    }

    /// Lets the caller ask its question. If a waiting question of the same command would settle
    /// it, this waits for that one to end instead, and returns `None`.
    pub fn begin_asking(
        &self,
        reaches: &[Reach],
        caller: &dyn Caller,
        context: &Context,
    ) -> Option<Asking<'_>> {
        let lineage = &caller.lineage();
        let settles = |other: &Reach, own: &Reach| {
            let later = Later {
                intent: &own.shown,
                caller,
                lineage,
            };
            other.command.is(&own.command) && other.allows(later, &context.workspace)
        };
        let mut waiting = self.waiting.lock();
        let ahead = waiting.iter().find(|others| {
            let is_settled = |own| others.iter().any(|other| settles(other, own));
            !reaches.is_empty() && reaches.iter().all(is_settled)
        });
        if let Some(ahead) = ahead.cloned() {
            while waiting.iter().any(|it| Arc::ptr_eq(it, &ahead)) && caller.is_waiting() {
                self.closed.wait_for(&mut waiting, LIVENESS_INTERVAL);
            }
            // A caller that has gone is refused by the queue, like any other.
            if caller.is_waiting() {
                return None;
            }
        }
        let reaches: Arc<[Reach]> = reaches.into();
        waiting.push(reaches.clone());
        Some(Asking {
            intents: self,
            reaches,
        })
    }
}

impl Answered {
    fn settle(&self, later: Later, context: &Context) -> Option<Settled> {
        let (reach, workspace) = (&self.reach, &*context.workspace);
        let (authority, shown) = match &self.outcome {
            Outcome::No(reason) => {
                return (reach.refuses(later, workspace)).then(|| Settled::Refused(reason.clone()));
            }
            Outcome::Yes(..) if !reach.allows(later, workspace) => return None,
            Outcome::Yes(authority, shown) => (authority, shown),
        };
        let Some(command) = command_of(&later.intent.part) else {
            return Some(Settled::Allowed(None));
        };
        // Meanwhile the agent may have pointed a remote or a link elsewhere.
        let grant = Grant::of_command(command, authority, context, later.caller);
        let mut covers = grant.covers.list.iter();
        covers
            .all(|(cover, _)| reach.admits(cover, workspace) || shown.contains(&cover.to_string()))
            .then_some(Settled::Allowed(Some(Arc::new(grant))))
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut waiting = self.intents.waiting.lock();
        waiting.retain(|it| !Arc::ptr_eq(it, &self.reaches));
        self.intents.closed.notify_all();
    }
}
