//! The questions that wait for an answer, and the threads that wait with them.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, Once};

use super::control::protocol;
use super::details::{self, Details};
use super::waker::Waker;
use crate::gateway::{Answer, By, Lifetime, Question};
use crate::request::{Caller, Destination, Peer, Request};

const MAX_QUESTIONS: usize = 1024;
/// For all waiting questions together, as JSON.
const MAX_BYTES: usize = 32 << 20;
/// How often a waiting thread asks whether its caller still waits. The kernel reports no event when
/// a call is abandoned, and a pidfd would miss a thread that ends or a socket that is closed.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

/// A refusal that nobody gave.
pub fn refusal(by: By) -> Answer {
    Answer {
        allow: false,
        lifetime: Lifetime::Once,
        scope: 0,
        message: None,
        by,
    }
}

/// A waiting question.
pub struct Posted {
    pub details: Details,
    /// The details as one line of JSON.
    pub line: Arc<str>,
    fingerprint: blake3::Hash,
    deadline: Option<Instant>,
    announced: Once,
}

impl Posted {
    /// A question that waits in another process's queue.
    pub fn of_another_process(details: Details) -> Self {
        let line = protocol::line(&details);
        Self {
            fingerprint: blake3::hash(line.as_bytes()),
            deadline: None,
            announced: Once::new(),
            details,
            line,
        }
    }
}

struct Entry {
    posted: Arc<Posted>,
    waiters: usize,
    answer: Option<Answer>,
    /// A caller that was still alive has got the answer.
    delivered: bool,
    /// The thread that answered waits to hear of that.
    watched: bool,
}

#[derive(Default)]
struct State {
    /// Oldest first. An answered one stays until its waiters have left.
    entries: Vec<Entry>,
    asked: u64,
    closed_by: Option<By>,
    /// How often something has happened that may decide a waiting request.
    changes: u64,
    wakers: Vec<Weak<Waker>>,
}

impl State {
    fn entry(&mut self, posted: &Arc<Posted>) -> Option<&mut Entry> {
        self.entries
            .iter_mut()
            .find(|entry| Arc::ptr_eq(&entry.posted, posted))
    }

    fn open(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries
            .iter_mut()
            .filter(|entry| entry.answer.is_none())
    }

    fn join(&mut self, fingerprint: &blake3::Hash) -> Option<Arc<Posted>> {
        let entry = self
            .open()
            .find(|entry| entry.posted.fingerprint == *fingerprint)?;
        entry.waiters += 1;
        Some(entry.posted.clone())
    }

    /// Drops what nobody waits for, and tells the terminal and the socket.
    fn publish(&mut self) {
        self.entries
            .retain(|entry| entry.waiters > 0 || entry.watched);
        self.wakers
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|waker| waker.wake());
    }
}

pub struct Queue {
    run: String,
    timeout: Option<Duration>,
    state: Mutex<State>,
    changed: Condvar,
    departures: Condvar,
}

impl Queue {
    pub fn new(run: String, timeout: Option<Duration>) -> Self {
        Self {
            run,
            timeout,
            state: Mutex::default(),
            changed: Condvar::new(),
            departures: Condvar::new(),
        }
    }

    /// A waker that is woken whenever a question comes or goes.
    pub fn waker(&self) -> nix::Result<Arc<Waker>> {
        let waker = Arc::new(Waker::new()?);
        self.state.lock().wakers.push(Arc::downgrade(&waker));
        Ok(waker)
    }

    /// Oldest first.
    pub fn pending(&self) -> Vec<Arc<Posted>> {
        self.state
            .lock()
            .open()
            .map(|entry| entry.posted.clone())
            .collect()
    }

    pub fn closed_by(&self) -> Option<By> {
        self.state.lock().closed_by
    }

    /// Refuses all questions, now and from now on.
    pub fn close(&self, by: By) {
        let mut state = self.state.lock();
        state.closed_by = Some(by);
        for entry in state.open() {
            entry.answer = Some(refusal(by));
        }
        state.publish();
        self.changed.notify_all();
    }

    /// Has every waiting request judged again.
    pub fn reconsider(&self) {
        self.state.lock().changes += 1;
        self.changed.notify_all();
    }

    /// Returns whether the answer has reached a caller that is still waiting.
    pub fn answer(&self, posted: &Arc<Posted>, answer: Answer) -> bool {
        let mut state = self.state.lock();
        let Some(entry) = state.entry(posted).filter(|entry| entry.answer.is_none()) else {
            return false;
        };
        (entry.answer, entry.watched) = (Some(answer), true);
        self.changed.notify_all();
        let is_on_its_way = |state: &mut State| {
            state
                .entry(posted)
                .is_some_and(|it| it.waiters > 0 && !it.delivered)
        };
        self.departures
            .wait_while_for(&mut state, is_on_its_way, Duration::from_secs(1));
        let has_arrived = state.entry(posted).is_some_and(|entry| {
            entry.watched = false;
            entry.delivered || entry.waiters > 0
        });
        state.publish();
        has_arrived
    }

    pub fn ask(
        &self,
        question: &Question,
        caller: &dyn Caller,
        settled: &dyn Fn() -> bool,
        announce: &dyn Fn(&Details),
    ) -> Option<Answer> {
        let posted = match self.post(question, caller) {
            Ok(posted) => posted,
            Err(refusal) => return Some(refusal),
        };
        posted.announced.call_once(|| announce(&posted.details));
        let answer = self.wait(&posted, caller, settled);
        let mut state = self.state.lock();
        if let Some(entry) = state.entry(&posted) {
            entry.waiters -= 1;
            entry.delivered |= answer
                .as_ref()
                .is_some_and(|answer| matches!(answer.by, By::User | By::StandIns));
        }
        state.publish();
        self.departures.notify_all();
        answer
    }

    fn post(&self, question: &Question, caller: &dyn Caller) -> Result<Arc<Posted>, Answer> {
        if let Some(by) = self.closed_by() {
            return Err(refusal(by));
        }
        let fingerprint = fingerprint(question);
        let number = {
            let mut state = self.state.lock();
            if let Some(posted) = state.join(&fingerprint) {
                return Ok(posted);
            }
            state.asked += 1;
            state.asked
        };
        // Without the lock: this reads `/proc`, and a command may be megabytes long.
        let details = Details::new(question, caller, &self.run, number, self.timeout);
        let line = protocol::line(&details);
        let deadline = self
            .timeout
            .and_then(|timeout| Instant::now().checked_add(timeout));

        let mut state = self.state.lock();
        if let Some(by) = state.closed_by {
            return Err(refusal(by));
        }
        if let Some(posted) = state.join(&fingerprint) {
            return Ok(posted);
        }
        let bytes: usize = state
            .entries
            .iter()
            .map(|entry| entry.posted.line.len())
            .sum();
        if state.entries.len() >= MAX_QUESTIONS || bytes > MAX_BYTES {
            return Err(refusal(By::Nobody));
        }
        let posted = Arc::new(Posted {
            details,
            line,
            fingerprint,
            deadline,
            announced: Once::new(),
        });
        state.entries.push(Entry {
            posted: posted.clone(),
            waiters: 1,
            answer: None,
            delivered: false,
            watched: false,
        });
        state.publish();
        Ok(posted)
    }

    fn wait(
        &self,
        posted: &Arc<Posted>,
        caller: &dyn Caller,
        settled: &dyn Fn() -> bool,
    ) -> Option<Answer> {
        // Starting from 0 also catches a change between this request's verdict and now.
        let mut changes_seen = 0;
        loop {
            let mut state = self.state.lock();
            if state.entry(posted)?.answer.is_none() && state.changes == changes_seen {
                let next_look = Instant::now() + LIVENESS_INTERVAL;
                self.changed.wait_until(
                    &mut state,
                    posted.deadline.unwrap_or(next_look).min(next_look),
                );
            }
            let has_changed = std::mem::replace(&mut changes_seen, state.changes) != state.changes;
            let entry = state.entry(posted)?;
            if posted
                .deadline
                .is_some_and(|deadline| deadline <= Instant::now())
            {
                entry.answer.get_or_insert(refusal(By::Timeout));
            }
            let answer = entry.answer.clone();
            // Judging takes the gateway's locks and may read files.
            drop(state);

            if !caller.is_waiting() {
                return Some(refusal(By::Withdrawn));
            } else if answer.is_some() {
                return answer;
            } else if has_changed && settled() {
                return None;
            }
        }
    }
}

/// Equal for questions that one answer can stand for, whoever asks and whatever wrapper carries the
/// command.
fn fingerprint(question: &Question) -> blake3::Hash {
    struct Digest(blake3::Hasher);
    impl Hasher for Digest {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.count()
        }
    }

    let mut digest = Digest(blake3::Hasher::new());
    for subject in details::subjects(question) {
        match subject {
            // A client tries several addresses of one name at once. One that is special has a
            // finding of its own.
            Request::Egress(Destination::Internet(peer @ Peer { host: Some(_), .. })) => {
                Peer {
                    address: None,
                    ..peer.clone()
                }
                .hash(&mut digest);
            }
            _ => subject.hash(&mut digest),
        }
    }
    let findings = question
        .verdict
        .findings
        .iter()
        .filter(|finding| finding.level > crate::inspect::Level::Allow);
    for finding in findings {
        (&finding.id, finding.level, &finding.reason).hash(&mut digest);
    }
    for scope in &question.scopes {
        scope
            .rules
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .hash(&mut digest);
    }
    question.covers.hash(&mut digest);
    digest.0.finalize()
}
