//! Calls that make, remove, move or link a name.

use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::path::Path;

use libc::AT_FDCWD;
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::{Mode, SFlag};
use nix::unistd::{self, UnlinkatFlags};
use parking_lot::Mutex;

use super::change::{self, Change, Content, may_change_entry};
use super::{held_move, substitute};
use crate::debug::OrLog;
use crate::request::Op;
use crate::session::Substitute;
use crate::supervisor::call::Call;
use crate::supervisor::path::{DIRECTORY, Last, Resolved, climbs};
use crate::supervisor::serve::{Access, Error, Outcome, Reply, Result, retrying};
use crate::sys::ids::Pid;
use crate::sys::{fs, procfs};

/// A path argument, with the descriptor that it starts from.
struct Named {
    base: RawFd,
    path: Vec<u8>,
}

impl Named {
    fn plain(call: &Call, index: usize) -> Result<Self> {
        Ok(Self {
            base: AT_FDCWD,
            path: call.path(index)?,
        })
    }

    /// The descriptor at `index`, and the path after it.
    fn at(call: &Call, index: usize) -> Result<Self> {
        Ok(Self {
            base: call.int(index),
            path: call.path(index + 1)?,
        })
    }

    fn entry(&self, call: &Call) -> Result<Resolved> {
        call.resolve.path(self.base, &self.path, Last::Entry)
    }

    /// A name that must not exist yet.
    fn vacancy(&self, call: &Call, op: Op) -> Result<Resolved> {
        match self.entry(call)? {
            file if file.stat.is_some() => Err(Errno::EEXIST.into()),
            file if file.wants_directory && op != Op::Mkdir => Err(Errno::ENOENT.into()),
            file => Ok(file),
        }
    }
}

/// `.` and `..` are no names that a call could remove or move.
fn is_dots(file: &Resolved) -> bool {
    matches!(file.entry(), Ok((_, b"." | b"..")))
}

/// `target` is that of a symbolic link.
fn make(
    call: &Call,
    name: &Named,
    op: Op,
    target: Option<&[u8]>,
    act: impl Fn(BorrowedFd, &[u8]) -> nix::Result<()>,
) -> Outcome {
    change::make(
        call,
        Access::Shared,
        || {
            Ok(Change {
                content: target.map_or(Content::Unknown, |target| Content::Given(target.to_vec())),
                ..Change::new(op, name.vacancy(call, op)?)
            })
        },
        |change| may_change_entry(call, &change.file),
        |change, _| {
            let (directory, name) = change.file.entry()?;
            match op {
                // A link has no mode, so the umask need not be read.
                Op::Symlink => call.caller.with_rights(|| act(directory, name)),
                _ => call.caller.creating(|| act(directory, name)),
            }
        },
    )?;
    Ok(Reply::DONE)
}

pub fn mkdir(call: &Call) -> Outcome {
    make_directory(call, &Named::plain(call, 0)?, call.unsigned(1))
}

pub fn mkdirat(call: &Call) -> Outcome {
    make_directory(call, &Named::at(call, 0)?, call.unsigned(2))
}

fn make_directory(call: &Call, name: &Named, mode: u32) -> Outcome {
    make(call, name, Op::Mkdir, None, |directory, name| {
        let make = || nix::sys::stat::mkdirat(directory, name, Mode::from_bits_truncate(mode));
        call.resolve.names.directory_changes.count(make)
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
        libc::S_IFCHR | libc::S_IFBLK if call.features.privileged => Op::Mkdev,
        0 | libc::S_IFREG | libc::S_IFIFO | libc::S_IFSOCK => Op::Mknod,
        libc::S_IFCHR | libc::S_IFBLK => {
            return may_change_entry(call, &name.vacancy(call, Op::Mkdev)?)
                .and(Err(Errno::EPERM.into()));
        }
        libc::S_IFDIR => return Err(Errno::EPERM.into()),
        _ => return Err(Errno::EINVAL.into()),
    };
    make(call, name, op, None, |directory, name| {
        nix::sys::stat::mknodat(
            directory,
            name,
            SFlag::from_bits_retain(kind),
            Mode::from_bits_truncate(mode),
            device.into(),
        )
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
        return Err(Errno::ENOENT.into());
    }
    make(call, name, Op::Symlink, Some(target), |directory, name| {
        unistd::symlinkat(target, directory, name)
    })
}

/// Judges and makes a socket file. `bind` gets the path to bind: the caller's own words where they
/// lead guard to the same place, since `getsockname` repeats them.
pub fn bind_socket_file(
    call: &Call,
    path: &[u8],
    bind: impl Fn(&[u8]) -> nix::Result<()>,
) -> Outcome {
    /// There is no `bindat`, and all of guard's threads share one working directory.
    static WORKING_DIRECTORY: Mutex<()> = Mutex::new(());
    let named = Named {
        base: AT_FDCWD,
        path: path.to_vec(),
    };
    let cwd = call.caller.descriptor(AT_FDCWD)?;
    let parents = [
        &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)],
        b".",
    ]
    .concat();
    let reach = |resolve| fs::open(&cwd, &parents[..], DIRECTORY, 0, resolve).and_then(fs::stat);
    // The kernel resolves the path again, so nothing on its way may change meanwhile. Without a
    // link or `..`, that way lies above the file. Otherwise it may lie anywhere.
    let is_direct = !climbs(path) && reach(libc::RESOLVE_NO_SYMLINKS).is_ok();
    let restriction = if is_direct {
        libc::RESOLVE_NO_SYMLINKS
    } else {
        libc::RESOLVE_NO_MAGICLINKS
    };
    let plan = || match named.vacancy(call, Op::Bind) {
        Err(Error::Errno(Errno::EEXIST)) => Err(Errno::EADDRINUSE.into()),
        file => Ok(Change::new(Op::Bind, file?)),
    };
    let act = |change: &Change, _| {
        let (directory, name) = change.file.entry()?;
        let is_same = reach(restriction).is_ok_and(|reached| {
            fs::stat(directory).is_ok_and(|judged| judged.is_same_file(&reached))
        });
        let (from, path) = if is_same {
            (cwd.as_fd(), path)
        } else {
            (directory, name)
        };
        if path.starts_with(b"/") {
            return call.caller.creating(|| bind(path));
        }
        let _turn = WORKING_DIRECTORY.lock();
        let back = procfs::open(Pid::own(), "cwd", DIRECTORY)?;
        unistd::fchdir(from)?;
        let bound = call.caller.creating(|| bind(path));
        unistd::fchdir(back).or_log();
        bound
    };
    retrying(|| {
        let change = call
            .pending
            .resolve_and_lock(Access::Exclusive, plan, |change| {
                vec![if is_direct {
                    &change.file.path
                } else {
                    Path::new("/")
                }]
            })?;
        change::attempt(
            call,
            &change,
            &|change| may_change_entry(call, &change.file),
            act,
        )
    })?;
    Ok(Reply::DONE)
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
        _ => Err(Errno::EINVAL.into()),
    }
}

fn remove(call: &Call, name: &Named, op: Op) -> Outcome {
    let plan = || {
        let file = name.entry(call)?;
        let is_directory = file.existing()?.is(libc::S_IFDIR);
        let if_permitted = |errno| may_change_entry(call, &file).map(|()| errno);
        Err(Error::Errno(match (op, file.entry()?.1) {
            (Op::Rmdir, b"..") => Errno::ENOTEMPTY,
            (Op::Rmdir, b".") if name.path.iter().all(|&byte| byte == b'/') => Errno::EBUSY,
            (Op::Rmdir, b".") => Errno::EINVAL,
            (Op::Rmdir, _) if !is_directory => if_permitted(Errno::ENOTDIR)?,
            (Op::Unlink, _) if is_directory && (is_dots(&file) || file.wants_directory) => {
                Errno::EISDIR
            }
            (Op::Unlink, _) if is_directory => if_permitted(Errno::EISDIR)?,
            (Op::Unlink, _) if file.wants_directory => Errno::ENOTDIR,
            _ => return Ok(Change::new(op, file)),
        }))
    };
    let foresee = |change: &Change| {
        may_change_entry(call, &change.file)?;
        if has_entries(&change.file) {
            Err(Errno::ENOTEMPTY.into())
        } else {
            Ok(())
        }
    };
    change::make(call, Access::Shared, plan, foresee, |change, _| {
        let (directory, name) = change.file.entry()?;
        let remove = |flag| {
            call.caller
                .with_rights(|| unistd::unlinkat(directory, name, flag))
        };
        match op {
            Op::Rmdir => call
                .resolve
                .names
                .directory_changes
                .count(|| remove(UnlinkatFlags::RemoveDir)),
            _ => remove(UnlinkatFlags::NoRemoveDir),
        }
    })?;
    Ok(Reply::DONE)
}

fn has_entries(file: &Resolved) -> bool {
    let listing =
        || nix::dir::Dir::from_fd(file.open(libc::O_RDONLY | libc::O_DIRECTORY).ok()?).ok();
    file.is(libc::S_IFDIR) && listing().is_some_and(|listing| listing.into_iter().nth(2).is_some())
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
        _ => Err(Errno::EINVAL.into()),
    }
}

fn move_name(call: &Call, from: &Named, to: &Named, flags: u32) -> Outcome {
    let plan = || plan_move(from.entry(call)?, to.entry(call)?, flags);
    let foresee = |change: &Change| {
        let (source, file) = (change.source()?, &change.file);
        may_change_entry(call, source)?;
        may_change_entry(call, file)?;
        Ok(match (source.is(libc::S_IFDIR), file.is(libc::S_IFDIR)) {
            _ if change.op == Op::Exchange || file.stat.is_none() => Ok(()),
            (true, false) => Err(Errno::ENOTDIR),
            (false, true) => Err(Errno::EISDIR),
            _ if has_entries(file) => Err(Errno::ENOTEMPTY),
            _ => Ok(()),
        }?)
    };
    if call.door.gathers_moves() && held_move::write(call, &plan()?, &foresee, to.base, &to.path)? {
        return remove(call, from, Op::Unlink);
    }
    change::make(
        call,
        Access::Exclusive,
        plan,
        foresee,
        |change, substitute| {
            let (source, file) = (change.source()?, &change.file);
            let rename = || {
                call.pending.moving(|| {
                    call.caller
                        .with_rights(|| fs::rename(source.entry()?, file.entry()?, flags))
                })
            };
            match substitute {
                Some(Substitute::Bytes(content)) if source.is(libc::S_IFREG) => {
                    may_change_entry(call, source)?;
                    substitute::install(call, &content, source, file, flags)?;
                    let (directory, name) = source.entry()?;
                    call.caller.with_rights(|| {
                        unistd::unlinkat(directory, name, UnlinkatFlags::NoRemoveDir)
                    })
                }
                _ if source.is(libc::S_IFREG) && !file.is(libc::S_IFDIR) => rename(),
                _ => call.resolve.names.directory_changes.count(rename),
            }
        },
    )?;
    Ok(Reply::DONE)
}

/// Fails in the order in which the kernel checks a rename.
fn plan_move(source: Resolved, file: Resolved, flags: u32) -> Result<Change> {
    let op = if flags == libc::RENAME_EXCHANGE {
        Op::Exchange
    } else {
        Op::Rename
    };
    let (old_parent, new_parent) = (fs::stat(source.entry()?.0)?, fs::stat(file.entry()?.0)?);
    let slashed = if op == Op::Exchange { &file } else { &source };
    Err(Error::Errno(match (&source.stat, &file.stat) {
        _ if old_parent.mount != new_parent.mount => Errno::EXDEV,
        _ if is_dots(&source) => Errno::EBUSY,
        _ if is_dots(&file) && flags != libc::RENAME_NOREPLACE => Errno::EBUSY,
        (None, _) => Errno::ENOENT,
        (_, None) if new_parent.links == 0 => Errno::ENOENT,
        (_, Some(_)) if flags == libc::RENAME_NOREPLACE => Errno::EEXIST,
        (_, None) if op == Op::Exchange => Errno::ENOENT,
        _ if source.wants_directory && !source.is(libc::S_IFDIR) => Errno::ENOTDIR,
        _ if file.wants_directory && !slashed.is(libc::S_IFDIR) => Errno::ENOTDIR,
        // They are two names of one file.
        (Some(old), Some(new)) if old.is_same_file(new) => return Err(Error::NoEffect),
        _ if file.path.starts_with(&source.path) => Errno::EINVAL,
        _ => return Ok(Change::with_source(op, file, source)),
    }))
}

pub fn link(call: &Call) -> Outcome {
    add_name(call, &Named::plain(call, 0)?, &Named::plain(call, 1)?, 0)
}

pub fn linkat(call: &Call) -> Outcome {
    if call.int(4) & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Err(Errno::EINVAL.into());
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
    let plan = || -> Result<Change> {
        let is_descriptor = from.path.is_empty() && flags & libc::AT_EMPTY_PATH != 0;
        let source = if is_descriptor {
            call.resolve.descriptor(from.base)?
        } else {
            call.resolve.path(from.base, &from.path, last)?
        };
        let (stat, file) = (*source.existing()?, to.vacancy(call, Op::Link)?);
        if stat.mount != fs::stat(file.entry()?.0)?.mount {
            return Err(Errno::EXDEV.into());
        }
        if stat.is(libc::S_IFDIR) {
            return may_change_entry(call, &file).and(Err(Errno::EPERM.into()));
        }
        // An `O_TMPFILE` gets its first name.
        let op = if source.is_nameless() {
            Op::Create
        } else {
            Op::Link
        };
        Ok(Change::with_source(op, file, source))
    };
    let foresee = |change: &Change| {
        change::may_link_to(call, change.source()?)?;
        may_change_entry(call, &change.file)
    };
    change::make(
        call,
        Access::Exclusive,
        plan,
        foresee,
        |change, substitute| {
            let (directory, name) = change.file.entry()?;
            if let Some(Substitute::Bytes(content)) = substitute
                && change.source()?.is(libc::S_IFREG)
            {
                return substitute::install(
                    call,
                    &content,
                    change.source()?,
                    &change.file,
                    libc::RENAME_NOREPLACE,
                );
            }
            // By descriptor, so that the link is to the file that was judged.
            let source = call.caller.with_rights(|| change.source()?.pin())?;
            call.caller.with_rights(|| {
                unistd::linkat(
                    nix::fcntl::AT_FDCWD,
                    &*procfs::path_to(&source),
                    directory,
                    name,
                    AtFlags::AT_SYMLINK_FOLLOW,
                )
            })
        },
    )?;
    Ok(Reply::DONE)
}
