//! Follows a script as a shell would, without running anything, and notes what it comes across.

mod braces;
mod builtins;
mod command;
mod expand;
mod flow;
mod modifiers;
mod output;
mod redirect;
mod scope;
mod wrapped;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::identity;
use super::value::{Stream, Value};
use super::wrappers::{Code, When, Wrapped, Wrapper, Wrapping};
use crate::request::{Command, Request, Stage};
use crate::workspace::{self, Workspace};
use scope::Scope;

/// How deeply statements, substitutions, scripts and wrappers may nest, all counted together.
pub const MOST_LEVELS: usize = 64;
/// How many commands and redirections of one exec are judged.
pub const MOST_PARTS: usize = 4096;
/// How many bytes may be parsed, expanded and copied for one exec, besides a few copies of its own
/// arguments.
const MOST_BYTES: usize = 4 << 20;
/// The largest script file that is read. Generated ones, such as `configure`, are far larger.
const LONGEST_FILE: u64 = 16 << 10;
/// What a word or a statement counts for, besides its text.
const OVERHEAD: usize = 16;

pub struct Walker<'a> {
    workspace: &'a Workspace,
    /// The directory of the exec.
    start: &'a Path,
    /// The stage of the commands that are found: `Check` or `Foreseen`.
    stage: Stage,
    parts: Vec<Request>,
    bytes_left: usize,
    is_past_limit: bool,
    frame: Frame,
    scope: Scope,
    /// The functions being run, and the frame in which each was called.
    calls: Vec<(Vec<u8>, Frame)>,
    /// Words that stand for an operand of `xargs` and its kin.
    marks: Vec<Vec<u8>>,
    /// What the script has written to files, under `guard check`.
    written: FxHashMap<PathBuf, Stream>,
    /// The latest command is one that is run to find something out.
    was_test: bool,
    jump: Jump,
}

/// How much of what follows an `exit`, `return` or `break` may have skipped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Jump {
    None,
    OutOfLoop,
    OutOfFunction,
    OutOfShell,
}

/// The circumstances of the statement at hand.
#[derive(Clone, Copy, Default)]
struct Frame {
    level: usize,
    /// How many conditions it runs under.
    conditions: usize,
    /// How many pipelines and background jobs it runs in.
    forks: usize,
    /// Something in the script reads its output.
    is_captured: bool,
    coverage: Coverage,
    /// No exec of its own will show it.
    is_unseen: bool,
    is_remote: bool,
}

/// Which commands are noted.
#[derive(Clone, Copy, Default, PartialEq)]
enum Coverage {
    /// Those that will evidently run with input that no exec shows. This is how a script's file is
    /// read.
    Fed,
    /// Those that will evidently run, and any with input that no exec shows.
    #[default]
    Evident,
    All,
}

impl Walker<'_> {
    /// `command`, which is a wrapper or a script, and what it runs.
    pub fn unfold(mut command: Command, workspace: &Workspace) -> Vec<Request> {
        let (start, stage) = (command.cwd.clone(), command.stage);
        let words: Vec<_> = command.argv.iter().map(Value::from).collect();
        let mut walker = Walker {
            workspace,
            start: &start,
            stage: if stage == Stage::Check {
                stage
            } else {
                Stage::Foreseen
            },
            parts: Vec::new(),
            bytes_left: MOST_BYTES + 8 * size_of_words(&words),
            is_past_limit: false,
            frame: Frame {
                coverage: if stage == Stage::Check {
                    Coverage::All
                } else {
                    Coverage::Evident
                },
                is_remote: command.remote,
                ..Frame::default()
            },
            scope: Scope::new(&start, workspace.home.as_deref()),
            calls: Vec::new(),
            marks: Vec::new(),
            written: FxHashMap::default(),
            was_test: false,
            jump: Jump::None,
        };
        let input = Stream::default();
        let interpreter = interpreter_words(&command);
        let wrapping = Wrapper::of(&command.program)
            .filter(|_| !words.is_empty())
            .map(|wrapper| wrapper.parse(&words, &input));
        let is_genuine = || {
            !command
                .executable
                .as_ref()
                .is_some_and(|file| identity::may_be_forged(file, workspace))
        };
        command.carrier = wrapping
            .as_ref()
            .is_some_and(|wrapping| wrapping.only_wraps)
            && is_genuine();
        walker.parts.push(Request::Shell(command));
        if let Some(wrapping) = wrapping {
            walker.walk_own_wrapping(wrapping, stage);
        }
        if !interpreter.is_empty() {
            walker.interpreter(&interpreter, stage);
        }
        walker.parts
    }

    /// The program of a `#!` line. The script answers for an interpreter, but not for `#!/bin/rm
    /// -r`.
    fn interpreter(&mut self, words: &[Value], stage: Stage) {
        let input = Stream::default();
        let program = identity::of_word(words[0].as_path(), self.local_path(&words[0]).as_deref());
        let wrapping = Wrapper::of(&program).map(|wrapper| wrapper.parse(words, &input));
        let command = Command {
            carrier: wrapping.is_some(),
            ..self.describe(words, program, stage)
        };
        self.parts.push(Request::Shell(command));
        if let Some(mut wrapping) = wrapping {
            // `python /usr/bin/pip` would only name the script again.
            wrapping.wrapped.retain(
                |wrapped| !matches!(wrapped, Wrapped::Module(inner) if inner[0].text == words[1].text),
            );
            wrapping.when = wrapping.when.at_most_maybe();
            self.walk_own_wrapping(wrapping, stage);
        }
    }

    /// What the exec itself wraps. Of a shell script in a file, that is only what its own execs
    /// will not show.
    fn walk_own_wrapping(&mut self, mut wrapping: Wrapping, stage: Stage) {
        let mut coverage = self.frame.coverage;
        if let [Wrapped::Script { code, .. }] = &mut wrapping.wrapped[..]
            && let Code::File(name) = code
            && let Some(text) = self.script_file(name)
        {
            (*code, coverage, wrapping.when) = (
                Code::Text(Value::literal(text)),
                Coverage::Fed,
                When::Surely,
            );
        }
        self.within(
            |frame| frame.coverage = coverage,
            |walker| walker.walk_wrapping(wrapping, &Stream::default(), stage, true),
        );
    }

    /// The text of a small script that the agent can have written.
    fn script_file(&self, name: &Value) -> Option<Vec<u8>> {
        let path = identity::real_file(&self.local_path(name)?)
            .filter(|path| identity::may_be_forged(path, self.workspace))?;
        workspace::read_regular(&path, LONGEST_FILE).ok()
    }

    /// Walks something one level further in, in a changed frame.
    fn within<T: Default>(
        &mut self,
        change: impl FnOnce(&mut Frame),
        walk: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.frame;
        change(&mut self.frame);
        self.frame.level += 1;
        let walked = if self.frame.level <= MOST_LEVELS {
            walk(self)
        } else {
            self.give_up()
        };
        self.frame = outer;
        walked
    }

    /// Takes `bytes` from what is left, and says whether the walk may go on.
    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes_left = self.bytes_left.saturating_sub(bytes + OVERHEAD);
        self.bytes_left > 0 || self.give_up()
    }

    fn note(&mut self, part: Request) {
        if self.parts.len() >= MOST_PARTS {
            self.bytes_left = 0;
            self.give_up()
        } else if self.parts.last() != Some(&part) {
            self.parts.push(part);
        }
    }

    /// What lies past a limit is left to its own exec. If there will be none, as under `guard
    /// check`, the catalogue gets to object.
    fn give_up<T: Default>(&mut self) -> T {
        let is_last_look = self.frame.is_unseen || self.stage == Stage::Check;
        if is_last_look && !std::mem::replace(&mut self.is_past_limit, true) {
            self.parts.push(self.pseudo_command("past-limits"));
        }
        T::default()
    }

    /// A command that stands for something that a script is, such as `fork-bomb`.
    fn pseudo_command(&self, name: &str) -> Request {
        Request::Shell(self.describe(&[Value::literal(name)], name.into(), self.stage))
    }

    /// Whether the statement at hand will evidently run, and in a known directory.
    fn is_evident(&self) -> bool {
        self.frame.coverage != Coverage::Fed && self.is_sure() && self.scope.directory().is_some()
    }

    fn is_sure(&self) -> bool {
        self.frame.conditions == 0 && self.jump == Jump::None
    }

    /// Whether the statement at hand counts if it has input that no exec shows.
    fn minds_input(&self) -> bool {
        self.frame.coverage != Coverage::Fed || self.is_sure()
    }

    fn is_thorough(&self) -> bool {
        self.frame.coverage == Coverage::All
    }
}

fn size_of_words(words: &[Value]) -> usize {
    words.iter().map(|word| word.size() + OVERHEAD).sum()
}

/// The words with which the kernel starts a script's interpreter.
fn interpreter_words(command: &Command) -> Vec<Value> {
    let Some(script) = command
        .invoked_as
        .clone()
        .filter(|_| !command.interpreter.is_empty())
    else {
        return Vec::new();
    };
    command
        .interpreter
        .iter()
        .chain([&script.into()])
        .chain(command.argv.iter().skip(1))
        .map(Value::from)
        .collect()
}
