//! Places that the environment names.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access, geteuid};

use super::resolve;
use crate::debug::OrLog;

/// How many names a private temporary directory may have.
const ATTEMPTS: u32 = 16;

/// The absolute path in a variable. The XDG specification has a relative one ignored.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

/// The file that a shell in `cwd` would start for `name`, with its links still in it. `search` is
/// its `PATH`.
pub fn find_program(name: &OsStr, cwd: &Path, search: Option<&OsStr>) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(cwd.join(name));
    }
    let is_program = |path: &PathBuf| access(path, AccessFlags::X_OK).is_ok() && path.is_file();
    std::env::split_paths(search?)
        .map(|place| cwd.join(place).join(name))
        .find(is_program)
}

/// As [`find_program`], from guard's own directory and `PATH`.
pub fn program_on_path(name: &Path) -> Option<PathBuf> {
    std::path::absolute(find_program(
        name.as_ref(),
        Path::new(""),
        std::env::var_os("PATH").as_deref(),
    )?)
    .ok()
}

/// `preferred` if guard can write there, else a private temporary directory.
pub(super) fn usable_state(preferred: Option<PathBuf>) -> PathBuf {
    if let Some(preferred) = &preferred
        && can_be_written(preferred)
    {
        return stand_in_for(preferred).unwrap_or_else(|| preferred.clone());
    }
    let mut private = temporary_directories().filter_map(|parent| private_directory(&parent));
    // With nowhere to write, `guard check` still works, and a run fails with the name of this
    // directory.
    private
        .next()
        .or(preferred)
        .unwrap_or_else(|| "/var/lib/guard".into())
}

fn temporary_directories() -> impl Iterator<Item = PathBuf> {
    let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    let all = path_in("TMPDIR").into_iter().chain(usual);
    all.map(|directory| resolve(&directory))
}

/// Where the state goes if the disk is full before guard's first run, which thus has no reserve.
/// It stays there for as long as it exists, so that its runs can be undone once there is room.
fn stand_in_for(preferred: &Path) -> Option<PathBuf> {
    if preferred.exists() {
        return None;
    }
    let name = blake3::hash(preferred.as_os_str().as_bytes()).to_hex();
    let name = &name[..16];
    let is_needed = is_full(preferred);
    let user = geteuid().as_raw();
    let is_in_use = |parent: &Path| {
        (0..ATTEMPTS)
            .map(|attempt| private_path(parent, user, attempt))
            .take_while(|directory| directory.exists())
            .any(|directory| directory.join(name).exists())
    };
    let parent = temporary_directories()
        .find(|parent| is_in_use(parent))
        .or_else(|| temporary_directories().find(|parent| is_needed && !is_full(parent)))?;
    let directory = private_directory(&parent)?.join(name);
    (is_needed || directory.exists()).then_some(directory)
}

/// Whether the disk that would hold `path` has too little room for a run's first records.
fn is_full(path: &Path) -> bool {
    const LEAST: u64 = 64 << 10;
    let disk = path.ancestors().find_map(|above| statvfs(above).ok());
    disk.is_some_and(|disk| {
        let blocks = if geteuid().is_root() {
            disk.blocks_free()
        } else {
            disk.blocks_available()
        };
        disk.blocks() > 0 && blocks * disk.fragment_size() < LEAST
    })
}

fn private_path(parent: &Path, user: u32, attempt: u32) -> PathBuf {
    parent.join(format!("guard-{user}-{attempt}"))
}

fn can_be_written(directory: &Path) -> bool {
    let mut answers = directory
        .ancestors()
        .map(|above| access(above, AccessFlags::W_OK | AccessFlags::X_OK));
    answers.find(|answer| *answer != Err(Errno::ENOENT)) == Some(Ok(()))
}

/// Later commands must find it again, so its name is fixed, and another user may have taken that
/// name first.
fn private_directory(parent: &Path) -> Option<PathBuf> {
    let user = geteuid().as_raw();
    let above = parent.metadata().ok()?;
    let others_can_replace = ![0, user].contains(&above.uid())
        || (above.mode() & 0o002 != 0 && above.mode() & libc::S_ISVTX == 0);
    if others_can_replace {
        return None;
    }
    (0..ATTEMPTS)
        .map(|attempt| private_path(parent, user, attempt))
        .find(|directory| {
            DirBuilder::new().mode(0o700).create(directory).or_log();
            let is_private = |found: std::fs::Metadata| {
                found.is_dir() && found.uid() == user && found.mode() & 0o77 == 0
            };
            directory.symlink_metadata().is_ok_and(is_private) && can_be_written(directory)
        })
}
