//! Changes the arguments and the environment of a program that is stopped before its first
//! instruction, to give it real secrets or to take back those that it would inherit.
//!
//! The kernel has laid out the new stack, from the stack pointer up: the number of arguments,
//! pointers to the arguments, a zero, pointers to the variables, a zero, the auxiliary vector, and
//! further up the strings. `/proc/PID/cmdline` and `environ` show those strings, and a command may
//! have opened them already. So real values go to new strings, which only the pointers lead to.

use nix::sys::resource::Resource;

use crate::request::Program;
use crate::secrets::Strings;
use crate::session::Door;
use crate::sys::ids::Tid;
use crate::sys::memory::{self, PageReader};
use crate::sys::{process, ptrace};

const WORD: u64 = 8;
const STACK_ALIGNMENT: u64 = 16;

/// The start of a new program's stack.
struct Stack {
    start: u64,
    /// All words up to the end of the auxiliary vector.
    words: Vec<u64>,
    strings: Strings,
}

impl Stack {
    fn read(tid: Tid, start: u64) -> nix::Result<Self> {
        let (mut reader, mut words) = (PageReader::new(tid), Vec::new());
        let mut zeros = 0;
        while zeros < 2 {
            let word = reader.pointer(start + WORD * words.len() as u64)?;
            zeros += usize::from(word == 0 && !words.is_empty());
            words.push(word);
        }
        let pointers = words[1..].iter().filter(|pointer| **pointer != 0);
        let strings = pointers.map(|pointer| reader.string(*pointer, usize::MAX));
        let mut arguments = strings.collect::<nix::Result<Vec<_>>>()?;
        let environment = arguments.split_off(arguments.len().min(words[0] as usize));
        loop {
            let at = start + WORD * words.len() as u64;
            let (kind, value) = (reader.pointer(at)?, reader.pointer(at + WORD)?);
            words.extend([kind, value]);
            if kind == libc::AT_NULL {
                break;
            }
        }
        let strings = Strings {
            arguments,
            environment,
        };
        Ok(Self {
            start,
            words,
            strings,
        })
    }

    /// Each string of `new` that differs, with the position of its pointer among the words.
    fn changes<'a>(&self, new: &'a Strings) -> Vec<(usize, &'a [u8])> {
        let old = &self.strings;
        let arguments = (1..).zip(old.arguments.iter().zip(&new.arguments));
        let first_variable = old.arguments.len() + 2;
        let variables = (first_variable..).zip(old.environment.iter().zip(&new.environment));
        let changed = arguments
            .chain(variables)
            .filter(|(_, (old, new))| old != new);
        changed.map(|(at, (_, new))| (at, &new[..])).collect()
    }

    /// Moves the words down, and puts the changed strings above them. Returns the new start.
    fn write_below(&self, tid: Tid, new: &Strings) -> nix::Result<u64> {
        let changes = self.changes(new);
        let size: usize = changes.iter().map(|(_, text)| text.len() + 1).sum();
        let start = self.start - (size as u64).next_multiple_of(STACK_ALIGNMENT);
        let (mut words, mut strings) = (self.words.clone(), Vec::new());
        for (position, text) in changes {
            words[position] = start + WORD * words.len() as u64 + strings.len() as u64;
            strings.extend(text.iter().chain(&[0]));
        }
        let bytes = words.iter().flat_map(|word| word.to_ne_bytes());
        memory::write(tid, start, &Vec::from_iter(bytes.chain(strings))).map(|()| start)
    }
}

/// Puts stand-ins in the place of the real values that `old` has passed on. This must come before
/// the process gets its new role, while commands are still kept out of it. Any thread can do it.
pub fn take_back(tid: Tid, old: &Program) -> nix::Result<()> {
    let Some(release) = old.released.get() else {
        return Ok(());
    };
    let stack = Stack::read(tid, process::start_of_stack(tid)?)?;
    let mut strings = stack.strings.clone();
    release.take_back(&mut strings);
    let mut changes = stack.changes(&strings).into_iter();
    changes.try_for_each(|(position, text)| memory::write(tid, stack.words[position], text))
}

/// Gives the process the real values that its new role comes with. Only the tracer's thread can.
pub fn give(tid: Tid, door: &Door, old: &Program) -> nix::Result<()> {
    if !door.may_get_secrets(old) {
        return Ok(());
    }
    let mut stack = None;
    let strings = door.give_secrets(old, || {
        let read = Stack::read(tid, ptrace::registers(tid).ok()?.stack()).ok()?;
        Some(stack.insert(read).strings.clone())
    });
    let Some((stack, strings)) = stack.zip(strings) else {
        return Ok(());
    };
    // A command could crash the program, and read its memory from the core file.
    process::forbid(tid, Resource::RLIMIT_CORE)?;
    let start = stack.write_below(tid, &strings)?;
    ptrace::set_registers(tid, ptrace::registers(tid)?.with_stack(start))
}
