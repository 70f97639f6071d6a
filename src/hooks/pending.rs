//! Events that wait for a process to exit, or for a file to be closed.

use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::queue::Queue;
use super::table::Firing;
use crate::model::Failures;
use crate::request::{Edit, FileId, Found, Op};
use crate::sys::watch::{self, FileWatch, ProcessWatch, Watcher};
use crate::workspace::Revision;

/// File times are this coarse, so a file that is younger can change without showing it.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Pending {
    queue: Arc<Queue>,
    failures: Failures,
    /// Started with its thread by the first event that needs it.
    watcher: OnceLock<std::io::Result<Arc<Watcher>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    processes: FxHashMap<u64, (ProcessWatch, Firing)>,
    files: FxHashMap<FileWatch, OpenFile>,
}

struct OpenFile {
    id: FileId,
    path: PathBuf,
    /// Its state when it was opened, unless opening it was already a change.
    before: Option<Revision>,
    /// One for each open that has not been closed.
    firings: Vec<Firing>,
}

impl Pending {
    pub fn new(queue: &Arc<Queue>, failures: &Failures) -> Arc<Self> {
        Arc::new(Self {
            queue: queue.clone(),
            failures: failures.clone(),
            watcher: OnceLock::new(),
            state: Mutex::default(),
        })
    }

    /// The process must be held meanwhile, so that `pid` is still its id.
    pub fn at_exit(self: &Arc<Self>, pid: u32, firing: Firing) {
        let mut state = self.state.lock();
        match self.watch(|watcher| watcher.watch_process(pid)) {
            Ok(watch) => drop(state.processes.insert(watch.token(), (watch, firing))),
            Err(why) => self.fire_early(firing, &why),
        }
    }

    /// For an edit that has just been carried out. If it was an open, the caller does not have the
    /// file yet.
    pub fn at_close(self: &Arc<Self>, edit: &Edit, mut firing: Firing) {
        let path = &edit.file.path;
        firing.edited = Some(path.clone());
        let Some(file) = path.symlink_metadata().ok().filter(Metadata::is_file) else {
            return;
        };
        let id = Found::from(&file).id;
        // This searches `/proc`, so it comes before the lock.
        let is_open = match edit.op {
            Op::Create | Op::Write => true,
            Op::Truncate => watch::is_open_for_writing(id.device, id.inode),
            _ => false,
        };
        let mut state = self.state.lock();
        // An earlier close of the same file must not be taken for this open's.
        self.collect(&mut state);
        if !is_open {
            return match state.files.values_mut().find(|open| open.id == id) {
                // It was renamed or truncated while open: the event is for its new name, when it is
                // closed.
                Some(open) => {
                    open.path = path.clone();
                    open.before = None;
                    open.firings.fill(firing)
                }
                None => self.queue.push(firing),
            };
        }
        let is_settled = file
            .modified()
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK));
        let before = (edit.op == Op::Write && is_settled).then(|| Revision::of(&file));
        match self.watch(|watcher| watcher.watch_file(path)) {
            Ok(watch) => {
                let open = state.files.entry(watch).or_insert(OpenFile {
                    id,
                    path: path.clone(),
                    before,
                    firings: Vec::new(),
                });
                open.before = open.before.filter(|_| before.is_some());
                open.firings.push(firing);
            }
            Err(why) => self.fire_early(firing, &why),
        }
    }

    /// Fires what has already happened, so that it comes before the next event.
    pub fn catch_up(&self) {
        self.collect(&mut self.state.lock());
    }

    /// Fires all that is left, once the run's processes have ended.
    pub fn finish(&self) {
        let mut state = self.state.lock();
        self.collect(&mut state);
        for (_, mut open) in state.files.drain() {
            self.closed(&mut open);
        }
        for (_, (_, firing)) in state.processes.drain() {
            self.queue.push(firing);
        }
    }

    fn collect(&self, state: &mut State) {
        let Some(Ok(watcher)) = self.watcher.get() else {
            return;
        };
        // A process closes its files before it exits.
        let exited = watcher.exited();
        for watch in watcher.closed() {
            let Some(open) = state.files.get_mut(&watch) else {
                continue;
            };
            self.closed(open);
            if open.firings.is_empty() {
                state.files.remove(&watch);
                watcher.forget_file(watch);
            }
        }
        exited
            .iter()
            .filter_map(|token| state.processes.remove(token))
            .for_each(|(_, firing)| self.queue.push(firing));
    }

    fn closed(&self, open: &mut OpenFile) {
        let now = open
            .path
            .symlink_metadata()
            .ok()
            .map(|file| Revision::of(&file));
        if let Some(firing) = open
            .firings
            .pop()
            .filter(|_| open.before.is_none() || open.before != now)
        {
            self.queue.push(firing);
        }
    }

    fn watch<T>(
        self: &Arc<Self>,
        add: impl FnOnce(&Watcher) -> nix::Result<T>,
    ) -> Result<T, String> {
        let start = || {
            let (watcher, pending) = (Arc::new(Watcher::new()?), self.clone());
            let own = watcher.clone();
            std::thread::Builder::new().spawn(move || {
                loop {
                    own.wait();
                    pending.catch_up();
                }
            })?;
            Ok(watcher)
        };
        let watcher = self
            .watcher
            .get_or_init(start)
            .as_ref()
            .map_err(ToString::to_string)?;
        add(watcher).map_err(|errno| errno.desc().to_owned())
    }

    fn fire_early(&self, firing: Firing, why: &str) {
        let text = format!(
            "{:?} hooks ran early, since guard could not set up a watch: {why}",
            firing.event
        );
        self.failures.report(firing.pid, "hook.early", &text);
        self.queue.push(firing);
    }
}
