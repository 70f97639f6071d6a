//! The user's terminal: a thread relays it to the agent's pty, and interrupts that for questions.

mod device;
mod job;
mod notification;
mod prompt;
mod pty;
mod relay;
mod standalone;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};

use nix::sys::signal::Signal;
use parking_lot::Mutex;

pub use device::rescue;

use super::history::History;
use super::queue::Queue;
use super::waker::Waker;
use crate::debug::OrLog;
use crate::sys::terminal;
use device::Device;
use pty::Pty;
use relay::Relay;
pub use relay::{Done, Order};
pub use standalone::{Input, Standalone};

/// The agent's own terminal.
pub struct AgentTerminal<'a> {
    /// The pty's slave: the controlling terminal of the agent's session.
    pub device: BorrowedFd<'a>,
    /// The descriptors that it replaces: all that lead to the user's terminal.
    pub streams: &'a [RawFd],
}

/// The handle on the relay.
pub struct Console {
    slave: Arc<OwnedFd>,
    /// Closing it hangs the agent's terminal up, so only the relay keeps it open.
    master: Weak<OwnedFd>,
    streams: Vec<RawFd>,
    orders: mpsc::Sender<Order>,
    waker: Arc<Waker>,
    unstarted: Mutex<Option<Relay>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Console {
    /// Returns `None` without a terminal. Questions appear on it only if it `asks`.
    pub fn open(
        queue: &Arc<Queue>,
        history: &Arc<dyn History>,
        asks: bool,
    ) -> io::Result<Option<Self>> {
        let Some(device) = Device::find() else {
            return Ok(None);
        };
        let pty = Pty::like(&device)?;
        let waker = queue.waker()?;
        let (orders, inbox) = mpsc::channel();
        let queue = asks.then(|| queue.clone());
        Ok(Some(Self {
            slave: pty.slave.clone(),
            master: Arc::downgrade(&pty.master),
            streams: terminal::inherited_descriptors(&device)?,
            orders,
            unstarted: Mutex::new(Some(Relay::new(
                device,
                pty,
                queue,
                history.clone(),
                waker.clone(),
                inbox,
            ))),
            waker,
            thread: Mutex::new(None),
        }))
    }

    pub fn agent_terminal(&self) -> AgentTerminal<'_> {
        AgentTerminal {
            device: self.slave.as_fd(),
            streams: &self.streams,
        }
    }

    pub fn start(&self) -> io::Result<()> {
        if let Some(relay) = self.unstarted.lock().take() {
            *self.thread.lock() = Some(
                thread::Builder::new()
                    .name("guard-terminal".into())
                    .spawn(|| relay.run())?,
            );
        }
        Ok(())
    }

    /// Waits until the relay has carried out an order that holds a [`Done`]. An order to a relay
    /// that is not running is dropped.
    pub fn order(&self, order: fn(Done) -> Order) {
        let (sender, done) = mpsc::channel();
        if self.unstarted.lock().is_none() && self.orders.send(order(sender)).is_ok() {
            self.waker.wake();
            done.into_iter().for_each(drop);
        }
    }

    pub fn pass_signal(&self, signal: Signal) -> bool {
        self.master
            .upgrade()
            .is_some_and(|master| terminal::signal_foreground(master, signal).is_ok())
    }

    pub fn close(&self) {
        // The lock is held to the end, so that a second caller too finds the terminal restored.
        let mut thread = self.thread.lock();
        if let Some(thread) = thread.take() {
            self.order(|_| Order::Close);
            thread.join().or_log();
        }
    }
}
