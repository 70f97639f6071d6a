//! Has a copy or a draft pass for its file in the calls that follow the open.
//!
//! `cp`, `install` and vim compare an `fstat` with a `stat` of the name, and give up if the inode
//! differs. Editors note a file's time straight after closing it. Trapping every `fstat` and `close`
//! would slow all programs down, so the tracer steps through the next few syscalls of this one thread.

use std::mem::offset_of;

use crate::debug::OrLog;
use crate::sys::fs::Stat;
use crate::sys::ids::Tid;
use crate::sys::registers::Syscall;
use crate::sys::{memory, ptrace};

/// A reader that checks its file does so at once, and an editor writes a small file in few calls.
const MOST_CALLS_OF_READER: u32 = 8;
const MOST_CALLS_OF_WRITER: u32 = 32;
/// Trapped calls that editors make on a file before they close it.
const ON_ATTRIBUTES: [i64; 4] = [
    libc::SYS_fchmod,
    libc::SYS_fchown,
    libc::SYS_fsetxattr,
    libc::SYS_utimensat,
];

/// What a descriptor has open in the place of the file that the program named.
#[derive(Clone, Copy)]
pub enum Surrogate {
    Copy(Stat),
    /// With the file, unless that is new.
    Draft(Option<Stat>),
}

/// What the tracer is to do after a stop at a syscall.
#[derive(PartialEq, Eq)]
pub enum Then {
    Step,
    LetRun,
    /// The thread has closed a draft, which must be settled before it goes on.
    Settle,
}

pub struct Followed {
    fd: i32,
    surrogate: Surrogate,
    /// Whether the thread may be stepped through a trapped call. Before Linux 5.19, guard needs the
    /// stops around one for itself.
    passes_traps: bool,
    calls_left: u32,
    /// The call that the thread is in.
    entered: Option<Syscall>,
}

impl Followed {
    pub fn new(fd: i32, surrogate: Surrogate, passes_traps: bool) -> Self {
        Self {
            fd,
            surrogate,
            passes_traps,
            calls_left: match surrogate {
                Surrogate::Copy(_) => MOST_CALLS_OF_READER,
                Surrogate::Draft(_) => MOST_CALLS_OF_WRITER,
            },
            entered: None,
        }
    }

    /// The thread enters or leaves a syscall.
    pub fn at_syscall(&mut self, tid: Tid, traps: &dyn Fn(&Syscall) -> bool) -> Then {
        match ptrace::entering(tid) {
            Ok(Some(call)) => self.at_entry(call, traps(&call)),
            Ok(None) => self.at_exit(tid),
            Err(_) => Then::LetRun,
        }
    }

    fn at_entry(&mut self, call: Syscall, is_trapped: bool) -> Then {
        let is_about_fd = call.args[0] as i32 == self.fd;
        let may_pass = self.passes_traps && is_about_fd && ON_ATTRIBUTES.contains(&call.number);
        if self.calls_left == 0 || is_trapped && !may_pass {
            return Then::LetRun;
        }
        self.calls_left -= 1;
        self.entered = is_about_fd.then_some(call);
        Then::Step
    }

    fn at_exit(&mut self, tid: Tid) -> Then {
        let has_succeeded = |_: &_| ptrace::registers(tid).is_ok_and(|it| it.result() == 0);
        let Some(call) = self.entered.take().filter(has_succeeded) else {
            return Then::Step;
        };
        match (call.number, self.surrogate) {
            (libc::SYS_close, Surrogate::Draft(_)) if self.passes_traps => return Then::Settle,
            (libc::SYS_close, _) => return Then::LetRun,
            (_, Surrogate::Copy(file) | Surrogate::Draft(Some(file))) => {
                correct_stat(tid, &call, &file).or_log();
            }
            (_, Surrogate::Draft(None)) => {}
        }
        Then::Step
    }
}

/// If `call` has described a descriptor, gives that the identity of `file`.
fn correct_stat(tid: Tid, call: &Syscall, file: &Stat) -> nix::Result<()> {
    match call.number {
        libc::SYS_fstat => write_stat(tid, call.args[1], file),
        libc::SYS_newfstatat if names_no_path(tid, call) => write_stat(tid, call.args[2], file),
        libc::SYS_statx if names_no_path(tid, call) => write_statx(tid, call.args[4], file),
        _ => Ok(()),
    }
}

fn names_no_path(tid: Tid, call: &Syscall) -> bool {
    let mut first = [1];
    call.args[1] == 0 || memory::read(tid, call.args[1], &mut first).is_ok() && first == [0]
}

fn write_stat(tid: Tid, at: u64, file: &Stat) -> nix::Result<()> {
    let links = libc::nlink_t::from(file.links);
    let fields: [(_, &[u8]); _] = [
        (offset_of!(libc::stat, st_dev), &file.device.to_ne_bytes()),
        (offset_of!(libc::stat, st_ino), &file.inode.to_ne_bytes()),
        (offset_of!(libc::stat, st_nlink), &links.to_ne_bytes()),
    ];
    write_fields(tid, at, &fields)
}

fn write_statx(tid: Tid, at: u64, file: &Stat) -> nix::Result<()> {
    let device = [libc::major(file.device), libc::minor(file.device)].map(u32::to_ne_bytes);
    let fields: [(_, &[u8]); _] = [
        (
            offset_of!(libc::statx, stx_dev_major),
            device.as_flattened(),
        ),
        (offset_of!(libc::statx, stx_ino), &file.inode.to_ne_bytes()),
        (
            offset_of!(libc::statx, stx_nlink),
            &file.links.to_ne_bytes(),
        ),
    ];
    write_fields(tid, at, &fields)
}

fn write_fields(tid: Tid, at: u64, fields: &[(usize, &[u8])]) -> nix::Result<()> {
    let mut fields = fields.iter();
    fields.try_for_each(|(offset, bytes)| memory::write(tid, at + *offset as u64, bytes))
}
