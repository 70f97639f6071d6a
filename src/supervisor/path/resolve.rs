//! Resolves a path as the caller would, to descriptors and a path that is free of links.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FcntlArg, fcntl, readlinkat};

use super::proc_access;
use super::resolved::{At, DIRECTORY, Resolved, path_of};
use crate::request::Caller;
use crate::supervisor::call::Call;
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
    /// It opens or makes the file that a link there leads to, and fails at the first slash that follows a name.
    Create,
    /// It makes, removes or moves the name.
    Entry,
}

/// A directory on the way.
struct Directory {
    fd: OwnedFd,
    path: PathBuf,
}

impl Directory {
    fn named(fd: OwnedFd) -> nix::Result<Self> {
        Self::at(path_of(fd.as_fd())?, fd)
    }

    fn at(path: PathBuf, fd: OwnedFd) -> nix::Result<Self> {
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

/// Has the kernel `open` a path under restrictions that make it mean the same to guard as to the caller. `ELOOP` leaves
/// the path to a walk.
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

/// Where `..` leads depends on where a directory is at that moment, so only the kernel can name the result.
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

impl Call<'_> {
    /// Resolves `path` from the caller's descriptor `base`, or from its working directory for `AT_FDCWD`.
    pub fn locate(&self, base: RawFd, path: &[u8], last: Last) -> nix::Result<Resolved> {
        let root = if self.supervisor.identities.have_diverged() {
            self.own_root()?
        } else {
            None
        };
        self.walk(base, path, last, root)
    }

    /// The same with `base` as the root directory, for `RESOLVE_IN_ROOT`.
    pub fn locate_in_root(&self, base: RawFd, path: &[u8], last: Last) -> nix::Result<Resolved> {
        self.walk(
            base,
            path,
            last,
            Some(Directory::named(self.descriptor(base)?)?),
        )
    }

    /// The file behind one of the caller's descriptors.
    pub fn locate_descriptor(&self, fd: RawFd) -> nix::Result<Resolved> {
        let resolved = Resolved::object(
            self.descriptor(fd)?,
            (fd >= 0).then_some((self.tid(), fd)),
            &self.supervisor.names,
        )?;
        proc_access::check(self, &resolved).map(|()| resolved)
    }

    /// The same for a call that takes no `O_PATH` descriptor.
    pub fn locate_open(&self, fd: RawFd) -> nix::Result<Resolved> {
        let resolved = if fd < 0 {
            Err(Errno::EBADF)
        } else {
            self.locate_descriptor(fd)
        }?;
        let is_open = match &resolved.at {
            At::Object { fd, .. } if self.supervisor.features.copies_descriptors() => {
                fcntl(fd, FcntlArg::F_GETFL)? & libc::O_PATH == 0
            }
            // The link in /proc shows the descriptor's access mode, and `O_PATH` has none.
            _ => procfs::stat_entry(self.tid(), format_args!("fd/{fd}"))?.mode & 0o700 != 0,
        };
        if is_open {
            Ok(resolved)
        } else {
            Err(Errno::EBADF)
        }
    }

    /// A descriptor that leads where one of the caller's does, or to its working directory.
    pub fn descriptor(&self, fd: RawFd) -> nix::Result<OwnedFd> {
        match fd {
            libc::AT_FDCWD => procfs::open(self.tid(), "cwd", libc::O_PATH),
            ..0 => Err(Errno::EBADF),
            _ if self.supervisor.features.copies_descriptors() => self.duplicate(fd),
            _ => procfs::open(self.tid(), format_args!("fd/{fd}"), libc::O_PATH)
                .map_err(procfs::closed_is_bad),
        }
    }

    /// The caller's root directory, unless it is guard's.
    fn own_root(&self) -> nix::Result<Option<Directory>> {
        let root = Directory::named(procfs::open(self.tid(), "root", DIRECTORY)?)?;
        Ok((root.path != *"/").then_some(root))
    }

    fn walk(
        &self,
        base: RawFd,
        path: &[u8],
        last: Last,
        root: Option<Directory>,
    ) -> nix::Result<Resolved> {
        let start = match path.first() {
            None => return Err(Errno::ENOENT),
            Some(b'/') => None,
            Some(_) => {
                let fd = self.descriptor(base)?;
                Some(Directory::at(
                    self.supervisor.names.of_directory(fd.as_fd())?,
                    fd,
                )?)
            }
        };
        let resolved = Walk {
            call: self,
            root,
            here: start,
            links: 0,
        }
        .run(path.to_vec(), last)?;
        let is_lookup = matches!(last, Last::Follow | Last::NoFollow);
        match resolved.stat {
            Some(stat) if resolved.wants_directory && is_lookup && !stat.is(libc::S_IFDIR) => {
                Err(Errno::ENOTDIR)
            }
            _ => proc_access::check(self, &resolved).map(|()| resolved),
        }
    }
}

struct Walk<'a, 'call> {
    call: &'a Call<'call>,
    /// The root directory, where it is not guard's.
    root: Option<Directory>,
    /// `None` at the start of an absolute path.
    here: Option<Directory>,
    links: u32,
}

/// Where a link leads.
enum Link {
    Text(Vec<u8>),
    /// Links in `/proc` lead to a file, whatever its name.
    File(Resolved),
}

impl Walk<'_, '_> {
    fn run(mut self, mut path: Vec<u8>, last: Last) -> nix::Result<Resolved> {
        let mut wants_directory = false;
        loop {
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
            let directory = self.enter(parents)?;
            let name = self.clamped(&directory, name);
            let stat = match self.within(&directory, || fs::stat_entry(&directory.fd, name)) {
                Err(Errno::ENOENT) => None,
                stat => Some(stat?),
            };
            let follows = last == Last::Follow
                || last
                    == if wants_directory {
                        Last::NoFollow
                    } else {
                        Last::Create
                    };
            if !(follows && stat.is_some_and(|stat| stat.is(libc::S_IFLNK))) {
                let Directory { fd, path: mut full } = directory;
                descend(&mut full, name);
                return Ok(Resolved {
                    at: At::Entry(fd, name.to_vec()),
                    path: full,
                    stat,
                    wants_directory,
                });
            }
            match self.read_link(&directory, name)? {
                Link::Text(text) => (path, self.here) = (text, Some(directory)),
                Link::File(resolved) => {
                    return Ok(Resolved {
                        wants_directory,
                        ..resolved
                    });
                }
            }
        }
    }

    /// Goes to the directory at `path`: in one step if there is no link on the way, else up to the first link.
    fn enter(&mut self, path: &[u8]) -> nix::Result<Directory> {
        let mut rest = path.to_vec();
        let mut here = self.here.take();
        'afresh: loop {
            if rest.starts_with(b"/") {
                here = None;
            }
            if let Some(directory) = here.take_if(|_| rest.is_empty()) {
                return Ok(directory);
            }
            if self.root.is_none() {
                let from = here.as_ref().map_or(AT_FDCWD, |here| here.fd.as_fd());
                let open = |resolve| {
                    self.call
                        .as_caller(|| fs::open(from, &rest[..], DIRECTORY, 0, resolve))
                };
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
                        continue 'afresh;
                    }
                    Err(errno) => return Err(errno),
                }
            }
            return Ok(directory);
        }
    }

    fn root_directory(&self) -> nix::Result<Directory> {
        match &self.root {
            Some(root) => Ok(Directory {
                fd: procfs::reopen(&root.fd, DIRECTORY, 0)?,
                path: root.path.clone(),
            }),
            None => Ok(Directory {
                fd: fs::open(AT_FDCWD, "/", DIRECTORY, 0, 0)?,
                path: "/".into(),
            }),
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

    /// Looks something up in `directory` with the caller's rights. A process may always look into its own directory in
    /// `/proc`, also after a change of user has closed that to others of the same user.
    fn within<T>(
        &self,
        directory: &Directory,
        look: impl Fn() -> nix::Result<T>,
    ) -> nix::Result<T> {
        match self.call.as_caller(&look) {
            Err(Errno::EACCES)
                if proc_access::is_callers_own(
                    self.call,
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
        let (fd, stat) = (directory.fd.as_fd(), fs::stat(&directory.fd)?);
        if proc_access::holds(fd, &stat) {
            match (proc_access::process_directory(fd, &directory.path), name) {
                (None, b"self") => return Ok(Link::Text(self.call.pid().to_string().into())),
                (None, b"thread-self") => {
                    return Ok(Link::Text(
                        format!("{}/task/{}", self.call.pid(), self.call.tid()).into(),
                    ));
                }
                (None, _) => {}
                (Some((id, _)), _) => {
                    proc_access::require_in_run(self.call, id)?;
                    let file = self.within(directory, || fs::open(fd, name, libc::O_PATH, 0, 0))?;
                    let number = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
                    return Resolved::object(
                        file,
                        number.map(|number| (id, number)),
                        &self.call.supervisor.names,
                    )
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

    /// `fs.protected_symlinks` keeps a process from following a stranger's link in a directory such as `/tmp`.
    fn check_may_follow(&self, directory: BorrowedFd, name: &[u8]) -> nix::Result<()> {
        match self.call.as_caller(|| fs::stat_following(directory, name)) {
            Err(Errno::EACCES) => Err(Errno::EACCES),
            _ => Ok(()),
        }
    }
}
