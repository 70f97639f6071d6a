//! Counts the run's processes and threads against their limit, and recognises a fork storm.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::sys::ids::Tid;
use crate::sys::procfs;

/// A build that meets the limit has a few threads that fail to fork. In a storm all of them do.
const MAKERS_IN_A_STORM: std::ops::RangeInclusive<usize> = 8..=64;
/// Refusals that lie further apart are no part of one storm. A shell retries after up to 8 s.
const MEMORY: Duration = Duration::from_secs(10);
/// A storm is over when nothing has forked for this long.
const CALM: Duration = Duration::from_secs(1);

/// What the tracer has to say about the limit.
pub enum Notice {
    /// This thread's fork has failed, for the first time.
    Refused(Tid),
    Storm,
    /// The run may have processes whose forks the tracer does not see.
    Untraced,
}

pub enum Admission {
    Granted,
    /// The fork fails. A maker is told why only the first time.
    Refused {
        is_first: bool,
    },
    /// The fork fails, and these makers are part of a storm.
    Storm {
        makers: Vec<Tid>,
        is_new: bool,
    },
}

pub struct Quota {
    pub limit: usize,
    /// Every thread that may still hold an id. Ends are only looked for once this is full, so that
    /// an ordinary fork or exit costs no syscall.
    born: FxHashSet<Tid>,
    /// The makers that were refused lately, and when the last one was.
    refused: (FxHashSet<Tid>, Option<Instant>),
    /// The latest fork of a storm.
    storm: Option<Instant>,
}

impl Quota {
    pub fn new(limit: usize, first: Tid) -> Self {
        Self {
            limit,
            born: FxHashSet::from_iter([first]),
            refused: Default::default(),
            storm: None,
        }
    }

    /// Decides on the thread `new`. `is_running` says whether the tracer still knows a thread.
    pub fn admit(&mut self, maker: Tid, new: Tid, is_running: impl Fn(Tid) -> bool) -> Admission {
        if self.storm.take().is_some_and(|last| last.elapsed() < CALM) {
            self.storm = Some(Instant::now());
            return Admission::Storm {
                makers: vec![maker],
                is_new: false,
            };
        }
        if self.born.len() >= self.limit {
            self.forget_ended(is_running);
        }
        if self.born.len() < self.limit {
            self.born.insert(new);
            return Admission::Granted;
        }
        self.refuse(maker)
    }

    /// A process that has ended keeps its id until its parent waits for it, so those still count.
    fn forget_ended(&mut self, is_running: impl Fn(Tid) -> bool) {
        if self.born.iter().all(|tid| is_running(*tid)) {
            return;
        }
        let listed: FxHashSet<Tid> = procfs::processes().map(Tid::from).collect();
        self.born
            .retain(|tid| is_running(*tid) || listed.contains(tid));
    }

    fn refuse(&mut self, maker: Tid) -> Admission {
        let (makers, last) = &mut self.refused;
        if last
            .replace(Instant::now())
            .is_some_and(|it| it.elapsed() > MEMORY)
        {
            makers.clear();
        }
        let is_first = makers.insert(maker);
        let enough = (self.limit / 2).clamp(*MAKERS_IN_A_STORM.start(), *MAKERS_IN_A_STORM.end());
        if makers.len() < enough {
            return Admission::Refused { is_first };
        }
        self.storm = Some(Instant::now());
        Admission::Storm {
            makers: makers.drain().collect(),
            is_new: true,
        }
    }
}
