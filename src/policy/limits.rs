//! The `[limits]` table.

use std::num::NonZero;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Several times what a build on a large machine starts, and a quarter of the kernel's smallest
/// default for process ids.
const DEFAULT_PROCESSES: NonZero<u32> = NonZero::new(8192).unwrap();

/// What the whole run may use
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Processes and threads at one time; 8192 unless set
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<NonZero<u32>>,
    /// Memory of all processes together, in megabytes
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<NonZero<u32>>,
    /// Time from the agent's start
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minutes: Option<Minutes>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Minutes(pub f64);

impl TryFrom<f64> for Minutes {
    type Error = &'static str;

    fn try_from(minutes: f64) -> Result<Self, Self::Error> {
        const YEAR: f64 = 365.0 * 24.0 * 60.0;
        let is_valid = minutes > 0.0 && minutes <= YEAR;
        is_valid
            .then_some(Self(minutes))
            .ok_or("`minutes` must be more than 0, and at most a year")
    }
}

impl Limits {
    /// The limit on processes and threads, which every run has.
    pub fn most_processes(&self) -> usize {
        self.processes.unwrap_or(DEFAULT_PROCESSES).get() as usize
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory_mb.map(|size| u64::from(size.get()) << 20)
    }

    pub fn time(&self) -> Option<Duration> {
        let minutes = self.minutes?.0;
        Some(Duration::from_secs_f64(minutes * 60.0))
    }

    /// With the default written out.
    pub(super) fn explicit(mut self) -> Self {
        self.processes.get_or_insert(DEFAULT_PROCESSES);
        self
    }

    /// Takes the values of a later layer. One that is not trusted can only lower them.
    pub(super) fn merge(&mut self, later: &Self, is_trusted: bool) {
        let now = self.explicit();
        let pick = |own, later, now| choose(own, later, now, is_trusted);
        self.processes = pick(self.processes, later.processes, now.processes);
        self.memory_mb = pick(self.memory_mb, later.memory_mb, now.memory_mb);
        self.minutes = choose(self.minutes, later.minutes, now.minutes, is_trusted);
    }
}

fn choose<T: PartialOrd>(
    own: Option<T>,
    later: Option<T>,
    in_effect: Option<T>,
    is_trusted: bool,
) -> Option<T> {
    later
        .filter(|later| is_trusted || in_effect.is_none_or(|now| *later < now))
        .or(own)
}
