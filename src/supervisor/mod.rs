//! Traps the calls of a program, and carries out those that are allowed.
//!
//! A call goes from the `pool` to its handler in the `syscalls` table. The handler copies the arguments once,
//! resolves them to descriptors, has the session judge that object, and acts on those descriptors.

mod call;
pub mod caller;
mod features;
mod filter;
mod freeing;
pub mod handlers;
mod net;
pub mod path;
mod polling;
pub mod process;
mod scout;
pub mod serve;

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use parking_lot::RwLock;

pub use self::features::{Features, check_support, kernel};

use crate::session::Session;
use crate::sys::notify::Listener;

/// What all threads that serve one run share.
pub struct Supervisor {
    session: Arc<Session>,
    listener: Listener,
    features: Features,
    handlers: filter::Handlers,
    pool: serve::pool::Pool,
    watchdog: serve::watchdog::Watchdog,
    scout: scout::Scout,
    exec_poller: polling::Poller,
    processes: process::membership::Processes,
    identities: caller::identity::Identities,
    terminals: handlers::terminal::Terminals,
    names: path::cache::Names,
    network: net::Network,
    drafts: handlers::drafts::Drafts,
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
    let Some(program) = process::launch::find_program(&argv[0]) else {
        return Ok(process::launch::explain_absence(&argv[0]));
    };
    let features = Features::probe(session.context.policy.watch_reads)?;
    let (filter, handlers) = filter::compile(filter::table::rows(&features))?;
    let identities = caller::identity::Identities::new(&features)?;
    let prepare = || -> anyhow::Result<_> {
        let inbox = process::lifetime::catch_signals(session).context("cannot handle signals")?;
        let (session, argv, program) = (session.clone(), argv.to_vec(), program.clone());
        let first =
            serve::pool::FirstThread::start(move || session.prepare_for_launch(&argv, program));
        Ok((inbox, first.context("cannot start a thread")?))
    };
    let (child, listener, prepared) =
        process::launch::start(session, &program, argv, &filter, &features, prepare)?;
    let (inbox, first_thread) = prepared?;
    let supervisor = Arc::new(Supervisor {
        session: session.clone(),
        listener,
        handlers,
        identities,
        pool: serve::pool::Pool::new(),
        watchdog: serve::watchdog::Watchdog::default(),
        scout: scout::Scout::default(),
        exec_poller: polling::Poller::default(),
        processes: process::membership::Processes::new(child.agent, child.leader),
        terminals: handlers::terminal::Terminals::new(session),
        names: path::cache::Names::default(),
        network: net::Network::new(&features),
        drafts: handlers::drafts::Drafts::default(),
        tree: RwLock::new(()),
        may_hold_callers: RwLock::new(true),
        launched: AtomicBool::new(false),
        features,
    });

    let status = session.approver.start().and_then(|()| {
        first_thread.serve(&supervisor);
        process::lifetime::wait_for_agent(&supervisor, &inbox)
    });
    session.agent_ended();
    process::lifetime::end_survivors(&supervisor, &inbox);
    supervisor.drafts.finish(session);
    supervisor.network.stop();
    session.stop_waiting();
    supervisor.pool.stop();
    supervisor.watchdog.stop();
    supervisor.scout.stop();
    supervisor.pool.failure()?;
    Ok(process::launch::explain_failure(&child, argv).unwrap_or(status?))
}
