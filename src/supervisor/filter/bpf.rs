//! Instructions of classic BPF, and a pass that shortens a program.

use seccompiler::{BpfProgram, sock_filter};

pub const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
pub const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const CLASS: u16 = 0b111;

pub const fn statement(code: u16, k: u32) -> sock_filter {
    sock_filter {
        code,
        jt: 0,
        jf: 0,
        k,
    }
}

pub fn load(offset: u32) -> sock_filter {
    statement((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, offset)
}

/// Skips `skipped` instructions if the comparison with `k` holds.
pub fn branch(comparison: u32, k: u32, skipped: u8) -> sock_filter {
    sock_filter {
        code: (libc::BPF_JMP | comparison | libc::BPF_K) as u16,
        jt: skipped,
        jf: 0,
        k,
    }
}

/// Where an instruction leads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Return(u32),
    /// By its distance from the program's end.
    Instruction(usize),
}

/// A program that is written from its end.
#[derive(Default)]
struct Backwards {
    program: BpfProgram,
    /// For some targets, the nearest instruction that does nothing but go there.
    ways: Vec<(Target, usize)>,
}

impl Backwards {
    /// Makes an instruction for `target` lie within `reach` of the next one that is written, and says where.
    fn place(&mut self, target: Target, reach: usize) -> usize {
        let (next, way) = (
            self.program.len(),
            self.ways.iter().rfind(|(known, _)| *known == target),
        );
        match (way, target) {
            (Some(&(_, at)), _) | (None, Target::Instruction(at)) if next - at - 1 <= reach => {
                return at;
            }
            (_, Target::Return(action)) => self.program.push(statement(RETURN, action)),
            (_, Target::Instruction(at)) => {
                self.program.push(statement(JUMP, (next - at - 1) as u32))
            }
        }
        self.ways.push((target, next));
        next
    }
}

/// The same program, with its branches going straight to their ends and sharing their returns. That about halves it,
/// and with it the time that the kernel takes to compile it.
pub fn tighten(program: &[sock_filter]) -> BpfProgram {
    let (mut targets, mut out) = (
        vec![Target::Return(libc::SECCOMP_RET_KILL_PROCESS); program.len()],
        Backwards::default(),
    );
    for (index, instruction) in program.iter().enumerate().rev() {
        let after = |skipped: u32| targets[index + 1 + skipped as usize];
        targets[index] = match instruction.code {
            RETURN => Target::Return(instruction.k),
            JUMP => after(instruction.k),
            code => {
                // Placing the second target of a branch can move the first one further away.
                let reach = if u32::from(code & CLASS) == libc::BPF_JMP {
                    u8::MAX - 1
                } else {
                    0
                };
                let ends = [instruction.jt, instruction.jf]
                    .map(|skip| out.place(after(skip.into()), reach.into()));
                let [jt, jf] = ends.map(|at| (out.program.len() - at - 1) as u8);
                out.program.push(sock_filter {
                    jt,
                    jf,
                    ..*instruction
                });
                Target::Instruction(out.program.len() - 1)
            }
        };
    }
    out.place(targets[0], 0);
    out.program.reverse();
    out.program
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn run(program: &[sock_filter], data: &[u32]) -> u32 {
        let (mut next, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[next];
            next += 1;
            match code {
                RETURN => return k,
                JUMP => next += k as usize,
                _ if code == load(0).code => value = data[k as usize],
                _ => next += usize::from(if value == k { jt } else { jf }),
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_tightened_program_gives_the_same_results(
            choices in prop::collection::vec((0..40u8, 0..4u32, any::<u8>(), any::<u8>()), 0..900),
            inputs in prop::collection::vec(prop::array::uniform4(0..4u32), 20),
        ) {
            let instruction = |(index, &(kind, k, far, near)): (usize, &(u8, u32, u8, u8))| {
                let within = |skipped: usize| skipped % (choices.len() - index);
                let (jt, jf) = (within(far.into()) as u8, within(usize::from(near % 3)) as u8);
                match kind {
                    0 => statement(RETURN, k + u32::from(far % 4)),
                    1..4 => statement(JUMP, within(usize::from(far) * usize::from(near % 4)) as u32),
                    4..16 => load(k),
                    _ => sock_filter { jf, ..branch(libc::BPF_JEQ, k, jt) },
                }
            };
            let program: Vec<_> = choices.iter().enumerate().map(instruction).chain([statement(RETURN, 9)]).collect();
            let tight = tighten(&program);
            for data in inputs {
                prop_assert_eq!(run(&tight, &data), run(&program, &data));
            }
        }
    }
}
