//! Has a copy or a draft pass for its file in the `fstat` that follows the open.
//!
//! `cp`, `install` and vim compare that with a `stat` of the name, and give up if the inode differs.
//! Trapping every `fstat` would slow all programs down. So the tracer steps through the next few
//! syscalls of this one thread, and corrects what the kernel has written.

use std::mem::offset_of;

use crate::debug::OrLog;
use crate::sys::fs::Stat;
use crate::sys::ids::Tid;
use crate::sys::registers::Syscall;
use crate::sys::{memory, ptrace};

/// A program that checks its file does so at once.
const MOST_CALLS: u32 = 8;

pub struct ShownAs {
    fd: i32,
    file: Stat,
    calls_left: u32,
    /// The call that the thread is in.
    entered: Option<Syscall>,
}

impl ShownAs {
    pub fn new(fd: i32, file: Stat) -> Self {
        Self {
            fd,
            file,
            calls_left: MOST_CALLS,
            entered: None,
        }
    }

    /// The thread enters or leaves a syscall. Says whether to go on stepping. That ends before a
    /// call that guard traps, whose handler expects no further stop.
    pub fn at_syscall(&mut self, tid: Tid, traps: &dyn Fn(&Syscall) -> bool) -> bool {
        match ptrace::entering(tid) {
            Ok(Some(call)) => {
                self.entered = Some(call);
                self.calls_left -= 1;
                !traps(&call) && !(self.is_about_fd(&call) && call.number == libc::SYS_close)
            }
            Ok(None) => {
                let has_succeeded = ptrace::registers(tid).is_ok_and(|it| it.result() == 0);
                if let Some(call) = self.entered.take().filter(|_| has_succeeded) {
                    self.correct(tid, &call).or_log();
                }
                self.calls_left > 0
            }
            Err(_) => false,
        }
    }

    fn is_about_fd(&self, call: &Syscall) -> bool {
        call.args[0] as i32 == self.fd
    }

    fn correct(&self, tid: Tid, call: &Syscall) -> nix::Result<()> {
        let Stat { device, inode, .. } = self.file;
        let write =
            |at: u64, offset: usize, bytes: &[u8]| memory::write(tid, at + offset as u64, bytes);
        match call.number {
            _ if !self.is_about_fd(call) => Ok(()),
            libc::SYS_newfstatat | libc::SYS_statx if !names_no_path(tid, call) => Ok(()),
            libc::SYS_fstat | libc::SYS_newfstatat => {
                let at = call.args[if call.number == libc::SYS_fstat { 1 } else { 2 }];
                let links = libc::nlink_t::from(self.file.links);
                write(at, offset_of!(libc::stat, st_dev), &device.to_ne_bytes())?;
                write(at, offset_of!(libc::stat, st_ino), &inode.to_ne_bytes())?;
                write(at, offset_of!(libc::stat, st_nlink), &links.to_ne_bytes())
            }
            libc::SYS_statx => {
                let at = call.args[4];
                let device = [libc::major(device), libc::minor(device)].map(u32::to_ne_bytes);
                write(
                    at,
                    offset_of!(libc::statx, stx_dev_major),
                    device.as_flattened(),
                )?;
                write(at, offset_of!(libc::statx, stx_ino), &inode.to_ne_bytes())?;
                write(
                    at,
                    offset_of!(libc::statx, stx_nlink),
                    &self.file.links.to_ne_bytes(),
                )
            }
            _ => Ok(()),
        }
    }
}

fn names_no_path(tid: Tid, call: &Syscall) -> bool {
    let mut first = [1];
    call.args[1] == 0 || memory::read(tid, call.args[1], &mut first).is_ok() && first == [0]
}
