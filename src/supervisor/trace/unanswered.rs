//! Carries each call out once, on a kernel where a signal ends a call that guard has received.
//!
//! Such a kernel does not say if it has dropped an answer for a signal that came at the same moment.
//! So guard sends none. The caller is held from the receipt of its call on, and no handler of its
//! runs meanwhile. At the end guard interrupts it, if no signal has, and writes the result into its
//! registers.

use std::sync::Arc;

use super::stopped::Stopped;
use super::tracer::{Hold, Tracer};
use crate::sys::ids::Tid;
use crate::sys::notify::CallId;
use crate::sys::registers::Syscall;

pub enum Received {
    New(Unanswered),
    /// It is a call that guard is serving already. The caller has made it again at guard's wish, or
    /// was woken for a signal that another thread then took.
    Again,
    /// A debugger traces the caller.
    Untraced,
}

/// A call whose thread is held.
pub struct Unanswered {
    hold: Hold,
    call: Syscall,
}

impl Unanswered {
    pub fn receive(tracer: &Arc<Tracer>, tid: Tid, id: CallId, call: Syscall) -> Received {
        let mut threads = tracer.threads.lock();
        let Some(thread) = threads.get_mut(&tid) else {
            return Received::Untraced;
        };
        if let Some((_, latest)) = &mut thread.call {
            *latest = latest.later(id);
            tracer.changed.notify_all();
            return Received::Again;
        }
        // Its result is on the way, with an interruption that ends this wait too.
        if !thread.actions.is_empty() {
            return Received::Again;
        }
        let hold = tracer.add_hold(tid, thread);
        thread.call = Some((hold.number, id));
        Received::New(Self { hold, call })
    }

    /// False once the thread has ended.
    pub fn is_waiting(&self) -> bool {
        self.hold.is_valid()
    }

    /// Lets the thread go, for an answer that may get lost. Returns the id to send that under.
    pub fn give_up(self) -> Option<CallId> {
        self.hold
            .with(|thread| thread.call.take())
            .flatten()
            .map(|(_, id)| id)
    }

    /// Has `action` run with the thread stopped in the interrupted call.
    pub fn finish(self, action: impl FnOnce(&mut Stopped) + Send + 'static) {
        let call = self.call;
        self.hold.then(move |thread| {
            thread.return_to(call);
            action(thread);
        });
    }

    /// Has the thread wait in its call again, now that the wait under `ended` is over, and returns
    /// the new id. Another thread must be receiving.
    pub fn repeat(&self, ended: CallId) -> Option<CallId> {
        let (tracer, tid, call) = (&self.hold.tracer, self.hold.tid, self.call);
        loop {
            let mut threads = tracer.threads.lock();
            let thread = threads.get(&tid)?;
            let (_, latest) = thread.call.filter(|(hold, _)| *hold == self.hold.number)?;
            if latest != ended {
                return Some(latest);
            }
            if thread.kept.is_none() {
                tracer.changed.wait(&mut threads);
                continue;
            }
            drop(threads);
            tracer.on_own_thread(move |tracer| {
                let mut threads = tracer.threads.lock();
                let thread = threads.get_mut(&tid)?;
                let stop = thread.kept.take()?;
                // With its signals blocked. When that call is interrupted, it is held as before.
                thread.actions.insert(
                    0,
                    Box::new(move |thread| {
                        thread.return_to(call);
                        thread.call(call, |_, _| {});
                    }),
                );
                tracer.resume(&mut threads, tid, stop);
                Some(())
            })?;
        }
    }
}
