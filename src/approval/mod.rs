//! Puts questions to the user, on the terminal and on the control socket.

mod card;
pub mod control;
mod doorbell;
mod queue;
pub mod screen;
mod terminal;

use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;

pub use card::Card;
pub use terminal::rescue as rescue_terminal;

use crate::gateway::{Answer, By, Gateway, Question};
use crate::policy::Mode;
use crate::request::Caller;
use control::Server;
use queue::Queue;
use terminal::Console;

/// How long a question waits on the socket, where nobody may be looking.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(300);

/// Where questions go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AskVia {
    /// The terminal if there is one, else none
    #[default]
    Auto,
    /// The terminal; fail without one
    Tty,
    /// Only `guard pending` and front ends
    Socket,
    /// Nobody: every question is denied
    None,
}

/// Hears of a switch of mode: the old mode, the new one, and the id of the process that asked for it.
pub type OnMode = Box<dyn Fn(Mode, Mode, u32) + Send + Sync>;

pub struct Settings {
    pub via: AskVia,
    pub timeout: Option<Duration>,
    pub run: String,
    /// The run's directory, which holds the control socket.
    pub directory: PathBuf,
    pub on_mode: OnMode,
}

/// The agent's own terminal.
pub struct AgentTerminal<'a> {
    /// The pty's slave: the controlling terminal of the agent's session.
    pub device: BorrowedFd<'a>,
    /// The descriptors that it replaces: all that lead to the user's terminal.
    pub streams: &'a [RawFd],
}

/// A run's link to its user.
pub struct Approver {
    queue: Arc<Queue>,
    server: Option<Server>,
    console: Option<Console>,
}

impl Approver {
    /// Starts no thread: the agent is forked between `open` and `start`.
    pub fn open(settings: Settings, gateway: &Arc<Gateway>) -> anyhow::Result<Self> {
        let Settings {
            via,
            timeout,
            run,
            directory,
            on_mode,
        } = settings;
        let queue = Arc::new(Queue::new(
            run,
            timeout.or((via == AskVia::Socket).then_some(SOCKET_TIMEOUT)),
        ));
        let console = Console::open(&queue, matches!(via, AskVia::Auto | AskVia::Tty))
            .context("cannot make a terminal for the agent")?;
        match via {
            AskVia::Tty if console.is_none() => {
                anyhow::bail!("--ask-via tty needs a terminal, and there is none")
            }
            AskVia::Auto if console.is_none() => queue.close(By::Nobody),
            AskVia::None => queue.close(By::Nobody),
            _ => {}
        }
        let server = Server::bind(&directory, &queue, gateway, on_mode)
            .with_context(|| format!("cannot make the control socket in {}", directory.display()));
        // Some file systems hold no sockets, and most runs can do without.
        let server = if via == AskVia::Socket {
            Some(server?)
        } else {
            server
                .inspect_err(|error| crate::text::tell(format_args!("{error:#}")))
                .ok()
        };
        Ok(Self {
            queue,
            server,
            console,
        })
    }

    pub fn agent_terminal(&self) -> Option<AgentTerminal<'_>> {
        self.console.as_ref().map(Console::agent_terminal)
    }

    pub fn start(&self) -> anyhow::Result<()> {
        self.console
            .as_ref()
            .map_or(Ok(()), Console::start)
            .context("cannot start the terminal's relay")
    }

    /// The control socket, until its first visitor. Call `attend_socket` when it becomes readable.
    pub fn unattended_socket(&self) -> Option<BorrowedFd<'_>> {
        self.server.as_ref()?.unattended()
    }

    pub fn attend_socket(&self) {
        self.server.iter().for_each(Server::attend);
    }

    /// Blocks the calling thread until there is an answer. `settled` says whether another answer or a new mode has
    /// decided the request meanwhile; then the question is dropped and the result is `None`.
    pub fn ask(
        &self,
        question: &Question,
        caller: &dyn Caller,
        settled: &dyn Fn() -> bool,
    ) -> Option<Answer> {
        self.queue.ask(question, caller, settled)
    }

    /// The terminal may have a new size, or a new foreground job.
    pub fn refresh(&self) {
        self.console.iter().for_each(Console::refresh);
    }

    /// Hands a signal that a key caused to the foreground job of the agent's terminal, if it has one.
    pub fn pass_signal(&self, signal: Signal) -> bool {
        self.console
            .as_ref()
            .is_some_and(|console| console.pass_signal(signal))
    }

    /// Gives the terminal back, because the agent has stopped and guard is about to.
    pub fn suspend(&self) {
        self.console.iter().for_each(Console::suspend);
    }

    /// Takes the terminal again after guard was continued.
    pub fn resume(&self) {
        self.console.iter().for_each(Console::resume);
    }

    /// Withdraws all questions, shows the agent's last output, and restores the terminal.
    pub fn close(&self) {
        self.queue.close(By::Withdrawn);
        self.server.iter().for_each(Server::stop);
        self.console.iter().for_each(Console::close);
    }
}

impl Drop for Approver {
    fn drop(&mut self) {
        self.close();
    }
}
