//! A read that no rule or answer allows may still get a copy of its file, with stand-ins.

use super::state::Evaluation;
use crate::gateway::verdict::{GETS_A_COPY, LACKS_SECRETS, Ruling};
use crate::gateway::{By, Decision};
use crate::inspect::Finding;
use crate::inspect::secret_files::{self, Offer};
use crate::policy::Action;
use crate::request::{Request, Stage};

impl Evaluation<'_> {
    /// Judges a file that a command line names. If that is read, it is by an open.
    pub(super) fn add_named_file(&mut self, part: &Request) {
        self.takes_copy = true;
        self.add_part(part);
        self.takes_copy = false;
    }

    /// The ruling on `part`, if a copy spares it the mode's `action`.
    pub(super) fn with_stand_ins(
        &mut self,
        part: &Request,
        findings: &[Finding],
        action: Action,
    ) -> Option<Ruling> {
        let (Request::Read(file), true) = (part, self.takes_copy) else {
            return None;
        };
        let offer = secret_files::offer(self.context, file, findings, self.actor())?;
        // The open itself will be judged, and recorded.
        let is_foreseen = self.exec.is_some_and(|exec| exec.stage != Stage::Check);
        if offer == Offer::Real || is_foreseen {
            return Some(Ruling::default());
        }
        if offer == Offer::Copy {
            return Some(Ruling::new(Decision::Allow, By::StandIns, GETS_A_COPY));
        }
        self.verdict.needs_secrets = self.exec.is_none();
        let memory = &self.context.places.credentials().memory;
        (action == Action::Deny || memory.is_declined(&file.path, self.actor().name()))
            .then(|| Ruling::new(Decision::Allow, By::StandIns, LACKS_SECRETS))
    }
}
