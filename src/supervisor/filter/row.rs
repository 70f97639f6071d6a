//! How the table says what happens to a syscall.

use nix::errno::Errno;
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition};
use syscalls::Sysno;

use crate::supervisor::call::Call;
use crate::supervisor::net::SocketCall;
use crate::supervisor::serve::Outcome;
use crate::sys::registers::Syscall;

pub type Handler = fn(&Call) -> Outcome;

/// The handler of a trapped call. That of a socket call also gets the run's network.
#[derive(Clone, Copy, Debug)]
pub enum Trap {
    Plain(Handler),
    Socket(fn(&SocketCall) -> Outcome),
}

/// The highest syscall number that the table has been checked against. Later ones get `ENOSYS`.
pub const HIGHEST_REVIEWED: u32 = 469;

/// A test of one argument.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    /// An `int` has this value.
    Is(u8, u32),
    IsNot(u8, u32),
    /// An `int` has these bits under this mask.
    Masked(u8, u32, u32),
    /// All 64 bits are 0.
    Null(u8),
    /// A pointer is set.
    NotNull(u8),
}

impl Test {
    pub const fn has(argument: u8, bits: i32) -> Self {
        Self::Masked(argument, bits as u32, bits as u32)
    }

    pub const fn lacks(argument: u8, bits: i32) -> Self {
        Self::Masked(argument, bits as u32, 0)
    }

    fn holds(self, args: &[u64; 6]) -> bool {
        let int = |argument: u8| args[usize::from(argument)] as u32;
        match self {
            Self::Is(argument, value) => int(argument) == value,
            Self::IsNot(argument, value) => int(argument) != value,
            Self::Masked(argument, mask, value) => int(argument) & mask == value,
            Self::Null(argument) => args[usize::from(argument)] == 0,
            Self::NotNull(argument) => args[usize::from(argument)] != 0,
        }
    }

    pub fn condition(self) -> Result<SeccompCondition, seccompiler::BackendError> {
        use SeccompCmpArgLen::{Dword, Qword};
        match self {
            Self::Is(argument, value) => {
                SeccompCondition::new(argument, Dword, SeccompCmpOp::Eq, value.into())
            }
            Self::IsNot(argument, value) => {
                SeccompCondition::new(argument, Dword, SeccompCmpOp::Ne, value.into())
            }
            Self::Masked(argument, mask, value) => SeccompCondition::new(
                argument,
                Dword,
                SeccompCmpOp::MaskedEq(mask.into()),
                value.into(),
            ),
            Self::Null(argument) => SeccompCondition::new(argument, Qword, SeccompCmpOp::Eq, 0),
            Self::NotNull(argument) => SeccompCondition::new(argument, Qword, SeccompCmpOp::Ne, 0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Treatment {
    /// Guard gets the call.
    Trap(Trap),
    /// The kernel answers with this errno at once; 0 is a success that did nothing.
    Answer(i32),
    /// The kernel carries it out, since the backstop or the policy makes a trap needless here.
    Pass,
}

/// How one syscall is treated. A syscall may have several rows: an answer goes before a trap.
#[derive(Clone, Debug)]
pub struct Row {
    /// Rows for calls that this architecture lacks are left out.
    pub name: &'static str,
    pub treatment: Treatment,
    /// The row applies if all tests of any case hold, or always if there is no case.
    pub cases: Vec<Vec<Test>>,
}

impl Row {
    pub fn trap(name: &'static str, handler: Handler) -> Self {
        Self {
            name,
            treatment: Treatment::Trap(Trap::Plain(handler)),
            cases: Vec::new(),
        }
    }

    pub fn trap_socket(name: &'static str, handler: fn(&SocketCall) -> Outcome) -> Self {
        Self {
            name,
            treatment: Treatment::Trap(Trap::Socket(handler)),
            cases: Vec::new(),
        }
    }

    pub fn refuse(name: &'static str, errno: Errno) -> Self {
        Self {
            name,
            treatment: Treatment::Answer(errno as i32),
            cases: Vec::new(),
        }
    }

    pub fn ignore(name: &'static str) -> Self {
        Self {
            name,
            treatment: Treatment::Answer(0),
            cases: Vec::new(),
        }
    }

    /// Adds a case in which the row applies.
    pub fn when(mut self, tests: impl Into<Vec<Test>>) -> Self {
        self.cases.push(tests.into());
        self
    }

    /// Adds a case for each of these values of an argument.
    pub fn when_any(self, argument: u8, values: impl IntoIterator<Item = u32>) -> Self {
        values
            .into_iter()
            .fold(self, |row, value| row.when([Test::Is(argument, value)]))
    }

    /// Whether this row has guard get `call`.
    pub fn traps(&self, call: &Syscall) -> bool {
        let holds = |case: &Vec<Test>| case.iter().all(|test| test.holds(&call.args));
        matches!(self.treatment, Treatment::Trap(_))
            && Sysno::new(call.number as usize).is_some_and(|known| known.name() == self.name)
            && (self.cases.is_empty() || self.cases.iter().any(holds))
    }

    pub fn only_if(self, needed: bool) -> Self {
        if needed {
            self
        } else {
            Self {
                treatment: Treatment::Pass,
                ..self
            }
        }
    }
}
