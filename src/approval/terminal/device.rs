//! The user's real terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::Winsize;
use nix::sys::stat::{Mode, fstat};
use nix::sys::termios::{
    LocalFlags, OutputFlags, SetArg, Termios, cfmakeraw, tcgetattr, tcgetsid, tcsetattr,
};
use nix::unistd::{getpgrp, read, tcgetpgrp, write};
use parking_lot::Mutex;

use crate::approval::screen::{INTERRUPT_SEQUENCE, Size};
use crate::debug::OrLog;
use crate::sys::{procfs, terminal};

/// The terminal and its earlier modes, while guard has it raw.
static TAKEN: Mutex<Option<(Arc<OwnedFd>, Termios)>> = Mutex::new(None);

/// Leaves the terminal usable when guard is about to die before it has closed its `Approver`.
pub fn rescue() {
    const RESET: &[u8] = b"\x1b[?2026l\x1b[<9u\x1b7\x1b[?1049l\x1b[<9u\x1b[>4;0m\x1b[?1000;1002;1003;1004;1006;2004l\
        \x1b[?25h\x1b[m";
    if let Some((terminal, modes)) = TAKEN.try_lock().and_then(|mut taken| taken.take()) {
        write(&terminal, &[INTERRUPT_SEQUENCE, RESET].concat()).or_log();
        tcsetattr(&terminal, SetArg::TCSANOW, &modes).or_log();
    }
}

pub struct Device {
    /// Opened anew where possible, so that it can be non-blocking without surprising the shell.
    fd: Arc<OwnedFd>,
    /// Which of guard's standard streams it is.
    pub streams: [bool; 3],
    /// The modes to go back to, while it is raw.
    cooked: Option<Termios>,
}

impl Device {
    /// The controlling terminal, or else the one on a standard stream.
    pub fn find() -> Option<Self> {
        if let Ok(fd) = nix::fcntl::open("/dev/tty", terminal::PRIVATE, Mode::empty()) {
            // Only the controlling terminal tells its session.
            let streams = with_streams(|stream| {
                tcgetsid(stream).is_ok_and(|it| Ok(it) == nix::unistd::getsid(None))
            });
            return Some(Self {
                fd: fd.into(),
                streams,
                cooked: None,
            });
        }
        let own = |stream: BorrowedFd| reopen(stream).or_else(|| stream.try_clone_to_owned().ok());
        let identity =
            |stream: BorrowedFd| fstat(stream).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let fd = with_streams(|stream| stream.is_terminal().then(|| own(stream))?)
            .into_iter()
            .flatten()
            .next()?;
        let streams = with_streams(|stream| identity(stream) == identity(fd.as_fd()));
        Some(Self {
            fd: fd.into(),
            streams,
            cooked: None,
        })
    }

    /// With a stream redirected, other programs of the same job may be using the terminal: a pager,
    /// or `sudo`.
    pub fn is_shared(&self) -> bool {
        self.streams != [true; 3]
    }

    /// A terminal that is not guard's controlling one has no background.
    pub fn is_in_foreground(&self) -> bool {
        tcgetpgrp(&self.fd)
            .ok()
            .is_none_or(|group| group == getpgrp())
    }

    /// Its modes, as they are when guard does not have it raw.
    pub fn modes(&self) -> Option<Termios> {
        self.cooked.clone().or_else(|| tcgetattr(&self.fd).ok())
    }

    pub fn has_flag(&self, flag: LocalFlags) -> bool {
        self.modes()
            .is_some_and(|modes| modes.local_flags.contains(flag))
    }

    pub fn is_raw(&self) -> bool {
        self.cooked.is_some()
    }

    /// Also for a terminal that somebody has reset while guard was stopped.
    pub fn make_raw(&mut self) {
        let Some(cooked) = self.modes() else { return };
        let mut raw = cooked.clone();
        cfmakeraw(&mut raw);
        raw.control_flags = cooked.control_flags;
        *TAKEN.lock() = Some((self.fd.clone(), cooked.clone()));
        self.cooked = Some(cooked);
        self.set_modes(&raw);
    }

    pub fn restore(&mut self) {
        if let Some(cooked) = self.cooked.take() {
            *TAKEN.lock() = None;
            // In the background, the modes are the shell's by now.
            if self.is_in_foreground() {
                self.set_modes(&cooked);
            }
        }
    }

    fn set_modes(&self, modes: &Termios) {
        while tcsetattr(&self.fd, SetArg::TCSANOW, modes) == Err(Errno::EINTR) {}
    }

    pub fn window(&self) -> Option<Winsize> {
        terminal::size(&self.fd).ok()
    }

    pub fn size(&self) -> Size {
        let (rows, columns) = self.window().map_or((0, 0), |window| {
            (window.ws_row.into(), window.ws_col.into())
        });
        Size {
            rows: if rows == 0 { 24 } else { rows },
            columns: if columns == 0 { 80 } else { columns },
        }
    }

    /// Reads what is there without waiting. Nothing read is the end-of-file key.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let length = is_ready(self.as_fd(), PollFlags::POLLIN, PollTimeout::ZERO)
            .then(|| read(&self.fd, buffer).ok())??;
        Some(&buffer[..length])
    }

    /// Waits for a slow terminal, as the agent would have. What a terminal that has gone cannot
    /// take is dropped.
    pub fn write(&self, bytes: &[u8]) {
        let adds_returns = |modes: Termios| {
            modes
                .output_flags
                .contains(OutputFlags::OPOST | OutputFlags::ONLCR)
        };
        if self.is_raw() || bytes.is_empty() || !self.modes().is_some_and(adds_returns) {
            return self.write_all(bytes);
        }
        // The agent's pty has put a return before each line feed, and this terminal is about to do
        // so again.
        let (mut plain, mut start) = (Vec::with_capacity(bytes.len()), 0);
        for position in memchr::memmem::find_iter(bytes, b"\r\n").chain([bytes.len()]) {
            plain.extend(&bytes[start..position]);
            start = position + 1;
        }
        self.write_all(&plain);
    }

    fn write_all(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match write(&self.fd, bytes) {
                Ok(length) => bytes = &bytes[length..],
                Err(Errno::EAGAIN) => {
                    _ = is_ready(self.as_fd(), PollFlags::POLLOUT, PollTimeout::NONE)
                }
                Err(Errno::EINTR) => {}
                Err(_) => return,
            }
        }
    }

    /// Keeps other runs on this terminal from asking while the result lives, or a key could answer
    /// the wrong question. Returns `None` while another run is asking.
    pub fn reserve(&self) -> Option<Option<File>> {
        // Not `/dev/tty`, which is one file for all terminals.
        let own = with_streams(reopen)
            .into_iter()
            .zip(self.streams)
            .find_map(|(fd, is_it)| fd.filter(|_| is_it));
        let lock = own.map(File::from);
        let is_busy = matches!(
            lock.as_ref().map(File::try_lock),
            Some(Err(std::fs::TryLockError::WouldBlock))
        );
        (!is_busy).then_some(lock)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if std::thread::panicking() {
            rescue();
        }
        self.restore();
    }
}

/// Waits until `terminal` is ready as `wanted`. One that has hung up is not.
pub fn is_ready(terminal: BorrowedFd, wanted: PollFlags, timeout: PollTimeout) -> bool {
    let mut fds = [PollFd::new(terminal, wanted)];
    while poll(&mut fds, timeout) == Err(Errno::EINTR) {}
    fds[0].revents() == Some(wanted)
}

fn with_streams<T>(look: impl Fn(BorrowedFd) -> T) -> [T; 3] {
    [
        look(io::stdin().as_fd()),
        look(io::stdout().as_fd()),
        look(io::stderr().as_fd()),
    ]
}

fn reopen(stream: BorrowedFd) -> Option<OwnedFd> {
    stream
        .is_terminal()
        .then(|| procfs::reopen(stream, terminal::PRIVATE.bits(), 0).ok())?
}
