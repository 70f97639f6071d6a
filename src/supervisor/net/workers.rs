//! Threads for work that no trapped call waits for, such as answering a lookup.

use std::sync::Arc;

use nix::errno::Errno;

use crate::supervisor::serve::{Error, Result};

const MOST_THREADS: usize = 1024;

/// Each running thread holds a reference.
#[derive(Default)]
pub struct Workers(Arc<()>);

impl Workers {
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let running = self.0.clone();
        let counted = move || {
            work();
            drop(running);
        };
        if Arc::strong_count(&self.0) > MOST_THREADS
            || std::thread::Builder::new().spawn(counted).is_err()
        {
            return Err(no_thread());
        }
        Ok(())
    }

    pub fn are_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

pub fn no_thread() -> Error {
    Error::unsupported(
        "guard cannot start another thread for it now",
        Errno::ENOBUFS,
    )
}
