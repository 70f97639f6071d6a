//! Holding a thread with ptrace as it leaves a trapped call.

use std::marker::PhantomData;

use nix::errno::Errno;

use super::ids::{Pid, Tid};
use super::memory;
use super::process::{self, Event};

/// Where a seized thread came to rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Its exec succeeded, and the new program has not run yet.
    NewProgram,
    /// It is about to return from the call.
    Returning,
    /// It has entered or left a call that guard made it do.
    Syscall,
    /// It is about to get a signal.
    Signal(i32),
    Ended,
}

/// A thread that the calling thread traces. Dropping it lets it go.
pub struct Tracee {
    /// An exec changes this to the id of the process.
    pub tid: Tid,
    /// Guard's own child, whose status is for the main thread to collect.
    own_child: Tid,
    stop: Option<Stop>,
    /// The kernel takes requests only from the thread that seized.
    _same_thread: PhantomData<*const ()>,
}

fn request(request: impl Into<i64>, tid: Tid, address: usize, data: usize) -> nix::Result<()> {
    // SAFETY: callers pass a pointer only with a request that uses it, and for as many bytes as that takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request.into(), tid.0, address, data) })
        .map(drop)
}

/// Keeps a thread from running code of its own until the calling thread ends.
pub fn halt(tid: Tid) -> nix::Result<()> {
    request(libc::PTRACE_SEIZE, tid, 0, 0).and_then(|()| request(libc::PTRACE_INTERRUPT, tid, 0, 0))
}

impl Tracee {
    /// Seizes a thread that waits in a trapped call. Once answered, it stops before it runs any code of its own.
    pub fn seize(tid: Tid, own_child: Tid) -> nix::Result<Self> {
        let options =
            libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL | libc::PTRACE_O_TRACESYSGOOD;
        request(libc::PTRACE_SEIZE, tid, 0, options as usize)?;
        // If this fails the thread is dying, which `wait` reports.
        let _ = request(libc::PTRACE_INTERRUPT, tid, 0, 0);
        Ok(Self {
            tid,
            own_child,
            stop: None,
            _same_thread: PhantomData,
        })
    }

    pub fn wait(&mut self) -> Stop {
        let stop = loop {
            match process::peek(true) {
                Ok(Some((tid, Event::Trapped(status)))) => {
                    self.tid = tid;
                    // After an exec that changed the id, the kernel takes no request until the event was collected.
                    process::collect(tid);
                    break match (status >> 8, status & 0xff) {
                        (libc::PTRACE_EVENT_EXEC, _) => Stop::NewProgram,
                        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
                        (0, signal) => Stop::Signal(signal),
                        _ => Stop::Returning,
                    };
                }
                Ok(Some((tid, Event::Ended(_)))) if tid == self.own_child => break Stop::Ended,
                // Collecting a tracee passes its status on to its parent. With none left, the next peek fails.
                Ok(Some((tid, Event::Ended(_)))) => {
                    process::collect(tid);
                    if tid == self.tid {
                        break Stop::Ended;
                    }
                }
                Ok(None) | Err(_) => break Stop::Ended,
            }
        };
        *self.stop.insert(stop)
    }

    /// False once the thread has been killed, even if it has not ended yet.
    pub fn is_held(&self) -> bool {
        self.registers().err() != Some(Errno::ESRCH)
    }

    pub fn kill(mut self) {
        let _ = process::kill(Pid(self.tid.0), libc::SIGKILL);
        while self.wait() != Stop::Ended {}
    }

    /// Copies `bytes` to the unused part of the stack of a thread that is [`Stop::Returning`], and says where.
    pub fn push(&self, bytes: &[u8]) -> nix::Result<u64> {
        const RED_ZONE: u64 = 128;
        let address = self
            .registers()?
            .stack()
            .wrapping_sub(RED_ZONE + bytes.len() as u64);
        memory::write(self.tid, address, bytes).map(|()| address)
    }

    /// Has a thread that is [`Stop::Returning`] make one more call, which the filter must not trap.
    pub fn make_call(&mut self, number: i64, args: [u64; 4]) -> nix::Result<()> {
        let (saved, mut mask, all) = (self.registers()?, 0u64, u64::MAX);
        request(
            PTRACE_GETSIGMASK,
            self.tid,
            size_of::<u64>(),
            &raw mut mask as usize,
        )?;
        request(
            PTRACE_SETSIGMASK,
            self.tid,
            size_of::<u64>(),
            &raw const all as usize,
        )?;
        self.set_registers(saved.calling(number, args))?;
        let (mut stops, mut held_back) = (0, None);
        while stops < 2 {
            request(libc::PTRACE_SYSCALL, self.tid, 0, 0)?;
            match self.wait() {
                Stop::Syscall => stops += 1,
                Stop::Returning => {}
                Stop::Signal(libc::SIGSTOP) => held_back = Some(libc::SIGSTOP),
                // The call itself faulted, as under a filter of the program's own.
                Stop::Signal(_) => break,
                Stop::NewProgram | Stop::Ended => return Err(Errno::ESRCH),
            }
        }
        self.stop = Some(Stop::Returning);
        self.set_registers(saved)?;
        request(
            PTRACE_SETSIGMASK,
            self.tid,
            size_of::<u64>(),
            &raw const mask as usize,
        )?;
        held_back.map_or(Ok(()), |signal| process::kill(Pid(self.tid.0), signal))
    }

    fn registers(&self) -> nix::Result<Registers> {
        // SAFETY: the registers are plain numbers.
        let mut registers = unsafe { std::mem::zeroed() };
        self.transfer(libc::PTRACE_GETREGSET, &mut registers)
            .map(|()| registers)
    }

    fn set_registers(&self, mut registers: Registers) -> nix::Result<()> {
        self.transfer(libc::PTRACE_SETREGSET, &mut registers)
    }

    fn transfer(&self, direction: impl Into<i64>, registers: &mut Registers) -> nix::Result<()> {
        let mut vector = libc::iovec {
            iov_base: (&raw mut registers.0).cast(),
            iov_len: size_of::<Registers>(),
        };
        request(
            direction,
            self.tid,
            libc::NT_PRSTATUS as usize,
            &raw mut vector as usize,
        )
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let signal = match self.stop.unwrap_or_else(|| self.wait()) {
            Stop::Ended => return,
            Stop::Signal(signal) => signal,
            _ => 0,
        };
        // It fails if the thread was killed meanwhile, and then its parent waits for us to collect it.
        if request(libc::PTRACE_DETACH, self.tid, 0, signal as usize).is_err() {
            self.wait();
        }
    }
}

const PTRACE_GETSIGMASK: i32 = 0x420a;
const PTRACE_SETSIGMASK: i32 = 0x420b;

#[derive(Clone, Copy)]
struct Registers(libc::user_regs_struct);

#[cfg(target_arch = "x86_64")]
impl Registers {
    fn stack(&self) -> u64 {
        self.0.rsp
    }

    /// Steps back onto the `syscall` instruction that was just executed.
    fn calling(self, number: i64, [rdi, rsi, rdx, r10]: [u64; 4]) -> Self {
        Self(libc::user_regs_struct {
            rip: self.0.rip - 2,
            rax: number as u64,
            rdi,
            rsi,
            rdx,
            r10,
            ..self.0
        })
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    fn stack(&self) -> u64 {
        self.0.sp
    }

    /// Steps back onto the `svc` instruction that was just executed.
    fn calling(mut self, number: i64, args: [u64; 4]) -> Self {
        self.0.pc -= 4;
        self.0.regs[..4].copy_from_slice(&args);
        self.0.regs[8] = number as u64;
        self
    }
}
