//! Temporary files that stand in for another. Programs save `F` by writing `F.tmp.812` and renaming it, and that is
//! one intent.

use std::path::{Path, PathBuf};

use crate::request::{Edit, File, Request};
use crate::scene::Scene;

/// Endings that mark a temporary file by themselves.
const SURE: [&str; 2] = ["tmp", "temp"];
/// Endings that mark one only beside an existing file: `Cargo.lock` stands in for nothing.
const LIKELY: [&str; 8] = ["lock", "new", "swp", "swx", "part", "partial", "bak", "pending"];

/// The write to the file that `part`'s file stands in for. Only a file that this run makes can be a stand-in.
pub fn target_of(part: &Request, scene: &Scene) -> Option<Request> {
    let Request::Edit(Edit { file, .. }) = part else { return None };
    if file.found.is_some_and(|found| !scene.created.contains(found.id)) {
        return None;
    }
    Some(Request::Edit(Edit::writing(File::at(stands_for(&file.path)?))))
}

fn stands_for(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let existing = |name: &str| {
        let names = [Some(name), name.strip_prefix('.')].into_iter().flatten().filter(|name| is_a_name(name));
        names
            .map(|name| path.with_file_name(name))
            .find(|path| path.symlink_metadata().is_ok_and(|found| !found.is_dir()))
    };
    if let Some(stem) = name.strip_suffix('~') {
        return existing(stem);
    }
    let (mut stem, mut is_sure) = (name, false);
    while let Some((start, ending)) = stem.rsplit_once('.').filter(|(start, _)| is_a_name(start)) {
        let marker = SURE.into_iter().find_map(|marker| ending.strip_prefix(marker));
        let is_marker =
            marker.is_some_and(|rest| !rest.bytes().any(|byte| byte.is_ascii_lowercase()) || looks_random(rest));
        let is_number =
            ending.bytes().all(|byte| byte.is_ascii_digit()) && SURE.iter().any(|marker| name.contains(marker));
        if !(is_marker || is_number || LIKELY.contains(&ending) || looks_random(ending)) {
            break;
        }
        (stem, is_sure) = (start, is_sure || is_marker);
        if let Some(target) = existing(stem) {
            return Some(target);
        }
    }
    is_sure.then(|| path.with_file_name(stem)).filter(|target| !target.is_dir())
}

fn is_a_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

/// A process id, a UUID or what `mkstemp` makes, but not an extension such as `mp4` or `sqlite3`.
fn looks_random(text: &str) -> bool {
    let word = text.trim_end_matches(|character: char| character.is_ascii_digit());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_mixed = word.bytes().skip(1).any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    text.bytes().all(is_plain) && (text.len() - word.len() >= 4 || (text.len() >= 6 && is_mixed))
}

/// Whether `path` is named like a temporary file whose name does not tell its target: `sedAb12Cd`, `tmpk3j2x_1q`.
pub fn is_anonymous(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_start_matches('.');
    let is_made_by = |(prefix, length): (&str, usize)| name.starts_with(prefix) && name.len() == prefix.len() + length;
    [("sed", 6), ("XX", 6), ("tmp", 6), ("tmp.", 6), ("tmp", 8), ("tmp.", 10), ("goutputstream-", 6)]
        .into_iter()
        .any(is_made_by)
        || SURE
            .into_iter()
            .any(|marker| name.strip_prefix(marker).is_some_and(|rest| looks_random(rest.trim_start_matches('.'))))
        || (name.starts_with("tmp") && name.ends_with(".tmp"))
}
