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

use super::call::Call;
use super::caller::fd_cache;
use super::caller::status::Maker;
use super::polling;

/// Files that follow each other this closely make a streak, and a streak calls the scout out.
const CLOSELY: Duration = Duration::from_micros(400);
/// The streak that it takes after an outing that paid. Each that did not doubles it, so a busy machine is left alone.
const SHORTEST_STREAK: u32 = 4;
const MOST_DOUBLINGS: u32 = 10;
/// An outing pays with this many chores, and it takes a streak as long to start the thread.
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
    /// How many outings in a row did not pay.
    wasted: AtomicU32,
    asked: AtomicU64,
    answered: AtomicU64,
    answer: Mutex<Option<(Errand, Maker)>>,
    has_remains: AtomicBool,
    remains: Mutex<Option<OwnedFd>>,
}

impl Call<'_> {
    /// The scout, if it can help with this call.
    pub fn scout(&self) -> Option<&Scout> {
        Some(&self.supervisor.scout)
            .filter(|scout| self.supervisor.pool.may_have_spare_cpu() && scout.hail())
    }
}

impl Scout {
    pub fn is_out(&self) -> bool {
        self.post.is_manned.load(SeqCst)
    }

    /// Whether the scout is out. If not, it may come for later calls.
    fn hail(&self) -> bool {
        if self.is_out() {
            return true;
        }
        let (mut streak, now) = (self.streak.lock(), Instant::now());
        let length = streak
            .filter(|(last, _)| now - *last < CLOSELY)
            .map_or(0, |(_, length)| length)
            + 1;
        let needed = self.thread.get().map_or(WORTHWHILE, |_| {
            SHORTEST_STREAK << self.post.wasted.load(SeqCst)
        });
        *streak = Some((now, length)).filter(|_| length < needed);
        if streak.is_none() {
            let post = self.post.clone();
            let start = || {
                thread::Builder::new()
                    .name("scout".into())
                    .spawn(move || post.serve())
            };
            let thread = self
                .thread
                .get_or_init(|| start().ok().map(|handle| handle.thread().clone()));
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
        post.answer
            .try_lock()?
            .filter(|(answered, _)| *answered == errand)
            .map(|(_, maker)| maker)
    }

    /// Closes the last descriptor of a removed file, which is when the kernel frees it. At most one waits for that.
    pub fn dispose_of(&self, file: OwnedFd) {
        let post = &self.post;
        let Some(earlier) = post
            .remains
            .try_lock()
            .map(|mut remains| remains.replace(file))
        else {
            return;
        };
        post.has_remains.store(true, SeqCst);
        if earlier.is_some() {
            post.is_manned.store(false, SeqCst);
        }
        if !self.is_out() {
            drop(
                post.remains
                    .try_lock()
                    .and_then(|mut remains| remains.take()),
            );
        }
    }

    pub fn stop(&self) {
        self.post.is_closed.store(true, SeqCst);
        self.thread
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }
}

impl Post {
    fn serve(&self) {
        if !polling::is_affordable() {
            return;
        }
        loop {
            thread::park();
            if self.is_closed.load(SeqCst) {
                return;
            }
            let wasted = if self.poll() >= WORTHWHILE {
                0
            } else {
                self.wasted.load(SeqCst) + 1
            };
            self.wasted.store(wasted.min(MOST_DOUBLINGS), SeqCst);
            self.is_manned.store(false, SeqCst);
            self.do_chore();
            fd_cache::release();
        }
    }

    /// Works until the chores run out, and counts them. A thread that wants the CPU gets it, and so ends the outing.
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

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read};
    use std::os::unix::net::UnixStream;

    use super::*;

    /// A scout whose chores the test does.
    fn on_duty() -> Scout {
        let scout = Scout::default();
        scout.post.is_manned.store(true, SeqCst);
        scout
    }

    #[test]
    fn an_answer_serves_only_the_call_that_it_was_read_for() {
        let (scout, tid) = (on_duty(), nix::unistd::gettid().as_raw() as u32);
        let pid_for = |errand| scout.answer_to(errand).map(|maker| maker.pid);
        let (overtaken, first) = (scout.ask_about(1), scout.ask_about(tid));
        assert!(scout.post.do_chore());
        assert_eq!(
            (pid_for(overtaken), pid_for(first), scout.is_out()),
            (None, Some(std::process::id()), true)
        );
        assert_eq!(
            (pid_for(scout.ask_about(tid)), scout.is_out()),
            (None, false)
        );
    }

    #[test]
    fn no_removed_file_stays_open_when_the_scout_has_stalled() {
        let scout = on_duty();
        let hand_over = || {
            let (file, watcher) = UnixStream::pair().unwrap();
            watcher.set_nonblocking(true).unwrap();
            scout.dispose_of(file.into());
            watcher
        };
        let is_open = |mut watcher: &UnixStream| {
            watcher
                .read(&mut [0])
                .is_err_and(|e| e.kind() == ErrorKind::WouldBlock)
        };
        // A fork on another thread can hold a copy for a moment.
        let closes = |watcher| {
            crate::sys::backoff::wait_until(Duration::from_secs(30), || !is_open(watcher))
        };
        let first = hand_over();
        assert!(is_open(&first) && scout.post.do_chore() && closes(&first));
        let later = [hand_over(), hand_over(), hand_over()];
        assert!(later.iter().all(closes) && !scout.is_out());
    }
}
