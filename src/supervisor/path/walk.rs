//! Follows a path as the kernel would for the caller.
//!
//! Guard cannot leave that to the kernel: `/proc/self` would be guard, `/` would be guard's root,
//! and a link could be swapped between the verdict and the call. So each step opens the next
//! directory relative to the last, and reads links itself. The result is a descriptor of the last
//! directory and a name in it, which is all that the call is later made on.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, readlinkat};

use super::cache::NameCache;
use super::naming::{DIRECTORY, climbs, descend, path_of};
use super::proc_access;
use super::resolved::{At, Resolved};
use crate::supervisor::caller::Thread;
use crate::supervisor::serve::Error;
use crate::sys::{fs, procfs};

/// As in the kernel.
const MOST_LINKS: u32 = 40;
/// The mode of a directory such as `/tmp`.
const SHARED: u32 = libc::S_ISVTX | libc::S_IWOTH;

/// What a call does with the last component of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Last {
    /// It acts on the file that a link there leads to.
    Follow,
    /// It acts on a link itself, unless a slash follows.
    NoFollow,
    /// It opens or makes the file that a link there leads to, and fails at the first slash that
    /// follows a name.
    Create,
    /// It makes, removes or moves the name.
    Entry,
}

/// A directory on the way.
pub struct Directory {
    fd: OwnedFd,
    pub path: PathBuf,
}

impl Directory {
    pub fn named(fd: OwnedFd) -> nix::Result<Self> {
        Self::at(path_of(fd.as_fd())?, fd)
    }

    pub fn at(path: PathBuf, fd: OwnedFd) -> nix::Result<Self> {
        if path.is_absolute() {
            Ok(Self { fd, path })
        } else {
            Err(Errno::ENOTDIR)
        }
    }

    /// The directory `fd`, which `components` led to from `path`.
    fn reached(fd: OwnedFd, mut path: PathBuf, components: &[u8]) -> nix::Result<Self> {
        if climbs(components) {
            return Self::named(fd);
        }
        descend(&mut path, components);
        Ok(Self { fd, path })
    }
}

pub enum Links {
    None,
    Followed,
}

/// Has the kernel `open` a path under restrictions that make it mean the same to guard as to the
/// caller. `ELOOP` leaves the path to a walk.
pub fn in_one_step(
    is_absolute: bool,
    open: impl Fn(u64) -> nix::Result<OwnedFd>,
) -> nix::Result<(OwnedFd, Links)> {
    match open(libc::RESOLVE_NO_SYMLINKS) {
        // Only a link that leads through /proc can differ, and that is another mount.
        Err(Errno::ELOOP) if is_absolute => match open(libc::RESOLVE_NO_XDEV) {
            Ok(fd) => Ok((fd, Links::Followed)),
            Err(errno) => Err(if errno == Errno::ENOENT {
                errno
            } else {
                Errno::ELOOP
            }),
        },
        opened => opened.map(|fd| (fd, Links::None)),
    }
}

pub struct Walk<'a> {
    pub caller: &'a Thread<'a>,
    pub names: &'a NameCache,
    /// The caller's root directory, where it is not guard's.
    pub root: Option<Directory>,
    /// How many links have been followed.
    pub links: u32,
}

/// Where a link leads.
enum Link {
    Text(Vec<u8>),
    /// Links in `/proc` lead to a file, whatever its name.
    File(Resolved),
}

impl Walk<'_> {
    /// `here` is where a relative path starts.
    pub fn run(
        mut self,
        mut here: Option<Directory>,
        mut path: Vec<u8>,
        last: Last,
    ) -> nix::Result<Resolved> {
        let mut wants_directory = false;
        loop {
            // 1. Split the last name off. A slash after it asks for a directory, also if the name
            //    turns out to be a link.
            let end = path
                .iter()
                .rposition(|&byte| byte != b'/')
                .map_or(0, |last| last + 1);
            let start = memchr::memrchr(b'/', &path[..end]).map_or(0, |slash| slash + 1);
            let (parents, name) = if end == 0 {
                (&b"/"[..], &b"."[..])
            } else {
                (&path[..start], &path[start..end])
            };
            wants_directory |= end < path.len();
            // 2. Go to its directory, and see what is there. That nothing is, is no error yet.
            let directory = self.enter(here, parents.to_vec())?;
            let name = self.clamped(&directory, name);
            let stat = match self.within(&directory, || fs::stat_entry(&directory.fd, name)) {
                Err(Errno::ENOENT) => None,
                stat => Some(stat?),
            };
            // 3. That is the result, unless it is a link that this call follows.
            let follows = last == Last::Follow
                || last
                    == if wants_directory {
                        Last::NoFollow
                    } else {
                        Last::Create
                    };
            if !(follows && stat.is_some_and(|stat| stat.is(libc::S_IFLNK))) {
                let Directory { fd, mut path } = directory;
                descend(&mut path, name);
                return Ok(Resolved {
                    at: At::Entry(fd, name.to_vec()),
                    path,
                    stat,
                    wants_directory,
                });
            }
            // 4. The link's text is a path that starts in the link's directory.
            match self.read_link(&directory, name)? {
                Link::Text(text) => (path, here) = (text, Some(directory)),
                Link::File(resolved) => {
                    return Ok(Resolved {
                        wants_directory,
                        ..resolved
                    });
                }
            }
        }
    }

    /// Goes from `here` to the directory at `rest`.
    fn enter(&mut self, mut here: Option<Directory>, mut rest: Vec<u8>) -> nix::Result<Directory> {
        'after_link: loop {
            if rest.starts_with(b"/") {
                here = None;
            }
            if let Some(directory) = here.take_if(|_| rest.is_empty()) {
                return Ok(directory);
            }
            // Most paths have no link, and one syscall gets there.
            if self.root.is_none() {
                let from = here.as_ref().map_or(AT_FDCWD, |here| here.fd.as_fd());
                let open =
                    |resolve| self.as_caller(|| fs::open(from, &rest[..], DIRECTORY, 0, resolve));
                match in_one_step(here.is_none(), open) {
                    Ok((fd, Links::Followed)) => return Directory::named(fd),
                    Ok((fd, Links::None)) => {
                        return Directory::reached(
                            fd,
                            here.map_or_else(|| "/".into(), |here| here.path),
                            &rest,
                        );
                    }
                    Err(Errno::ELOOP | Errno::EACCES | Errno::ENAMETOOLONG) => {}
                    Err(errno) => return Err(errno),
                }
            }
            // Otherwise go name by name. At a link, put its text before what is left and start over.
            let mut directory = here.map_or_else(|| self.root_directory(), Ok)?;
            let mut position = 0;
            for name in rest.split(|&byte| byte == b'/') {
                position += name.len() + 1;
                if name.is_empty() {
                    continue;
                }
                let name = self.clamped(&directory, name);
                match self.within(&directory, || {
                    fs::open(&directory.fd, name, DIRECTORY, 0, libc::RESOLVE_NO_SYMLINKS)
                }) {
                    Ok(fd) => directory = Directory::reached(fd, directory.path, name)?,
                    Err(Errno::ELOOP) => {
                        let after = rest.get(position..).unwrap_or_default();
                        let after =
                            &after[after.iter().take_while(|&&byte| byte == b'/').count()..];
                        (rest, here) = match self.read_link(&directory, name)? {
                            Link::Text(text) => {
                                ([&text[..], b"/", after].concat(), Some(directory))
                            }
                            Link::File(Resolved {
                                at: At::Object { fd, .. },
                                path,
                                stat: Some(stat),
                                ..
                            }) if stat.is(libc::S_IFDIR) => {
                                (after.to_vec(), Some(Directory { fd, path }))
                            }
                            Link::File(_) => return Err(Errno::ENOTDIR),
                        };
                        continue 'after_link;
                    }
                    Err(errno) => return Err(errno),
                }
            }
            return Ok(directory);
        }
    }

    fn root_directory(&self) -> nix::Result<Directory> {
        match &self.root {
            Some(root) => Directory::at(root.path.clone(), procfs::reopen(&root.fd, DIRECTORY, 0)?),
            None => Directory::at("/".into(), fs::open(AT_FDCWD, "/", DIRECTORY, 0, 0)?),
        }
    }

    /// The root is its own parent.
    fn clamped<'n>(&self, directory: &Directory, name: &'n [u8]) -> &'n [u8] {
        if name == b".."
            && self
                .root
                .as_ref()
                .is_some_and(|root| root.path == directory.path)
        {
            b"."
        } else {
            name
        }
    }

    fn as_caller<T>(&self, look: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
        self.caller
            .with_rights(look)
            .map_err(|error: Error| error.errno())
    }

    /// Looks something up in `directory` with the caller's rights. A process may always look into
    /// its own directory in `/proc`, also after a change of user has closed that to others.
    fn within<T>(
        &self,
        directory: &Directory,
        look: impl Fn() -> nix::Result<T>,
    ) -> nix::Result<T> {
        match self.as_caller(&look) {
            Err(Errno::EACCES)
                if proc_access::is_callers_own(
                    self.caller,
                    directory.fd.as_fd(),
                    &directory.path,
                ) =>
            {
                look()
            }
            result => result,
        }
    }

    fn read_link(&mut self, directory: &Directory, name: &[u8]) -> nix::Result<Link> {
        self.links += 1;
        if self.links > MOST_LINKS {
            return Err(Errno::ELOOP);
        }
        let fd = directory.fd.as_fd();
        let stat = fs::stat(fd)?;
        if proc_access::holds(fd, &stat) {
            let (pid, tid) = (self.caller.process().0, self.caller.tid);
            match (proc_access::process_directory(fd, &directory.path), name) {
                // Guard would read its own ids in these.
                (None, b"self") => return Ok(Link::Text(pid.to_string().into())),
                (None, b"thread-self") => {
                    return Ok(Link::Text(format!("{pid}/task/{tid}").into()));
                }
                (None, _) => {}
                // The text of `cwd`, `exe` or `fd/N` only describes the file, so the kernel follows
                // these. It does so with guard's rights, which reach further than the run.
                (Some((id, _)), _) => {
                    proc_access::require_in_run(self.caller, id)?;
                    let file = self.within(directory, || fs::open(fd, name, libc::O_PATH, 0, 0))?;
                    let number = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
                    return Resolved::object(file, number.map(|number| (id, number)), self.names)
                        .map(Link::File);
                }
            }
        } else if stat.mode & SHARED == SHARED {
            self.check_may_follow(fd, name)?;
        }
        match readlinkat(fd, name) {
            Ok(text) if text.is_empty() => Err(Errno::ENOENT),
            Ok(text) => Ok(Link::Text(text.into_vec())),
            // It is no longer a link. Its own name says so, at the cost of one more turn.
            Err(Errno::EINVAL) => Ok(Link::Text(name.to_vec())),
            Err(errno) => Err(errno),
        }
    }

    /// `fs.protected_symlinks` keeps a process from following a stranger's link in a directory such
    /// as `/tmp`. The kernel is asked whether it would.
    fn check_may_follow(&self, directory: BorrowedFd, name: &[u8]) -> nix::Result<()> {
        match self.as_caller(|| fs::stat_following(directory, name)) {
            Err(Errno::EACCES) => Err(Errno::EACCES),
            _ => Ok(()),
        }
    }
}
