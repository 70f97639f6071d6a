//! Turns the table of syscalls into a seccomp program.

use std::collections::BTreeMap;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use syscalls::Sysno;

use super::row::{HIGHEST_REVIEWED, Row, Test, Trap, Treatment};
use crate::sys::bpf::{JUMP, RETURN, branch, load, statement};

/// The handler of each trapped syscall, by number.
pub struct Handlers(Vec<Option<Trap>>);

impl Handlers {
    pub fn of(&self, number: i64) -> Option<Trap> {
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
pub fn compile(rows: &[Row]) -> anyhow::Result<(BpfProgram, Handlers)> {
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
        for case in &row.cases {
            cases.push(SeccompRule::new(
                case.iter()
                    .copied()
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
    Ok((program, handlers))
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
