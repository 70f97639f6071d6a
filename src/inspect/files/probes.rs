//! Requests that a program makes in passing and does as well without. A question about one would only puzzle the user.

use std::sync::OnceLock;
use std::time::Duration;

use nix::time::ClockId;

use crate::inspect::patterns::data::{self, PLACES};
use crate::inspect::patterns::trie::PathTrie;
use crate::policy::{Mode, Profile};
use crate::request::{Caller, Destination, Edit, Op, Process, Request};
use crate::text;
use crate::workspace::Workspace;

/// How long a process of the agent counts as starting up. A later read of `.env` is the model's doing, and the user may
/// want to allow it.
const START_UP: Duration = Duration::from_secs(30);
/// The unit of a process's start time, on every architecture that guard runs on.
const MILLISECONDS_PER_TICK: u64 = 10;
/// A command with a longer line is no mere look for updates.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Probes {
    anyones: OnceLock<PathTrie<()>>,
    in_plan: OnceLock<PathTrie<()>>,
    at_start: OnceLock<PathTrie<()>>,
    chores: OnceLock<PathTrie<()>>,
}

impl Probes {
    pub fn includes(
        &self,
        request: &Request,
        caller: &dyn Caller,
        mode: Mode,
        profile: Option<&Profile>,
        workspace: &Workspace,
    ) -> bool {
        let covers = |trie: &OnceLock<PathTrie<()>>, patterns| {
            crate::policy::path_of(request).is_some_and(|path| {
                trie.get_or_init(|| data::trie_of(patterns, workspace))
                    .covers(path)
            })
        };
        // `guard check` is asked about something that is wanted.
        if caller.pid() == 0 {
            return false;
        }
        let writes = matches!(
            request,
            Request::Edit(Edit {
                op: Op::Create | Op::Mkdir | Op::Write | Op::Truncate,
                ..
            })
        );
        let is_planning =
            || mode == Mode::Plan && covers(&self.in_plan, &PLACES.dispensable_in_plan);
        if writes && (covers(&self.anyones, &PLACES.dispensable) || is_planning()) {
            return true;
        }
        if matches!(request, Request::Egress(Destination::Internet(_)))
            && checks_for_updates(caller)
        {
            return true;
        }
        let Some(profile) = profile else { return false };
        let (probes, lineage) = (profile.probes(), caller.lineage());
        let is_agent = profile.is_agent_itself(&lineage);
        match request {
            Request::Edit(_) if is_agent && covers(&self.chores, &probes.chores) => true,
            Request::Read(_) if profile.is_helper(&lineage) => {
                covers(&self.at_start, &probes.at_start)
            }
            Request::Read(_) | Request::Edit(_) => {
                is_agent
                    && lineage.first().is_some_and(is_starting)
                    && covers(&self.at_start, &probes.at_start)
            }
            Request::Egress(Destination::Internet(_)) => {
                is_agent && probes.lists_host(request, workspace)
            }
            _ => false,
        }
    }
}

/// Whether the caller's command needs no network, except to look for a newer version of its program.
fn checks_for_updates(caller: &dyn Caller) -> bool {
    let words =
        Some(caller.arguments().join(" ".as_ref())).filter(|words| words.len() <= LONGEST_LINE);
    let line = words.as_deref().unwrap_or_default().to_string_lossy();
    let line = line.trim_end();
    let fits = |pattern: &str| text::fits(pattern, line);
    let (exceptions, commands): (Vec<&str>, Vec<&str>) = PLACES
        .update_checkers
        .iter()
        .partition(|pattern| pattern.starts_with('!'));
    // `npx` fetches only what is not installed.
    let is_installed = |tool: &str| {
        caller
            .cwd()
            .ancestors()
            .any(|top| top.join("node_modules/.bin").join(tool).is_file())
    };
    (commands.into_iter().any(fits) && !exceptions.iter().any(|pattern| fits(&pattern[1..])))
        || line
            .strip_prefix("npm exec ")
            .and_then(|rest| rest.split(' ').next())
            .is_some_and(is_installed)
}

fn is_starting(process: &Process) -> bool {
    let started = Duration::from_millis(process.started.saturating_mul(MILLISECONDS_PER_TICK));
    ClockId::CLOCK_BOOTTIME
        .now()
        .is_ok_and(|now| Duration::from(now).saturating_sub(started) < START_UP)
}
