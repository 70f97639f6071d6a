//! Turns the table of syscalls into a seccomp program.

use std::collections::BTreeMap;

use nix::errno::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use syscalls::Sysno;

use super::call::{Call, Outcome};

pub type Handler = fn(&Call) -> Outcome;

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

    fn condition(self) -> Result<SeccompCondition, seccompiler::BackendError> {
        use SeccompCmpArgLen::{Dword, Qword};
        match self {
            Self::Is(argument, value) => SeccompCondition::new(argument, Dword, SeccompCmpOp::Eq, value.into()),
            Self::IsNot(argument, value) => SeccompCondition::new(argument, Dword, SeccompCmpOp::Ne, value.into()),
            Self::Masked(argument, mask, value) => {
                SeccompCondition::new(argument, Dword, SeccompCmpOp::MaskedEq(mask.into()), value.into())
            }
            Self::NotNull(argument) => SeccompCondition::new(argument, Qword, SeccompCmpOp::Ne, 0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Treatment {
    /// Guard gets the call.
    Trap(Handler),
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
    cases: Vec<Vec<Test>>,
}

impl Row {
    pub fn trap(name: &'static str, handler: Handler) -> Self {
        Self { name, treatment: Treatment::Trap(handler), cases: Vec::new() }
    }

    pub fn refuse(name: &'static str, errno: Errno) -> Self {
        Self { name, treatment: Treatment::Answer(errno as i32), cases: Vec::new() }
    }

    pub fn ignore(name: &'static str) -> Self {
        Self { name, treatment: Treatment::Answer(0), cases: Vec::new() }
    }

    /// Adds a case in which the row applies.
    pub fn when(mut self, tests: impl Into<Vec<Test>>) -> Self {
        self.cases.push(tests.into());
        self
    }

    /// Adds a case for each of these values of an argument.
    pub fn when_any(self, argument: u8, values: impl IntoIterator<Item = u32>) -> Self {
        values.into_iter().fold(self, |row, value| row.when([Test::Is(argument, value)]))
    }

    pub fn only_if(self, needed: bool) -> Self {
        if needed { self } else { Self { treatment: Treatment::Pass, ..self } }
    }
}

/// The handler of each trapped syscall, by number.
pub struct Handlers(Vec<Option<Handler>>);

impl Handlers {
    pub fn of(&self, number: i32) -> Option<Handler> {
        *self.0.get(number as usize)?
    }
}

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;

fn statement(code: u16, k: u32) -> sock_filter {
    sock_filter { code, jt: 0, jf: 0, k }
}

/// seccompiler builds a program for one action. Guard chains one for each, the answers first.
pub fn compile(rows: Vec<Row>) -> anyhow::Result<(BpfProgram, Handlers)> {
    let mut handlers = Handlers(vec![None; HIGHEST_REVIEWED as usize + 1]);
    let mut by_action: BTreeMap<u32, BTreeMap<i64, Vec<SeccompRule>>> = BTreeMap::new();
    for row in rows {
        let Ok(number) = row.name.parse::<Sysno>().map(|call| call.id()) else { continue };
        let action = match row.treatment {
            Treatment::Pass => continue,
            Treatment::Answer(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Treatment::Trap(handler) => {
                anyhow::ensure!(
                    handlers.0[number as usize].replace(handler).is_none(),
                    "{} is trapped twice",
                    row.name
                );
                libc::SECCOMP_RET_USER_NOTIF
            }
        };
        let rules = by_action.entry(action).or_default().entry(number.into()).or_default();
        for case in row.cases {
            rules.push(SeccompRule::new(case.into_iter().map(Test::condition).collect::<Result<_, _>>()?)?);
        }
    }

    let mut program = refuse_unknown_calls();
    for (action, rules) in by_action {
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Log, std::env::consts::ARCH.try_into()?)?;
        let part = BpfProgram::try_from(filter)?;
        let length = part.len();
        program.extend(part.into_iter().enumerate().map(|(index, instruction)| {
            match (instruction.code, instruction.k) {
                (RETURN, libc::SECCOMP_RET_LOG) => statement(RETURN, action),
                (RETURN, libc::SECCOMP_RET_ALLOW) => statement(JUMP, (length - index - 1) as u32),
                // A foreign ABI.
                (RETURN, _) => statement(RETURN, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
                _ => instruction,
            }
        }));
    }
    program.push(statement(RETURN, libc::SECCOMP_RET_ALLOW));
    Ok((program, handlers))
}

/// This takes in x32's calls, whose numbers have a high bit set.
fn refuse_unknown_calls() -> BpfProgram {
    let above = (libc::BPF_JMP | libc::BPF_JGT | libc::BPF_K) as u16;
    vec![
        statement((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0),
        sock_filter { code: above, jt: 0, jf: 1, k: HIGHEST_REVIEWED },
        statement(RETURN, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
