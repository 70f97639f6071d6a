//! Calls that change an existing file's length, mode, owner, times or attributes.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, RawFd};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::Resource;

use super::change::{self, Change, Content, may_write};
use crate::debug::OrLog;
use crate::request::Op;
use crate::supervisor::call::Call;
use crate::supervisor::path::{At, Last, Resolved};
use crate::supervisor::serve::{Access, Error, Outcome, Reply, Result};
use crate::sys::fs::{self, InodeFlags, Stat};
use crate::sys::{process, procfs};

/// How a call names its file.
enum Target {
    Path(RawFd, Vec<u8>, Last),
    /// Any descriptor, by `AT_EMPTY_PATH`.
    Descriptor(RawFd),
    /// A descriptor that must not be `O_PATH`.
    Open(RawFd),
}

impl Target {
    fn path(call: &Call, last: Last) -> Result<Self> {
        Ok(Self::Path(AT_FDCWD, call.path(0)?, last))
    }

    fn open(call: &Call) -> Self {
        Self::Open(call.int(0))
    }

    /// A descriptor and a path as the first two arguments.
    fn at(call: &Call, flags: i32) -> Result<Self> {
        if flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
            return Err(Errno::EINVAL.into());
        }
        Ok(match call.path(1)? {
            path if path.is_empty() && flags & AT_EMPTY_PATH != 0 => Self::Descriptor(call.int(0)),
            path => Self::Path(
                call.int(0),
                path,
                if flags & AT_SYMLINK_NOFOLLOW == 0 {
                    Last::Follow
                } else {
                    Last::NoFollow
                },
            ),
        })
    }

    /// The same for the newest calls, which take a null path for an open descriptor.
    fn at_or_open(call: &Call, flags: i32) -> Result<Self> {
        match if call.arg(1) == 0 && flags == AT_EMPTY_PATH {
            Self::Descriptor(call.int(0))
        } else {
            Self::at(call, flags)?
        } {
            Self::Descriptor(fd @ 0..) => Ok(Self::Open(fd)),
            target => Ok(target),
        }
    }

    fn resolve(&self, call: &Call) -> Result<Resolved> {
        match *self {
            Self::Path(base, ref path, last) => call.resolve.path(base, path, last),
            Self::Descriptor(fd) => call.resolve.descriptor(fd),
            Self::Open(fd) => call.resolve.open_descriptor(fd),
        }
    }
}

/// `foresee` fails as the call would if it were allowed.
fn alter(
    call: &Call,
    target: &Target,
    op: Op,
    foresee: impl Fn(&Resolved, &Stat) -> Result<()>,
    act: impl Fn(BorrowedFd) -> nix::Result<()>,
) -> Outcome {
    let plan = || {
        let file = target.resolve(call)?;
        file.existing()?;
        let mut change = Change::new(op, file);
        if op == Op::Truncate {
            change.content = Content::Length(call.arg(1));
        }
        Ok(change)
    };
    let foresee = |Change { file, .. }: &Change| match file.access(libc::W_OK) {
        Err(Errno::EROFS) => Err(Errno::EROFS.into()),
        _ => foresee(file, file.existing()?),
    };
    change::make(
        call,
        Access::Shared,
        plan,
        foresee,
        |Change { file, .. }, _| {
            call.caller.in_namespaces(|| -> Result<()> {
                Ok(match &file.at {
                    At::Object { fd, .. } => act(fd.as_fd()),
                    At::Entry(..) => act(file.pin()?.as_fd()),
                }?)
            })
        },
    )?;
    Ok(Reply::DONE)
}

/// For a change that leaves the file as it is if `is_same`.
fn has_effect_unless(is_same: bool) -> Result<()> {
    if is_same {
        Err(Error::NoEffect)
    } else {
        Ok(())
    }
}

pub fn truncate(call: &Call) -> Outcome {
    let length @ 0.. = call.arg(1) as i64 else {
        return Err(Errno::EINVAL.into());
    };
    let foresee = |file: &Resolved, stat: &Stat| match stat.mode & libc::S_IFMT {
        libc::S_IFREG => may_write(call, file),
        libc::S_IFDIR => Err(Errno::EISDIR.into()),
        _ => Err(Errno::EINVAL.into()),
    };
    let act = |file: BorrowedFd| {
        let (path, limit) = (
            procfs::path_to(file),
            process::soft_limit(call.caller.tid, Resource::RLIMIT_FSIZE),
        );
        if length as u64 > limit && nix::sys::stat::fstat(file)?.st_size < length {
            process::kill_thread(call.caller.process(), call.caller.tid, libc::SIGXFSZ).or_log();
            return Err(Errno::EFBIG);
        }
        nix::unistd::truncate(&*path, length)
    };
    alter(
        call,
        &Target::path(call, Last::Follow)?,
        Op::Truncate,
        foresee,
        act,
    )
}

pub fn chmod(call: &Call) -> Outcome {
    set_mode(call, &Target::path(call, Last::Follow)?, call.unsigned(1))
}

pub fn fchmod(call: &Call) -> Outcome {
    set_mode(call, &Target::open(call), call.unsigned(1))
}

pub fn fchmodat(call: &Call) -> Outcome {
    set_mode(call, &Target::at(call, 0)?, call.unsigned(2))
}

pub fn fchmodat2(call: &Call) -> Outcome {
    set_mode(call, &Target::at(call, call.int(3))?, call.unsigned(2))
}

fn set_mode(call: &Call, target: &Target, mode: u32) -> Outcome {
    let foresee = |_: &Resolved, stat: &Stat| {
        call.caller
            .must_own(stat)
            .and(has_effect_unless((stat.mode ^ mode) & 0o7777 == 0))
    };
    alter(call, target, Op::Chmod, foresee, |file| {
        if !matches!(target, Target::Open(_)) && fs::stat(file)?.is(libc::S_IFLNK) {
            return Err(Errno::EOPNOTSUPP);
        }
        procfs::set_mode(file, mode)
    })
}

pub fn chown(call: &Call) -> Outcome {
    set_owner(call, &Target::path(call, Last::Follow)?, 1)
}

pub fn lchown(call: &Call) -> Outcome {
    set_owner(call, &Target::path(call, Last::NoFollow)?, 1)
}

pub fn fchown(call: &Call) -> Outcome {
    set_owner(call, &Target::open(call), 1)
}

pub fn fchownat(call: &Call) -> Outcome {
    set_owner(call, &Target::at(call, call.int(4))?, 2)
}

fn set_owner(call: &Call, target: &Target, first: usize) -> Outcome {
    let (owner, group) = (call.unsigned(first), call.unsigned(first + 1));
    let foresee = |_: &Resolved, stat: &Stat| {
        let (keeps_owner, keeps_group) = (
            [u32::MAX, stat.owner].contains(&owner),
            [u32::MAX, stat.group].contains(&group),
        );
        if (owner, group) != (u32::MAX, u32::MAX) {
            call.caller.must_own(stat)?;
        }
        if keeps_owner || call.features.privileged {
            has_effect_unless(keeps_owner && keeps_group)
        } else {
            Err(Errno::EPERM.into())
        }
    };
    alter(call, target, Op::Chown, foresee, |file| {
        fs::set_owner(file, owner, group)
    })
}

const NOW: [i64; 4] = [0, libc::UTIME_NOW, 0, libc::UTIME_NOW];

fn read_numbers<const COUNT: usize>(call: &Call, address: u64) -> Result<Option<[i64; COUNT]>> {
    let mut bytes = [[0; 8]; COUNT];
    (address != 0)
        .then(|| {
            call.memory
                .read(address, bytes.as_flattened_mut())
                .map(|()| bytes.map(i64::from_ne_bytes))
        })
        .transpose()
}

fn read_microseconds(call: &Call, index: usize) -> Result<[i64; 4]> {
    match read_numbers(call, call.arg(index))? {
        Some([accessed, a @ 0..1_000_000, modified, m @ 0..1_000_000]) => {
            Ok([accessed, a * 1000, modified, m * 1000])
        }
        Some(_) => Err(Errno::EINVAL.into()),
        None => Ok(NOW),
    }
}

pub fn utime(call: &Call) -> Outcome {
    let times = read_numbers(call, call.arg(1))?
        .map_or(NOW, |[accessed, modified]| [accessed, 0, modified, 0]);
    set_times(call, &Target::path(call, Last::Follow)?, times)
}

pub fn utimes(call: &Call) -> Outcome {
    set_times(
        call,
        &Target::path(call, Last::Follow)?,
        read_microseconds(call, 1)?,
    )
}

pub fn futimesat(call: &Call) -> Outcome {
    set_times(
        call,
        &target_of_times(call, 0)?,
        read_microseconds(call, 2)?,
    )
}

pub fn utimensat(call: &Call) -> Outcome {
    match read_numbers(call, call.arg(2))?.unwrap_or(NOW) {
        [_, libc::UTIME_OMIT, _, libc::UTIME_OMIT] => Ok(Reply::DONE),
        times => set_times(call, &target_of_times(call, call.int(3))?, times),
    }
}

fn target_of_times(call: &Call, flags: i32) -> Result<Target> {
    match (call.arg(1) == 0 && call.int(0) != AT_FDCWD, flags) {
        (true, 0) => Ok(Target::open(call)),
        (true, _) => Err(Errno::EINVAL.into()),
        (false, _) => Target::at(call, flags),
    }
}

fn set_times(call: &Call, target: &Target, times: [i64; 4]) -> Outcome {
    // A descriptor for writing was judged when it was opened, and each write through it changes the times anyway.
    if let Target::Open(fd) = *target
        && call.features.pidfd_getfd
        && let Ok(file) = call.caller.duplicate(fd)
        && matches!(
            fcntl(&file, FcntlArg::F_GETFL)? & libc::O_ACCMODE,
            libc::O_WRONLY | libc::O_RDWR
        )
    {
        return call
            .caller
            .with_rights(|| fs::set_times(file.as_fd(), &times))
            .map(|()| Reply::DONE);
    }
    let foresee = |file: &Resolved, stat: &Stat| match call.caller.must_own(stat) {
        Err(_) if [times[1], times[3]] == [libc::UTIME_NOW; 2] => may_write(call, file),
        owned => owned,
    };
    alter(call, target, Op::Utimes, foresee, |file| {
        fs::set_times(file, &times)
    })
}

pub fn setxattr(call: &Call) -> Outcome {
    set_listed_xattr(call, &Target::path(call, Last::Follow)?)
}

pub fn lsetxattr(call: &Call) -> Outcome {
    set_listed_xattr(call, &Target::path(call, Last::NoFollow)?)
}

pub fn fsetxattr(call: &Call) -> Outcome {
    set_listed_xattr(call, &Target::open(call))
}

fn set_listed_xattr(call: &Call, target: &Target) -> Outcome {
    set_xattr(call, target, 1, (call.arg(2), call.arg(3)), call.int(4))
}

pub fn setxattrat(call: &Call) -> Outcome {
    let [address, size_and_flags] = call.memory.read_extensible(call.arg(4), call.arg(5))?;

    let value = (address, size_and_flags & u64::from(u32::MAX));
    set_xattr(
        call,
        &Target::at_or_open(call, call.int(2))?,
        3,
        value,
        (size_and_flags >> 32) as i32,
    )
}

fn xattr_name(call: &Call, index: usize) -> Result<CString> {
    const LONGEST: usize = 255;
    match call.memory.read_string(call.arg(index), LONGEST + 1) {
        Ok(name) if !name.is_empty() => Ok(CString::new(name).map_err(|_| Errno::EINVAL)?),
        Ok(_) | Err(Error::Errno(Errno::ENAMETOOLONG)) => Err(Errno::ERANGE.into()),
        Err(errno) => Err(errno),
    }
}

fn set_xattr(
    call: &Call,
    target: &Target,
    name: usize,
    (address, size): (u64, u64),
    flags: i32,
) -> Outcome {
    const LARGEST: u64 = 65_536;
    let name = xattr_name(call, name)?;
    let mut value = if size <= LARGEST {
        vec![0; size as usize]
    } else {
        return Err(Errno::E2BIG.into());
    };
    call.memory.read(address, &mut value)?;
    change_attributes(call, target, |file| {
        fs::set_xattr(&procfs::path_to(file), &name, &value, flags)
    })
}

pub fn removexattr(call: &Call) -> Outcome {
    remove_xattr(call, &Target::path(call, Last::Follow)?, 1)
}

pub fn lremovexattr(call: &Call) -> Outcome {
    remove_xattr(call, &Target::path(call, Last::NoFollow)?, 1)
}

pub fn fremovexattr(call: &Call) -> Outcome {
    remove_xattr(call, &Target::open(call), 1)
}

pub fn removexattrat(call: &Call) -> Outcome {
    remove_xattr(call, &Target::at_or_open(call, call.int(2))?, 3)
}

fn remove_xattr(call: &Call, target: &Target, name: usize) -> Outcome {
    let name = xattr_name(call, name)?;
    change_attributes(call, target, |file| {
        fs::remove_xattr(&procfs::path_to(file), &name)
    })
}

/// The ioctls behind `chattr`, which work on a descriptor that is open only for reading.
pub fn set_inode_flags(call: &Call) -> Outcome {
    // The kernel looks at the descriptor before the argument.
    call.resolve.open_descriptor(call.int(0))?;
    let flags = match call.unsigned(1) {
        InodeFlags::SET_PLAIN => InodeFlags::Plain(call.memory.read_array(call.arg(2))?),
        _ => InodeFlags::Extended(call.memory.read_array(call.arg(2))?),
    };
    change_attributes(call, &Target::open(call), |file| {
        match fs::stat(file)?.mode & libc::S_IFMT {
            libc::S_IFREG | libc::S_IFDIR => {
                flags.set(procfs::reopen(file, libc::O_RDONLY | libc::O_NONBLOCK, 0)?.as_fd())
            }
            _ => Err(Errno::ENOTTY),
        }
    })
}

fn change_attributes(
    call: &Call,
    target: &Target,
    act: impl Fn(BorrowedFd) -> nix::Result<()>,
) -> Outcome {
    let foresee = |file: &Resolved, stat: &Stat| {
        call.caller
            .must_own(stat)
            .or_else(|_| may_write(call, file))
    };
    alter(call, target, Op::Xattr, foresee, act)
}
