//! The thread that waits for all relayed connections. It runs only while there are any.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::epoll::{EpollEvent, EpollFlags};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::connection::{Connection, Progress};
use crate::debug::OrLog;
use crate::sys::socket::LazyEpoll;

const LOOK_AGAIN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Relay {
    epoll: LazyEpoll,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Connections that the thread has not taken over yet, by their key in the epoll set.
    new: Vec<(u64, Connection)>,
    next_key: u64,
    is_running: bool,
}

impl Relay {
    pub fn add(self: &Arc<Self>, connection: Connection) -> std::io::Result<()> {
        let mut state = self.state.lock();
        if !state.is_running {
            let relay = self.clone();
            std::thread::Builder::new().spawn(move || relay.run())?;
            state.is_running = true;
        }
        state.next_key += 1;
        let key = state.next_key;
        for stream in connection.streams() {
            self.epoll.get()?.add(stream, event_for(key))?;
        }
        state.new.push((key, connection));
        Ok(())
    }

    fn run(&self) {
        let mut connections = FxHashMap::default();
        let mut room = [EpollEvent::empty(); 64];
        let mut next_look = Instant::now() + LOOK_AGAIN;
        loop {
            let events = self.epoll.wait(&mut room, next_look);
            let mut state = self.state.lock();
            connections.extend(state.new.drain(..));
            if connections.is_empty() {
                state.is_running = false;
                return;
            }
            drop(state);
            for event in events {
                let key = event.data();
                let Some(connection) = connections.get_mut(&key) else {
                    continue;
                };
                if event.events().contains(EpollFlags::EPOLLERR) {
                    connection.collect_errors();
                }
                if !self.keep(key, connection, Connection::advance) {
                    connections.remove(&key);
                }
            }
            if Instant::now() >= next_look {
                connections.retain(|&key, connection| self.keep(key, connection, Connection::look));
                next_look = Instant::now() + LOOK_AGAIN;
            }
        }
    }

    /// Takes a step, and says whether the connection goes on.
    fn keep(
        &self,
        key: u64,
        connection: &mut Connection,
        step: fn(&mut Connection) -> Progress,
    ) -> bool {
        let progress = step(connection);
        if progress == Progress::Ready
            && let Ok(epoll) = self.epoll.get()
        {
            // This has each socket reported again that is ready still.
            for stream in connection.streams() {
                epoll.modify(stream, &mut event_for(key)).or_log();
            }
        }
        progress != Progress::Ended
    }
}

fn event_for(key: u64) -> EpollEvent {
    EpollEvent::new(
        EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET,
        key,
    )
}
