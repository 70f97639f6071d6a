//! Terminals: the run may use its own, and never the one that guard asks on.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use parking_lot::Mutex;

use crate::request::{Caller, Edit, Op, Request};
use crate::session::Session;
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::path::resolved::Resolved;
use crate::sys::fs::{self, Stat};
use crate::sys::procfs::{self, Summary};
use crate::sys::ptrace::Stop;

/// `/dev/tty`, which means the opener's controlling terminal.
const CONTROLLING: u64 = libc::makedev(5, 0);
/// `/dev/ptmx`, which makes a new pty.
const MULTIPLEXER: u64 = libc::makedev(5, 2);
const PTY_MAJOR: u32 = 136;
/// `/dev/null`, `/dev/urandom` and their kin.
const MEMORY_MAJOR: u32 = 1;

pub struct Terminals {
    /// The slaves of the ptys that belong to the run. One whose master was closed has no links left, and so is not
    /// mistaken for a later terminal with the same number.
    own: Mutex<Vec<(OwnedFd, Stat)>>,
    /// The device numbers of guard's controlling terminal and of its standard streams.
    guards: OnceLock<[u64; 4]>,
}

impl Terminals {
    pub fn new(session: &Session) -> Self {
        let terminals = Self {
            own: Mutex::default(),
            guards: OnceLock::new(),
        };
        if let Some(terminal) = session.approver.agent_terminal() {
            terminals.adopt(procfs::reopen(terminal.device, libc::O_PATH, 0));
        }
        terminals
    }

    fn adopt(&self, slave: nix::Result<OwnedFd>) {
        let mut own = self.own.lock();
        own.retain(|(slave, _)| is_alive(slave));
        own.extend(slave.and_then(|slave| fs::stat(&slave).map(|stat| (slave, stat))));
    }

    fn guards(&self) -> &[u64; 4] {
        self.guards.get_or_init(|| {
            let (stdin, stdout, stderr) = (std::io::stdin(), std::io::stdout(), std::io::stderr());
            let device = |fd| {
                if nix::unistd::isatty(fd) == Ok(true) {
                    fs::stat(fd).map_or(0, |stat| stat.special)
                } else {
                    0
                }
            };
            let controlling = Summary::of(std::process::id()).map_or(0, |guard| guard.terminal);
            [
                controlling,
                device(stdin.as_fd()),
                device(stdout.as_fd()),
                device(stderr.as_fd()),
            ]
        })
    }
}

fn is_alive(slave: &OwnedFd) -> bool {
    fs::stat(slave).is_ok_and(|stat| stat.links > 0)
}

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

impl Call<'_> {
    /// A pty that the run made or was given, or the caller's controlling terminal.
    pub fn is_own_terminal(&self, file: &Resolved) -> bool {
        let Some(device) = device_of(file) else {
            return false;
        };
        let is_it = |(slave, stat): &(OwnedFd, Stat)| stat.is_same_file(device) && is_alive(slave);
        device.special == MULTIPLEXER
            || self.supervisor.terminals.own.lock().iter().any(is_it)
            || device.special != 0
                && Summary::of(self.tid()).is_ok_and(|caller| caller.terminal == device.special)
    }
}

/// Through guard's terminal the agent could forge a question, or read the answer.
pub fn check_not_guards(call: &Call, file: &Resolved, writes: bool) -> nix::Result<()> {
    if !device_of(file).is_some_and(|device| {
        device.special != 0 && call.supervisor.terminals.guards().contains(&device.special)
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
pub fn open_controlling(call: &Call, alias: &Resolved, flags: i32) -> nix::Result<OwnedFd> {
    let (terminals, device) = (
        &call.supervisor.terminals,
        Summary::of(call.tid())?.terminal,
    );
    let flags = flags & !libc::O_NOFOLLOW;
    if device == 0 {
        return Err(Errno::ENXIO);
    }
    if let Some((slave, _)) = terminals
        .own
        .lock()
        .iter()
        .find(|(slave, stat)| stat.special == device && is_alive(slave))
    {
        return procfs::reopen(slave, flags, 0);
    }
    if device == terminals.guards()[0] {
        return alias.open(flags);
    }
    if libc::major(device) != PTY_MAJOR {
        return Err(Errno::ENXIO);
    }
    call.as_caller(|| {
        fs::open(
            AT_FDCWD,
            format!("/dev/pts/{}", libc::minor(device)).as_str(),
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
        call.supervisor.terminals.adopt(fs::slave_of(fd.as_fd()));
    }
    // A session leader without a terminal gains the first one that it opens for reading.
    let may_control = libc::major(device.special) == PTY_MAJOR
        && flags & libc::O_NOCTTY == 0
        && flags & libc::O_ACCMODE != libc::O_WRONLY;
    if may_control
        && Summary::of(call.tid())
            .is_ok_and(|caller| caller.terminal == 0 && caller.session == call.pid())
        && let Ok(mut tracee) = call.seize()
    {
        call.step_aside();
        if let Ok(installed) = call.answer_with(fd, close_on_exec)
            && tracee.wait() == Stop::Returning
        {
            // It fails if the terminal is another session's, and so would the open have left it alone.
            let _ = tracee.make_call(
                libc::SYS_ioctl,
                [installed as u64, libc::TIOCSCTTY as _, 0, 0],
            );
        }
        return Ok(Reply::Sent);
    }
    Ok(Reply::Descriptor { fd, close_on_exec })
}
