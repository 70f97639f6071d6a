//! Terminal calls that nix lacks.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::pty::Winsize;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;

use super::new_descriptor;

/// How guard opens a terminal for its own use.
pub const PRIVATE: OFlag = OFlag::O_RDWR
    .union(OFlag::O_NOCTTY)
    .union(OFlag::O_CLOEXEC)
    .union(OFlag::O_NONBLOCK);

/// The master of a new pty.
pub fn open_master() -> nix::Result<OwnedFd> {
    let master = open("/dev/ptmx", PRIVATE, Mode::empty())?;
    let locked: libc::c_int = 0;
    // SAFETY: the request reads one `int`.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSPTLCK, &locked) })?;
    Ok(master)
}

/// Opens a pty's slave through its master, so that no path is trusted.
pub fn open_slave(master: impl AsFd, flags: OFlag) -> nix::Result<OwnedFd> {
    // SAFETY: the request takes its flags by value, and returns a new descriptor.
    unsafe {
        new_descriptor(
            libc::ioctl(master.as_fd().as_raw_fd(), libc::TIOCGPTPEER, flags.bits()).into(),
        )
    }
}

/// The descriptors of this terminal that a child would inherit, by whatever name they were opened.
pub fn inherited_descriptors(terminal: impl AsFd) -> std::io::Result<Vec<RawFd>> {
    let device_of = |fd: RawFd| {
        let mut device: libc::c_uint = 0;
        // SAFETY: the request fills in one `unsigned int`, and only a terminal is asked.
        (unsafe { libc::isatty(fd) == 1 && libc::ioctl(fd, libc::TIOCGDEV, &mut device) == 0 })
            .then_some(device)
    };
    // SAFETY: this only reads a flag, and fails for a number that is not open.
    let is_inherited = |fd: RawFd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0;
    let device = device_of(terminal.as_fd().as_raw_fd()).ok_or(Errno::ENOTTY)?;
    let all = std::fs::read_dir("/proc/self/fd")?
        .flatten()
        .filter_map(|fd| fd.file_name().to_str()?.parse().ok());
    Ok(all
        .filter(|&fd| is_inherited(fd) && device_of(fd) == Some(device))
        .collect())
}

pub fn size(terminal: impl AsFd) -> nix::Result<Winsize> {
    let mut size = Winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the request fills in one `winsize`.
    Errno::result(unsafe {
        libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size)
    })?;
    Ok(size)
}

/// The terminal's foreground job gets `SIGWINCH` if this is a change.
pub fn set_size(terminal: impl AsFd, size: &Winsize) -> nix::Result<()> {
    // SAFETY: the request reads one `winsize`.
    Errno::result(unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCSWINSZ, size) })
        .map(drop)
}

/// Signals a pty's foreground job as a key would: `SIGINT`, `SIGQUIT` or `SIGTSTP`.
pub fn signal_foreground(master: impl AsFd, signal: Signal) -> nix::Result<()> {
    // SAFETY: the request takes the signal by value.
    Errno::result(unsafe {
        libc::ioctl(
            master.as_fd().as_raw_fd(),
            libc::TIOCSIG,
            signal as libc::c_int,
        )
    })
    .map(drop)
}
