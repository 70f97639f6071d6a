//! Places that the environment names.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, geteuid};

use super::resolve;
use crate::debug::OrLog;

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
        return preferred.clone();
    }
    let parents = path_in("TMPDIR")
        .into_iter()
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let mut private = parents.filter_map(|parent| private_directory(&resolve(&parent)));
    // With nowhere to write, `guard check` still works, and a run fails with the name of this
    // directory.
    private
        .next()
        .or(preferred)
        .unwrap_or_else(|| "/var/lib/guard".into())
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
    const ATTEMPTS: u32 = 16;
    let user = geteuid().as_raw();
    let above = parent.metadata().ok()?;
    let others_can_replace = ![0, user].contains(&above.uid())
        || (above.mode() & 0o002 != 0 && above.mode() & libc::S_ISVTX == 0);
    if others_can_replace {
        return None;
    }
    (0..ATTEMPTS)
        .map(|attempt| parent.join(format!("guard-{user}-{attempt}")))
        .find(|directory| {
            DirBuilder::new().mode(0o700).create(directory).or_log();
            let is_private = |found: std::fs::Metadata| {
                found.is_dir() && found.uid() == user && found.mode() & 0o77 == 0
            };
            directory.symlink_metadata().is_ok_and(is_private) && can_be_written(directory)
        })
}
