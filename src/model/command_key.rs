//! Which commands share a verdict of smart mode.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::command::catalogue::kinds;
use crate::request::{Caller, Command};
use crate::workspace::{Revision, find_program};

pub struct CommandKey {
    pub key: blake3::Hash,
    /// The verdict holds in later runs too.
    pub is_lasting: bool,
    /// The program's file.
    pub file: Option<PathBuf>,
}

impl CommandKey {
    /// `None` for an interpreter that gets its code from somewhere that guard cannot see.
    pub fn of(command: &Command, caller: &dyn Caller) -> Option<Self> {
        let (name, arguments) = command.argv.split_first()?;
        let on_path = || {
            find_program(name, &command.cwd, caller.variable("PATH").as_deref())?
                .canonicalize()
                .ok()
        };
        let file = command.executable.clone().or_else(on_path);
        let runs_code =
            kinds::runs_code(&command.program) || file.as_ref().is_some_and(kinds::runs_code);
        let input = command.input.text();
        let reads_code = arguments
            .iter()
            .all(|word| word.as_bytes().starts_with(b"-"))
            || arguments
                .iter()
                .any(|word| matches!(word.as_bytes(), b"-" | b"-s" | b"-i" | b"/dev/stdin"));
        if runs_code && reads_code && input.is_none() {
            return None;
        }

        let is_lasting =
            !runs_code && file.is_some() && command.computed.is_empty() && !command.remote;
        let mut key = Key::default();
        key.add("program", &command.program);
        key.add("name", Path::new(name).file_name().unwrap_or_default());
        file.iter().for_each(|file| key.add_file(file));
        input.iter().for_each(|text| key.add("input", text));
        if !is_lasting {
            key.add("directory", &command.cwd);
        }
        for word in arguments {
            let path = command.cwd.join(word);
            match is_lasting.then(|| placeholder(word, &path)).flatten() {
                Some(placeholder) => key.add("any", placeholder),
                None => {
                    key.add("word", word);
                    key.add_file(&path);
                }
            }
        }
        Some(Self {
            key: key.0.finalize(),
            is_lasting,
            file,
        })
    }
}

/// Stands for a word whose value will not change what the command does: a count, or a document to
/// work on. A bare word may be a subcommand and 0 or 1 a switch, and a file of an unknown type may
/// be code.
fn placeholder(word: &OsStr, path: &Path) -> Option<String> {
    let word = word.to_str().filter(|word| !word.starts_with('-'))?;
    if word.parse::<u64>().is_ok_and(|number| number > 1) {
        return Some("number".into());
    }
    let metadata = path.metadata().ok()?;
    if metadata.is_dir() {
        return word.contains('/').then(|| "directory".into());
    }
    let extension = path.extension()?.to_str()?;
    let is_document =
        kinds::listed("document").any(|known| known == extension) && metadata.mode() & 0o111 == 0;
    (metadata.is_file() && is_document).then(|| format!("file.{extension}"))
}

#[derive(Default)]
struct Key(blake3::Hasher);

impl Key {
    fn add(&mut self, kind: &str, value: impl AsRef<OsStr>) {
        self.0
            .update(kind.as_bytes())
            .update(blake3::hash(value.as_ref().as_bytes()).as_bytes());
    }

    fn add_file(&mut self, path: &Path) {
        if let Some(file) = path.metadata().ok().filter(std::fs::Metadata::is_file) {
            self.add("file", OsStr::from_bytes(&Revision::of(&file).to_bytes()));
        }
    }
}
