//! Temporary files through which another is saved. Programs save `F` by writing `F.tmp.812` and
//! renaming it, and that is one intent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::request::{Caller, Edit, File, Request};
use crate::workspace::{Workspace, resolve};

/// Endings that mark a temporary file by themselves.
const SURE: [&str; 2] = ["tmp", "temp"];
/// Endings that mark one only beside an existing file: `Cargo.lock` is no temporary file.
const LIKELY: [&str; 9] = [
    "lock", "new", "swp", "swx", "swpx", "part", "partial", "bak", "pending",
];
/// What editors and SQLite put after the name of an existing file, with no dot.
const ATTACHED: [&str; 4] = ["~", "-journal", "-wal", "-shm"];
/// Prefixes, and how many random characters follow: those of `sed -i`, `perl -i` and `ln -f`, and
/// those of libraries.
const OF_EDITORS: [(&str, usize); 3] = [("sed", 6), ("XX", 6), ("Cu", 6)];
const OF_LIBRARIES: [(&str, usize); 5] = [
    ("tmp", 6),
    ("tmp.", 6),
    ("tmp", 8),
    ("tmp.", 10),
    ("goutputstream-", 6),
];

/// The write to the file that is saved through `part`'s file. Only a file that this run makes
/// counts as temporary.
pub fn target_of(part: &Request, caller: &dyn Caller, workspace: &Workspace) -> Option<Request> {
    let Request::Edit(Edit { file, .. }) = part else {
        return None;
    };
    if file.found.is_some() && !workspace.provenance.is_new(file) {
        return None;
    }
    let target = named_after(&file.path).or_else(|| named_beside(&file.path, caller))?;
    Some(Request::Edit(Edit::writing(File::at(target))))
}

/// For the temporary file of `sed -i` and its like, the last file beside it that the caller's
/// arguments name.
fn named_beside(temporary: &Path, caller: &dyn Caller) -> Option<PathBuf> {
    const MOST_ARGUMENTS: usize = 64;
    let name = temporary.file_name()?.to_str()?.trim_start_matches('.');
    let cwd = is_named_by(name, &OF_EDITORS).then(|| caller.cwd())?;
    let beside = |word: OsString| {
        let named = (!word.as_encoded_bytes().starts_with(b"-")).then(|| cwd.join(word))?;
        let file = temporary.with_file_name(named.file_name()?);
        (!file.is_dir() && file.parent()? == resolve(named.parent()?)).then_some(file)
    };
    caller
        .arguments()
        .into_iter()
        .skip(1)
        .rev()
        .take(MOST_ARGUMENTS)
        .find_map(beside)
}

fn named_after(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let existing = |name: &str| {
        let names = [Some(name), name.strip_prefix('.')]
            .into_iter()
            .flatten()
            .filter(|name| is_a_name(name));
        names
            .map(|name| path.with_file_name(name))
            .find(|path| path.symlink_metadata().is_ok_and(|found| !found.is_dir()))
    };
    if let Some(stem) = ATTACHED
        .into_iter()
        .find_map(|ending| name.strip_suffix(ending))
    {
        return existing(stem);
    }
    let (mut stem, mut is_sure) = (name, false);
    while let Some((start, ending)) = stem.rsplit_once('.').filter(|(start, _)| is_a_name(start)) {
        let marker = SURE
            .into_iter()
            .find_map(|marker| ending.strip_prefix(marker));
        let is_marker = marker.is_some_and(|rest| {
            !rest.bytes().any(|byte| byte.is_ascii_lowercase()) || looks_random(rest)
        });
        let is_number = ending.bytes().all(|byte| byte.is_ascii_digit())
            && SURE.iter().any(|marker| name.contains(marker));
        if !(is_marker || is_number || LIKELY.contains(&ending) || looks_random(ending)) {
            break;
        }
        (stem, is_sure) = (start, is_sure || is_marker);
        if let Some(target) = existing(stem) {
            return Some(target);
        }
    }
    is_sure
        .then(|| path.with_file_name(stem))
        .filter(|target| !target.is_dir())
}

fn is_a_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

/// A process id, a UUID or what `mkstemp` makes, but not an extension such as `mp4` or `sqlite3`.
fn looks_random(text: &str) -> bool {
    let word = text.trim_end_matches(|character: char| character.is_ascii_digit());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_mixed = word
        .bytes()
        .skip(1)
        .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    text.bytes().all(is_plain) && (text.len() - word.len() >= 4 || (text.len() >= 6 && is_mixed))
}

/// Whether `path` is named like a temporary file whose name does not tell its target: `sedAb12Cd`,
/// `tmpk3j2x_1q`.
pub fn is_anonymous(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_start_matches('.');
    is_named_by(name, &OF_EDITORS)
        || is_named_by(name, &OF_LIBRARIES)
        || SURE.into_iter().any(|marker| {
            name.strip_prefix(marker)
                .is_some_and(|rest| looks_random(rest.trim_start_matches('.')))
        })
        || (name.starts_with("tmp") && name.ends_with(".tmp"))
}

fn is_named_by(name: &str, makers: &[(&str, usize)]) -> bool {
    makers
        .iter()
        .any(|(prefix, length)| name.starts_with(prefix) && name.len() == prefix.len() + length)
}

/// For a temporary file of that kind, the start of its `name`, which is not random.
pub fn start_of_anonymous(name: &str) -> Option<&str> {
    let bare = name.trim_start_matches('.');
    let makers = OF_EDITORS.iter().chain(&OF_LIBRARIES).rev();
    let is_maker = |(start, length): &&(&str, usize)| {
        bare.strip_prefix(start)
            .is_some_and(|rest| rest.len() == *length && !rest.contains('.'))
    };
    let (_, length) = makers.into_iter().find(is_maker)?;
    Some(&name[..name.len() - length])
}
