//! An editor that drives the agent by the Agent Client Protocol, on guard's standard input and
//! output. A thread relays their messages, keeps the editor from acting for the agent, and puts
//! guard's questions to the user.

mod capabilities;
mod conversation;
mod dialog;
mod exchange;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod handover;
mod json;
mod message;
mod questions;
mod relay;
mod streams;

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use parking_lot::Mutex;

use self::exchange::Exchange;
pub use self::handover::Handover;
use self::handover::Opening;
use self::questions::Questions;
pub use self::relay::Listener;
use self::relay::Relay;
use self::streams::Originals;
use super::queue::Queue;
use super::waker::Waker;
use crate::debug::OrLog;
use crate::workspace::Workspace;

pub struct Settings {
    pub workspace: Arc<Workspace>,
    /// Whether a first session in another project ends the run with a [`Handover`].
    pub may_hand_over: bool,
    /// Where an earlier run has stored its handover.
    pub handover: Option<RawFd>,
    /// Patterns for the methods that the agent may call besides the protocol's own.
    pub extensions: &'static [&'static str],
    /// What to merge into the parameters of each session.
    pub session_settings: Option<serde_json::Value>,
    pub listener: Box<dyn Listener>,
}

/// The handle on the relay.
pub struct Editor {
    unstarted: Mutex<Option<Relay>>,
    thread: Mutex<Option<JoinHandle<Option<Handover>>>>,
    handover: Mutex<Option<Handover>>,
    originals: Mutex<Option<Originals>>,
    is_over: Arc<AtomicBool>,
    waker: Arc<Waker>,
}

impl Editor {
    /// The agent must be forked between this and `start`. Questions go to the editor if it `asks`.
    pub(super) fn open(settings: Settings, queue: &Arc<Queue>, asks: bool) -> anyhow::Result<Self> {
        let earlier = settings.handover.map(Handover::load).transpose();
        let earlier = earlier
            .context("cannot read the earlier run's handover")?
            .unwrap_or_default();
        let mut exchange = Exchange::new(settings.extensions);
        exchange.session_settings = settings.session_settings.map(Into::into);
        exchange.last_id = earlier.last_id;
        exchange.repeat(earlier.answered());
        let (originals, editor, agent) = Originals::take(&settings.workspace)?;
        let (waker, is_over) = (queue.waker()?, Arc::<AtomicBool>::default());
        let relay = Relay {
            editor,
            agent,
            exchange,
            opening: Opening::new(settings.workspace, settings.may_hand_over),
            questions: asks.then(|| (queue.clone(), Questions::new(queue.clone()))),
            listener: settings.listener,
            waker: waker.clone(),
            is_over: is_over.clone(),
            early_input: earlier.input,
            reports: 0,
        };
        Ok(Self {
            unstarted: Mutex::new(Some(relay)),
            thread: Mutex::default(),
            handover: Mutex::default(),
            originals: Mutex::new(Some(originals)),
            is_over,
            waker,
        })
    }

    /// `process` is a pidfd of the agent.
    pub(super) fn start(&self, process: BorrowedFd) -> std::io::Result<()> {
        streams::release_agents_ends()?;
        if let Some(relay) = self.unstarted.lock().take() {
            let process = process.try_clone_to_owned()?;
            let builder = thread::Builder::new().name("guard-editor".into());
            *self.thread.lock() = Some(builder.spawn(move || relay.run(&process))?);
        }
        Ok(())
    }

    /// Passes the agent's last messages on, and gives guard its standard streams back.
    pub(super) fn close(&self) {
        let mut thread = self.thread.lock();
        if let Some(thread) = thread.take() {
            self.is_over.store(true, Ordering::Release);
            self.waker.wake();
            *self.handover.lock() = thread.join().or_log().flatten();
        }
        self.originals.lock().take();
    }

    pub(super) fn take_handover(&self) -> Option<Handover> {
        self.handover.lock().take()
    }
}
