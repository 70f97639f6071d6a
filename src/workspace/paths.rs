//! Paths and small files, handled so that nothing the agent leaves there can hang or exhaust guard.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use crate::request::{self, Found};

/// The kernel's limit on links in one path.
const MOST_LINKS: usize = 40;

/// What follows `root` in `path`. Both must be in the form that requests carry, which makes this a
/// comparison of bytes.
pub fn below<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
    let root = root.as_os_str().as_bytes();
    match path
        .as_os_str()
        .as_bytes()
        .strip_prefix(root.strip_suffix(b"/").unwrap_or(root))?
    {
        [b'/', rest @ ..] | rest @ [] => Some(Path::new(OsStr::from_bytes(rest))),
        _ => None,
    }
}

/// Whether `path` is `root` or lies in it.
pub fn is_under(path: &Path, root: &Path) -> bool {
    below(path, root).is_some()
}

/// The absolute `path` in the form that requests carry: free of links, `.` and `..`. It need not
/// exist.
pub fn resolve(path: &Path) -> PathBuf {
    trace(Path::new("/"), path).0
}

/// Resolves `path` from the resolved directory `base`, and also returns the links on the way.
pub fn trace(base: &Path, path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut resolved, mut links) = (base.to_owned(), Vec::new());
    walk(&mut resolved, path, &|_| true, &mut links);
    (resolved, links)
}

/// Resolves `path` from the resolved directory `base`, through only those links that `follows`
/// accepts. It is asked about each name, link or not.
pub fn resolve_where(base: &Path, path: &Path, follows: &dyn Fn(&Path) -> bool) -> PathBuf {
    let mut resolved = base.to_owned();
    walk(&mut resolved, path, follows, &mut Vec::new());
    resolved
}

/// `path` from `base`, by its text alone: `..` takes a name off, even if that is a link's.
pub fn join_as_written(base: &Path, path: &Path) -> PathBuf {
    resolve_where("".as_ref(), &base.join(path), &|_| false)
}

fn walk(
    resolved: &mut PathBuf,
    path: &Path,
    follows: &dyn Fn(&Path) -> bool,
    links: &mut Vec<PathBuf>,
) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                if links.len() < MOST_LINKS
                    && follows(resolved)
                    && let Ok(target) = resolved.read_link()
                {
                    links.push(resolved.clone());
                    resolved.pop();
                    walk(resolved, &target, follows, links);
                }
            }
        }
    }
}

/// Reads a regular file of at most `limit` bytes. A pipe, a device or a larger file is an error.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_up_to(open_regular(path)?, limit)
}

/// As [`read_regular`], but fails if another file has taken the place of the one that was found.
pub fn read_unmoved(file: &request::File, limit: u64) -> io::Result<Vec<u8>> {
    let opened = open_regular(&file.path)?;
    if file.found != Some(Found::from(&opened.metadata()?)) {
        return Err(io::Error::other("it has been replaced"));
    }
    read_up_to(opened, limit)
}

/// The first `length` bytes of a regular file.
pub fn read_start(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(length as usize);
    open_regular(path)?
        .take(length)
        .read_to_end(&mut start)
        .map(|_| start)
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    // Merely opening a pipe or a device has effects.
    require_regular(&path.metadata()?)?;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    require_regular(&file.metadata()?)?;
    Ok(file)
}

pub(super) fn read_up_to(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    if size <= limit {
        bytes.reserve_exact(size as usize + 1);
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("larger than {limit} bytes"),
        ));
    }
    Ok(bytes)
}

fn require_regular(metadata: &std::fs::Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    metadata
        .is_file()
        .then_some(())
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"))
}
