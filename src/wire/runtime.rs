//! The thread that runs all of guard's async code. It starts with the first task, so a run that
//! connects nowhere never has it.

use std::io;
use std::sync::mpsc;

use nix::sys::signal::SigSet;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use crate::debug::OrLog;

/// How many verdicts can be awaited at once. Further ones wait for a thread.
const MOST_BLOCKING_THREADS: usize = 1024;

static RUNTIME: Mutex<Option<Handle>> = Mutex::new(None);

fn handle() -> io::Result<Handle> {
    let mut started = RUNTIME.lock();
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MOST_BLOCKING_THREADS)
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("wire".into())
        .spawn(move || {
            // Guard's signals are for the threads that wait for them.
            SigSet::all().thread_block().or_log();
            runtime.block_on(std::future::pending::<()>())
        })?;
    Ok(started.insert(handle).clone())
}

/// All tasks share one thread, so `task` must leave whatever may wait to [`blocking`].
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    handle()?.spawn(task);
    Ok(())
}

/// Runs `task` and waits for its result. It must not be called from a task.
pub fn block_on<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    spawn(async move { drop(sender.send(task.await)) })?;
    receiver.recv().map_err(io::Error::other)
}

/// Runs `work` on a thread that may wait, as for an answer or a hook.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
