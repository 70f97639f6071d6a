//! Calls that make, remove, move or link a name.

use std::os::fd::{AsFd, RawFd};

use libc::AT_FDCWD;
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::{Mode, SFlag};
use nix::unistd::{self, UnlinkatFlags};

use super::change::{Change, Hold};
use super::substitute;
use crate::request::Op;
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::freeing;
use crate::supervisor::path::resolve::Last;
use crate::supervisor::path::resolved::{At, DIRECTORY, Resolved};
use crate::sys::{fs, procfs};

/// A path argument, with the descriptor that it starts from.
struct Named {
    base: RawFd,
    path: Vec<u8>,
}

impl Named {
    fn plain(call: &Call, index: usize) -> nix::Result<Self> {
        Ok(Self {
            base: AT_FDCWD,
            path: call.path(index)?,
        })
    }

    /// The descriptor at `index`, and the path after it.
    fn at(call: &Call, index: usize) -> nix::Result<Self> {
        Ok(Self {
            base: call.int(index),
            path: call.path(index + 1)?,
        })
    }

    fn entry(&self, call: &Call) -> nix::Result<Resolved> {
        call.locate(self.base, &self.path, Last::Entry)
    }

    /// A name that must not exist yet.
    fn vacancy(&self, call: &Call, op: Op) -> nix::Result<Resolved> {
        match self.entry(call)? {
            file if file.stat.is_some() => Err(Errno::EEXIST),
            file if file.wants_directory && op != Op::Mkdir => Err(Errno::ENOENT),
            file => Ok(file),
        }
    }
}

/// `.` and `..` are no names that a call could remove or move.
fn is_dots(file: &Resolved) -> bool {
    matches!(file.entry(), Ok((_, b"." | b"..")))
}

fn make(
    call: &Call,
    name: &Named,
    op: Op,
    hold: Hold,
    act: impl Fn(&Resolved) -> nix::Result<()>,
) -> Outcome {
    call.change(
        hold,
        || name.vacancy(call, op).map(|file| Change::new(op, file)),
        |change| call.may_change_entry(&change.file).map(|()| None),
        |change| act(&change.file).map(|()| Reply::DONE),
    )
}

pub fn mkdir(call: &Call) -> Outcome {
    make_directory(call, &Named::plain(call, 0)?, call.unsigned(1))
}

pub fn mkdirat(call: &Call) -> Outcome {
    make_directory(call, &Named::at(call, 0)?, call.unsigned(2))
}

fn make_directory(call: &Call, name: &Named, mode: u32) -> Outcome {
    call.expect_to_make();
    make(call, name, Op::Mkdir, Hold::Shared, |file| {
        let (directory, name) = file.entry()?;
        let make = || nix::sys::stat::mkdirat(directory, name, Mode::from_bits_truncate(mode));
        call.creating(|| call.supervisor.names.directory_changes.count(make))
    })
}

pub fn mknod(call: &Call) -> Outcome {
    make_node(
        call,
        &Named::plain(call, 0)?,
        call.unsigned(1),
        call.unsigned(2),
    )
}

pub fn mknodat(call: &Call) -> Outcome {
    make_node(
        call,
        &Named::at(call, 0)?,
        call.unsigned(2),
        call.unsigned(3),
    )
}

fn make_node(call: &Call, name: &Named, mode: u32, device: u32) -> Outcome {
    let kind = mode & libc::S_IFMT;
    let op = match kind {
        // Device 0 is an overlay's whiteout, which anyone may make and nobody can open.
        libc::S_IFCHR if device == 0 => Op::Mknod,
        libc::S_IFCHR | libc::S_IFBLK if call.supervisor.features.privileged => Op::Mkdev,
        0 | libc::S_IFREG | libc::S_IFIFO | libc::S_IFSOCK => Op::Mknod,
        libc::S_IFCHR | libc::S_IFBLK => {
            return call
                .may_change_entry(&name.vacancy(call, Op::Mkdev)?)
                .and(Err(Errno::EPERM));
        }
        libc::S_IFDIR => return Err(Errno::EPERM),
        _ => return Err(Errno::EINVAL),
    };
    make(call, name, op, Hold::Shared, |file| {
        let ((directory, name), mode) = (file.entry()?, Mode::from_bits_truncate(mode));
        call.creating(|| {
            nix::sys::stat::mknodat(
                directory,
                name,
                SFlag::from_bits_retain(kind),
                mode,
                device.into(),
            )
        })
    })
}

pub fn symlink(call: &Call) -> Outcome {
    make_symlink(call, &call.path(0)?, &Named::plain(call, 1)?)
}

pub fn symlinkat(call: &Call) -> Outcome {
    make_symlink(call, &call.path(0)?, &Named::at(call, 1)?)
}

fn make_symlink(call: &Call, target: &[u8], name: &Named) -> Outcome {
    if target.is_empty() {
        return Err(Errno::ENOENT);
    }
    make(call, name, Op::Symlink, Hold::Shared, |file| {
        let (directory, name) = file.entry()?;
        call.as_caller(|| unistd::symlinkat(target, directory, name))
    })
}

/// Judges and makes a socket file. `bind` gets the path to bind: the caller's own words where they lead guard to the
/// same place, since `getsockname` repeats them.
pub fn bind_socket_file(
    call: &Call,
    path: &[u8],
    bind: impl Fn(&[u8]) -> nix::Result<()>,
) -> Outcome {
    let name = Named {
        base: AT_FDCWD,
        path: path.to_vec(),
    };
    // Nothing in the run can change the tree while it is held alone, so the kernel finds what was judged.
    let made = make(call, &name, Op::Bind, Hold::Alone, |file| {
        let ((directory, name), cwd) = (file.entry()?, call.descriptor(AT_FDCWD)?);
        let parents = [&path[..path.len() - name.len()], b"."].concat();
        let reached = fs::open(
            &cwd,
            &parents[..],
            DIRECTORY,
            0,
            libc::RESOLVE_NO_MAGICLINKS,
        )
        .and_then(fs::stat);
        let is_same = reached.is_ok_and(|reached| {
            fs::stat(directory).is_ok_and(|judged| judged.is_same_file(&reached))
        });
        if is_same && path.starts_with(b"/") {
            return call.creating(|| bind(path));
        }
        let (from, path) = if is_same {
            (cwd.as_fd(), path)
        } else {
            (directory, name)
        };
        // There is no `bindat`. Guard's threads share one directory, but nothing else relies on it during a run.
        let back = procfs::open(std::process::id(), "cwd", DIRECTORY)?;
        unistd::fchdir(from)?;
        let bound = call.creating(|| bind(path));
        let _ = unistd::fchdir(back);
        bound
    });
    made.map_err(|errno| {
        if errno == Errno::EEXIST {
            Errno::EADDRINUSE
        } else {
            errno
        }
    })
}

pub fn unlink(call: &Call) -> Outcome {
    remove(call, &Named::plain(call, 0)?, Op::Unlink)
}

pub fn rmdir(call: &Call) -> Outcome {
    remove(call, &Named::plain(call, 0)?, Op::Rmdir)
}

pub fn unlinkat(call: &Call) -> Outcome {
    match call.int(2) {
        0 => remove(call, &Named::at(call, 0)?, Op::Unlink),
        libc::AT_REMOVEDIR => remove(call, &Named::at(call, 0)?, Op::Rmdir),
        _ => Err(Errno::EINVAL),
    }
}

fn remove(call: &Call, name: &Named, op: Op) -> Outcome {
    let plan = || {
        let file = name.entry(call)?;
        let is_directory = file.existing()?.is(libc::S_IFDIR);
        Err(match (op, file.entry()?.1) {
            (Op::Rmdir, b"..") => Errno::ENOTEMPTY,
            (Op::Rmdir, b".") if name.path.iter().all(|&byte| byte == b'/') => Errno::EBUSY,
            (Op::Rmdir, b".") => Errno::EINVAL,
            (Op::Rmdir, _) if !is_directory => {
                call.may_change_entry(&file).err().unwrap_or(Errno::ENOTDIR)
            }
            (Op::Unlink, _) if is_directory && (is_dots(&file) || file.wants_directory) => {
                Errno::EISDIR
            }
            (Op::Unlink, _) if is_directory => {
                call.may_change_entry(&file).err().unwrap_or(Errno::EISDIR)
            }
            (Op::Unlink, _) if file.wants_directory => Errno::ENOTDIR,
            _ => return Ok(Change::new(op, file)),
        })
    };
    let foresee = |change: &Change| {
        call.may_change_entry(&change.file)?;
        if has_entries(&change.file) {
            Err(Errno::ENOTEMPTY)
        } else {
            Ok(None)
        }
    };
    call.change(Hold::Shared, plan, foresee, |change| {
        let (directory, name) = change.file.entry()?;
        let flag = if op == Op::Rmdir {
            UnlinkatFlags::RemoveDir
        } else {
            UnlinkatFlags::NoRemoveDir
        };
        let remove = || call.as_caller(|| unistd::unlinkat(directory, name, flag));
        match op {
            Op::Rmdir => call.supervisor.names.directory_changes.count(remove),
            _ => freeing::removing(call, &change.file, remove),
        }
        .map(|()| Reply::DONE)
    })
}

fn has_entries(file: &Resolved) -> bool {
    let listing = || {
        file.open(libc::O_RDONLY | libc::O_DIRECTORY)
            .and_then(nix::dir::Dir::from_fd)
    };
    file.is(libc::S_IFDIR) && listing().is_ok_and(|listing| listing.into_iter().nth(2).is_some())
}

pub fn rename(call: &Call) -> Outcome {
    move_name(call, &Named::plain(call, 0)?, &Named::plain(call, 1)?, 0)
}

pub fn renameat(call: &Call) -> Outcome {
    move_name(call, &Named::at(call, 0)?, &Named::at(call, 2)?, 0)
}

pub fn renameat2(call: &Call) -> Outcome {
    match call.unsigned(4) {
        flags @ (0 | libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) => {
            move_name(call, &Named::at(call, 0)?, &Named::at(call, 2)?, flags)
        }
        // As on a file system without whiteouts.
        _ => Err(Errno::EINVAL),
    }
}

fn move_name(call: &Call, from: &Named, to: &Named, flags: u32) -> Outcome {
    let op = if flags == libc::RENAME_EXCHANGE {
        Op::Exchange
    } else {
        Op::Rename
    };
    let plan = || {
        let (source, file) = (from.entry(call)?, to.entry(call)?);
        let (old_parent, new_parent) = (fs::stat(source.entry()?.0)?, fs::stat(file.entry()?.0)?);
        let is_directory = |file: &Resolved| file.is(libc::S_IFDIR);
        let slashed = if op == Op::Exchange { &file } else { &source };
        Err(match (&source.stat, &file.stat) {
            _ if old_parent.mount != new_parent.mount => Errno::EXDEV,
            _ if is_dots(&source) => Errno::EBUSY,
            _ if is_dots(&file) && flags != libc::RENAME_NOREPLACE => Errno::EBUSY,
            (None, _) => Errno::ENOENT,
            (_, None) if new_parent.links == 0 => Errno::ENOENT,
            (_, Some(_)) if flags == libc::RENAME_NOREPLACE => Errno::EEXIST,
            (_, None) if op == Op::Exchange => Errno::ENOENT,
            _ if source.wants_directory && !is_directory(&source) => Errno::ENOTDIR,
            _ if file.wants_directory && !is_directory(slashed) => Errno::ENOTDIR,
            (Some(old), Some(new)) if old.is_same_file(new) => NOTHING_TO_DO,
            _ if file.path.starts_with(&source.path) => Errno::EINVAL,
            _ => {
                let content = if op == Op::Rename {
                    substitute::read(call, &source, &file)
                } else {
                    None
                };
                return Ok(Change {
                    op,
                    file,
                    source: Some(source),
                    content,
                });
            }
        })
    };
    let foresee = |Change { file, source, .. }: &Change| {
        let source = source.as_ref().ok_or(Errno::EINVAL)?;
        call.may_change_entry(source)
            .and_then(|()| call.may_change_entry(file))?;
        match (source.is(libc::S_IFDIR), file.is(libc::S_IFDIR)) {
            _ if op == Op::Exchange || file.stat.is_none() => Ok(None),
            (true, false) => Err(Errno::ENOTDIR),
            (false, true) => Err(Errno::EISDIR),
            _ if has_entries(file) => Err(Errno::ENOTEMPTY),
            _ => Ok(None),
        }
    };
    let moved = call.change(
        Hold::Alone,
        plan,
        foresee,
        |Change {
             file,
             source,
             content,
             ..
         }| {
            let source = source.as_ref().ok_or(Errno::EINVAL)?;
            let rename = || call.as_caller(|| fs::rename(source.entry()?, file.entry()?, flags));
            match content {
                Some(content) => substitute::install(call, content, source, file, flags),
                None if source.is(libc::S_IFREG) && !file.is(libc::S_IFDIR) => rename(),
                None => call.supervisor.names.directory_changes.count(rename),
            }
            .map(|()| Reply::DONE)
        },
    );
    moved.or_else(|errno| {
        if errno == NOTHING_TO_DO {
            Ok(Reply::DONE)
        } else {
            Err(errno)
        }
    })
}

/// Two names of one file: a rename succeeds and does nothing.
const NOTHING_TO_DO: Errno = Errno::EALREADY;

pub fn link(call: &Call) -> Outcome {
    add_name(call, &Named::plain(call, 0)?, &Named::plain(call, 1)?, 0)
}

pub fn linkat(call: &Call) -> Outcome {
    if call.int(4) & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Err(Errno::EINVAL);
    }
    add_name(
        call,
        &Named::at(call, 0)?,
        &Named::at(call, 2)?,
        call.int(4),
    )
}

fn add_name(call: &Call, from: &Named, to: &Named, flags: i32) -> Outcome {
    let last = if flags & libc::AT_SYMLINK_FOLLOW == 0 {
        Last::NoFollow
    } else {
        Last::Follow
    };
    let plan = || {
        let is_descriptor = from.path.is_empty() && flags & libc::AT_EMPTY_PATH != 0;
        let source = if is_descriptor {
            call.locate_descriptor(from.base)?
        } else {
            call.locate(from.base, &from.path, last)?
        };
        let (stat, file) = (*source.existing()?, to.vacancy(call, Op::Link)?);
        if stat.mount != fs::stat(file.entry()?.0)?.mount {
            return Err(Errno::EXDEV);
        }
        if stat.is(libc::S_IFDIR) {
            return call.may_change_entry(&file).and(Err(Errno::EPERM));
        }
        // An `O_TMPFILE` gets its first name.
        let op = if source.is_nameless() {
            Op::Create
        } else {
            Op::Link
        };
        Ok(Change {
            op,
            file,
            source: Some(source),
            content: None,
        })
    };
    let foresee = |change: &Change| {
        call.may_change_entry(&change.file)?;
        // A link would let the agent change the original. Programs that link read-only files to save space, as
        // `git clone` does, copy them instead when told that the two are too far apart, and a copy needs no question.
        let is_read_only = change
            .source
            .as_ref()
            .and_then(|source| source.stat)
            .is_some_and(|stat| stat.mode & 0o222 == 0);
        let is_copier = || procfs::read(call.tid(), "comm").is_ok_and(|name| name == b"git\n");
        if is_read_only && is_copier() {
            Err(Errno::EXDEV)
        } else {
            Ok(None)
        }
    };
    call.change(
        Hold::Alone,
        plan,
        foresee,
        |Change { file, source, .. }| {
            let (directory, name) = file.entry()?;
            call.as_caller(|| match &source.as_ref().ok_or(Errno::EINVAL)?.at {
                At::Entry(from, old) => {
                    unistd::linkat(from, &old[..], directory, name, AtFlags::empty())
                }
                At::Object { fd, .. } => unistd::linkat(
                    nix::fcntl::AT_FDCWD,
                    &*procfs::path_to(fd),
                    directory,
                    name,
                    AtFlags::AT_SYMLINK_FOLLOW,
                ),
            })
            .map(|()| Reply::DONE)
        },
    )
}
