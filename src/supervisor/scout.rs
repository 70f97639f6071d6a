//! While a caller makes or removes one file after another, a CPU that would otherwise idle takes over two chores: it
//! reads the caller's [`Maker`] as the serving thread resolves and judges, and it frees removed files. Waking a CPU
//! takes longer than either, so the scout polls.
//!
//! It is only ever a shortcut: an answer counts if it was read during the very call, and no call depends on one.
//! It keeps its priority, since a starved thread would hold up the kernel's locks and guard's exit.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::handles;
use super::maker::Maker;

/// Files that follow each other this closely make a streak, and a streak calls the scout out.
const CLOSELY: Duration = Duration::from_micros(400);
/// How long that streak must be after an outing that paid. It doubles with each that did not.
const SHORTEST_STREAK: u32 = 4;
const LONGEST_STREAK: u32 = 4096;
/// An outing pays with this many chores, and the first takes a streak as long.
const WORTHWHILE: u32 = 32;
/// A chore earns this many times its own duration in polling, but no more than `LONGEST_POLL` is saved up.
const POLLING_PER_WORK: u32 = 32;
const LONGEST_POLL: Duration = Duration::from_millis(1);
/// How long a call waits for an answer: about as long as reading it would take.
const PATIENCE: Duration = Duration::from_micros(15);
/// The kernel's thread ids have no more.
const TID_BITS: u32 = 22;

/// One call's question: a serial number above the caller's thread id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errand(u64);

#[derive(Default)]
pub struct Scout {
    post: Arc<Post>,
    thread: OnceLock<Option<Thread>>,
    /// When the scout was last hailed in vain, and how often closely before that.
    streak: Mutex<Option<(Instant, u32)>>,
}

/// The scout may lose its CPU at any moment, so nobody else waits for these locks.
#[derive(Default)]
struct Post {
    is_manned: AtomicBool,
    is_closed: AtomicBool,
    /// Zero before the first outing.
    streak_needed: AtomicU32,
    asked: AtomicU64,
    answered: AtomicU64,
    answer: Mutex<Option<(Errand, Maker)>>,
    has_remains: AtomicBool,
    remains: Mutex<Option<OwnedFd>>,
}

impl Scout {
    pub fn is_out(&self) -> bool {
        self.post.is_manned.load(SeqCst)
    }

    /// Whether the scout can help with a call. If not, it may come for later ones.
    pub fn hail(&self) -> bool {
        if self.is_out() {
            return true;
        }
        let (mut streak, now) = (self.streak.lock(), Instant::now());
        let length = streak.filter(|(last, _)| now - *last < CLOSELY).map_or(0, |(_, length)| length) + 1;
        *streak = Some((now, length)).filter(|_| length < self.post.streak_needed());
        if streak.is_none() {
            let post = self.post.clone();
            let start = || thread::Builder::new().name("scout".into()).spawn(move || post.serve());
            let thread = self.thread.get_or_init(|| start().ok().map(|handle| handle.thread().clone()));
            thread.iter().for_each(Thread::unpark);
        }
        false
    }

    /// Thread `tid` waits in a call that will make a file.
    pub fn ask_about(&self, tid: u32) -> Errand {
        let after = |last: u64| ((last >> TID_BITS) + 1) << TID_BITS | u64::from(tid);
        Errand(after(self.post.asked.update(SeqCst, SeqCst, after)))
    }

    pub fn answer_to(&self, errand: Errand) -> Option<Maker> {
        let (post, mut since) = (&self.post, None);
        while post.answered.load(SeqCst) < errand.0 {
            if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                // It has lost its CPU, and will say when it is back.
                post.is_manned.store(false, SeqCst);
                return None;
            }
            std::hint::spin_loop();
        }
        post.answer.try_lock()?.filter(|(answered, _)| *answered == errand).map(|(_, maker)| maker)
    }

    /// Closes the last descriptor of a removed file, which is when the kernel frees it. At most one waits for that.
    pub fn dispose_of(&self, file: OwnedFd) {
        let post = &self.post;
        let Some(earlier) = post.remains.try_lock().map(|mut remains| remains.replace(file)) else { return };
        post.has_remains.store(true, SeqCst);
        if earlier.is_some() {
            post.is_manned.store(false, SeqCst);
        }
        if !self.is_out() {
            drop(post.remains.try_lock().and_then(|mut remains| remains.take()));
        }
    }

    pub fn stop(&self) {
        self.post.is_closed.store(true, SeqCst);
        self.thread.get().into_iter().flatten().for_each(Thread::unpark);
    }
}

impl Post {
    fn streak_needed(&self) -> u32 {
        Some(self.streak_needed.load(SeqCst)).filter(|&needed| needed > 0).unwrap_or(WORTHWHILE)
    }

    fn serve(&self) {
        // This counts a container's quota too, which polling would use up.
        if thread::available_parallelism().map_or(1, usize::from) == 1 {
            return;
        }
        loop {
            thread::park();
            if self.is_closed.load(SeqCst) {
                return;
            }
            let chores = self.poll();
            let needed = if chores >= WORTHWHILE { SHORTEST_STREAK } else { 2 * self.streak_needed() };
            self.streak_needed.store(needed.min(LONGEST_STREAK), SeqCst);
            self.is_manned.store(false, SeqCst);
            self.do_chore();
            handles::release();
        }
    }

    /// Works until the chores run out or another thread wants the CPU, and counts them.
    fn poll(&self) -> u32 {
        let (mut chores, mut now) = (0u32, Instant::now());
        let mut deadline = now + CLOSELY;
        while now < deadline {
            if !self.is_manned.load(SeqCst) {
                self.is_manned.store(true, SeqCst);
            }
            let has_worked = self.do_chore();
            if !has_worked {
                thread::yield_now();
            }
            let began = std::mem::replace(&mut now, Instant::now());
            if has_worked {
                chores = chores.saturating_add(1);
                deadline = (deadline + (now - began) * POLLING_PER_WORK).min(now + LONGEST_POLL);
            }
        }
        chores
    }

    /// Says whether there was one.
    fn do_chore(&self) -> bool {
        let asked = self.asked.load(SeqCst);
        let is_new = asked != self.answered.load(SeqCst);
        if is_new {
            let maker = Maker::read((asked % (1 << TID_BITS)) as u32);
            *self.answer.lock() = maker.ok().map(|maker| (Errand(asked), maker));
            self.answered.store(asked, SeqCst);
        }
        let has_remains = self.has_remains.load(SeqCst) && self.has_remains.swap(false, SeqCst);
        if has_remains {
            let file = self.remains.lock().take();
            drop(file);
        }
        is_new || has_remains
    }
}
