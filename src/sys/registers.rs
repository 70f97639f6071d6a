//! What the registers of a stopped thread say about the syscall that it is leaving.

use super::ids::Tid;

/// The kernel's own results for an interrupted call, which no program sees. This one becomes
/// `EINTR` if a signal handler runs that lacks `SA_RESTART`. Otherwise the call is made again.
pub const ERESTARTSYS: i64 = -512;
/// The call is always made again.
pub const ERESTARTNOINTR: i64 = -513;
/// It becomes `EINTR` if any handler runs.
pub const ERESTARTNOHAND: i64 = -514;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syscall {
    pub number: i64,
    pub args: [u64; 6],
}

impl Syscall {
    /// The remaining arguments are 0.
    pub fn new(number: i64, first: &[u64]) -> Self {
        Self {
            number,
            args: std::array::from_fn(|index| first.get(index).copied().unwrap_or(0)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Registers(pub(super) libc::user_regs_struct);

/// The kernel stops the thread first, and then acts on the result that it finds in the registers.
#[cfg(target_arch = "x86_64")]
impl Registers {
    pub const DECIDES_BEFORE_STOP: bool = false;

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    pub fn with_stack(mut self, address: u64) -> Self {
        self.0.rsp = address;
        self
    }

    /// That of the call that the thread is in.
    pub fn number(&self) -> i64 {
        self.0.orig_rax as i64
    }

    /// The call that the thread is leaving, with its result.
    pub fn returning(&self) -> Option<(Syscall, i64)> {
        let libc::user_regs_struct {
            orig_rax,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..
        } = self.0;
        let call = Syscall {
            number: orig_rax as i64,
            args: [rdi, rsi, rdx, r10, r8, r9],
        };
        (call.number >= 0).then_some((call, self.result()))
    }

    /// The call that was interrupted with [`ERESTARTSYS`].
    pub fn interrupted(&self, _: Tid) -> Option<Syscall> {
        self.returning()
            .filter(|(_, result)| *result == ERESTARTSYS)
            .map(|(call, _)| call)
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn with_result(mut self, _: Tid, result: i64) -> Self {
        self.0.rax = result as u64;
        self
    }

    /// As they were when `call` was interrupted, even if the kernel has stepped back onto it since.
    pub fn before_restart(mut self, call: Syscall) -> Self {
        if self.result() != ERESTARTSYS {
            self.0.rip += 2;
            (self.0.orig_rax, self.0.rax) = (call.number as u64, ERESTARTSYS as u64);
        }
        self
    }

    /// Steps back onto the `syscall` instruction, to make `call`.
    pub fn calling(self, _: Tid, call: Syscall) -> Self {
        let [rdi, rsi, rdx, r10, r8, r9] = call.args;
        let (rip, rax) = (self.0.rip.wrapping_sub(2), call.number as u64);
        Self(libc::user_regs_struct {
            rip,
            rax,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.0
        })
    }
}

/// The kernel puts an interrupted thread back on its `svc` instruction before it stops it. It
/// decides on `EINTR` afterwards, from a copy of the result that no tracer can reach, and only if
/// the thread is still there.
#[cfg(target_arch = "aarch64")]
impl Registers {
    pub const DECIDES_BEFORE_STOP: bool = true;

    pub fn stack(&self) -> u64 {
        self.0.sp
    }

    pub fn with_stack(mut self, address: u64) -> Self {
        self.0.sp = address;
        self
    }

    /// That of the call that the thread is in.
    pub fn number(&self) -> i64 {
        self.0.regs[8] as i64
    }

    /// Never known here: the result has taken the place of the first argument.
    pub fn returning(&self) -> Option<(Syscall, i64)> {
        None
    }

    /// The call that was interrupted, or that the thread was just about to make.
    pub fn interrupted(&self, tid: Tid) -> Option<Syscall> {
        const SVC: u32 = 0xd400_0001;
        let mut instruction = [0; 4];
        super::memory::read(tid, self.0.pc, &mut instruction).ok()?;
        (u32::from_le_bytes(instruction) == SVC)
            .then(|| Syscall::new(self.0.regs[8] as i64, &self.0.regs))
    }

    pub fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    pub fn with_result(mut self, tid: Tid, result: i64) -> Self {
        if self.interrupted(tid).is_some() {
            if result == ERESTARTNOINTR {
                return self;
            }
            self.0.pc += 4;
        }
        self.0.regs[0] = result as u64;
        self
    }

    /// A call that is about to be restarted looks like an interrupted one here.
    pub fn before_restart(self, _: Syscall) -> Self {
        self
    }

    /// Steps back onto the `svc` instruction, to make `call`.
    pub fn calling(mut self, tid: Tid, call: Syscall) -> Self {
        if self.interrupted(tid).is_none() {
            self.0.pc = self.0.pc.wrapping_sub(4);
        }
        self.0.regs[..6].copy_from_slice(&call.args);
        self.0.regs[8] = call.number as u64;
        self
    }
}
