//! Tells the start of another agent from an agent's own start-up, which often takes several execs
//! and processes.

use parking_lot::Mutex;

use crate::command::catalogue::kinds;
use crate::model::LruMap;
use crate::policy::Profile;
use crate::request::{Caller, Command, Stage};

/// For each process that matters: the agent that it is, or `None` if it has become a shell for some
/// command.
#[derive(Default)]
pub struct Subagents(Mutex<LruMap<(u32, u64), Option<&'static str>>>);

impl Subagents {
    /// The name of the agent that this exec starts, unless the user launched it or it is part of
    /// the one that runs it.
    pub fn started_by(&self, command: &Command, caller: &dyn Caller) -> Option<&'static str> {
        let agent = Profile::of(&command.argv).map(|profile| profile.name);
        if agent.is_none()
            && !command
                .argv
                .first()
                .is_some_and(|name| kinds::is_a("shell", name))
        {
            return None;
        }
        let lineage = caller.lineage();
        let keys: Vec<_> = lineage
            .iter()
            .map(|process| (process.pid, process.started))
            .collect();
        let mut known = self.0.lock();
        let nearest = keys.iter().find_map(|key| known.get(key)).flatten();
        // An agent's start script may hand over to a shell in the same process.
        if agent.is_some() || known.get(keys.first()?).is_none() {
            known.insert(*keys.first()?, agent);
        }
        agent.filter(|name| command.stage != Stage::Launch && nearest != Some(name))
    }
}
