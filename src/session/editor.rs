//! Joins an editor's conversation to the run.

use std::io::IsTerminal;
use std::sync::Arc;

use super::records::Records;
use crate::approval::AskVia;
use crate::approval::editor::Listener;
use crate::debug::OrLog;
use crate::hooks::Hooks;
use crate::inspect::AdversaryInspector;
use crate::policy::Profile;
use crate::undo::Journal;

/// Whether an editor is at the other end of guard's standard streams. It must not act for the agent
/// wherever the questions go.
pub fn is_present(via: AskVia, profile: Option<&Profile>) -> bool {
    via == AskVia::Acp
        || profile.is_some_and(Profile::speaks_acp) && !std::io::stdin().is_terminal()
}

/// The parts of a run that follow the conversation.
pub struct Followers {
    pub journal: Arc<Journal>,
    pub adversary: Option<Arc<AdversaryInspector>>,
    pub hooks: Option<Arc<Hooks>>,
    pub records: Arc<Records>,
}

impl Listener for Followers {
    fn prompted(&self, text: &str) {
        self.journal.checkpoint(None).or_log();
        if !text.trim().is_empty() {
            self.adversary.iter().for_each(|it| it.set_task(text));
            self.hooks.iter().for_each(|it| it.prompt_submitted(text));
        }
    }

    fn warn(&self, id: &str, text: &str) {
        self.records.warn(0, id, text);
    }
}
