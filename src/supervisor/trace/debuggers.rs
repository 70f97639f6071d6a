//! A thread can have only one tracer. This knows which threads guard has left to a debugger.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::sys::ids::{Pid, Tid};
use crate::sys::process;
use crate::sys::procfs::Fields;

#[derive(Default)]
pub struct Debuggers {
    /// Each such thread, with its debugger.
    debugged: Mutex<FxHashMap<Tid, Tid>>,
    has_met_one: AtomicBool,
}

impl Debuggers {
    /// `tid` is about to be `debugger`'s. Whoever says so also has the thread detached.
    pub fn note(&self, tid: Tid, debugger: Tid) {
        self.has_met_one.store(true, SeqCst);
        let mut debugged = self.debugged.lock();
        if debugged.len().is_power_of_two() {
            debugged.retain(|&tid, _| exists(tid));
        }
        debugged.insert(tid, debugger);
    }

    /// For a thread that turns out to have another tracer.
    pub(super) fn note_present(&self, tid: Tid) {
        if let Ok(debugger) = Fields::status(tid).and_then(|status| status.number("TracerPid", 10))
        {
            self.note(tid, Tid(debugger as u32));
        }
    }

    pub(super) fn has_met_one(&self) -> bool {
        self.has_met_one.load(SeqCst)
    }

    /// Whether a debugger that has not ended is known to have `tid`.
    pub(super) fn have(&self, tid: Tid) -> bool {
        let debugger = self.debugged.lock().get(&tid).copied();
        debugger.is_some_and(exists)
    }
}

fn exists(tid: Tid) -> bool {
    process::kill(Pid(tid.0), 0) != Err(Errno::ESRCH)
}
