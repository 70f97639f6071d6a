//! Finds the path of an open file.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use crate::sys::{fs, procfs};

/// The flags for holding a directory without opening it.
pub const DIRECTORY: i32 = libc::O_PATH | libc::O_DIRECTORY;

/// Where `..` leads depends on where a directory is at that moment, so only the kernel can name the
/// result.
pub fn climbs(components: &[u8]) -> bool {
    components
        .split(|&byte| byte == b'/')
        .any(|component| component == b"..")
}

/// Follows `components`, none of which is a link, on `path`.
pub fn descend(path: &mut PathBuf, components: &[u8]) {
    for component in components.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." => drop(path.pop()),
            name => path.push(OsStr::from_bytes(name)),
        }
    }
}

/// The path of an open file; for one that was removed, the path that it had.
pub fn path_of(fd: BorrowedFd) -> nix::Result<PathBuf> {
    let name = match procfs::name_of(fd) {
        Err(Errno::ENAMETOOLONG) => return path_of_deep_directory(fd),
        name => name?,
    };
    let is_own_name = || {
        fs::stat_entry(AT_FDCWD, &*name)
            .is_ok_and(|named| fs::stat(fd).is_ok_and(|s| s.is_same_file(&named)))
    };
    Ok(match name.as_bytes().strip_suffix(b" (deleted)") {
        Some(earlier) if !is_own_name() => OsStr::from_bytes(earlier).into(),
        _ => name.into(),
    })
}

/// The kernel names nothing longer than `PATH_MAX`. Past that, each directory is looked for in its parent.
fn path_of_deep_directory(directory: BorrowedFd) -> nix::Result<PathBuf> {
    const DEEPEST: usize = 16_384;
    let (mut current, mut names) = (
        fs::open(directory, ".", DIRECTORY, 0, 0).map_err(|_| Errno::ENAMETOOLONG)?,
        Vec::new(),
    );
    while names.len() < DEEPEST {
        let (own, parent) = (
            fs::stat(&current)?,
            fs::open(&current, "..", DIRECTORY, 0, 0)?,
        );
        let listing = nix::dir::Dir::from_fd(fs::open(&parent, ".", libc::O_RDONLY, 0, 0)?)?;
        let is_own = |entry: &nix::dir::Entry| {
            fs::stat_entry(&parent, entry.file_name()).is_ok_and(|s| s.is_same_file(&own))
        };
        let entry = listing
            .into_iter()
            .flatten()
            .find(is_own)
            .ok_or(Errno::ENOENT)?;
        names.push(OsString::from_vec(entry.file_name().to_bytes().to_vec()));
        if let Ok(top) = procfs::name_of(&parent) {
            return Ok([top].into_iter().chain(names.into_iter().rev()).collect());
        }
        current = parent;
    }
    Err(Errno::ENAMETOOLONG)
}
