//! What can be told of a hook from the text of its command and its scripts.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::search::Inheritance;
use crate::command::catalogue::{BUILDERS, kinds};
use crate::command::shell;
use crate::policy::hook_file::{Origin, Prepared};
use crate::workspace::{self, Workspace};

const LARGEST_SCRIPT: u64 = 1 << 20;
/// The fields of a tool's input that hold what is written.
const CONTENT_FIELDS: [&str; 8] = [
    "content",
    "new_string",
    "old_string",
    "edits",
    "file_text",
    "new_str",
    "before",
    "after",
];
/// With one of these, a script in another language than the shell's can start a program.
const SPAWNING: [&str; 7] = [
    "subprocess",
    "system(",
    "popen",
    "child_process",
    "spawn",
    "exec",
    "importlib",
];
/// The variables of Claude Code's plugins that guard has no value for.
const UNSET: [&str; 2] = ["${user_config.", "CLAUDE_PLUGIN_DATA"];

/// How a hook on edits depends on what is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ContentUse {
    /// It names a field with content, and is asked once that is known.
    Needed,
    /// It names no field, and may search its whole input.
    Possible,
    /// It names the path only.
    None,
}

pub struct Code<'a> {
    pub prepared: Prepared,
    /// Its command, then each of its scripts.
    pub text: String,
    /// Each script, with its text.
    scripts: Vec<(PathBuf, String)>,
    origin: &'a Origin<'a>,
    inheritance: &'a Inheritance,
}

impl<'a> Code<'a> {
    pub fn of(command: &str, origin: &'a Origin, inheritance: &'a Inheritance) -> Self {
        let prepared = origin.prepare(command);
        let scripts: Vec<_> = prepared
            .code
            .iter()
            .filter_map(|path| read_script(path))
            .collect();
        let texts = scripts.iter().map(|(_, text)| text.as_str());
        Self {
            text: Vec::from_iter([command].into_iter().chain(texts)).join("\n"),
            prepared,
            scripts,
            origin,
            inheritance,
        }
    }

    /// Keeps the agent from changing it.
    pub fn protect(&self, workspace: &Workspace) {
        let programs = self.prepared.programs.iter();
        let on_path = programs.filter_map(|name| self.inheritance.program(name));
        for file in on_path.chain(self.prepared.code.clone()) {
            // A script in Claude Code's directory for hooks may import its neighbours.
            let directory = file.parent().filter(|it| it.ends_with(".claude/hooks"));
            directory.inspect(|directory| workspace.protect_code(directory));
            workspace.protect_code(&file);
        }
    }

    pub fn use_of_content(&self) -> ContentUse {
        let is_named = |field: &&str| {
            let mut forms = [".", "\"", "'"].into_iter();
            forms.any(|before| self.text.contains(&format!("{before}{field}")))
        };
        if CONTENT_FIELDS.iter().any(is_named) {
            ContentUse::Needed
        } else if ["file_path", "path"].iter().any(is_named) {
            ContentUse::None
        } else {
            ContentUse::Possible
        }
    }

    /// Why it cannot run at all, if that is evident.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(variable) = UNSET.iter().find(|it| self.prepared.script.contains(**it)) {
            return Some(format!("only Claude Code has a value for `{variable}`"));
        }
        // Without `jq`, the usual script finds every field empty, and allows.
        let runs_jq = |script: Prepared| script.programs.iter().any(|name| name == "jq");
        let needs_jq = self.text.contains("jq") && !self.text.contains("-v jq");
        if needs_jq && !self.finds("jq") && self.shell_scripts().any(runs_jq) {
            return Some("`jq` is not on the PATH".into());
        }
        let (program, script) = self.prepared.first.as_ref()?;
        if !program.contains('/') {
            let is_found = self.finds(program)
                || shell::is_builtin(program)
                || kinds::is_a("keyword", program);
            let missing = script
                .as_ref()
                .filter(|it| kinds::runs_code(program) && !it.exists());
            return match missing {
                _ if !is_found => Some(format!("`{program}` is not on the PATH")),
                missing => missing.map(|it| format!("there is no file {}", it.display())),
            };
        }
        let mut files = self.prepared.code.iter();
        let file = files.find(|file| file.ends_with(program.trim_start_matches("./")));
        match file.filter(|file| file.exists()) {
            None => Some(format!("there is no file {program}")),
            Some(file) if access(file, AccessFlags::X_OK).is_err() => {
                Some(format!("{program} is not executable"))
            }
            Some(file) => self.missing_interpreter(file),
        }
    }

    fn missing_interpreter(&self, file: &Path) -> Option<String> {
        let (_, text) = self.scripts.iter().find(|(path, _)| path == file)?;
        let line = text.strip_prefix("#!")?.split('\n').next()?;
        if line.ends_with('\r') {
            return Some(format!("{} has Windows line endings", file.display()));
        }
        let interpreter = interpreter_of(text)?;
        (!self.finds(interpreter)).then(|| format!("its interpreter {interpreter} is missing"))
    }

    fn finds(&self, program: &str) -> bool {
        self.inheritance
            .program(program)
            .is_some_and(|it| it.exists())
    }

    /// A program of the hook's that might load code from its working directory. Only those that
    /// are known not to are passed over.
    pub fn loader(&self) -> Option<String> {
        let mut others = self.scripts.iter().filter(|script| !is_for_a_shell(script));
        let spawning = others.find(|(_, text)| SPAWNING.iter().any(|word| text.contains(word)));
        if let Some((path, _)) = spawning {
            return Some(path.file_name()?.to_string_lossy().into_owned());
        }
        let mut scripts = self.shell_scripts().enumerate();
        scripts.find_map(|(position, script)| self.loader_in(script, position == 0))
    }

    /// Its command, then those of its scripts that are for a shell.
    fn shell_scripts(&self) -> impl Iterator<Item = Prepared> {
        let scripts = self.scripts.iter().filter(|script| is_for_a_shell(script));
        let texts = [&self.prepared.script]
            .into_iter()
            .chain(scripts.map(|(_, text)| text));
        texts.map(|text| {
            let lines = text.lines().filter(|it| !it.trim_start().starts_with('#'));
            self.origin.prepare(&Vec::from_iter(lines).join("\n"))
        })
    }

    fn loader_in(&self, script: Prepared, is_command: bool) -> Option<String> {
        let interpreters = script.programs.iter().filter(|it| kinds::runs_code(it));
        // An interpreter that is given a script looks for modules beside that.
        let runs_script = is_command && !self.scripts.is_empty() && interpreters.count() == 1;
        let is_loader = |name: &&String| {
            let is_plain = kinds::is_a("data", name)
                || kinds::is_a("plain", name)
                || runs_script && kinds::runs_code(name);
            !is_plain && (self.finds(name) || ["source", ".", "eval"].contains(&name.as_str()))
        };
        let unseen = script.code.iter().find(|file| {
            !self.prepared.code.contains(file) && access(*file, AccessFlags::X_OK).is_ok()
        });
        let loader = script.programs.iter().find(is_loader).cloned();
        loader
            .or(script.relative)
            .or(unseen.map(|file| file.display().to_string()))
    }

    /// Whether its command itself runs a build tool or a package manager, which is of no use
    /// elsewhere than in the project.
    pub fn works_on_project(&self) -> bool {
        let is_tool =
            |name: &String| kinds::is_a("launcher", name) || BUILDERS.holds(name.as_bytes());
        self.scripts.is_empty() && self.prepared.programs.iter().any(is_tool)
    }

    pub fn changes_directory(&self) -> bool {
        self.prepared.programs.iter().any(|name| name == "cd")
    }
}

fn is_for_a_shell((path, text): &(PathBuf, String)) -> bool {
    match interpreter_of(text) {
        Some(interpreter) => kinds::is_a("shell", interpreter),
        None => path.extension().is_none_or(|it| it == "sh" || it == "bash"),
    }
}

/// `None` for a file that is no text.
fn read_script(path: &Path) -> Option<(PathBuf, String)> {
    let bytes = workspace::read_regular(path, LARGEST_SCRIPT).ok()?;
    let is_text = !bytes.contains(&0);
    is_text.then(|| {
        (
            path.to_owned(),
            String::from_utf8_lossy(&bytes).into_owned(),
        )
    })
}

/// The program on a `#!` line, or the one that `env` finds there.
fn interpreter_of(script: &str) -> Option<&str> {
    let mut words = script
        .strip_prefix("#!")?
        .lines()
        .next()?
        .split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('='))
}
