//! Puts questions to the user, on the terminal and on the control socket.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::gateway::{Answer, By, Gateway, Lifetime, Question};
use crate::request::Caller;

// SKELETON: the whole file.

/// Where questions go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AskVia {
    #[default]
    Auto,
    Tty,
    Socket,
    None,
}

pub struct Settings {
    pub via: AskVia,
    pub timeout: Option<Duration>,
    pub run: String,
    /// The run's directory, which holds the control socket.
    pub directory: PathBuf,
}

/// The agent's own terminal.
pub struct AgentTerminal<'a> {
    /// The pty's slave: the controlling terminal of the agent's session.
    pub device: BorrowedFd<'a>,
    /// Which of stdin, stdout and stderr it replaces.
    pub streams: [bool; 3],
}

pub struct Desk;

impl Desk {
    /// Starts no thread: the agent is forked between `open` and `start`.
    pub fn open(_settings: Settings, _gateway: &Arc<Gateway>) -> anyhow::Result<Self> {
        Ok(Self)
    }

    pub fn agent_terminal(&self) -> Option<AgentTerminal<'_>> {
        None
    }

    pub fn start(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Blocks the calling thread until there is an answer. `settled` says whether another answer or a new mode has
    /// decided the request meanwhile; then the question is dropped and the result is `None`.
    pub fn ask(&self, _question: &Question, _caller: &dyn Caller, _settled: &dyn Fn() -> bool) -> Option<Answer> {
        Some(Answer { allow: false, lifetime: Lifetime::Once, scope: 0, message: None, by: By::Nobody })
    }

    /// Gives the terminal back, because the agent has stopped and guard is about to.
    pub fn suspend(&self) {}

    /// Takes the terminal again after guard was continued.
    pub fn resume(&self) {}

    /// Withdraws all questions, shows the agent's last output, and restores the terminal.
    pub fn close(&self) {}
}
