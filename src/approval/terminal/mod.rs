//! The user's terminal: a thread relays it to the agent's pty, and interrupts that for questions.

mod device;
mod job;
mod prompt;
mod pty;
mod relay;

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};

use nix::sys::signal::Signal;
use parking_lot::Mutex;

pub use device::rescue;

use super::AgentTerminal;
use super::doorbell::Doorbell;
use super::queue::Queue;
use crate::sys::terminal;
use device::Device;
use pty::Pty;
use relay::Relay;

/// What other threads want of the relay. A sender in it is dropped when it has been carried out.
enum Order {
    Refresh,
    Suspend(mpsc::Sender<()>),
    Resume(mpsc::Sender<()>),
    Close,
}

/// The handle on the relay.
pub struct Console {
    slave: Arc<OwnedFd>,
    /// Closing it hangs the agent's terminal up, so only the relay keeps it open.
    master: Weak<OwnedFd>,
    streams: Vec<RawFd>,
    orders: mpsc::Sender<Order>,
    doorbell: Arc<Doorbell>,
    unstarted: Mutex<Option<Relay>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Console {
    /// Returns `None` without a terminal. Questions appear on it only if it `asks`.
    pub fn open(queue: &Arc<Queue>, asks: bool) -> io::Result<Option<Self>> {
        let Some(device) = Device::find() else {
            return Ok(None);
        };
        let pty = Pty::like(&device)?;
        let (doorbell, (orders, inbox)) = (queue.doorbell()?, mpsc::channel());
        Ok(Some(Self {
            slave: pty.slave.clone(),
            master: Arc::downgrade(&pty.master),
            streams: terminal::inherited_descriptors(&device)?,
            orders,
            unstarted: Mutex::new(Some(Relay::new(
                device,
                pty,
                asks.then(|| queue.clone()),
                doorbell.clone(),
                inbox,
            ))),
            doorbell,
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

    /// An order to a relay that is not running is dropped.
    fn order(&self, order: Order) {
        if self.unstarted.lock().is_none() && self.orders.send(order).is_ok() {
            self.doorbell.ring();
        }
    }

    fn order_and_wait(&self, order: fn(mpsc::Sender<()>) -> Order) {
        let (sender, done) = mpsc::channel();
        self.order(order(sender));
        let _ = done.recv();
    }

    pub fn refresh(&self) {
        self.order(Order::Refresh);
    }

    pub fn pass_signal(&self, signal: Signal) -> bool {
        self.master
            .upgrade()
            .is_some_and(|master| terminal::signal_foreground(master, signal).is_ok())
    }

    pub fn suspend(&self) {
        self.order_and_wait(Order::Suspend);
    }

    pub fn resume(&self) {
        self.order_and_wait(Order::Resume);
    }

    pub fn close(&self) {
        let mut thread = self.thread.lock();
        if let Some(thread) = thread.take() {
            self.order(Order::Close);
            let _ = thread.join();
        }
    }
}
