//! Some file systems take several spellings for one name. On vfat, `.GitHub`, `.github.` and
//! `GITHUB~1` are all `.github`. Whether a directory does so is found out by trying.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::request::Request;

/// How many entries of a directory are looked at.
const MOST_ENTRIES: usize = 100_000;
/// The Kelvin sign and the long s, which Unicode folds to ASCII letters.
const LIKE_ASCII: [&str; 2] = ["\u{212a}", "\u{17f}"];

/// `text` with each letter in one case.
pub fn folded(text: &[u8]) -> Vec<u8> {
    match str::from_utf8(text) {
        Ok(text) if !text.is_ascii() => text.to_uppercase().to_lowercase().into_bytes(),
        _ => text.to_ascii_lowercase(),
    }
}

/// Whether a directory on the way to `path` ignores the case of letters.
pub fn ignores_case(path: &Path) -> bool {
    let mut existing = path
        .ancestors()
        .filter(|above| above.symlink_metadata().is_ok());
    let Some(nearest) = existing.next() else {
        return false;
    };
    // The first missing name is looked up in `nearest`, which only its entries can tell about.
    let entries = nearest.read_dir().into_iter().flatten().flatten().take(8);
    entries
        .map(|entry| entry.path())
        .any(|entry| has_a_twin(&entry))
        || nearest.ancestors().any(has_a_twin)
}

/// Whether the file at `path` is also found with the case of its name swapped.
fn has_a_twin(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let swap = |byte: &u8| {
        if byte.is_ascii_alphabetic() {
            byte ^ 0x20
        } else {
            *byte
        }
    };
    let swapped: Vec<_> = name.iter().map(swap).collect();
    swapped != name && is_same(path, &path.with_file_name(OsStr::from_bytes(&swapped)))
}

/// File systems in user space may number each spelling anew, so the times count too.
fn is_same(one: &Path, other: &Path) -> bool {
    let (Ok(one), Ok(other)) = (one.symlink_metadata(), other.symlink_metadata()) else {
        return false;
    };
    let stamp = |found: &std::fs::Metadata| {
        (
            found.mode(),
            found.len(),
            found.modified().ok(),
            found.ctime(),
            found.ctime_nsec(),
        )
    };
    one.dev() == other.dev() && (one.ino() == other.ino() || stamp(&one) == stamp(&other))
}

/// `request` with its paths under their ordinary names, if that makes a difference.
pub fn of_request(request: &Request) -> Option<Request> {
    let (file, source) = match request {
        Request::Read(file) => (file, None),
        Request::Edit(edit) => (&edit.file, edit.source.as_ref()),
        _ => return None,
    };
    let paths = [Some(file), source].map(|end| ordinary(&end?.path));
    let mut plain = paths.iter().any(Option::is_some).then(|| request.clone())?;
    let ends = match &mut plain {
        Request::Edit(edit) => [Some(&mut edit.file), edit.source.as_mut()],
        Request::Read(file) => [Some(file), None],
        _ => return None,
    };
    for (end, path) in ends
        .into_iter()
        .zip(paths)
        .filter_map(|(end, path)| end.zip(path))
    {
        end.path = path;
    }
    Some(plain)
}

/// `path` under its ordinary names, if it uses one that differs from those by more than the case of
/// ASCII letters, and its file system takes that.
fn ordinary(path: &Path) -> Option<PathBuf> {
    // Each open comes here, and nearly every path is told by one pass over its bytes.
    let bytes = path.as_os_str().as_bytes();
    let may_be_unusual = bytes
        .iter()
        .any(|byte| matches!(byte, b'~' | b' ' | 0x80..))
        || bytes.ends_with(b".")
        || bytes.windows(2).any(|pair| pair == b"./");
    if !may_be_unusual || !path.iter().any(is_unusual) || !ignores_case(path) {
        return None;
    }
    let mut plain = PathBuf::new();
    for name in path {
        let stored = is_unusual(name).then(|| stored_name(&plain, name));
        plain.push(stored.as_deref().unwrap_or(name));
    }
    (plain != path).then_some(plain)
}

fn is_unusual(name: &OsStr) -> bool {
    let name = name.as_bytes();
    let is_short = name.len() <= 12
        && name
            .windows(2)
            .any(|pair| pair[0] == b'~' && pair[1].is_ascii_digit());
    is_short
        || name.ends_with(b".")
        || name.ends_with(b" ")
        || !name.is_ascii()
            && LIKE_ASCII
                .iter()
                .any(|sign| memchr::memmem::find(name, sign.as_bytes()).is_some())
}

/// The name under which `directory` lists the entry `name`, or would.
fn stored_name(directory: &Path, name: &OsStr) -> OsString {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let inode = |path: &Path| path.symlink_metadata().ok().map(|found| found.ino());
    let wanted = inode(&directory.join(name));
    let listed = entries
        .take(MOST_ENTRIES)
        .find(|entry| wanted.is_some() && inode(&entry.path()) == wanted);
    let mut name = listed
        .map_or_else(|| name.to_owned(), |entry| entry.file_name())
        .into_vec();
    while name.len() > 1 && name.pop_if(|last| b". ".contains(last)).is_some() {}
    OsString::from_vec(if name.is_ascii() { name } else { folded(&name) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hard links stand in for a file system that ignores case.
    #[test]
    fn other_spellings_count_only_where_a_directory_takes_them() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        std::fs::write(at("File"), "").unwrap();
        assert!(!ignores_case(&at("new/name")));
        assert_eq!(ordinary(&at(".envrc.")), None);
        std::fs::hard_link(at("File"), at("fILE")).unwrap();
        assert!(ignores_case(&at("new/name")));
        assert_eq!(
            ordinary(&at(".git. /hoo\u{212a}s/a")),
            Some(at(".git/hooks/a"))
        );
        assert_eq!(ordinary(&at("plain/name")), None);
    }
}
