//! What handlers call to turn a path or a descriptor of the caller's into a [`Resolved`] file.

use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FcntlArg, fcntl};

use super::cache::NameCache;
use super::naming::{DIRECTORY, climbs, descend, path_of};
use super::proc_access;
use super::resolved::{At, Resolved, found};
use super::walk::{Directory, Last, Links, Walk, in_one_step};
use crate::request::File;
use crate::supervisor::caller::Thread;
use crate::supervisor::serve::Result;
use crate::sys::{fs, procfs};

#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub caller: &'a Thread<'a>,
    pub names: &'a NameCache,
}

impl Resolver<'_> {
    /// Resolves `path` from the caller's descriptor `base`, or from its working directory for
    /// `AT_FDCWD`.
    pub fn path(self, base: RawFd, path: &[u8], last: Last) -> Result<Resolved> {
        // A process can have a root of its own only after a `chroot`, which guard notes.
        let mut root = None;
        if self.caller.callers.identities.have_diverged() {
            let own = Directory::named(procfs::open(self.caller.tid, "root", DIRECTORY)?)?;
            root = (own.path != *"/").then_some(own);
        }
        self.walk(base, path, last, root)
    }

    /// The same with `base` as the root directory, for `RESOLVE_IN_ROOT`.
    pub fn path_in_root(self, base: RawFd, path: &[u8], last: Last) -> Result<Resolved> {
        self.walk(
            base,
            path,
            last,
            Some(Directory::named(self.caller.descriptor(base)?)?),
        )
    }

    /// The file behind one of the caller's descriptors.
    pub fn descriptor(self, fd: RawFd) -> Result<Resolved> {
        let holder = (fd >= 0).then_some((self.caller.tid, fd));
        let resolved = Resolved::object(self.caller.descriptor(fd)?, holder, self.names)?;
        proc_access::check(self.caller, &resolved)?;
        Ok(resolved)
    }

    /// The same for a call that takes no `O_PATH` descriptor.
    pub fn open_descriptor(self, fd: RawFd) -> Result<Resolved> {
        let resolved = self.descriptor(fd.max(-1))?;
        let is_open = match &resolved.at {
            At::Object { fd, .. } if self.caller.callers.features.copies_descriptors() => {
                fcntl(fd, FcntlArg::F_GETFL)? & libc::O_PATH == 0
            }
            // The link in /proc shows the descriptor's access mode, and `O_PATH` has none.
            _ => procfs::stat_entry(self.caller.tid, format_args!("fd/{fd}"))?.mode & 0o700 != 0,
        };
        if is_open {
            Ok(resolved)
        } else {
            Err(Errno::EBADF.into())
        }
    }

    /// Opens a regular file or a directory for reading in one step. That has no effect on anything,
    /// so it can be judged afterwards. `None` leaves the path to [`Self::path`], which knows about
    /// devices, `/proc` and other users. Also returns the file's size.
    pub fn open_inert(
        self,
        base: RawFd,
        path: &[u8],
        flags: i32,
    ) -> Option<nix::Result<(OwnedFd, File, u64)>> {
        let callers = self.caller.callers;
        let is_inert = callers.features.opens_regular || flags & libc::O_DIRECTORY != 0;
        if !is_inert || callers.identities.have_diverged() {
            return None;
        }
        let start = if path.starts_with(b"/") {
            None
        } else {
            Some(self.caller.descriptor(base).ok()?)
        };
        let from = start.as_ref().map_or(AT_FDCWD, AsFd::as_fd);
        let before = self.names.directory_changes.now();
        let (fd, links) = match in_one_step(start.is_none(), |resolve| {
            fs::open_inert(from, path, flags, resolve)
        }) {
            Err(Errno::ENOENT) => return Some(Err(Errno::ENOENT)),
            opened => opened.ok()?,
        };
        let stat = fs::stat(&fd)
            .ok()
            .filter(|stat| !proc_access::holds(fd.as_fd(), stat))?;
        // Where the kernel followed no link, the path says which file this is. Asking the kernel for
        // its name costs as much as opening it.
        let base = match (&start, links) {
            _ if climbs(path) => None,
            (_, Links::Followed) => None,
            (None, Links::None) => Some("/".into()),
            (Some(start), Links::None) => {
                let name = self.names.of_directory(start.as_fd()).ok();
                name.filter(|_| self.names.directory_changes.is_unchanged_since(before))
            }
        };
        let path = match base {
            Some(mut base) => {
                descend(&mut base, path);
                base
            }
            None => path_of(fd.as_fd()).ok()?,
        };
        Some(Ok((
            fd,
            File {
                path,
                found: Some(found(&stat)),
            },
            stat.size,
        )))
    }

    fn walk(
        self,
        base: RawFd,
        path: &[u8],
        last: Last,
        root: Option<Directory>,
    ) -> Result<Resolved> {
        let here = match path.first() {
            None => return Err(Errno::ENOENT.into()),
            Some(b'/') => None,
            Some(_) => {
                let fd = self.caller.descriptor(base)?;
                Some(Directory::at(self.names.of_directory(fd.as_fd())?, fd)?)
            }
        };
        let resolved = Walk {
            caller: self.caller,
            names: self.names,
            root,
            links: 0,
        }
        .run(here, path.to_vec(), last)?;
        let is_lookup = matches!(last, Last::Follow | Last::NoFollow);
        if resolved.wants_directory
            && is_lookup
            && resolved.stat.is_some()
            && !resolved.is(libc::S_IFDIR)
        {
            return Err(Errno::ENOTDIR.into());
        }
        proc_access::check(self.caller, &resolved)?;
        Ok(resolved)
    }
}
