//! Where a hook file's commands run, and which files they take their code from.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::words::{self, Role, Word};
use crate::workspace::{self, Workspace};

const WORKSPACE_VARIABLE: &str = "GUARD_WORKSPACE";
const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
const ROOT_VARIABLES: [&str; 2] = ["PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT"];

/// The surroundings of one hook file.
pub struct Origin<'a> {
    workspace: &'a Workspace,
    /// `${PLUGIN_ROOT}`: the file's directory, or for `hooks/hooks.json` the plugin's.
    root: PathBuf,
    /// All of `root` belongs to the hooks, as a plugin's directory does and a project's `ci/` does
    /// not.
    owns_root: bool,
}

/// A command, ready to run.
pub struct Prepared {
    pub script: String,
    /// The files that it may run, whether or not they exist yet.
    pub code: Vec<PathBuf>,
    /// The programs that it looks up on `PATH`.
    pub programs: Vec<String>,
    /// The program that it begins with, and its first operand if that is an absolute path.
    pub first: Option<(String, Option<PathBuf>)>,
    /// Code that it would look for in its working directory.
    pub relative: Option<String>,
}

impl<'a> Origin<'a> {
    pub fn of(file: &Path, workspace: &'a Workspace) -> Self {
        let directory = workspace::resolve(workspace.cwd.join(file).parent().unwrap_or(file));
        let is_guards = |directory: &Path| {
            workspace.config_dir.as_deref() == Some(directory)
                || workspace::resolve(&workspace.root.join(".guard")) == directory
        };
        let plugin = directory
            .parent()
            .filter(|_| directory.ends_with("hooks") && file.ends_with("hooks.json"));
        let root = plugin.unwrap_or(&directory).to_owned();
        let is_wide = workspace
            .home
            .iter()
            .chain([&workspace.root, &std::env::temp_dir()])
            .any(|wide| wide.starts_with(&root));
        Self {
            owns_root: (plugin.is_some() || root.ancestors().any(is_guards)) && !is_wide,
            root,
            workspace,
        }
    }

    /// The directory that the agent must not change at all.
    pub fn own_directory(&self) -> Option<&Path> {
        self.owns_root.then_some(&self.root)
    }

    /// Never one that the agent can write to: interpreters and build tools load code from where
    /// they start.
    pub fn working_directory(&self) -> &Path {
        self.own_directory().unwrap_or(Path::new("/"))
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let roots = ROOT_VARIABLES.map(|name| (name, self.root.as_path()));
        let others = [
            (WORKSPACE_VARIABLE, self.workspace.root.as_path()),
            (PROJECT_VARIABLE, self.workspace.root.as_path()),
            ("PWD", self.working_directory()),
        ];
        roots
            .into_iter()
            .chain(others)
            .map(|(name, path)| (name.into(), path.into()))
            .collect()
    }

    pub fn prepare(&self, command: &str) -> Prepared {
        let script = ROOT_VARIABLES
            .iter()
            .chain([&PROJECT_VARIABLE])
            .fold(command.to_owned(), |script, name| {
                words::quote_variable(&script, name)
            });
        let own = self.variables();
        let words = words::of(&script, &|name| {
            let value = own
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, value)| value.clone());
            Some(
                value
                    .or_else(|| std::env::var_os(name))?
                    .to_string_lossy()
                    .into_owned(),
            )
        });
        let mut prepared = Prepared {
            script,
            code: Vec::new(),
            programs: Vec::new(),
            first: first_command(&words, command),
            relative: None,
        };
        // From the end, so that an insertion moves no word that is still to come.
        for word in words
            .iter()
            .rev()
            .filter(|word| !word.text.is_empty() && !word.text.starts_with('-'))
        {
            if word.role == Role::Program && !word.text.contains('/') {
                prepared.programs.push(word.text.clone());
                continue;
            }
            let length = prepared.script.len();
            let (near, contains) = (
                self.working_directory().join(&word.text),
                self.workspace.root.join(&word.text),
            );
            if near.is_file()
                || word.text.starts_with('/') && word.role != Role::Operand && !near.exists()
            {
                prepared.code.push(near);
            } else if contains.is_file() {
                self.name_in_workspace(word, &mut prepared.script);
                prepared.code.push(contains);
            }
            let is_named = prepared.script.len() > length || word.text.starts_with('/');
            if !is_named && is_code(word) {
                prepared.relative = Some(word.text.clone());
            }
        }
        prepared.code.extend(
            prepared
                .code
                .iter()
                .filter_map(|file| interpreter_of(file))
                .collect::<Vec<_>>(),
        );
        prepared
    }

    /// A project's hooks name its scripts from its top, where Goose runs them. The user's own hooks
    /// are for every project, and must not run whatever one of them has under that name.
    fn name_in_workspace(&self, word: &Word, script: &mut String) {
        let is_script = word.role != Role::Operand || word.text.contains('/');
        if let Some(start) = word
            .start
            .filter(|_| is_script && self.workspace.contains(&self.root))
        {
            script.insert_str(start, &format!("\"${WORKSPACE_VARIABLE}\"/"));
        }
    }
}

/// Whether `word` is run, and is shaped like a file's name and not like a message or a pattern.
fn is_code(word: &Word) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-/+@".contains(letter);
    word.role != Role::Operand && word.start.is_some() && word.text.chars().all(is_plain)
}

/// `None` if `command` begins with anything that only a shell can work out.
fn first_command(words: &[Word], command: &str) -> Option<(String, Option<PathBuf>)> {
    let mut words = words.iter().filter(|word| word.start.is_some());
    let program = words.next().filter(|word| word.start == Some(0))?;
    let written = command.split_whitespace().next()?;
    let operand = words.next().filter(|word| word.role == Role::Script);
    let script = operand.map(|word| PathBuf::from(&word.text));
    (!written.contains(['(', '`', '*', '#']) && !program.text.is_empty())
        .then(|| (program.text.clone(), script.filter(|it| it.is_absolute())))
}

/// The program on a script's `#!` line.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    const LARGEST_SCRIPT: u64 = 1 << 20;
    let bytes = workspace::read_regular(script, LARGEST_SCRIPT).ok()?;
    let program = bytes
        .strip_prefix(b"#!")?
        .trim_ascii_start()
        .split(u8::is_ascii_whitespace)
        .next()?;
    Some(PathBuf::from(std::ffi::OsStr::from_bytes(program)))
        .filter(|program| program.is_absolute())
}
