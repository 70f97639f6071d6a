//! Traps the calls of a program, and carries out those that are allowed.
//!
//! A call goes from the `pool` to its handler in the `syscalls` table. The handler copies the arguments once,
//! resolves them to descriptors, has the session judge that object, and acts on those descriptors.

mod abilities;
mod attributes;
mod bpf;
mod call;
mod change;
mod denial;
mod drafts;
mod entries;
mod exec;
mod filter;
mod freeing;
mod handles;
mod identity;
mod judged_content;
mod launch;
mod lifetime;
mod located;
mod maker;
mod names;
mod net;
mod open;
mod patience;
mod plain_read;
mod polling;
mod pool;
mod proc_access;
mod processes;
mod reply;
mod resolve;
mod scout;
mod signal;
mod syscalls;
mod terminals;
mod traffic;
mod watchdog;

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use parking_lot::RwLock;

pub use abilities::{Abilities, check_support, kernel};

use crate::session::Session;
use crate::sys::notify::Listener;

/// What all threads that serve one run share.
struct Supervisor {
    session: Arc<Session>,
    listener: Listener,
    abilities: Abilities,
    handlers: filter::Handlers,
    pool: pool::Pool,
    watchdog: watchdog::Watchdog,
    scout: scout::Scout,
    exec_poller: polling::Poller,
    processes: processes::Processes,
    identities: identity::Identities,
    terminals: terminals::Terminals,
    names: names::Names,
    network: net::Network,
    drafts: drafts::Drafts,
    /// Held from resolving a change until it is made: alone for whatever can move an existing file to another place,
    /// shared for the rest. So a path still names what was judged when guard acts on it.
    tree: RwLock<()>,
    /// Shared while a caller is held on one CPU.
    may_hold_callers: RwLock<bool>,
    /// The program that the user named has started.
    launched: AtomicBool,
}

/// Runs `argv` under the filter until it and all its descendants have ended.
pub fn run(session: &Arc<Session>, argv: &[OsString]) -> anyhow::Result<ExitStatus> {
    let Some(program) = launch::find_program(&argv[0]) else {
        return Ok(launch::explain_absence(&argv[0]));
    };
    let abilities = Abilities::probe(session.context.policy.watch_reads)?;
    let (filter, handlers) = filter::compile(syscalls::rows(&abilities))?;
    let identities = identity::Identities::new(&abilities)?;
    let prepare = || -> anyhow::Result<_> {
        let inbox = lifetime::catch_signals(session).context("cannot handle signals")?;
        let (session, argv, program) = (session.clone(), argv.to_vec(), program.clone());
        let first = pool::FirstThread::start(move || session.prepare_for_launch(&argv, program));
        Ok((inbox, first.context("cannot start a thread")?))
    };
    let (child, listener, prepared) =
        launch::start(session, &program, argv, &filter, &abilities, prepare)?;
    let (inbox, first_thread) = prepared?;
    let supervisor = Arc::new(Supervisor {
        session: session.clone(),
        listener,
        handlers,
        identities,
        pool: pool::Pool::new(),
        watchdog: watchdog::Watchdog::default(),
        scout: scout::Scout::default(),
        exec_poller: polling::Poller::default(),
        processes: processes::Processes::new(child.agent, child.leader),
        terminals: terminals::Terminals::new(session),
        names: names::Names::default(),
        network: net::Network::new(&abilities),
        drafts: drafts::Drafts::default(),
        tree: RwLock::new(()),
        may_hold_callers: RwLock::new(true),
        launched: AtomicBool::new(false),
        abilities,
    });

    let status = session.desk.start().and_then(|()| {
        first_thread.serve(&supervisor);
        lifetime::wait_for_agent(&supervisor, &inbox)
    });
    session.agent_ended();
    lifetime::end_survivors(&supervisor, &inbox);
    supervisor.drafts.finish(session);
    supervisor.network.stop();
    session.stop_waiting();
    supervisor.pool.stop();
    supervisor.watchdog.stop();
    supervisor.scout.stop();
    supervisor.pool.failure()?;
    Ok(launch::explain_failure(&child, argv).unwrap_or(status?))
}
