//! Requests that a program makes in passing and does as well without. A question about one would only puzzle the user.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::atlas::Atlas;
use super::data::{self, PLACES};
use crate::policy::Profile;
use crate::request::{Caller, Destination, Edit, Op, Process, Request};
use crate::scene::Scene;

/// How long after its first probe a process of the agent counts as starting up. A later read of `.env` is the model's
/// doing, and the user may want to allow it.
const START_UP: Duration = Duration::from_secs(10);
/// Later processes never count as starting up.
const MOST_PROCESSES: usize = 64;

#[derive(Default)]
pub struct Probes {
    writes: OnceLock<Atlas<()>>,
    agents_reads: OnceLock<Atlas<()>>,
    agents_writes: OnceLock<Atlas<()>>,
    first_probes: Mutex<FxHashMap<Process, Instant>>,
}

impl Probes {
    pub fn includes(&self, request: &Request, caller: &dyn Caller, profile: Option<&Profile>, scene: &Scene) -> bool {
        let covers = |atlas: &OnceLock<Atlas<()>>, patterns, path| {
            atlas.get_or_init(|| data::atlas_of(patterns, scene)).covers(path)
        };
        // `guard check` is asked about something that is wanted.
        if caller.pid() == 0 {
            return false;
        }
        if let Request::Edit(Edit { op: Op::Create | Op::Mkdir | Op::Write | Op::Truncate, file, .. }) = request
            && covers(&self.writes, &PLACES.dispensable, &file.path)
        {
            return true;
        }
        let Some(profile) = profile else { return false };
        let (probes, agent) = (profile.probes(), || profile.own_process(&caller.lineage()));
        match request {
            Request::Read(file) => {
                covers(&self.agents_reads, &probes.reads, &file.path)
                    && agent().is_some_and(|own| self.is_starting(own))
            }
            Request::Edit(edit) => {
                covers(&self.agents_writes, &probes.edits, &edit.file.path)
                    && agent().is_some_and(|own| self.is_starting(own))
            }
            Request::Egress(Destination::Internet(_)) => probes.lists_host(request, scene) && agent().is_some(),
            _ => false,
        }
    }

    fn is_starting(&self, process: Process) -> bool {
        let mut first_probes = self.first_probes.lock();
        (first_probes.len() < MOST_PROCESSES || first_probes.contains_key(&process))
            && first_probes.entry(process).or_insert_with(Instant::now).elapsed() < START_UP
    }
}
