//! What each serving thread does: receive a call, run its handler, and answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::call::Call;
use super::caller::{Callers, Memory, Thread, fd_cache, stderr};
use super::drafts::Drafts;
use super::filter::{Handlers, Trap};
use super::handlers::draft;
use super::net::{Network, SocketCall};
use super::path::{NameCache, Resolver};
use super::process::terminals::Terminals;
use super::serve::{Error, Outcome, Pending, Reply, Result, Server, Service};
use crate::debug::OrLog;
use crate::session::{Door, Session};
use crate::sys::process;

/// The parts of one run. A handler gets only those in its [`Call`].
pub struct Supervisor {
    pub session: Arc<Session>,
    pub server: Server,
    pub handlers: Handlers,
    pub callers: Callers,
    pub names: NameCache,
    pub terminals: Terminals,
    pub drafts: Arc<Drafts>,
    pub network: Arc<Network>,
    /// Why calls could not be received, if so.
    pub failure: OnceLock<Errno>,
}

impl Service for Supervisor {
    fn serve_calls(&self) {
        if let Err(errno) = self.receive_calls() {
            self.failure.get_or_init(|| errno);
            process::kill(self.callers.processes.agent, libc::SIGKILL).or_log();
        }
    }
}

impl Supervisor {
    fn receive_calls(&self) -> nix::Result<()> {
        let pool = &self.server.pool;
        self.callers.identities.shed_capabilities()?;
        while let Some(pending) = Pending::receive(&self.server)? {
            // With few descriptors it may be guard that has run out, and other calls will soon give
            // theirs back.
            let mut retries = if pool.has_few_descriptors { 100 } else { 0 };
            while !self.serve(&pending, retries > 0) {
                retries -= 1;
                fd_cache::release();
                std::thread::sleep(Duration::from_millis(2));
            }
            drop(pending);
            let has_rejoined = pool.try_rejoin();
            if !has_rejoined || pool.has_few_descriptors {
                fd_cache::release();
            }
            if !has_rejoined && !pool.park() {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if the call is to be tried again.
    fn serve(&self, pending: &Pending, may_retry: bool) -> bool {
        let caller = &Thread::new(&self.callers, pending);
        let call = Call {
            pending,
            caller,
            memory: Memory(pending),
            resolve: Resolver {
                caller,
                names: &self.names,
            },
            door: Door::new(&self.session, caller),
            features: &self.callers.features,
            terminals: &self.terminals,
            drafts: &self.drafts,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.handle(&call))).unwrap_or_else(|_| {
            Err(Error::unsupported_as(
                "this call",
                "guard failed while judging it; please report that",
                Errno::EACCES,
            ))
        });
        let is_read = matches!(outcome, Ok(Reply::Descriptor { .. })) && !pending.holds_lock();
        pending.unlock();
        if may_retry
            && matches!(outcome, Err(Error::Errno(Errno::EMFILE)))
            && caller.has_room_for_descriptor()
        {
            return false;
        }
        self.server.pool.traffic.count_answer(is_read);
        answer(&call, outcome).or_log();
        true
    }

    fn handle(&self, call: &Call) -> Outcome {
        draft::before_call(call);
        let handler = self
            .handlers
            .of(call.pending.notification.call.number)
            .ok_or(Errno::ENOSYS)?;
        match handler {
            Trap::Plain(handler) => handler(call),
            Trap::Socket(handler) => handler(&SocketCall {
                call,
                network: &self.network,
            }),
        }
    }
}

fn answer(call: &Call, outcome: Outcome) -> Result<()> {
    match outcome {
        Ok(Reply::Sent) => {}
        Ok(Reply::Continue) => call.pending.resume()?,
        Ok(Reply::Value(value)) => call.pending.answer(value)?,
        Ok(Reply::Descriptor { fd, close_on_exec }) => {
            call.pending.answer_with(fd, close_on_exec)?
        }
        Err(Error::Denied(denial)) => stderr::deny(call.caller, denial)?,
        Err(Error::Unsupported {
            what,
            reason,
            errno,
        }) => {
            call.check_judged_alive()?;
            let denial =
                call.door
                    .refuse_call(what.as_deref().unwrap_or(call.name()), reason, errno);
            stderr::deny(call.caller, denial)?;
        }
        Err(error) => call.pending.fail(&error)?,
    }
    Ok(())
}
