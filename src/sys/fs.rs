//! File calls that nix lacks, or offers only with flags that it has checked.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::NixPath;
use nix::errno::Errno;

use super::new_descriptor;

/// What `statx` says about a file.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub mode: u32,
    pub links: u32,
    pub owner: u32,
    pub group: u32,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    /// The device that a device file stands for.
    pub special: u64,
    pub mount: u64,
    /// Nanoseconds since 1970, or 0 where the file system does not say.
    pub born: u64,
}

impl Stat {
    pub fn is(&self, file_type: libc::mode_t) -> bool {
        self.mode & libc::S_IFMT == file_type
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

/// The kernel's `struct statx`, which libc does not offer on every target.
#[repr(C)]
#[derive(Default)]
struct RawStat {
    mask: u32,
    _block_size_and_attributes: [u32; 3],
    links: u32,
    owner: u32,
    group: u32,
    mode: u16,
    inode: u64,
    size: u64,
    blocks: u64,
    _attributes_mask: u64,
    _accessed: RawTime,
    born: RawTime,
    changed: RawTime,
    modified: RawTime,
    special: [u32; 2],
    device: [u32; 2],
    mount: u64,
    _rest: [u64; 13],
}

#[repr(C)]
#[derive(Default)]
struct RawTime {
    seconds: i64,
    nanoseconds: u32,
}

impl RawTime {
    fn since_1970(&self) -> i64 {
        self.seconds
            .saturating_mul(1_000_000_000)
            .saturating_add(self.nanoseconds.into())
    }
}

const _: () = assert!(size_of::<RawStat>() == 256);

/// What changes as a file is written. Times are nanoseconds since 1970.
pub struct Usage {
    /// The bytes that it takes on disk.
    pub allocated: u64,
    pub modified: i64,
    pub changed: i64,
}

/// Does not follow a final link. An empty path names `at` itself.
pub fn stat_with_usage<P: NixPath + ?Sized>(at: impl AsFd, path: &P) -> nix::Result<(Stat, Usage)> {
    const TIMES_AND_BLOCKS: u32 = 0x4c0;
    let flags = libc::AT_SYMLINK_NOFOLLOW | libc::AT_NO_AUTOMOUNT | libc::AT_EMPTY_PATH;
    let (stat, raw) = statx_with(at.as_fd(), path, flags, TIMES_AND_BLOCKS)?;
    let (modified, changed) = (raw.modified.since_1970(), raw.changed.since_1970());
    Ok((
        stat,
        Usage {
            allocated: raw.blocks.saturating_mul(512),
            modified,
            changed,
        },
    ))
}

/// Leaving the other times out spares the file a fine-grained timestamp at its next write.
fn statx<P: NixPath + ?Sized>(directory: BorrowedFd, path: &P, flags: i32) -> nix::Result<Stat> {
    statx_with(directory, path, flags, 0).map(|(stat, _)| stat)
}

fn statx_with<P: NixPath + ?Sized>(
    directory: BorrowedFd,
    path: &P,
    flags: i32,
    more: u32,
) -> nix::Result<(Stat, RawStat)> {
    const TYPE_TO_GROUP: u32 = 0x1f;
    const INODE_AND_SIZE: u32 = 0x300;
    const BIRTH: u32 = 0x800;
    const MOUNT: u32 = 0x1000;
    let (mut raw, mask) = (
        RawStat::default(),
        TYPE_TO_GROUP | INODE_AND_SIZE | BIRTH | MOUNT | more,
    );
    Errno::result(path.with_nix_path(|path| {
        // SAFETY: the path ends in NUL, and `raw` has the size of the kernel's struct.
        unsafe {
            libc::syscall(
                libc::SYS_statx,
                directory.as_raw_fd(),
                path.as_ptr(),
                flags,
                mask,
                &raw mut raw,
            )
        }
    })?)?;
    let seconds = u64::try_from(raw.born.seconds)
        .ok()
        .filter(|_| raw.mask & BIRTH != 0);
    let stat = Stat {
        mode: raw.mode.into(),
        links: raw.links,
        owner: raw.owner,
        group: raw.group,
        device: libc::makedev(raw.device[0], raw.device[1]),
        inode: raw.inode,
        size: raw.size,
        special: libc::makedev(raw.special[0], raw.special[1]),
        mount: raw.mount,
        born: seconds.map_or(0, |s| {
            s.wrapping_mul(1_000_000_000)
                .wrapping_add(raw.born.nanoseconds.into())
        }),
    };
    Ok((stat, raw))
}

pub fn stat(fd: impl AsFd) -> nix::Result<Stat> {
    statx(fd.as_fd(), c"", libc::AT_EMPTY_PATH)
}

/// Does not follow a final link.
pub fn stat_entry<P: NixPath + ?Sized>(directory: impl AsFd, path: &P) -> nix::Result<Stat> {
    statx(
        directory.as_fd(),
        path,
        libc::AT_SYMLINK_NOFOLLOW | libc::AT_NO_AUTOMOUNT,
    )
}

pub fn stat_following<P: NixPath + ?Sized>(directory: impl AsFd, path: &P) -> nix::Result<Stat> {
    statx(directory.as_fd(), path, 0)
}

/// `openat2`. The descriptor is closed on exec.
pub fn open<P: NixPath + ?Sized>(
    directory: impl AsFd,
    path: &P,
    flags: i32,
    mode: u32,
    resolve: u64,
) -> nix::Result<OwnedFd> {
    openat2(
        directory.as_fd(),
        path,
        [
            u64::from((flags | libc::O_CLOEXEC) as u32),
            mode.into(),
            resolve,
        ],
    )
}

/// Opens a directory if `flags` say so, and else a regular file: never a FIFO or a device, whose opening has effects.
/// For a regular file, a kernel without `OPENAT2_REGULAR` says `EINVAL`.
pub fn open_inert(
    directory: BorrowedFd,
    path: &[u8],
    flags: i32,
    resolve: u64,
) -> nix::Result<OwnedFd> {
    const REGULAR: u64 = 1 << 32;
    let only = if flags & libc::O_DIRECTORY == 0 {
        REGULAR
    } else {
        0
    };
    openat2(
        directory,
        path,
        [
            u64::from((flags | libc::O_CLOEXEC) as u32) | only,
            0,
            resolve,
        ],
    )
}

fn openat2<P: NixPath + ?Sized>(
    directory: BorrowedFd,
    path: &P,
    how: [u64; 3],
) -> nix::Result<OwnedFd> {
    let directory = directory.as_raw_fd();
    path.with_nix_path(|path| {
        // SAFETY: the path ends in NUL, `how` is laid out as `struct open_how`, and the descriptor is new.
        unsafe {
            new_descriptor(libc::syscall(
                libc::SYS_openat2,
                directory,
                path.as_ptr(),
                &how,
                size_of_val(&how),
            ))
        }
    })?
}

/// Whether the thread's effective ids allow `access` (`R_OK`, `W_OK`, `X_OK`). An empty path names `at` itself.
pub fn access<P: NixPath + ?Sized>(at: impl AsFd, path: &P, access: i32) -> nix::Result<()> {
    let (at, flags) = (
        at.as_fd().as_raw_fd(),
        libc::AT_EACCESS | libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW,
    );
    // SAFETY: the path ends in NUL.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_faccessat2, at, path.as_ptr(), access, flags)
    });
    Errno::result(result?).map(drop)
}

pub fn rename(from: (BorrowedFd, &[u8]), to: (BorrowedFd, &[u8]), flags: u32) -> nix::Result<()> {
    let result = from.1.with_nix_path(|old| {
        to.1.with_nix_path(|new| {
            // SAFETY: both paths end in NUL.
            unsafe {
                libc::syscall(
                    libc::SYS_renameat2,
                    from.0.as_raw_fd(),
                    old.as_ptr(),
                    to.0.as_raw_fd(),
                    new.as_ptr(),
                    flags,
                )
            }
        })
    });
    Errno::result(result??).map(drop)
}

/// Sets the owner and group of the file behind an `O_PATH` descriptor; `u32::MAX` leaves one as it is.
pub fn set_owner(file: BorrowedFd, owner: u32, group: u32) -> nix::Result<()> {
    // SAFETY: the path ends in NUL.
    Errno::result(unsafe {
        libc::fchownat(
            file.as_raw_fd(),
            c"".as_ptr(),
            owner,
            group,
            libc::AT_EMPTY_PATH,
        )
    })
    .map(drop)
}

/// Sets the times of the file behind an `O_PATH` descriptor, from two pairs of seconds and nanoseconds.
pub fn set_times(file: BorrowedFd, times: &[i64; 4]) -> nix::Result<()> {
    // SAFETY: the path ends in NUL, and `times` is laid out as two `struct timespec`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_utimensat,
            file.as_raw_fd(),
            c"".as_ptr(),
            times,
            libc::AT_EMPTY_PATH,
        )
    };
    Errno::result(result).map(drop)
}

pub fn set_xattr(path: &CStr, name: &CStr, value: &[u8], flags: i32) -> nix::Result<()> {
    // SAFETY: both strings end in NUL, and the length is the value's.
    Errno::result(unsafe {
        libc::setxattr(
            path.as_ptr(),
            name.as_ptr(),
            value.as_ptr().cast(),
            value.len(),
            flags,
        )
    })
    .map(drop)
}

pub fn remove_xattr(path: &CStr, name: &CStr) -> nix::Result<()> {
    // SAFETY: both strings end in NUL.
    Errno::result(unsafe { libc::removexattr(path.as_ptr(), name.as_ptr()) }).map(drop)
}

/// The two ioctls that set inode flags, with their arguments.
pub enum InodeFlags {
    Plain([u8; 4]),
    Extended([u8; 28]),
}

impl InodeFlags {
    pub const SET_PLAIN: u32 = 0x4008_6602;
    pub const SET_EXTENDED: u32 = 0x401c_5820;

    pub fn set(&self, file: BorrowedFd) -> nix::Result<()> {
        let (request, argument): (u32, &[u8]) = match self {
            Self::Plain(bytes) => (Self::SET_PLAIN, bytes),
            Self::Extended(bytes) => (Self::SET_EXTENDED, bytes),
        };
        let mut padded = [0u8; 32];
        padded[..argument.len()].copy_from_slice(argument);
        // SAFETY: the buffer is larger than the size in either request.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_ioctl,
                file.as_raw_fd(),
                request,
                padded.as_mut_ptr(),
            )
        })
        .map(drop)
    }
}

/// An `O_PATH` descriptor of the slave that belongs to a pty's master.
pub fn slave_of(master: BorrowedFd) -> nix::Result<OwnedFd> {
    const TIOCGPTPEER: u32 = 0x5441;
    // SAFETY: the request takes its flags by value, and returns a new descriptor.
    unsafe {
        new_descriptor(libc::syscall(
            libc::SYS_ioctl,
            master.as_raw_fd(),
            TIOCGPTPEER,
            libc::O_PATH | libc::O_CLOEXEC,
        ))
    }
}

/// Keeps an inherited descriptor from the programs that guard starts.
pub fn close_on_exec(fd: std::os::fd::RawFd) -> nix::Result<()> {
    // SAFETY: this only sets a flag, and fails for a number that is not open.
    Errno::result(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) }).map(drop)
}
