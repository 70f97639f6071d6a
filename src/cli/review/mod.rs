//! `guard review`.
//!
//! The main thread has the `terminal` and its `keys`, keeps the `state` and does the `draw`ing. All
//! that reads or changes files (`files`, `diff`, `commands`, `revert`) is done by the `worker`
//! thread, so that no size of run holds up a key or a signal.

mod commands;
mod diff;
mod draw;
mod files;
mod keys;
mod revert;
mod state;
mod terminal;
mod text_view;
mod worker;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use anyhow::ensure;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use self::keys::{Key, Keys};
use self::state::State;
use self::terminal::Terminal;
use self::worker::Worker;
use super::diff::tell_what_is_out_of_reach;
use super::output::Output;
use super::run_selection::find_run;
use super::workspace_option::WorkspaceOption;
use crate::inspect::Context;
use crate::policy::Policy;
use crate::sys::signals::{self, Inbox};
use crate::text;
use crate::undo::{Comparison, Span, Timeline};

const CAUGHT: [Signal; 10] = [
    Signal::SIGWINCH,
    Signal::SIGTSTP,
    Signal::SIGCONT,
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

/// Go through a run's turns, with their commands and diffs, and revert a file or a turn
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard review
  guard review 3f9a

The run may be live. `?` lists the keys.")]
pub struct Args {
    /// A run's id from `guard runs`, or its start [default: the latest run in this workspace that is live or changed a file]
    run: Option<String>,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    ensure!(
        io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb"),
        "review needs a terminal; `guard checkpoints`, `guard diff` and `guard undo` work without one"
    );
    let workspace = args.workspace.find()?;
    let run = find_run(&workspace, args.run.as_deref())?;
    let run = Timeline::place_of(&run, &workspace)?.map_or(run, |(owner, _)| owner);
    let turns = Timeline::of(&run).checkpoints()?;
    if turns.is_empty() && !run.is_live() {
        text::tell(format_args!(
            "nothing to review: no turn of run {} has changed a file",
            run.id
        ));
        let whole = Span::default();
        tell_what_is_out_of_reach(&run, whole, &Comparison::of(&run, whole)?);
        return Ok(());
    }
    let colours = Output::open(false).colours;
    let inbox = Inbox::catch(&CAUGHT)?;
    let context = Context::new(workspace, Policy::default());
    let mut state = State::new(&run, turns.clone(), context.workspace.clone());
    let worker = Worker::start(run, turns, context)?;
    let ending = Terminal::open(colours)
        .and_then(|terminal| interact(terminal, &mut state, &worker, &inbox));
    if state.is_reverting() {
        // A revert stops between two files, and says how far it has come.
        worker.stop_revert();
        while state.is_reverting()
            && let Some(update) = worker.wait()
        {
            state.update(update);
        }
    }
    // The ways back outlast the screen.
    state.results.iter().for_each(text::tell);
    ending?.into_iter().for_each(signals::die_by);
    Ok(())
}

/// Returns the signal that ended it, if one did.
fn interact(
    mut terminal: Terminal,
    state: &mut State,
    worker: &Worker,
    inbox: &Inbox,
) -> anyhow::Result<Option<i32>> {
    let stdin = io::stdin();
    let mut keys = Keys::default();
    while !state.has_quit {
        state.take_jobs().for_each(|job| worker.send(job));
        terminal.show(|buffer| draw::screen(state, buffer))?;
        let mut sources = [stdin.as_fd(), inbox.as_fd(), worker.as_fd()]
            .map(|source| PollFd::new(source, PollFlags::POLLIN));
        match poll(&mut sources, keys.timeout()) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        while let Some(received) = inbox.next() {
            match received.signal {
                libc::SIGWINCH => {}
                libc::SIGTSTP => terminal.suspend()?,
                libc::SIGCONT => terminal.enter()?,
                signal => return Ok(Some(signal)),
            }
        }
        let mut input = [0; 4096];
        let mut length = 0;
        if sources[0].any() == Some(true) {
            match nix::unistd::read(&stdin, &mut input) {
                Ok(count @ 1..) => length = count,
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                _ => return Ok(Some(libc::SIGHUP)),
            }
        }
        // Keys come before updates, so that each acts on the screen at which it was pressed.
        for key in keys.decode(&input[..length]) {
            match key {
                Key::Interrupt => return Ok(Some(libc::SIGINT)),
                Key::Suspend => terminal.suspend()?,
                Key::Redraw => terminal.enter()?,
                Key::Back if state.is_reverting() => worker.stop_revert(),
                key => state.press(key),
            }
        }
        for update in worker.updates()? {
            state.update(update);
        }
    }
    Ok(None)
}
