//! Who may use a grant. Its changes to files go to all that its process starts. Its credentials and
//! hosts go to the approved program and its helpers, and not to hooks or install scripts.

use std::sync::Arc;

use super::cover::Lifts;
use crate::command::catalogue::{Users, kinds};
use crate::request::{Command, Program, Request, Trust};
use crate::role;

/// How a process came by a grant.
#[derive(Clone)]
pub enum Holding {
    /// The request that is being judged has earned it.
    Earned,
    /// It comes with an exec that is under way.
    Promised,
    /// It came with the exec of this program.
    SinceExec(Arc<Program>),
    /// This program got it in a call of its own.
    SinceCall(Arc<Program>),
}

/// Who wants to use a grant.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub program: &'a Program,
    /// The command that it is about to run, if the request is only named by that one's words.
    pub naming: Option<&'a Command>,
}

/// What a claimant may have of a cover.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Share {
    Nothing,
    /// Not the credentials that the command needs.
    WithoutCredentials,
    All,
}

/// Whether a cover is for the approved program only.
pub fn is_exclusive(part: &Request, lifts: Lifts) -> bool {
    match lifts {
        Lifts::Need(users, _) => users != Users::Descendants,
        _ => matches!(
            part,
            Request::Read(_) | Request::Egress(_) | Request::Container(_)
        ),
    }
}

impl Holding {
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::Earned | Self::Promised => None,
            Self::SinceExec(program) | Self::SinceCall(program) => Some(program),
        }
    }

    /// For a yes to one file or host. A plain command passes that on, as a test runner must.
    pub fn share_of_single(&self, claimant: Claimant) -> Share {
        let asker = claimant.program;
        let is_shared = match self {
            Self::Earned | Self::Promised => true,
            Self::SinceCall(holder) if holder.is_agent() => asker.is_agent(),
            Self::SinceExec(holder) | Self::SinceCall(holder) => {
                holder.command.is_none()
                    || asker.trust_as(holder) >= Some(holder.trust())
                        && (!asker.is_relay || claimant.naming.is_some())
            }
        };
        if is_shared {
            Share::All
        } else {
            Share::Nothing
        }
    }

    /// For a yes to `command`, or a rule on it. `was_seen` says that a person saw this very command.
    pub fn share_of_command(
        &self,
        command: &Command,
        was_seen: bool,
        lifts: Lifts,
        claimant: Claimant,
    ) -> Share {
        let (asker, Some(holder)) = (claimant.program, self.program()) else {
            return Share::Nothing;
        };
        let is_user = match lifts {
            _ if claimant.naming.is_some() => true,
            Lifts::Need(Users::Only(patterns), _) => patterns.iter().any(|it| asker.fits(it)),
            _ => true,
        };
        if !is_user || asker.is_relay && claimant.naming.is_none() {
            return Share::Nothing;
        }
        // `node -r ./mine.js /usr/bin/npm` reads as npm, and is not.
        let is_that_program = holder.name == command.program;
        if !is_that_program && kinds::runs_code(&holder.name) {
            return Share::Nothing;
        }
        match asker.trust_as(holder) {
            Some(Trust::Installed) if is_that_program => Share::All,
            Some(Trust::Installed | Trust::Project) => Share::WithoutCredentials,
            // The pip of an environment that the run has just made must reach its registry.
            Some(Trust::Written)
                if holder.trust() == Trust::Written && (was_seen || is_in_environment(holder)) =>
            {
                Share::WithoutCredentials
            }
            _ => Share::Nothing,
        }
    }
}

fn is_in_environment(program: &Program) -> bool {
    let called = program.command.iter();
    let mut called = called.filter_map(|it| Some(it.cwd.join(it.invoked_as.as_ref()?)));
    called.any(|path| role::is_in_virtual_environment(&path))
}
