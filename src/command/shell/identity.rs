//! Which program a file is, whatever it is called.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::wrappers::Wrapper;
use crate::command::catalogue;
use crate::command::data::{self, Words};
use crate::request::{Command, File, Stage};
use crate::text::fits;
use crate::workspace::{Workspace, read_start};

/// How much of two files of one size is compared. A program's headers and build id lie within it.
const HEAD: u64 = 4096;

pub static PROGRAMS: LazyLock<Programs> =
    LazyLock::new(|| data::read(include_str!(concat!(env!("OUT_DIR"), "/programs.json"))));

/// `policies/programs.toml`, which explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    system_directories: Vec<PathBuf>,
    pub builtins: Words,
    pub bookkeeping: Words,
    pub tests: Words,
    embedded: Words,
    versioned: Words,
    prefixed: Words,
    pub command_variables: Words,
    multi_call: FxHashMap<String, String>,
    files: BTreeMap<String, String>,
}

/// The program that an exec starts.
pub fn of_exec(command: &Command) -> String {
    let first = Path::new(command.argv.first().map_or(OsStr::new(""), |word| word));
    let called = command.invoked_as.as_deref().unwrap_or(first);
    let Some(file) = &command.executable else {
        return of_name(called);
    };
    if !command.interpreter.is_empty() {
        // The kernel drops a script's `argv[0]`.
        return of_file(file, called, called);
    }
    // The user chose the launched program, so start-up need not wait for the search.
    let original = if command.stage == Stage::Launch {
        None
    } else {
        original_of(file)
    };
    of_file(original.unwrap_or(file), called, first)
}

/// The program that a script's first word will start. `path` is where it leads, if it is a path on
/// this machine.
pub fn of_word(word: &Path, path: Option<&Path>) -> String {
    match path.filter(|path| !is_in_system(path)).and_then(real_file) {
        Some(file) => of_file(original_of(&file).unwrap_or(&file), word, word),
        // Where letter case does not count in file names, `RM` is `rm`.
        None => match of_name(word) {
            name if name.contains(char::is_uppercase)
                && !is_known(&name)
                && is_known(&name.to_lowercase()) =>
            {
                name.to_lowercase()
            }
            name => name,
        },
    }
}

/// `path` with its links followed, unless it means something else to guard than to the process that
/// names it.
pub fn real_file(path: &Path) -> Option<PathBuf> {
    (!is_per_process(path)).then(|| path.canonicalize().ok())?
}

fn is_per_process(path: &Path) -> bool {
    path.starts_with("/proc") || (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
}

/// Whether an interpreter's operand is a known program, as in `python /usr/bin/pip3`.
pub fn is_installed_script(path: &Path) -> bool {
    let directory = path.parent().and_then(Path::file_name).unwrap_or_default();
    let is_installed = matches!(directory.as_bytes(), b"bin" | b".bin" | b"sbin");
    (is_installed && is_known(&of_name(path)))
        || PROGRAMS
            .files
            .keys()
            .any(|file| fits(file, &*base_name(path)))
}

/// `push` for git under the name `git-push`.
pub fn subcommand_in<'a>(first: &'a Path, program: &str) -> Option<&'a [u8]> {
    let rest = first
        .file_name()?
        .as_bytes()
        .strip_prefix(program.as_bytes())?
        .strip_prefix(b"-")?;
    PROGRAMS.prefixed.has(program).then_some(rest)
}

/// Whether the agent can have written `file` and named it after another program.
pub fn may_be_forged(file: &Path, workspace: &Workspace) -> bool {
    !is_in_system(file)
        && (workspace.contains(file)
            || File::at(file.into())
                .found
                .is_none_or(|found| workspace.created.contains(found.id)))
}

/// `file` was reached by the path `called`, and is told that its name is `first`.
fn of_file(file: &Path, called: &Path, first: &Path) -> String {
    let (real, claimed) = (of_name(file), of_name(first));
    if real == claimed {
        return real;
    }
    let applets = PROGRAMS.multi_call.get(&real).map_or("", String::as_str);
    if applets
        .split_whitespace()
        .any(|applet| fits(applet, &claimed))
        && !claimed.starts_with(&real)
    {
        return claimed;
    }
    let linked = of_name(called);
    // The system's own links, such as `awk` to `mawk`.
    let is_alias = linked == claimed && is_in_system(called) && is_known(&claimed);
    if is_alias || is_hard_link(file, first) {
        claimed
    } else if is_known(&real) {
        real
    } else if PROGRAMS.embedded.has(&claimed) {
        claimed
    } else if is_per_process(called) {
        real
    } else {
        linked
    }
}

/// Whether this program acts as the one that its `argv[0]` names.
pub fn is_multi_call(program: &str) -> bool {
    PROGRAMS.multi_call.contains_key(program)
}

/// The program that a file of this name is, such as `python` for `python3.11`.
pub fn of_name(path: &Path) -> String {
    let name = base_name(path);
    // A login shell's name starts with a dash.
    let name = name.strip_prefix('-').unwrap_or(&name);
    let name = name.strip_suffix(".exe").unwrap_or(name);
    let stem =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit() || ".-".contains(letter));
    match PROGRAMS.files.iter().find(|(file, _)| fits(file, name)) {
        Some((_, program)) => program.clone(),
        None => if stem.len() < name.len() && PROGRAMS.versioned.has(stem) {
            stem
        } else {
            name
        }
        .to_owned(),
    }
}

fn base_name(path: &Path) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(
        path.as_os_str()
            .as_bytes()
            .rsplit(|byte| *byte == b'/')
            .next()
            .unwrap_or_default(),
    )
}

fn is_known(program: &str) -> bool {
    Wrapper::of(program).is_some()
        || PROGRAMS.multi_call.contains_key(program)
        || catalogue::knows(program)
}

fn is_in_system(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let parent = OsStr::from_bytes(&bytes[..memchr::memrchr(b'/', bytes).unwrap_or(0)]);
    PROGRAMS
        .system_directories
        .iter()
        .any(|directory| directory.as_os_str() == parent)
}

/// Whether the system has `file` under the name of `first` too, as it has a multi-call binary under
/// all its names.
fn is_hard_link(file: &Path, first: &Path) -> bool {
    let id = |path: &Path| {
        fs::symlink_metadata(path)
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    let twin = first
        .file_name()
        .filter(|_| file.starts_with("/usr") || is_in_system(file));
    twin.and_then(|name| id(&file.with_file_name(name)))
        .is_some_and(|twin| Some(twin) == id(file))
}

/// The system's program of which `file` is a copy or a hard link.
fn original_of(file: &Path) -> Option<&'static Path> {
    static BY_SIZE: LazyLock<Vec<(u64, PathBuf)>> = LazyLock::new(system_programs);
    if is_in_system(file) || file.starts_with("/usr/lib") || file.starts_with("/usr/libexec") {
        return None;
    }
    let size = fs::metadata(file).ok()?.len();
    let candidates = BY_SIZE[BY_SIZE.partition_point(|(known, _)| *known < size)..].iter();
    let mut candidates = candidates
        .take_while(|(known, _)| *known == size)
        .map(|(_, path)| path.as_path())
        .peekable();
    let own = candidates
        .peek()
        .and_then(|_| read_start(file, HEAD).ok())?;
    candidates.find(|path| {
        is_known(&of_name(path)) && read_start(path, HEAD).is_ok_and(|head| head == own)
    })
}

/// The programs of the system directories, by size.
fn system_programs() -> Vec<(u64, PathBuf)> {
    let directories = PROGRAMS
        .system_directories
        .iter()
        .filter(|directory| !directory.is_symlink());
    let entries = directories.flat_map(fs::read_dir).flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut programs: Vec<_> = files
        .filter_map(|file| Some((file.metadata().ok()?.len(), file.path())))
        .collect();
    programs.sort_by_key(|(size, _)| *size);
    programs
}
