//! Runs the hooks of events that cannot refuse, in the order of those events, while the run goes
//! on.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::hook::DEFAULT_TIMEOUT;
use super::table::{Firing, Table};

/// How much input may wait for hooks that are slower than the agent.
const MOST_BYTES: usize = 16 << 20;

/// Runs the hooks for an edited file, so that what they do to it is a part of the run's change.
pub type Delegate = Box<dyn Fn(&Path, &dyn Fn()) + Send + Sync>;

pub struct Queue {
    table: Arc<Table>,
    delegate: Delegate,
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Firing>,
    bytes: usize,
    has_worker: bool,
}

impl Queue {
    pub fn new(table: &Arc<Table>, delegate: Delegate) -> Arc<Self> {
        Arc::new(Self {
            table: table.clone(),
            delegate,
            state: Mutex::default(),
            emptied: Condvar::new(),
        })
    }

    /// Never waits.
    pub fn push(self: &Arc<Self>, firing: Firing) {
        let mut state = self.state.lock();
        if state.bytes > MOST_BYTES {
            drop(state);
            return self.skip(&firing, "an event was skipped, since too many were waiting");
        }
        if !state.has_worker {
            let queue = self.clone();
            if let Err(error) = std::thread::Builder::new().spawn(move || queue.work()) {
                drop(state);
                return self.skip(&firing, &error.to_string());
            }
        }
        state.has_worker = true;
        state.bytes += size(&firing);
        state.waiting.push_back(firing);
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while let Some(firing) = state.waiting.pop_front() {
            state.bytes -= size(&firing);
            MutexGuard::unlocked(&mut state, || match &firing.edited {
                Some(path) => (self.delegate)(path, &|| self.table.notify(&firing)),
                None => self.table.notify(&firing),
            });
        }
        state.has_worker = false;
        self.emptied.notify_all();
    }

    /// Waits for the hooks that are left, but starts none after the time that one of them may take.
    pub fn finish(&self) {
        let deadline = Instant::now() + self.table.longest_timeout().max(DEFAULT_TIMEOUT);
        let mut state = self.state.lock();
        self.emptied
            .wait_while_until(&mut state, |state| state.has_worker, deadline);
        state.bytes = 0;
        state
            .waiting
            .drain(..)
            .for_each(|firing| self.skip(&firing, "an event was skipped, since the run had ended"));
        self.emptied
            .wait_while(&mut state, |state| state.has_worker);
    }

    fn skip(&self, firing: &Firing, why: &str) {
        for (hook, _) in &firing.calls {
            self.table.fail(firing, hook, why);
        }
    }
}

fn size(firing: &Firing) -> usize {
    firing.calls.iter().map(|(_, input)| input.len()).sum()
}
