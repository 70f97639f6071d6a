//! What the gateway holds for a run.

use std::sync::Arc;

use parking_lot::RwLock;

use super::containers::Projects;
use super::grants::refusals::Refusals;
use super::grants::store::GrantStore;
use super::intent::answered::Intents;
use super::offer::Offers;
use crate::inspect::{Context, Inspector, Inspectors, Probes};
use crate::model::Classifier;
use crate::policy::{Locked, Mode};
use crate::request::{Caller, Command};

/// Judges the requests of one run, on any number of threads.
pub struct Gateway {
    pub(super) context: Context,
    pub(super) inspectors: Inspectors,
    pub(super) classifier: Option<Classifier>,
    pub(super) grants: GrantStore,
    pub(super) refusals: Refusals,
    pub(super) projects: Projects,
    pub(super) intents: Intents,
    pub(super) offers: Offers,
    pub(super) probes: Probes,
    mode: RwLock<Mode>,
}

impl Gateway {
    /// `extra` inspectors join the built-in ones.
    pub fn new(
        context: &Context,
        extra: Vec<Arc<dyn Inspector>>,
        classifier: Option<Classifier>,
    ) -> Self {
        Self {
            context: context.clone(),
            inspectors: Inspectors::new(context, extra),
            classifier,
            grants: GrantStore::default(),
            refusals: Refusals::default(),
            projects: Projects::default(),
            intents: Intents::default(),
            offers: Offers::default(),
            probes: Probes::default(),
            mode: RwLock::new(context.policy.mode),
        }
    }

    /// An allowed exec has succeeded, so what a rule or an answer granted with it begins to hold.
    pub fn started(&self, command: &Command, caller: &dyn Caller) {
        self.grants.exec_succeeded(command, caller);
        self.inspectors.started(command, caller);
    }

    /// Reads the rules again, for all later verdicts.
    pub fn reload_rules(&self, with_workspace: bool) -> anyhow::Result<()> {
        let Context {
            policy, workspace, ..
        } = &self.context;
        policy.reload(workspace, with_workspace)
    }

    /// The present mode.
    pub fn mode(&self) -> Mode {
        *self.mode.read()
    }

    /// Switches the mode for all later verdicts, unless a lock forbids that one.
    pub fn set_mode(&self, mode: Mode) -> Result<(), Locked> {
        self.context.policy.locks.check_mode(mode)?;
        *self.mode.write() = mode;
        Ok(())
    }
}
