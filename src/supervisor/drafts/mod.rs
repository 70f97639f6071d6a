//! Files that are written in place but judged by content, or that get their secrets back.
//!
//! The writer gets a *draft*, a file without a name, and the real file stays as it is. A new one
//! stays empty. Once nobody has the draft open or mapped any more, guard has it judged and fills the
//! file. Drafts that need an answer are held until their command is done with such files, so that
//! one question shows them all.
//!
//! Guard traps no `close`. It looks at the drafts before each call, and a thread looks meanwhile.

mod attributes;
mod draft;
mod settle;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use self::attributes::Attributes;
pub use self::draft::{Blank, Draft};
use self::settle::Settler;
pub use self::settle::unfinished_name;
pub use self::writer::{Writer, write_if_room};
use super::serve::PathLocks;
use crate::debug::OrLog;
use crate::request::{Caller, FileId};
use crate::session::Session;

/// While this many wait, a further file is judged without its content.
const MOST_DRAFTS: usize = 128;
/// A command that has not written such a file for this long counts as done with them.
const IDLE: Duration = Duration::from_secs(1);
/// How often the thread looks: soon after the last draft was opened, and ever less often.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(200));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Open,
    /// It is closed, and a thread has it judged.
    Judging,
    /// It is closed, and needs an answer.
    Held,
    Asking,
}

struct Slot {
    draft: Arc<Draft>,
    stage: Stage,
    /// When it was last opened for writing.
    opened: Instant,
}

#[derive(Default)]
struct State {
    slots: Vec<Slot>,
    has_thread: bool,
    is_run_over: bool,
}

pub struct Drafts {
    settler: Settler,
    /// Spares every call the lock while there is none.
    any: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Drafts {
    pub fn new(session: Arc<Session>, locks: Arc<PathLocks>) -> Arc<Self> {
        Arc::new(Self {
            settler: Settler { session, locks },
            any: false.into(),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub fn any(&self) -> bool {
        self.any.load(SeqCst)
    }

    pub fn has_room(&self) -> bool {
        self.state.lock().slots.len() < MOST_DRAFTS
    }

    /// Takes a draft that its writer has open.
    pub fn add(self: &Arc<Self>, draft: Draft) {
        let mut state = self.state.lock();
        state.slots.push(Slot {
            draft: Arc::new(draft),
            stage: Stage::Open,
            opened: Instant::now(),
        });
        self.any.store(true, SeqCst);
        if !state.has_thread {
            // Without the thread, drafts are still settled by later calls and at the end.
            let drafts = self.clone();
            let builder = std::thread::Builder::new().name("guard-drafts".into());
            state.has_thread = builder.spawn(move || drafts.watch()).or_log().is_some();
        }
        self.changed.notify_all();
    }

    /// The draft for the file `id`, or the one that is this file.
    pub fn of(&self, id: Option<FileId>) -> Option<Arc<Draft>> {
        let state = self.any().then(|| self.state.lock())?;
        let slot = state
            .slots
            .iter()
            .find(|slot| id.is_some_and(|id| slot.draft.involves(id)))?;
        Some(slot.draft.clone())
    }

    /// Runs `open` unless `draft` is being settled. With `writes`, the draft is open again.
    pub fn reopen<T>(
        &self,
        draft: &Arc<Draft>,
        writes: bool,
        open: impl FnOnce() -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        let slot = state
            .slots
            .iter_mut()
            .find(|slot| Arc::ptr_eq(&slot.draft, draft))?;
        if matches!(slot.stage, Stage::Judging | Stage::Asking) {
            return None;
        }
        if writes {
            slot.stage = Stage::Open;
            slot.opened = Instant::now();
        }
        Some(open())
    }

    /// Settles the drafts that were just closed and need no answer, so that the call finds their
    /// files filled. A draft that has been open for long is left to the thread unless `is_exec`.
    pub fn before_call(&self, caller: &dyn Caller, is_exec: bool) {
        let closed = self.take(Stage::Judging, |slot| {
            slot.stage == Stage::Open && (is_exec || slot.opened.elapsed() < IDLE)
        });
        if !closed.is_empty() {
            caller.will_wait();
            self.settle_or_hold(closed);
        }
        self.wait(caller, |slot| slot.stage == Stage::Judging);
    }

    /// Settles the closed drafts that `is_needed` names, with all others of their commands, and
    /// returns when that is done. Says whether there were any.
    pub fn flush(&self, caller: &dyn Caller, is_needed: &dyn Fn(&Draft) -> bool) -> bool {
        let mut were_any = self.wait(caller, |slot| {
            slot.stage == Stage::Judging && is_needed(&slot.draft)
        });
        while let Some(group) = self.group_of(|slot| is_needed(&slot.draft) && slot.is_closed()) {
            caller.will_wait();
            self.ask_about(group);
            were_any = true;
        }
        self.wait(caller, |slot| {
            slot.stage == Stage::Asking && is_needed(&slot.draft)
        }) || were_any
    }

    /// Once every process has ended, has what is left settled at once. `wait` is called until then,
    /// and returns false to give up on answers.
    pub fn finish(&self, mut wait: impl FnMut() -> bool) {
        self.state.lock().is_run_over = true;
        self.changed.notify_all();
        while self.any() && self.state.lock().has_thread && wait() {}
        self.settler.session.stop_asking();
        while let Some(group) =
            self.group_of(|slot| matches!(slot.stage, Stage::Open | Stage::Held))
        {
            self.ask_about(group);
        }
        self.changed
            .wait_while(&mut self.state.lock(), |state| !state.slots.is_empty());
    }

    /// The thread's work, for as long as there are drafts.
    fn watch(&self) {
        loop {
            self.settle_or_hold(self.take(Stage::Judging, |slot| slot.stage == Stage::Open));
            if let Some(group) = self.finished_group() {
                self.ask_about(group);
                continue;
            }
            let mut state = self.state.lock();
            let Some(age) = state.slots.iter().map(|slot| slot.opened.elapsed()).min() else {
                state.has_thread = false;
                return;
            };
            for slot in state.slots.iter().filter(|slot| slot.stage == Stage::Open) {
                if slot.opened.elapsed() > 10 * IDLE {
                    slot.draft.writer.release_stderr();
                }
            }
            self.changed
                .wait_for(&mut state, (age / 8).clamp(PAUSES.0, PAUSES.1));
        }
    }

    /// A process group with held drafts, whose command has ended or has gone on to other things.
    fn finished_group(&self) -> Option<u32> {
        let state = self.state.lock();
        let is_busy = |writer: &Writer| {
            let mut own = state
                .slots
                .iter()
                .filter(|slot| slot.draft.writer.group == writer.group);
            !state.is_run_over
                && !writer.has_command_ended()
                && own.any(|slot| slot.opened.elapsed() < IDLE)
        };
        let held = state.slots.iter().filter(|slot| slot.stage == Stage::Held);
        let mut writers = held.map(|slot| &slot.draft.writer);
        writers
            .find(|writer| !is_busy(writer))
            .map(|writer| writer.group)
    }

    fn group_of(&self, is_wanted: impl Fn(&Slot) -> bool) -> Option<u32> {
        let state = self.state.lock();
        let slot = state.slots.iter().find(|slot| is_wanted(slot))?;
        Some(slot.draft.writer.group)
    }

    /// Moves the closed drafts that `is_wanted` accepts to `stage`. They cannot be opened for writing
    /// meanwhile, since that takes the same lock.
    fn take(&self, stage: Stage, is_wanted: impl Fn(&Slot) -> bool) -> Vec<Arc<Draft>> {
        let mut state = self.state.lock();
        let is_run_over = state.is_run_over;
        let mut taken = Vec::new();
        for slot in state.slots.iter_mut().filter(|slot| is_wanted(slot)) {
            if slot.is_closed() || (is_run_over && slot.stage == Stage::Open) {
                slot.stage = stage;
                taken.push(slot.draft.clone());
            }
        }
        taken
    }

    fn settle_or_hold(&self, drafts: Vec<Arc<Draft>>) {
        for draft in drafts {
            let is_held = !self.settler.settle_unasked(&draft);
            self.release(&draft, is_held);
        }
    }

    fn ask_about(&self, group: u32) {
        let drafts = self.take(Stage::Asking, |slot| slot.draft.writer.group == group);
        self.settler.settle_together(&drafts);
        drafts.iter().for_each(|draft| self.release(draft, false));
    }

    fn release(&self, draft: &Arc<Draft>, is_held: bool) {
        let mut state = self.state.lock();
        state.slots.retain_mut(|slot| {
            let is_other = !Arc::ptr_eq(&slot.draft, draft);
            if !is_other {
                slot.stage = Stage::Held;
            }
            is_other || is_held
        });
        self.any.store(!state.slots.is_empty(), SeqCst);
        self.changed.notify_all();
    }

    /// Waits until no slot `is_awaited`, and says whether one was.
    fn wait(&self, caller: &dyn Caller, is_awaited: impl Fn(&Slot) -> bool) -> bool {
        let is_left = |state: &mut State| state.slots.iter().any(&is_awaited);
        let must_wait = is_left(&mut self.state.lock());
        if must_wait {
            caller.will_wait();
            self.changed.wait_while(&mut self.state.lock(), is_left);
        }
        must_wait
    }
}

impl Slot {
    /// Whether it is closed, and no thread has taken it.
    fn is_closed(&self) -> bool {
        self.stage == Stage::Held || (self.stage == Stage::Open && !self.draft.has_writers())
    }
}
