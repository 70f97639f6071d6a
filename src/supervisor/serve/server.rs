//! What all serving threads share.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::path_locks::PathLocks;
use super::pool::{Pool, Service};
use super::watchdog::Watchdog;
use crate::supervisor::features::Waiting;
use crate::supervisor::trace::Tracer;
use crate::sys::notify::Listener;

pub struct Server {
    pub pool: Arc<Pool>,
    pub tracer: Arc<Tracer>,
    pub(super) waiting: Waiting,
    pub watchdog: Arc<Watchdog>,
    pub path_locks: Arc<PathLocks>,
    /// Whether callers may be pinned to a CPU. It is shared while one is.
    pub(super) may_pin: RwLock<bool>,
}

impl Server {
    pub fn new(
        listener: Listener,
        waiting: Waiting,
        tracer: Arc<Tracer>,
        service: Weak<dyn Service>,
    ) -> Self {
        let pool = Arc::new(Pool::new(listener, service));
        Self {
            watchdog: Arc::new(Watchdog::new(&pool, &tracer)),
            pool,
            tracer,
            waiting,
            path_locks: Arc::default(),
            may_pin: RwLock::new(true),
        }
    }

    /// For when one process sets another's affinity: the end of a pinning would take that back.
    pub fn stop_pinning(&self) {
        *self.may_pin.write() = false;
    }
}
