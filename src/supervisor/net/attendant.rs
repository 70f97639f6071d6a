//! The thread that looks after sockets between calls. It starts when the first socket needs it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;

use crate::supervisor::Supervisor;

#[derive(Default)]
pub struct Attendant {
    thread: OnceLock<Option<Thread>>,
    stopped: AtomicBool,
}

impl Attendant {
    pub fn rouse(&self, supervisor: &Arc<Supervisor>) -> nix::Result<()> {
        let supervisor = supervisor.clone();
        let start = || thread::Builder::new().spawn(move || attend(&supervisor)).ok().map(|it| it.thread().clone());
        self.thread.get_or_init(start).as_ref().map(drop).ok_or(Errno::ENOMEM)
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }
}

fn attend(supervisor: &Supervisor) {
    let network = &supervisor.network;
    while !network.attendant.stopped.load(SeqCst) {
        thread::sleep(Duration::from_millis(25));
        network.copies.drop_closed(&supervisor.processes);
    }
}
