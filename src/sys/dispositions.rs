//! What a thread does with each signal, as its `status` file says. A set has one bit a signal.

use super::ids::Tid;
use super::procfs::Fields;

pub const fn set_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

const IGNORED_BY_DEFAULT: u64 =
    set_of(libc::SIGCHLD) | set_of(libc::SIGCONT) | set_of(libc::SIGURG) | set_of(libc::SIGWINCH);
const STOPPING: u64 =
    set_of(libc::SIGSTOP) | set_of(libc::SIGTSTP) | set_of(libc::SIGTTIN) | set_of(libc::SIGTTOU);

pub struct Dispositions {
    pub caught: u64,
    pub ignored: u64,
    /// Pending for this thread, and not blocked.
    pub pending: u64,
    /// Pending for any thread of the process, and not blocked by this one.
    pub shared: u64,
    pub is_only_thread: bool,
    pub is_first_thread: bool,
    /// It is the first process of a PID namespace, which gets only the signals that it catches.
    pub is_init: bool,
}

impl Dispositions {
    pub fn of(tid: Tid) -> nix::Result<Self> {
        let status = Fields::status(tid)?;
        let set = |key| status.number(key, 16);
        let (caught, blocked) = (set("SigCgt")?, set("SigBlk")?);
        let is_init = status
            .list("NStgid")
            .is_ok_and(|ids| ids.last() == Some(&1));
        let by_default = if is_init {
            !set_of(libc::SIGSTOP)
        } else {
            IGNORED_BY_DEFAULT
        };
        Ok(Self {
            caught,
            ignored: set("SigIgn")? | by_default & !caught,
            pending: set("SigPnd")? & !blocked,
            shared: set("ShdPnd")? & !blocked,
            is_only_thread: status.number("Threads", 10)? == 1,
            is_first_thread: Tid::from(status.pid()?) == tid,
            is_init,
        })
    }

    /// The signals that end the process.
    pub fn fatal(&self) -> u64 {
        !(self.caught | self.ignored | STOPPING)
    }
}
