//! A command: what an exec starts, or what a script will run.

use std::ffi::OsString;
use std::path::PathBuf;

/// A program and its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Command {
    /// The arguments, from `argv[0]` on. Empty if the caller passed none.
    pub argv: Vec<OsString>,
    /// The directory that it runs in.
    pub cwd: PathBuf,
    /// The path that was passed to exec, before links were followed.
    pub invoked_as: Option<PathBuf>,
    /// The file that will run, with links resolved. Unknown for a command that was only read in a
    /// script.
    pub executable: Option<PathBuf>,
    /// For a script, the words of its `#!` line, which the kernel puts before the script's path.
    pub interpreter: Vec<OsString>,
    /// How guard came to know of it.
    pub stage: Stage,
    /// The program's identity, such as `rm` for `busybox rm`. Filled in when a request is unfolded.
    pub program: String,
    /// Positions in `argv` whose value is only known at run time; they hold the script's text.
    pub computed: Vec<usize>,
    /// What a script feeds to it.
    pub input: Input,
    /// It only carries other commands, which are judged by themselves: `sh -c`, `env`, `xargs`.
    pub carrier: bool,
    /// It runs on another machine or in a container, so its paths say nothing about local files.
    pub remote: bool,
}

/// How guard came to know of a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Stage {
    /// The program that the user gave to `guard run`.
    Launch,
    /// An exec that is waiting for its verdict.
    #[default]
    Exec,
    /// A command that a waiting exec will evidently run.
    Foreseen,
    /// A command given to `guard check`: its operands count as existing, and as older than the run.
    Check,
}

/// A command's standard input, as far as a script shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Input {
    /// Inherited, or not evident.
    #[default]
    Unknown,
    /// A heredoc, a here-string or a piped `echo`.
    Text(String),
    /// A redirected file.
    File(PathBuf),
    /// The output of these commands, earliest first: a pipeline, or a substitution that supplies
    /// code to run.
    Output(Vec<Command>),
}

impl Input {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}
