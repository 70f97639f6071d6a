//! Terminals: the run may use its own, and never the one that guard asks on.

use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use crate::debug::OrLog;
use crate::request::{Edit, Op, Request};
use crate::supervisor::call::Call;
use crate::supervisor::path::Resolved;
use crate::supervisor::serve::{Outcome, Reply, Result};
use crate::sys::fs::{self, Stat};
use crate::sys::procfs::Summary;
use crate::sys::registers::Syscall;

/// `/dev/tty`, which means the opener's controlling terminal.
const CONTROLLING: u64 = libc::makedev(5, 0);
/// `/dev/ptmx`, which makes a new pty.
const MULTIPLEXER: u64 = libc::makedev(5, 2);
const PTY_MAJOR: u32 = 136;
/// `/dev/null`, `/dev/urandom` and their kin.
const MEMORY_MAJOR: u32 = 1;

fn device_of(file: &Resolved) -> Option<&Stat> {
    file.stat
        .as_ref()
        .filter(|stat| stat.is(libc::S_IFCHR) && libc::major(stat.special) != MEMORY_MAJOR)
}

/// Opening a serial line, for one, waits for its carrier.
pub fn may_block(stat: &Stat) -> bool {
    stat.is(libc::S_IFCHR)
        && ![MEMORY_MAJOR, PTY_MAJOR].contains(&libc::major(stat.special))
        && stat.special != MULTIPLEXER
}

/// A pty that the run made or was given, or the caller's controlling terminal.
pub fn is_own(call: &Call, file: &Resolved) -> bool {
    let Some(device) = device_of(file) else {
        return false;
    };
    device.special == MULTIPLEXER
        || call.terminals.is_own(device)
        || device.special != 0
            && Summary::of(call.caller.tid).is_ok_and(|caller| caller.terminal == device.special)
}

/// Through guard's terminal the agent could forge a question, or read the answer.
pub fn check_not_guards(call: &Call, file: &Resolved, writes: bool) -> Result<()> {
    if !device_of(file).is_some_and(|device| {
        device.special != 0 && call.terminals.guards().contains(&device.special)
    }) {
        return Ok(());
    }
    let request = if writes {
        Request::Edit(Edit::new(Op::Write, file.file()))
    } else {
        Request::Read(file.file())
    };
    Err(call.refuse(
        &request,
        "guard.terminal",
        "it is the terminal that guard asks on",
    ))
}

pub fn is_controlling_alias(file: &Resolved) -> bool {
    device_of(file).is_some_and(|device| device.special == CONTROLLING)
}

/// Opens the caller's controlling terminal, and not guard's.
pub fn open_controlling(call: &Call, alias: &Resolved, flags: i32) -> Result<OwnedFd> {
    let device = Summary::of(call.caller.tid)?.terminal;
    let flags = flags & !libc::O_NOFOLLOW;
    if let Some(own) = call.terminals.open_own(device, flags) {
        return Ok(own?);
    }
    if device != 0 && device == call.terminals.guards()[0] {
        return alias.open(flags);
    }
    if libc::major(device) != PTY_MAJOR {
        return Err(Errno::ENXIO.into());
    }
    call.caller.with_rights(|| {
        fs::open(
            AT_FDCWD,
            &*format!("/dev/pts/{}", libc::minor(device)),
            flags,
            0,
            0,
        )
    })
}

/// Gives the caller a device that guard has opened, with the effects that its own open would have had.
pub fn hand_over(call: &Call, fd: OwnedFd, device: &Stat, flags: i32) -> Outcome {
    let close_on_exec = flags & libc::O_CLOEXEC != 0;
    if device.special == MULTIPLEXER {
        call.terminals.adopt(fs::slave_of(fd.as_fd())?);
    }
    // A session leader without a terminal gains the first one that it opens for reading.
    let may_control = libc::major(device.special) == PTY_MAJOR
        && flags & libc::O_NOCTTY == 0
        && flags & libc::O_ACCMODE != libc::O_WRONLY;
    if may_control
        && Summary::of(call.caller.tid)
            .is_ok_and(|caller| caller.terminal == 0 && caller.session == call.caller.process())
    {
        let installed = call.pending.install(fd, close_on_exec)?;
        let take_control = Syscall::new(libc::SYS_ioctl, &[installed as u64, libc::TIOCSCTTY as _]);
        // It fails if the terminal is another session's, and so would the open have left it alone.
        call.pending
            .answer_then(installed.into(), move |thread| {
                thread.call(take_control, |_, _| {})
            })
            .or_log();
        return Ok(Reply::Sent);
    }
    Ok(Reply::Descriptor { fd, close_on_exec })
}
