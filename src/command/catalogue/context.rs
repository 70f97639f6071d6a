//! What a pattern can ask about a command besides its words: who runs it, what is fed to it, what
//! its paths are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::choice::Choice;
use super::npx::has_package;
use crate::command::options::{Arguments, Word};
use crate::request::{Caller, Command, Found, Input, Stage};
use crate::workspace::{self, Workspace};

/// The part of a pattern in angle brackets.
#[derive(Debug)]
pub enum Condition {
    /// An operand is `/`, a top-level directory, a home directory, or all that is in one.
    Vital,
    /// The last operand is such a place.
    VitalTarget,
    /// Guard will not see what the command goes on to do: it is only being checked, or runs
    /// elsewhere.
    Unwatched,
    /// An operand is only known at run time.
    Computed,
    /// The code that it is given to run is only known at run time.
    ComputedCode,
    /// The operands after the first name nothing that is older than the run.
    Fresh,
    /// The first operand is a package that `npx` has already.
    Installed,
    /// An operand is a path, where it could be a branch.
    Paths,
    /// It reads the output of one of these programs.
    Fed(Choice),
    /// One of these programs starts it.
    By(Choice),
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once('=').unwrap_or((text, "")) {
            ("vital", "") => Self::Vital,
            ("vital-target", "") => Self::VitalTarget,
            ("unwatched", "") => Self::Unwatched,
            ("computed", "") => Self::Computed,
            ("computed-code", "") => Self::ComputedCode,
            ("fresh", "") => Self::Fresh,
            ("installed", "") => Self::Installed,
            ("paths", "") => Self::Paths,
            ("fed", programs) => Self::Fed(Choice::new(programs)),
            ("by", programs) => Self::By(Choice::new(programs)),
            _ => return Err(format!("unknown condition <{text}>")),
        })
    }
}

pub struct CommandContext<'a> {
    pub command: &'a Command,
    pub workspace: &'a Workspace,
    pub caller: &'a dyn Caller,
    /// Where relative operands start: the working directory, after options like `git -C`.
    pub directory: std::borrow::Cow<'a, Path>,
}

impl<'a> CommandContext<'a> {
    pub fn new(command: &'a Command, workspace: &'a Workspace, caller: &'a dyn Caller) -> Self {
        Self {
            command,
            workspace,
            caller,
            directory: command.cwd.as_path().into(),
        }
    }

    pub fn holds(&self, condition: &Condition, arguments: &Arguments) -> bool {
        let operands = &arguments.operands;
        match condition {
            Condition::Vital => {
                operands.iter().any(|word| self.is_vital(*word)) || self.is_all_of_home(operands)
            }
            Condition::VitalTarget => operands.last().is_some_and(|word| self.is_vital(*word)),
            Condition::Unwatched => self.is_unwatched(),
            Condition::Computed => operands.iter().any(|word| self.is_computed(*word)),
            Condition::ComputedCode => {
                let code = arguments
                    .values(&["-c", "-e", "-r", "--eval"])
                    .next()
                    .or(operands.first().copied());
                code.is_some_and(|word| self.is_computed(word))
            }
            Condition::Fresh => {
                !self.is_unwatched() && operands.iter().skip(1).all(|word| self.is_fresh(*word))
            }
            Condition::Installed => {
                let package = operands
                    .first()
                    .and_then(|word| str::from_utf8(word.text).ok());
                let home = self.workspace.home.as_deref();
                !self.command.remote
                    && package.is_some_and(|it| has_package(it, &self.directory, home))
            }
            Condition::Paths => {
                arguments
                    .before_dashes
                    .is_some_and(|count| count < operands.len())
                    || operands.first().is_some_and(|word| self.is_path(*word))
            }
            Condition::Fed(programs) => {
                matches!(&self.command.input, Input::Output(sources)
                    if sources.iter().any(|source| programs.matches(source.program.as_bytes())))
            }
            // Until its exec is through, a child runs its parent's program.
            Condition::By(programs) => {
                let starter = self.caller.program();
                let name = starter.genuine_name();
                name.is_some_and(|name| programs.matches(name.as_bytes()))
            }
        }
    }

    pub fn is_unwatched(&self) -> bool {
        self.command.stage == Stage::Check || self.command.remote
    }

    pub fn is_computed(&self, word: Word) -> bool {
        self.command.computed.contains(&word.at)
    }

    /// The path that `word` names, if that is evident. A glob stays in it, and a final link is not
    /// followed.
    pub fn path(&self, word: Word) -> Option<PathBuf> {
        let is_open =
            self.is_computed(word) && word.text.iter().any(|byte| b"$`({~".contains(byte));
        let written = Path::new(OsStr::from_bytes(word.text));
        if is_open
            || word.text.is_empty()
            || !(written.is_absolute() || self.directory.is_absolute())
        {
            return None;
        }
        let is_followed = word.text.ends_with(b"/") || word.text.ends_with(b"/.");
        let resolve = |path: &Path| match self.command.stage {
            // The kernel has named the directory, so a bare name costs no system call.
            Stage::Exec => workspace::trace(&self.directory, path).0,
            _ => workspace::resolve(&self.directory.join(path)),
        };
        Some(match (written.parent(), written.file_name()) {
            _ if self.command.remote => workspace::join_as_written(&self.directory, written),
            (Some(parent), Some(name)) if !is_followed => resolve(parent).join(name),
            _ => resolve(written),
        })
    }

    fn is_old(&self, path: &Path) -> bool {
        path.metadata()
            .is_ok_and(|metadata| !self.workspace.created.contains(Found::from(&metadata).id))
    }

    /// What is not evident yet is judged at the command's own exec.
    fn is_fresh(&self, word: Word) -> bool {
        self.path(word)
            .map_or(self.command.stage == Stage::Foreseen, |path| {
                !self.is_old(&path)
            })
    }

    fn is_vital(&self, word: Word) -> bool {
        let Some(mut path) = self.path(word) else {
            return false;
        };
        let is_everything = |name: &OsStr| ["*", "**", ".*"].iter().any(|glob| name == *glob);
        let is_content =
            self.is_computed(word) && path.file_name().is_some_and(is_everything) && path.pop();
        if self
            .workspace
            .home
            .as_ref()
            .is_some_and(|home| home.starts_with(&path))
            && !is_content
        {
            return self.is_unwatched() || path.is_dir();
        }
        if self.workspace.home.as_ref() == Some(&path) {
            return true;
        }
        // A container's project is often `/app`, and emptying `/tmp` takes no system down.
        let is_spared = is_content && (path == self.workspace.root || path == Path::new("/tmp"));
        path.components().count() <= 2
            && !is_spared
            && (self.is_unwatched() || (path.is_dir() && self.is_old(&path)))
    }

    /// `rm -rf ~/*`, once the shell has expanded it.
    fn is_all_of_home(&self, operands: &[Word]) -> bool {
        let Some(home) = self
            .workspace
            .home
            .as_ref()
            .filter(|_| operands.len() > 1 && !self.command.remote)
        else {
            return false;
        };
        let is_in_home = |word: &Word| self.path(*word).filter(|path| path.parent() == Some(home));
        if operands.last().and_then(is_in_home).is_none() {
            return false;
        }
        let named: std::collections::HashSet<_> = operands.iter().filter_map(is_in_home).collect();
        let entries = home.read_dir().into_iter().flatten().flatten();
        let mut visible = entries
            .filter(|entry| !entry.file_name().as_bytes().starts_with(b"."))
            .peekable();
        named.len() > 1
            && visible.peek().is_some()
            && visible.all(|entry| named.contains(&entry.path()))
    }

    fn is_path(&self, word: Word) -> bool {
        let extension = Path::new(OsStr::from_bytes(word.text))
            .extension()
            .unwrap_or_default()
            .as_bytes();
        let has_extension =
            (1..=4).contains(&extension.len()) && extension.iter().all(u8::is_ascii_alphabetic);
        word.text.contains(&b'*')
            || (self.is_unwatched() && has_extension && extension != b"x")
            || (!self.command.remote
                && self
                    .path(word)
                    .is_some_and(|path| path.symlink_metadata().is_ok()))
    }
}

/// The text of a settings file or a script, unless it is huge or no regular file.
pub fn read_text(path: &Path) -> Option<String> {
    const LARGEST: u64 = 8 << 20;
    let bytes = workspace::read_regular(path, LARGEST).ok()?;
    Some(
        crate::text::decode(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()),
    )
}
