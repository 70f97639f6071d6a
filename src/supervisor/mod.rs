//! Traps the calls of a program, and carries out those that are allowed.
//!
//! `filter` says which calls are trapped, and `serve` receives them. `dispatch` gives each to its
//! handler in `handlers` or `net`, as a `call`. `docs/architecture.md` has the whole way.

mod call;
mod caller;
mod dispatch;
mod drafts;
mod features;
mod filter;
mod handlers;
mod limits;
mod net;
mod path;
mod process;
mod serve;
mod trace;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::sync::{Arc, Weak};

use anyhow::Context;

use self::caller::{Callers, Identities};
use self::dispatch::Supervisor;
use self::drafts::Drafts;
pub use self::features::{Features, Waiting, check_support, kernel};
pub use self::limits::Cgroup;
use self::limits::Monitor;
use self::net::Network;
use self::process::{Lifetime, Processes, launch};
use self::serve::{FirstThread, Server};
use crate::session::Session;
use crate::sys::procfs;

/// Runs `argv` under the filter until it and all its descendants have ended.
pub fn run(session: &Arc<Session>, argv: &[OsString]) -> anyhow::Result<ExitStatus> {
    let Some(program) = launch::find_program(&argv[0]) else {
        return Ok(launch::explain_absence(&argv[0]));
    };
    let features = Features::probe(session.watches_reads())?;
    let rows = filter::rows(&features);
    let (filter, handlers) = filter::compile(&rows)?;
    let identities = Identities::new(&features)?;
    let cgroup = Monitor::prepare(session);
    let prepare = || -> anyhow::Result<_> {
        let inbox = process::catch_signals(&session.approver).context("cannot handle signals")?;
        let (session, argv, program) = (session.clone(), argv.to_vec(), program.clone());
        let first = FirstThread::start(move || session.prepare_for_launch(&argv, program));
        Ok((inbox, first.context("cannot start a thread")?))
    };
    let (child, listener, prepared) =
        launch::start(session, &program, argv, &filter, &features, prepare)?;
    let (inbox, first_thread) = prepared?;
    let traps = Box::new(move |call: &_| rows.iter().any(|row| row.traps(call)));
    let processes = Arc::new(Processes::new(child.agent, child.leader));
    let monitor = Monitor::new(session, &processes);
    let tracer = monitor.start_tracer(traps, cgroup)?;
    let supervisor = Arc::new_cyclic(|itself: &Weak<Supervisor>| {
        let server = Server::new(listener, features.waiting, tracer, itself.clone());
        Supervisor {
            session: session.clone(),
            drafts: Drafts::new(session.clone(), server.path_locks.clone()),
            server,
            handlers,
            network: Arc::new(Network::new(session.clone(), processes.clone(), features)),
            callers: Callers {
                features,
                processes: processes.clone(),
                identities,
                umasks: Default::default(),
            },
            names: Default::default(),
            terminals: Default::default(),
            failure: Default::default(),
        }
    });
    if let Some(terminal) = session.approver.agent_terminal() {
        supervisor
            .terminals
            .adopt(procfs::reopen(terminal.device, libc::O_PATH, 0)?);
    }

    let server = &supervisor.server;
    let lifetime = Lifetime {
        server,
        processes: &processes,
        approver: &session.approver,
        inbox,
        leader: child.handle.as_fd(),
    };
    let status = session.approver.start(lifetime.leader).and_then(|()| {
        first_thread.serve(supervisor.clone());
        lifetime.wait_for_agent()
    });
    monitor.agent_ended();
    session.agent_ended();
    session.records.summary.ended(&lifetime.end_survivors());
    // What the last command wrote may still need an answer, unless the run was cut short.
    let has_exited = status.as_ref().is_ok_and(|status| status.code().is_some());
    supervisor
        .drafts
        .finish(|| has_exited && lifetime.wait_briefly());
    session.stop_asking();
    supervisor.network.stop();
    session.stop_waiting();
    server.pool.stop();
    server.watchdog.stop();
    server.tracer.stop();
    let out_of_time = monitor.finish();
    if let Some(errno) = supervisor.failure.get() {
        anyhow::bail!(
            "the kernel took the filter but does not deliver its calls: {}",
            errno.desc()
        );
    }
    let failure = launch::explain_failure(&child, argv);
    Ok(failure.or(out_of_time).unwrap_or(status?))
}
