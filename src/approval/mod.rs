//! Puts questions to the user, on the terminal, in an editor and on the control socket.

pub mod control;
mod details;
pub mod editor;
mod history;
mod queue;
pub mod screen;
mod terminal;
mod waker;

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;

pub use self::details::Details;
pub use history::History;
pub use terminal::rescue as rescue_terminal;

use crate::gateway::{Answer, By, Gateway, Question};

use crate::request::Caller;
use control::{Note, Server};
use editor::{Editor, Handover};
use queue::Queue;
use terminal::{AgentTerminal, Console, Done, Order};

/// How long a question waits on the socket, where nobody may be looking.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(300);

/// Where questions go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AskVia {
    /// The editor if the agent's command line shows one, else the terminal if there is one, else none
    #[default]
    Auto,
    /// The terminal; fail without one
    Tty,
    /// An editor that speaks the Agent Client Protocol on stdin and stdout
    Acp,
    /// Only `guard pending` and front ends
    Socket,
    /// Nobody: every question is denied
    None,
}

pub struct Settings {
    pub via: AskVia,
    pub timeout: Option<Duration>,
    pub run: String,
    /// The run's directory, which holds the control socket.
    pub directory: PathBuf,
    pub note: Note,
    pub history: Arc<dyn History>,
    /// Set if an editor drives the agent.
    pub editor: Option<editor::Settings>,
}

/// Puts a run's questions to its user, and relays the user's terminal.
pub struct Approver {
    queue: Arc<Queue>,
    server: Option<Server>,
    console: Option<Console>,
    editor: Option<Editor>,
}

impl Approver {
    /// Starts no thread: the agent is forked between `open` and `start`.
    pub fn open(settings: Settings, gateway: &Arc<Gateway>) -> anyhow::Result<Self> {
        crate::text::stderr::limit_waits();
        let via = settings.via;
        let timeout = settings
            .timeout
            .or((via == AskVia::Socket).then_some(SOCKET_TIMEOUT));
        let queue = Arc::new(Queue::new(settings.run, timeout));
        let asks_editor = matches!(via, AskVia::Auto | AskVia::Acp);
        let editor = settings
            .editor
            .map(|editor| Editor::open(editor, &queue, asks_editor))
            .transpose()
            .context("cannot relay the editor's messages")?;
        // A terminal that an editor was started from is still the editor's, or its shell's.
        let console = if editor.is_some() && via != AskVia::Tty {
            None
        } else {
            let asks = matches!(via, AskVia::Auto | AskVia::Tty);
            Console::open(&queue, &settings.history, asks)
                .context("cannot make a terminal for the agent")?
        };
        match via {
            AskVia::Tty if console.is_none() => {
                anyhow::bail!("--ask-via tty needs a terminal, and there is none")
            }
            AskVia::Auto if console.is_none() && editor.is_none() => queue.close(By::Nobody),
            AskVia::None => queue.close(By::Nobody),
            _ => {}
        }
        let server = Server::bind(
            &settings.directory,
            &queue,
            gateway,
            settings.note,
            settings.history,
        )
        .with_context(|| {
            format!(
                "cannot make the control socket in {}",
                settings.directory.display()
            )
        });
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
            editor,
        })
    }

    pub fn agent_terminal(&self) -> Option<AgentTerminal<'_>> {
        self.console.as_ref().map(Console::agent_terminal)
    }

    /// `process` is a pidfd of guard's child.
    pub fn start(&self, process: BorrowedFd) -> anyhow::Result<()> {
        if let Some(editor) = &self.editor {
            let started = editor.start(process);
            started.context("cannot start the editor's relay")?;
        }
        self.console
            .as_ref()
            .map_or(Ok(()), Console::start)
            .context("cannot start the terminal's relay")
    }

    /// The control socket, until its first client. Call `attend_socket` when it becomes readable.
    pub fn unattended_socket(&self) -> Option<BorrowedFd<'_>> {
        self.server.as_ref()?.unattended()
    }

    pub fn attend_socket(&self) {
        self.server.iter().for_each(Server::attend);
    }

    /// Blocks the calling thread until there is an answer. `settled` says whether another answer or
    /// a new mode has decided the request meanwhile; then the question is dropped and the result is
    /// `None`. `announce` is called once for each question, however many callers share it.
    pub fn ask(
        &self,
        question: &Question,
        caller: &dyn Caller,
        settled: &dyn Fn() -> bool,
        announce: &dyn Fn(&Details),
    ) -> Option<Answer> {
        self.queue.ask(question, caller, settled, announce)
    }

    /// Whether an editor drives the agent.
    pub fn has_editor(&self) -> bool {
        self.editor.is_some()
    }

    /// Whether a question would reach anybody.
    pub fn can_ask(&self) -> bool {
        self.queue.closed_by().is_none()
    }

    /// Has every waiting request judged again, now that the gateway has learnt an answer.
    pub fn reconsider(&self) {
        self.queue.reconsider();
    }

    /// The terminal may have a new size, or a new foreground job.
    pub fn refresh(&self) {
        self.order(|_| Order::Refresh);
    }

    /// Hands a signal that a key caused to the foreground job of the agent's terminal, if it has
    /// one.
    pub fn pass_signal(&self, signal: Signal) -> bool {
        self.console
            .as_ref()
            .is_some_and(|console| console.pass_signal(signal))
    }

    /// Gives the terminal back, because the agent has stopped and guard is about to.
    pub fn suspend(&self) {
        self.order(Order::Suspend);
    }

    /// Takes the terminal again after guard was continued.
    pub fn resume(&self) {
        self.order(Order::Resume);
    }

    fn order(&self, order: fn(Done) -> Order) {
        if let Some(console) = &self.console {
            console.order(order);
        }
    }

    /// Withdraws all questions, shows the agent's last output, and restores the terminal.
    pub fn close(&self) {
        self.queue.close(By::Withdrawn);
        self.server.iter().for_each(Server::stop);
        self.console.iter().for_each(Console::close);
        self.editor.iter().for_each(Editor::close);
    }

    /// After `close`: whether the editor's conversation is to go on in another workspace.
    pub fn take_handover(&self) -> Option<Handover> {
        self.editor.as_ref()?.take_handover()
    }
}

impl Drop for Approver {
    fn drop(&mut self) {
        self.close();
    }
}
