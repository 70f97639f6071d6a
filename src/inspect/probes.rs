//! Requests that a program makes in passing and does as well without. A question about one would
//! only puzzle the user.

use super::{Context, Finding, telemetry};
use crate::inspect::patterns::data::{LazyTrie, PLACES};

use crate::policy::Mode;
use crate::request::{Caller, Destination, Op, Part, Request};
use crate::role;

#[derive(Default)]
pub struct Probes {
    anyones: LazyTrie,
    in_plan: LazyTrie,
    at_start: LazyTrie,
    chores: LazyTrie,
}

impl Probes {
    /// Whether the caller does as well without `request`, so that a silent refusal is better than a
    /// question.
    pub fn includes(
        &self,
        (request, findings): (&Request, &[Finding]),
        caller: &dyn Caller,
        mode: Mode,
        context: &Context,
    ) -> bool {
        let workspace = &context.workspace;
        let covers = |trie: &LazyTrie, patterns| {
            crate::policy::path_of(request)
                .is_some_and(|path| trie.get(patterns, workspace).covers(path))
        };
        // `guard check` is asked about something that is wanted.
        if caller.is_hypothetical() {
            return false;
        }
        let writes = matches!(request, Request::Edit(edit) if matches!(edit.op, Op::Create | Op::Mkdir | Op::Write | Op::Truncate));
        let is_planning = mode == Mode::Plan && covers(&self.in_plan, &PLACES.dispensable_in_plan);
        if writes && (covers(&self.anyones, &PLACES.dispensable) || is_planning) {
            return true;
        }
        if matches!(request, Request::Egress(Destination::Internet(_)))
            && role::is_update_check(caller, &PLACES.update_checkers)
        {
            return true;
        }
        if telemetry::includes(request, findings, caller, context) {
            return true;
        }
        let Some(profile) = &context.policy.profile else {
            return false;
        };
        let probes = profile.probes();
        let program = caller.program();
        let is_agent = program.is_agent() || program.agent == Some(profile.name);
        match request {
            Request::Edit(_) if is_agent && covers(&self.chores, &probes.chores) => true,
            Request::Read(_) | Request::Edit(_) => {
                let is_helpers_read = matches!(request, Request::Read(_))
                    && program.part == Part::Helper
                    && profile.has_helper(&program.name);
                (is_helpers_read || (is_agent && role::is_starting(caller)))
                    && covers(&self.at_start, &probes.at_start)
            }
            Request::Egress(Destination::Internet(_)) => {
                is_agent && probes.lists_host(request, workspace)
            }
            _ => false,
        }
    }
}
