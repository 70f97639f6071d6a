//! What `/proc` says about processes.

use std::cell::Cell;
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, readlinkat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat};

use super::fs;
use super::ids::{Pid, Tid};

thread_local! {
    /// This code runs in a process of `namespaces`, which may not look into guard's `fd` directory.
    pub(super) static IS_OTHER_PROCESS: Cell<bool> = const { Cell::new(false) };
}

/// `/proc`, and guard's own `fd` directory in it.
fn directories() -> nix::Result<&'static (OwnedFd, OwnedFd)> {
    static OPENED: OnceLock<nix::Result<(OwnedFd, OwnedFd)>> = OnceLock::new();
    let open = |path| fs::open(AT_FDCWD, path, libc::O_PATH | libc::O_DIRECTORY, 0, 0);
    OPENED
        .get_or_init(|| Ok((open("/proc")?, open("/proc/self/fd")?)))
        .as_ref()
        .map_err(|error| *error)
}

pub fn root() -> nix::Result<BorrowedFd<'static>> {
    Ok(directories()?.0.as_fd())
}

/// Whether `/proc` is mounted, and numbers processes as guard does.
pub fn is_usable() -> bool {
    root()
        .and_then(|root| readlinkat(root, "self"))
        .is_ok_and(|pid| pid == *std::process::id().to_string())
}

/// The kernel's name for what one of guard's descriptors refers to.
pub fn name_of(fd: impl AsFd) -> nix::Result<OsString> {
    readlinkat(
        &directories()?.1,
        fd.as_fd().as_raw_fd().to_string().as_str(),
    )
}

/// Opens the file behind one of guard's descriptors anew.
pub fn reopen(fd: impl AsFd, flags: i32, mode: u32) -> nix::Result<OwnedFd> {
    if IS_OTHER_PROCESS.get() {
        return fs::open(AT_FDCWD, &*path_to(fd), flags & !libc::O_NOFOLLOW, mode, 0);
    }
    fs::open(
        &directories()?.1,
        fd.as_fd().as_raw_fd().to_string().as_str(),
        flags & !libc::O_NOFOLLOW,
        mode,
        0,
    )
}

/// A path that leads to the file behind one of guard's descriptors, for calls that take no descriptor.
pub fn path_to(fd: impl AsFd) -> CString {
    CString::new(format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())).unwrap_or_default()
}

fn path(id: impl Into<Tid>, entry: impl std::fmt::Display) -> String {
    format!("{}/{entry}", id.into())
}

/// Opens `/proc/PID/ENTRY`, following a link there.
pub fn open(id: impl Into<Tid>, entry: impl std::fmt::Display, flags: i32) -> nix::Result<OwnedFd> {
    fs::open(root()?, &*path(id, entry), flags, 0, 0)
}

/// Describes `/proc/PID/ENTRY`, following no link there.
pub fn stat_entry(id: impl Into<Tid>, entry: impl std::fmt::Display) -> nix::Result<fs::Stat> {
    fs::stat_entry(root()?, &*path(id, entry))
}

pub fn read_link(id: impl Into<Tid>, entry: impl std::fmt::Display) -> nix::Result<OsString> {
    readlinkat(root()?, &*path(id, entry))
}

/// The whole of `/proc/PID/ENTRY`.
pub fn read(id: impl Into<Tid>, entry: impl std::fmt::Display) -> nix::Result<Vec<u8>> {
    read_from_start(open(id, entry, libc::O_RDONLY)?.as_fd())
}

fn read_from_start(file: BorrowedFd) -> nix::Result<Vec<u8>> {
    let (mut bytes, mut length) = (vec![0; 2048], 0);
    loop {
        length += nix::sys::uio::pread(file, &mut bytes[length..], length as i64)?;
        // These files fill the buffer unless they have ended.
        if length < bytes.len() {
            bytes.truncate(length);
            return Ok(bytes);
        }
        bytes.resize(length * 4, 0);
    }
}

/// A number in `/proc/sys`, or 0 if it cannot be read.
pub fn setting(name: &str) -> u32 {
    let text = std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

/// The ids of all processes.
pub fn processes() -> impl Iterator<Item = Pid> {
    numbers_in("/proc".into()).map(Pid)
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Tid> {
    numbers_in(format!("/proc/{}/task", pid.0)).map(Tid)
}

pub fn descriptors(tid: Tid) -> impl Iterator<Item = RawFd> {
    numbers_in(format!("/proc/{tid}/fd")).map(|fd| fd as RawFd)
}

/// Splits `cmdline` or `environ`. A process that has ended has no strings.
pub fn strings(id: impl Into<Tid>, entry: &str) -> Vec<OsString> {
    split_strings(&read(id, entry).unwrap_or_default())
}

pub fn split_strings(bytes: &[u8]) -> Vec<OsString> {
    let strings = bytes.split_inclusive(|&byte| byte == 0);
    strings
        .map(|string| OsStr::from_bytes(string.strip_suffix(b"\0").unwrap_or(string)).to_owned())
        .collect()
}

/// Sets the mode of the file behind any descriptor, which is no link. `fchmod` takes no `O_PATH` descriptor.
pub fn set_mode(file: BorrowedFd, mode: u32) -> nix::Result<()> {
    let mode = Mode::from_bits_truncate(mode);
    match fchmod(file, mode) {
        Err(Errno::EBADF) => fchmodat(
            AT_FDCWD,
            &*path_to(file),
            mode,
            FchmodatFlags::FollowSymlink,
        ),
        result => result,
    }
}

fn numbers_in(directory: String) -> impl Iterator<Item = u32> {
    std::fs::read_dir(directory)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// A file of `Key: value` lines: `status`, or one in `fdinfo`.
pub struct Fields(Vec<u8>);

impl Fields {
    pub fn status(id: impl Into<Tid>) -> nix::Result<Self> {
        read(id, "status").map(Self)
    }

    /// What an open one says now.
    pub fn read(file: BorrowedFd) -> nix::Result<Self> {
        read_from_start(file).map(Self)
    }

    pub fn of_descriptor(id: impl Into<Tid>, fd: RawFd) -> nix::Result<Self> {
        read(id, format_args!("fdinfo/{fd}"))
            .map(Self)
            .map_err(closed_is_bad)
    }

    /// The kernel escapes line breaks in a process's name, so no name can pose as a field.
    pub fn text(&self, key: &str) -> nix::Result<&str> {
        let mut lines = self.0.split(|&byte| byte == b'\n');
        let value = lines.find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"));
        value
            .and_then(|value| str::from_utf8(value).ok())
            .map(str::trim)
            .ok_or(Errno::ESRCH)
    }

    pub fn number(&self, key: &str, radix: u32) -> nix::Result<u64> {
        u64::from_str_radix(self.text(key)?, radix).map_err(|_| Errno::ESRCH)
    }

    /// The process that a `status` file's thread belongs to.
    pub fn pid(&self) -> nix::Result<Pid> {
        Ok(Pid(self.number("Tgid", 10)? as u32))
    }

    pub fn list(&self, key: &str) -> nix::Result<Vec<u32>> {
        self.text(key)?
            .split_whitespace()
            .map(|word| word.parse().map_err(|_| Errno::ESRCH))
            .collect()
    }
}

/// A descriptor that `/proc` does not list is not open.
pub fn closed_is_bad(error: Errno) -> Errno {
    if error == Errno::ENOENT {
        Errno::EBADF
    } else {
        error
    }
}

/// `/proc/PID/stat`.
#[derive(Clone, Debug)]
pub struct Summary {
    pub name: String,
    pub is_zombie: bool,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// The controlling terminal's device number, or 0.
    pub terminal: u64,
    pub threads: u32,
    pub started: u64,
}

impl Summary {
    pub fn of(id: impl Into<Tid>) -> nix::Result<Self> {
        Self::parse(&String::from_utf8_lossy(&read(id, "stat")?)).ok_or(Errno::ESRCH)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        // The name may itself hold spaces and brackets.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').take(20).collect();
        Some(Self {
            name: name.to_owned(),
            is_zombie: *fields.first()? == "Z",
            parent: Pid(fields.get(1)?.parse().ok()?),
            group: Pid(fields.get(2)?.parse().ok()?),
            session: Pid(fields.get(3)?.parse().ok()?),
            terminal: u64::from(fields.get(4)?.parse::<i32>().ok()? as u32),
            threads: fields.get(17)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let summary =
            Summary::parse("7 (a) Z 1 (b) S 5 6 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 99 1").unwrap();
        assert_eq!(
            (
                summary.name.as_str(),
                summary.parent,
                summary.threads,
                summary.started
            ),
            ("a) Z 1 (b", Pid(5), 3, 99)
        );
    }
}
