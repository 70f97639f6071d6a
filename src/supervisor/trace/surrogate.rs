//! Has a copy or a draft pass for its file in the calls that follow the open.
//!
//! `cp`, `install` and vim compare an `fstat` with a `stat` of the name, and give up if the inode
//! differs. Claude Code asks `/proc` for the descriptor's path. Editors note a file's time straight
//! after closing it. Trapping all those calls would slow every program down, so the tracer steps
//! through the program's next syscalls, and corrects what the kernel says.

use std::ffi::OsString;
use std::mem::offset_of;
use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use crate::debug::OrLog;
use crate::sys::fs::{self, Stat};
use crate::sys::ids::Tid;
use crate::sys::registers::Syscall;
use crate::sys::{memory, procfs, ptrace};

/// A program that checks its file does so at once, and an editor writes a small file in few calls.
const MOST_CALLS_OF_THREAD: i32 = 32;
const MOST_CALLS_OF_PROCESS: i32 = 4000;
/// Trapped calls that may come before the last of those that are corrected.
const PASSED_THROUGH: [i64; 5] = [
    libc::SYS_openat,
    libc::SYS_fchmod,
    libc::SYS_fchown,
    libc::SYS_fsetxattr,
    libc::SYS_utimensat,
];
#[cfg(target_arch = "x86_64")]
const READLINK: i64 = libc::SYS_readlink;
/// Only `readlinkat` exists here.
#[cfg(not(target_arch = "x86_64"))]
const READLINK: i64 = i64::MAX;

/// The file that a program has named, and not been given.
pub struct Original {
    pub path: PathBuf,
    /// `None` if it is new.
    pub stat: Option<Stat>,
    pub has_draft: bool,
    /// The program may hand the descriptor from thread to thread, as Node and Bun do.
    pub is_for_all_threads: bool,
}

/// What a descriptor has open in the place of its [`Original`].
pub struct Surrogate {
    pub original: Original,
    inode: u64,
    name: OsString,
    fd: RawFd,
    /// Whether a thread may be stepped through a trapped call. Before Linux 5.19, guard needs the
    /// stops around one for itself.
    passes_traps: bool,
    calls_left: AtomicI32,
}

impl Surrogate {
    /// The program knows `opened` as `fd`.
    pub fn new(
        original: Original,
        opened: impl AsFd,
        fd: RawFd,
        passes_traps: bool,
    ) -> nix::Result<Self> {
        let calls = match original.is_for_all_threads {
            true => MOST_CALLS_OF_PROCESS,
            false => MOST_CALLS_OF_THREAD,
        };
        Ok(Self {
            original,
            inode: fs::stat(&opened)?.inode,
            name: procfs::name_of(&opened)?,
            fd,
            passes_traps,
            calls_left: calls.into(),
        })
    }

    /// The thread has made `call` with success. The descriptor's number may be another file's by now.
    fn correct(&self, tid: Tid, call: &Syscall, result: i64) -> nix::Result<()> {
        let [first, second, third, fourth, fifth, _] = call.args;
        match call.number {
            READLINK => self.correct_link(tid, first, (second, third), result),
            libc::SYS_readlinkat => self.correct_link(tid, second, (third, fourth), result),
            _ if first as RawFd != self.fd => Ok(()),
            libc::SYS_fstat => self.correct_stat(tid, second),
            libc::SYS_newfstatat => self.correct_stat(tid, third),
            libc::SYS_statx => self.correct_statx(tid, fifth),
            _ => Ok(()),
        }
    }

    fn correct_stat(&self, tid: Tid, at: u64) -> nix::Result<()> {
        let inode = at + offset_of!(libc::stat, st_ino) as u64;
        let Some(file) = self.original_if_at(tid, inode) else {
            return Ok(());
        };
        let links = libc::nlink_t::from(file.links);
        memory::write(tid, inode, &file.inode.to_ne_bytes())?;
        write_field(
            tid,
            at,
            offset_of!(libc::stat, st_dev),
            &file.device.to_ne_bytes(),
        )?;
        write_field(
            tid,
            at,
            offset_of!(libc::stat, st_nlink),
            &links.to_ne_bytes(),
        )
    }

    fn correct_statx(&self, tid: Tid, at: u64) -> nix::Result<()> {
        let inode = at + offset_of!(libc::statx, stx_ino) as u64;
        let Some(file) = self.original_if_at(tid, inode) else {
            return Ok(());
        };
        let device = [libc::major(file.device), libc::minor(file.device)].map(u32::to_ne_bytes);
        memory::write(tid, inode, &file.inode.to_ne_bytes())?;
        write_field(
            tid,
            at,
            offset_of!(libc::statx, stx_dev_major),
            device.as_flattened(),
        )?;
        write_field(
            tid,
            at,
            offset_of!(libc::statx, stx_nlink),
            &file.links.to_ne_bytes(),
        )
    }

    /// The original, if the thread has the surrogate's inode number at `address`.
    fn original_if_at(&self, tid: Tid, address: u64) -> Option<Stat> {
        let is_own = holds(tid, address, &self.inode.to_ne_bytes());
        self.original.stat.filter(|_| is_own)
    }

    fn correct_link(
        &self,
        tid: Tid,
        link: u64,
        (at, room): (u64, u64),
        length: i64,
    ) -> nix::Result<()> {
        let name = self.name.as_encoded_bytes();
        let is_own_link = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"]
            .iter()
            .any(|directory| holds(tid, link, format!("{directory}/{}\0", self.fd).as_bytes()));
        if length != name.len() as i64 || !is_own_link || !holds(tid, at, name) {
            return Ok(());
        }
        let path = self.original.path.as_os_str().as_encoded_bytes();
        let path = &path[..path.len().min(room as u32 as usize)];
        memory::write(tid, at, path)?;
        let registers = ptrace::registers(tid)?;
        ptrace::set_registers(tid, registers.with_result(tid, path.len() as i64))
    }
}

fn holds(tid: Tid, address: u64, expected: &[u8]) -> bool {
    let mut found = vec![0; expected.len()];
    memory::read(tid, address, &mut found).is_ok() && found == expected
}

fn write_field(tid: Tid, at: u64, offset: usize, bytes: &[u8]) -> nix::Result<()> {
    memory::write(tid, at + offset as u64, bytes)
}

/// The surrogates for which one thread stops at each syscall.
#[derive(Default)]
pub struct Followed {
    pub surrogates: Vec<Arc<Surrogate>>,
    /// The call that the thread is in.
    entered: Option<Syscall>,
}

impl Followed {
    pub fn is_active(&self) -> bool {
        !self.surrogates.is_empty()
    }

    /// The thread enters or leaves a syscall. Says whether it has just closed a draft, which must be
    /// settled before it goes on.
    pub fn at_syscall(&mut self, tid: Tid, traps: &dyn Fn(&Syscall) -> bool) -> bool {
        let Some(call) = ptrace::entering(tid).ok().flatten() else {
            return self
                .entered
                .take()
                .is_some_and(|call| self.at_exit(tid, &call));
        };
        let is_trapped = traps(&call);
        self.surrogates.retain(|surrogate| {
            let may_pass = surrogate.passes_traps && PASSED_THROUGH.contains(&call.number);
            surrogate.calls_left.fetch_sub(1, SeqCst) > 0 && (may_pass || !is_trapped)
        });
        self.entered = self.is_active().then_some(call);
        false
    }

    fn at_exit(&mut self, tid: Tid, call: &Syscall) -> bool {
        let Ok(result @ 0..) = ptrace::registers(tid).map(|registers| registers.result()) else {
            return false;
        };
        let mut has_closed_draft = false;
        self.surrogates.retain(|surrogate| {
            surrogate.correct(tid, call, result).or_log();
            let is_closed = call.number == libc::SYS_close && call.args[0] as RawFd == surrogate.fd;
            if is_closed {
                surrogate.calls_left.store(0, SeqCst);
                has_closed_draft |= surrogate.original.has_draft && surrogate.passes_traps;
            }
            !is_closed
        });
        has_closed_draft
    }
}
