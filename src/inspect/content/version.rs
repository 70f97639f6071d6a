//! What a guarded file holds now, and what it held earlier in the run.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::request::{File, Found, Kind};
use crate::sys::backup::is_open_elsewhere;
use crate::workspace::read_regular;

/// Guard does not look at larger content, so a change to it is a question.
pub const LARGEST: u64 = 16 << 20;
/// Further versions are forgotten, which can only cause a question.
const MOST_VERSIONS: usize = 100_000;
const MOST_REMOVED_BYTES: usize = 64 << 20;

/// The bytes of a regular file, or the target of a link.
pub fn of(file: &File) -> Option<Vec<u8>> {
    match file.kind()? {
        Kind::Regular => read_regular(&file.path, LARGEST).ok(),
        Kind::Symlink => Some(file.path.read_link().ok()?.into_os_string().into_vec()),
        _ => None,
    }
}

/// The same, if it can change only by a call that names this path: the file has no other name, and
/// nobody has it open or mapped for writing.
pub fn if_final(file: &File) -> Option<Vec<u8>> {
    if file.kind()? != Kind::Regular {
        return of(file);
    }
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY)
        .open(&file.path)
        .ok()?;
    let found = opened.metadata().ok()?;
    let is_final = Some(Found::from(&found)) == file.found
        && found.nlink() == 1
        && is_open_elsewhere(&opened, false) == Some(false);
    let mut content = Vec::new();
    let length = is_final.then(|| opened.take(LARGEST + 1).read_to_end(&mut content))?;
    (length.ok()? as u64 <= LARGEST).then_some(content)
}

/// A regular file as it was when the run removed it.
#[derive(Clone)]
pub struct Removed {
    pub content: Vec<u8>,
    pub mode: u32,
    /// The process that removed it.
    pub by: u32,
}

/// The versions that guarded files have had during the run. Each was there before it, or was
/// allowed.
#[derive(Default)]
pub struct Earlier(Mutex<Versions>);

#[derive(Default)]
struct Versions {
    digests: FxHashSet<blake3::Hash>,
    removed: FxHashMap<PathBuf, Removed>,
    removed_bytes: usize,
}

impl Earlier {
    /// `file` is about to change, or to be removed by the process `remover`.
    pub fn note(&self, file: &File, remover: Option<u32>) {
        let Some(content) = of(file) else {
            return;
        };
        let is_link = file.kind() == Some(Kind::Symlink);
        let digest = digest(&file.path, is_link, &content);
        let found = file.path.symlink_metadata();
        let mut versions = self.0.lock();
        if versions.digests.len() == MOST_VERSIONS {
            return;
        }
        versions.digests.insert(digest);
        if let Ok(found) = found
            && let Some(by) = remover
            && !is_link
            && versions.removed_bytes < MOST_REMOVED_BYTES
        {
            versions.removed_bytes += content.len();
            let removed = Removed {
                content,
                mode: found.mode(),
                by,
            };
            let replaced = versions.removed.insert(file.path.clone(), removed);
            versions.removed_bytes -= replaced.map_or(0, |old| old.content.len());
        }
    }

    pub fn includes(&self, path: &Path, is_link: bool, content: &[u8]) -> bool {
        let digest = digest(path, is_link, content);
        self.0.lock().digests.contains(&digest)
    }

    pub fn removed(&self, path: &Path) -> Option<Removed> {
        self.0.lock().removed.get(path).cloned()
    }

    /// What a new version of `path` is compared with. Git and `install` remove a file before they
    /// write it again.
    pub fn latest(&self, path: &Path) -> Vec<u8> {
        of(&File::at(path.to_owned()))
            .filter(|content| !content.is_empty())
            .or_else(|| Some(self.removed(path)?.content))
            .unwrap_or_default()
    }
}

fn digest(path: &Path, is_link: bool, content: &[u8]) -> blake3::Hash {
    blake3::Hasher::new()
        .update(path.as_os_str().as_encoded_bytes())
        .update(&[0, is_link.into()])
        .update(content)
        .finalize()
}
