//! The agent's own terminal.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFlags, PollTimeout};
use nix::pty::Winsize;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::signal::Signal;
use nix::sys::termios::{
    InputFlags, LocalFlags, SetArg, SpecialCharacterIndices as Special, tcgetattr, tcsetattr,
};
use nix::unistd::{read, tcgetpgrp, write};

use super::device::{Device, is_ready};
use crate::debug::OrLog;
use crate::sys::ids;
use crate::sys::procfs::Summary;
use crate::sys::terminal;

/// The flags by which a program shows that it wants more than lines: single keys, or a password.
const LINE_MODE: LocalFlags = LocalFlags::ICANON.union(LocalFlags::ECHO);

pub struct Pty {
    pub master: Arc<OwnedFd>,
    pub slave: Arc<OwnedFd>,
    line_mode: LocalFlags,
    /// Reports changes of its modes, where the real terminal is shared.
    watch: Option<Epoll>,
    /// Input that it has not taken yet.
    pub input: Vec<u8>,
    /// The echo that it will give for input that the real terminal has echoed already.
    echo: Vec<u8>,
}

impl Pty {
    /// A pty with the size and modes of the real terminal.
    pub fn like(device: &Device) -> nix::Result<Self> {
        let master = terminal::open_master()?;
        let slave = terminal::open_slave(&master, terminal::PRIVATE - OFlag::O_NONBLOCK)?;
        let mut modes = tcgetattr(&slave)?;
        if let Some(real) = device.modes() {
            // Otherwise they are the modes of a pager, or of the shell's line editor.
            if real.local_flags.contains(LocalFlags::ICANON)
                || (!device.is_shared() && device.is_in_foreground())
            {
                modes = real;
            } else {
                modes.input_flags |= real.input_flags & InputFlags::IUTF8;
            }
        }
        tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
        device
            .window()
            .map_or(Ok(()), |window| terminal::set_size(&master, &window))?;
        let watch = device
            .is_shared()
            .then(|| watch_modes(&slave))
            .transpose()?;

        Ok(Self {
            master: master.into(),
            slave: slave.into(),
            line_mode: modes.local_flags & LINE_MODE,
            watch,
            input: Vec::new(),
            echo: Vec::new(),
        })
    }

    pub fn watch(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(|watch| watch.0.as_fd())
    }

    pub fn rearm_watch(&self) {
        if let Some(watch) = &self.watch {
            watch
                .wait(&mut [EpollEvent::empty()], PollTimeout::ZERO)
                .or_log();
        }
    }

    /// Whether the agent has left the line mode that it started in.
    pub fn wants_keys(&self) -> bool {
        tcgetattr(&self.master).is_ok_and(|modes| modes.local_flags & LINE_MODE != self.line_mode)
    }

    /// Whether lines on the real terminal may be meant for the agent, and not for a pager or a
    /// password prompt.
    pub fn could_want_lines(&self, device: &Device) -> bool {
        let is_usual = device
            .modes()
            .is_some_and(|modes| modes.local_flags.contains(self.line_mode));
        is_usual && (device.streams[0] || self.has_reader())
    }

    /// A process that waits in `read` holds a lock, which even a read of no bytes runs into.
    fn has_reader(&self) -> bool {
        let probe = terminal::open_slave(&self.master, terminal::PRIVATE);
        probe.is_ok_and(|probe| read(probe, &mut []) == Err(Errno::EAGAIN))
    }

    pub fn resize(&self, window: &Winsize) {
        terminal::set_size(&self.master, window).or_log();
    }

    pub fn has_output(&self) -> bool {
        is_ready(self.master.as_fd(), PollFlags::POLLIN, PollTimeout::ZERO)
    }

    /// Reads the agent's output without waiting.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = read(&self.master, buffer).unwrap_or(0);
        let output = &buffer[..length];
        let common = output
            .iter()
            .zip(&self.echo)
            .take_while(|(output, echo)| output == echo)
            .count();
        if common < output.len().min(self.echo.len()) {
            self.echo.clear();
            return output;
        }
        self.echo.drain(..common);
        &output[common..]
    }

    /// Passes on what the real terminal has already edited and echoed. A line that `is_whole`
    /// without a line feed was ended by the end-of-file key.
    pub fn type_cooked(&mut self, text: &[u8], is_whole: bool) {
        let Ok(modes) = tcgetattr(&self.master) else {
            return;
        };
        self.input.extend(text);
        if is_whole && !text.ends_with(b"\n") && modes.local_flags.contains(LocalFlags::ICANON) {
            self.input.push(modes.control_chars[Special::VEOF as usize]);
        }
        if modes.local_flags.contains(LocalFlags::ECHO) {
            self.echo.extend(
                text.iter()
                    .flat_map(|&byte| (byte == b'\n').then_some(b'\r').into_iter().chain([byte])),
            );
        }
    }

    /// Hands over as much input as the pty takes.
    pub fn flush(&mut self) {
        if !self.input.is_empty() {
            let length = write(&self.master, &self.input).unwrap_or(0);
            self.input.drain(..length);
        }
    }

    /// The signal that one of these keys sends to the agent's own job, as opposed to a job that the
    /// agent has started.
    pub fn signal_of(&self, keys: &[u8]) -> Option<Signal> {
        let is_rare = |key: &u8| key.is_ascii_control() && !b"\0\r\n\t\x1b\x7f".contains(key);
        let key = keys.iter().rfind(|key| is_rare(key))?;
        let modes = tcgetattr(&self.master)
            .ok()
            .filter(|modes| modes.local_flags.contains(LocalFlags::ISIG))?;
        let signals = [
            (Special::VINTR, Signal::SIGINT),
            (Special::VQUIT, Signal::SIGQUIT),
        ];
        let (_, signal) = signals
            .into_iter()
            .find(|&(index, _)| modes.control_chars[index as usize] == *key)?;
        let job = Summary::of(ids::Pid(tcgetpgrp(&self.master).ok()?.as_raw() as u32)).ok()?;
        (job.parent == job.session).then_some(signal)
    }
}

/// A change of modes wakes all who poll a terminal, whatever for. Other wake-ups name their event,
/// and never as `EPOLLWRNORM`.
fn watch_modes(slave: &OwnedFd) -> nix::Result<Epoll> {
    let watch = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    watch.add(
        slave,
        EpollEvent::new(EpollFlags::EPOLLWRNORM | EpollFlags::EPOLLET, 0),
    )?;
    Ok(watch)
}
