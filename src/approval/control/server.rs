//! Serves a run's control socket, on one thread that starts with the first client.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clap::ValueEnum;
use nix::poll::PollFlags;
use parking_lot::Mutex;

use super::connection::Connection;
use super::protocol::{self, Call, MAX_MESSAGE, Reply, Ruling};

use crate::approval::history::{History, Pause, check_name};
use crate::approval::queue::Queue;
use crate::approval::waker::Waker;
use crate::debug::OrLog;
use crate::gateway::{Answer, By, Gateway, Lifetime};
use crate::policy::Mode;
use crate::workspace::CONTROL_SOCKET;

/// Each one costs a descriptor that the supervisor may need.
const MAX_CLIENTS: usize = 32;
/// Out of descriptors or threads, a client stays in the backlog, and would wake its listener
/// without end.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

/// Puts a change to the run in the audit log: the process that asked for it, an id and a text.
pub type Note = Box<dyn Fn(u32, &str, &str) + Send + Sync>;

pub struct Server {
    service: Arc<Service>,
    path: PathBuf,
    thread: Mutex<Option<(JoinHandle<()>, Arc<Waker>)>>,
}

struct Service {
    listener: UnixListener,
    queue: Arc<Queue>,
    gateway: Arc<Gateway>,
    note: Note,
    history: Arc<dyn History>,
    is_stopped: AtomicBool,
}

impl Server {
    pub fn bind(
        directory: &Path,
        queue: &Arc<Queue>,
        gateway: &Arc<Gateway>,
        note: Note,
        history: Arc<dyn History>,
    ) -> io::Result<Self> {
        let listener = super::address::at_socket(directory, |path| UnixListener::bind(path))?;
        listener.set_nonblocking(true)?;
        let service = Service {
            listener,
            queue: queue.clone(),
            gateway: gateway.clone(),
            note,
            history,
            is_stopped: false.into(),
        };
        Ok(Self {
            service: Arc::new(service),
            path: directory.join(CONTROL_SOCKET),
            thread: Mutex::new(None),
        })
    }

    /// The socket, for as long as no thread serves it.
    pub fn unattended(&self) -> Option<BorrowedFd<'_>> {
        self.thread
            .lock()
            .is_none()
            .then(|| self.service.listener.as_fd())
    }

    pub fn attend(&self) {
        match self.spawn().or_log() {
            Some(thread) => *self.thread.lock() = Some(thread),
            None => thread::sleep(SHORTAGE_PAUSE),
        }
    }

    fn spawn(&self) -> io::Result<(JoinHandle<()>, Arc<Waker>)> {
        let service = self.service.clone();
        let waker = service.queue.waker()?;
        let own = waker.clone();
        let builder = thread::Builder::new().name("guard-control".into());
        Ok((builder.spawn(move || service.serve(&own))?, waker))
    }

    pub fn stop(&self) {
        if self.service.is_stopped.swap(true, Ordering::SeqCst) {
            return;
        }
        std::fs::remove_file(&self.path).or_log();
        // The client whose answer ended the run is still owed its reply.
        let serving = self.thread.lock().take();
        if let Some((thread, waker)) = serving {
            waker.wake();
            thread.join().or_log();
        }
    }
}

impl Service {
    fn serve(&self, waker: &Waker) {
        let mut clients: Vec<Connection> = Vec::new();
        loop {
            let listener = (self.listener.as_fd(), PollFlags::POLLIN);
            let interests: Vec<_> = clients
                .iter()
                .map(Connection::interest)
                .chain([listener])
                .collect();
            let (_, mut events) = waker.wait(&interests, None);
            let has_new_client = events.pop().is_some_and(|events| !events.is_empty());
            let is_stopped = self.is_stopped.load(Ordering::SeqCst);
            for (client, events) in clients.iter_mut().zip(events) {
                client.advance(events);
                while let Some(line) = client.next_line().filter(|_| !is_stopped) {
                    let call = serde_json::from_slice(&line)
                        .map_err(|error| format!("not a valid call: {error}"));
                    let reply = call
                        .and_then(|call| self.perform(call, client))
                        .unwrap_or_else(|error| Err(error).into());
                    client.send([protocol::line(&reply)]);
                }
                self.update(client);
            }
            clients.retain(|client| !client.is_over());
            if is_stopped {
                return;
            } else if has_new_client {
                self.accept(&mut clients);
            }
        }
    }

    fn accept(&self, clients: &mut Vec<Connection>) {
        match self
            .listener
            .accept()
            .map(|(stream, _)| Connection::new(stream))
        {
            Ok(client) if client.is_over() => {}
            Ok(client) => {
                // Idle connections must not lock the user out, so the oldest makes room.
                if clients.len() == MAX_CLIENTS {
                    clients.remove(
                        clients
                            .iter()
                            .position(|client| client.watching.is_none() && client.pause.is_none())
                            .unwrap_or(0),
                    );
                }
                clients.push(client);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => thread::sleep(SHORTAGE_PAUSE),
        }
    }

    fn perform(&self, call: Call, client: &mut Connection) -> Result<Reply, String> {
        let mut reply = Reply::from(Ok(None));
        match call {
            Call::Pending {} => client.send(
                self.queue
                    .pending()
                    .iter()
                    .map(|posted| posted.line.clone()),
            ),
            Call::Watch {} => _ = client.watching.get_or_insert_default(),
            Call::Approve(ruling) => self.answer(true, ruling)?,
            Call::Deny(ruling) => self.answer(false, ruling)?,
            Call::Mode { mode } => {
                mode.map_or(Ok(()), |name| self.switch(&name, client.pid))?;
                reply.mode = Some(self.gateway.mode().to_string());
            }
            Call::Reload { workspace } => self.reload(workspace, client.pid)?,
            Call::Checkpoint { name } => {
                name.as_deref().map_or(Ok(()), check_name)?;
                let number = self.history.checkpoint(name.as_deref());
                reply.checkpoint = Some(number.map_err(|error| error.to_string())?);
            }
            Call::Pause {} => {
                self.history.pause().map_err(|error| error.to_string())?;
                client.pause = Some(Pause(self.history.clone()));
            }
        }
        Ok(reply)
    }

    fn answer(
        &self,
        allow: bool,
        Ruling {
            id,
            scope,
            choice,
            message,
            stand_ins,
        }: Ruling,
    ) -> Result<(), String> {
        let gone = || {
            format!(
                "no question `{id}` is waiting: it was answered, timed out, or its process has ended"
            )
        };
        let posted = self
            .queue
            .pending()
            .into_iter()
            .find(|posted| posted.details.id == id)
            .ok_or_else(gone)?;
        let (lifetime, message) = (
            scope.unwrap_or(Lifetime::Once),
            message.filter(|text| !text.trim().is_empty()),
        );
        if choice >= posted.details.choices.len() {
            return Err(format!(
                "the choices of question `{id}` end at {}",
                posted.details.choices.len().max(1) - 1
            ));
        } else if choice > 0 && lifetime == Lifetime::Once {
            return Err("a wider choice needs the scope `run` or `always`".into());
        } else if stand_ins && !posted.details.stand_ins {
            return Err(format!(
                "question `{id}` is not about a file that can have stand-ins"
            ));
        } else if stand_ins && (allow || lifetime == Lifetime::Always || message.is_some()) {
            return Err("stand-ins go with a plain refusal, and hold for this run".into());
        } else if message.is_some() && allow {
            return Err("only a refusal carries a message".into());
        } else if message
            .as_ref()
            .is_some_and(|text| text.chars().count() > MAX_MESSAGE)
        {
            return Err(format!("a message has at most {MAX_MESSAGE} characters"));
        }
        let answer = Answer {
            allow,
            lifetime,
            scope: choice,
            message,
            by: if stand_ins { By::StandIns } else { By::User },
        };
        self.queue
            .answer(&posted, answer)
            .then_some(())
            .ok_or_else(gone)
    }

    fn switch(&self, name: &str, client: u32) -> Result<(), String> {
        let (old, new) = (
            self.gateway.mode(),
            Mode::from_str(name, false).map_err(|_| format!("no mode `{name}`"))?,
        );
        if new != old {
            self.gateway
                .set_mode(new)
                .map_err(|locked| locked.to_string())?;
            (self.note)(client, "mode.changed", &format!("from {old} to {new}"));
            self.queue.reconsider();
        }
        Ok(())
    }

    fn reload(&self, with_workspace: bool, client: u32) -> Result<(), String> {
        let reloaded = self.gateway.reload_rules(with_workspace);
        reloaded.map_err(|error| format!("{error:#}"))?;
        (self.note)(client, "policy.reloaded", "the rules were read again");
        self.queue.reconsider();
        Ok(())
    }

    /// Tells a watcher how the queue differs from what it knows. One that reads slowly skips
    /// states, and no more.
    fn update(&self, client: &mut Connection) {
        let is_idle = client.is_idle();
        let Some(known) = client.watching.as_mut().filter(|_| is_idle) else {
            return;
        };
        let pending = self.queue.pending();
        let ids: Vec<_> = pending
            .iter()
            .map(|posted| posted.details.id.clone())
            .collect();
        let closed = known.iter().filter(|id| !ids.contains(id));
        let closed = closed.map(|id| protocol::closed(id));
        let new = pending
            .iter()
            .filter(|posted| !known.contains(&posted.details.id))
            .map(|posted| posted.line.clone());
        let lines: Vec<_> = closed.chain(new).collect();
        *known = ids;
        client.send(lines);
    }
}
