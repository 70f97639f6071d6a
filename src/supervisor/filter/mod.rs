//! Turns the table of syscalls into a seccomp program.

pub mod bpf;
pub mod table;

use std::collections::BTreeMap;

use nix::errno::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use syscalls::Sysno;

use self::bpf::{JUMP, RETURN, branch, load, statement, tighten};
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
        Self {
            name,
            treatment: Treatment::Trap(handler),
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

/// The handler of each trapped syscall, by number.
pub struct Handlers(Vec<Option<Handler>>);

impl Handlers {
    pub fn of(&self, number: i32) -> Option<Handler> {
        *self.0.get(number as usize)?
    }
}

/// Offsets in `struct seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") {
    0xc000_003e
} else {
    0xc000_00b7
};
const ABSENT: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// Most syscalls get their action from a binary search on their number. The kernel runs a new filter for every number
/// to learn which it always allows, so a plain list would slow each start down.
pub fn compile(rows: Vec<Row>) -> anyhow::Result<(BpfProgram, Handlers)> {
    let mut handlers = Handlers(vec![None; HIGHEST_REVIEWED as usize + 1]);
    // `None` where the arguments decide. The last entry stands for all higher numbers, and x32's are among them.
    let mut actions = vec![Some(libc::SECCOMP_RET_ALLOW); handlers.0.len()];
    actions.push(Some(ABSENT));
    let mut rules = Rules::new();
    for row in rows {
        let Ok(number) = row.name.parse::<Sysno>().map(|call| call.id() as usize) else {
            continue;
        };
        let action = match row.treatment {
            Treatment::Pass => continue,
            Treatment::Answer(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Treatment::Trap(handler) => {
                anyhow::ensure!(
                    handlers.0[number].replace(handler).is_none(),
                    "{} is trapped twice",
                    row.name
                );
                libc::SECCOMP_RET_USER_NOTIF
            }
        };
        let is_only_row = actions[number] == Some(libc::SECCOMP_RET_ALLOW);
        actions[number] = (is_only_row && row.cases.is_empty()).then_some(action);
        let cases = rules
            .entry(action)
            .or_default()
            .entry(number as i64)
            .or_default();
        for case in row.cases {
            cases.push(SeccompRule::new(
                case.into_iter()
                    .map(Test::condition)
                    .collect::<Result<_, _>>()?,
            )?);
        }
    }
    rules
        .values_mut()
        .for_each(|calls| calls.retain(|&number, _| actions[number as usize].is_none()));

    let mut ranges: Vec<Range> = (0..).zip(actions).collect();
    ranges.dedup_by_key(|&mut (_, action)| action);
    let check_architecture = [
        load(ARCHITECTURE_AT),
        branch(libc::BPF_JEQ, ARCHITECTURE, 1),
        statement(RETURN, ABSENT),
    ];
    let program = [
        &check_architecture[..],
        &[load(NUMBER_AT)],
        &search(&ranges, 0)?,
        &by_arguments(rules)?,
    ]
    .concat();
    Ok((tighten(&program), handlers))
}

/// The first of some consecutive syscall numbers, and their action.
type Range = (u32, Option<u32>);
/// By action and syscall number. Answers sort before the trap.
type Rules = BTreeMap<u32, BTreeMap<i64, Vec<SeccompRule>>>;

/// A range without an action jumps over the `following` instructions.
fn search(ranges: &[Range], following: usize) -> anyhow::Result<BpfProgram> {
    if let [(_, action)] = ranges {
        return Ok(vec![
            action.map_or(statement(JUMP, following as u32), |action| {
                statement(RETURN, action)
            }),
        ]);
    }
    let (lower, upper) = ranges.split_at(ranges.len() / 2);
    let above = search(upper, following)?;
    let below = search(lower, following + above.len())?;
    Ok([
        vec![branch(libc::BPF_JGE, upper[0].0, below.len().try_into()?)],
        below,
        above,
    ]
    .concat())
}

/// seccompiler builds a program for one action, so guard chains one for each.
fn by_arguments(rules: Rules) -> anyhow::Result<BpfProgram> {
    let (mut program, architecture) = (Vec::new(), std::env::consts::ARCH.try_into()?);
    for (action, calls) in rules.into_iter().filter(|(_, calls)| !calls.is_empty()) {
        let part = BpfProgram::try_from(SeccompFilter::new(
            calls,
            SeccompAction::Allow,
            SeccompAction::Log,
            architecture,
        )?)?;
        let length = part.len();
        program.extend(part.into_iter().enumerate().map(|(index, instruction)| {
            match (instruction.code, instruction.k) {
                (RETURN, libc::SECCOMP_RET_LOG) => statement(RETURN, action),
                (RETURN, libc::SECCOMP_RET_ALLOW) => statement(JUMP, (length - index - 1) as u32),
                _ => instruction,
            }
        }));
    }
    program.push(statement(RETURN, libc::SECCOMP_RET_ALLOW));
    Ok(program)
}
