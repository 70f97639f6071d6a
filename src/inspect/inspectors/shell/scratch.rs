//! Tells a throwaway git repository from one that holds the user's work.

use std::path::Path;

use super::loss::LossEstimator;
use crate::inspect::Place;
use crate::request::Stage;

impl LossEstimator<'_> {
    /// Whether a git command works on a repository that holds none of the user's work: one that
    /// this run made, a package manager's checkout, or an agent's record of its own steps.
    pub fn is_in_scratch_repository(&self) -> bool {
        if !self.invocation.spares_scratch_repositories()
            || self.command.stage == Stage::Check
            || self.command.remote
        {
            return false;
        }
        let places = &self.context.places;
        let is_throwaway = |path: &Path| {
            self.is_new(path) || matches!(places.at(path), Place::Cache | Place::BuildOutput)
        };
        let targets = self.invocation.push_targets();
        // An earlier command of the script has yet to make it.
        if self.command.stage == Stage::Foreseen && !self.invocation.directory().exists() {
            return true;
        }
        if !targets.is_empty() {
            return targets
                .iter()
                .all(|target| target.as_deref().is_some_and(|path| self.is_new(path)));
        }
        self.invocation.repository().is_some_and(|repository| {
            // An agent keeps its record by itself, and not through a script.
            (places.at(&repository.own) == Place::AgentState
                && (self.command.stage == Stage::Exec
                    || places.at(&repository.top) == Place::AgentState))
                || (is_throwaway(&repository.top) && is_throwaway(&repository.common))
        })
    }
}
