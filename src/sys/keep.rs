//! What undo data needs of the kernel: a file mapped for writing, exact copies, and extended attributes.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{Whence, lseek};

/// A part of a file, mapped for writing. What is stored in it costs no syscall, and outlives the process.
pub struct Window {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: the mapping belongs to no thread, and is only ever reached through atomics.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// A multiple of every page size, which an offset must be.
    pub const ALIGNMENT: u64 = 64 << 10;

    /// Takes the disk space first: a full disk is then an error here, and no `SIGBUS` later.
    pub fn map(file: &File, offset: u64, length: usize) -> io::Result<Self> {
        match fallocate(file, FallocateFlags::empty(), offset as i64, length as i64) {
            Err(Errno::EOPNOTSUPP) => {
                let end = file.metadata()?.len();
                file.write_all_at(&vec![0; (offset + length as u64).saturating_sub(end) as usize], end)?;
            }
            result => result?,
        }
        let (size, access) =
            (NonZeroUsize::new(length).ok_or(Errno::EINVAL)?, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
        // SAFETY: the kernel chooses the address, so no other memory is affected.
        let start = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, file, offset as i64) }?.cast();
        Ok(Self { start, length })
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the mapping has this length and lives as long as `self`, and every byte is a valid `AtomicU8`.
        unsafe { std::slice::from_raw_parts(self.start.cast().as_ptr(), self.length) }
    }

    pub fn write(&self, at: usize, bytes: &[u8]) {
        self.bytes()[at..at + bytes.len()].iter().zip(bytes).for_each(|(to, &byte)| to.store(byte, Ordering::Relaxed));
    }

    /// Stores eight bytes in one step, so that a kill cannot tear them. Nothing else may write them meanwhile.
    pub fn write_number(&self, at: usize, number: i64) {
        let place = self.bytes()[at..at + 8].as_ptr().cast::<AtomicI64>();
        assert!(place.is_aligned());
        // SAFETY: the bytes lie in the mapping and are aligned, and no access of another size races with this one.
        unsafe { &*place }.store(number.to_le(), Ordering::Relaxed);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}

/// Makes the empty file `to` share all of `from`'s blocks, where the file system can.
pub fn reflink(from: &File, to: &File) -> bool {
    // SAFETY: the request takes a descriptor by value.
    unsafe { libc::ioctl(to.as_raw_fd(), libc::FICLONE, from.as_raw_fd()) == 0 }
}

/// Copies `length` bytes into the empty file `to`. Holes stay holes.
pub fn copy_sparsely(mut from: &File, mut to: &File, length: u64) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        let (start, end) = match lseek(from, done as i64, Whence::SeekData) {
            Ok(start) => (start as u64, (lseek(from, start, Whence::SeekHole)? as u64).min(length)),
            Err(Errno::ENXIO) => break,
            Err(_) => (done, length),
        };
        if start >= end {
            break;
        }
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        done = start + io::copy(&mut from.take(end - start), &mut to)?;
        if done < end {
            break;
        }
    }
    if done < length { to.set_len(length) } else { Ok(()) }
}

/// A file's extended attributes, as names and values in the order of their names.
pub type Attributes = Vec<(CString, Vec<u8>)>;

/// Those of the file at `path` that this user may read. None, where the file system has none.
pub fn attributes(path: &CStr) -> nix::Result<Attributes> {
    // SAFETY: the path ends in NUL, and the length is the buffer's.
    let names =
        match sized(|buffer| unsafe { libc::listxattr(path.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len()) }) {
            Err(Errno::EOPNOTSUPP) => Vec::new(),
            names => names?,
        };
    let mut found = Attributes::new();
    for name in names.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul) {
        // SAFETY: both strings end in NUL, and the length is the buffer's.
        match sized(|buffer| unsafe {
            libc::getxattr(path.as_ptr(), name.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len())
        }) {
            Ok(value) => found.push((name.into(), value)),
            Err(Errno::ENODATA | Errno::EACCES) => {}
            Err(errno) => return Err(errno),
        }
    }
    found.sort();
    Ok(found)
}

/// Runs a call that fills a buffer, with a small one first and then with the largest that the kernel can need.
fn sized(call: impl Fn(&mut [u8]) -> isize) -> nix::Result<Vec<u8>> {
    let attempt = |buffer: &mut [u8]| Errno::result(call(buffer)).map(|length| buffer[..length as usize].to_vec());
    attempt(&mut [0; 256])
        .or_else(|errno| if errno == Errno::ERANGE { attempt(&mut vec![0; 1 << 16]) } else { Err(errno) })
}
