//! What undo data needs of the kernel: a file mapped for writing, the time of a death, exact copies, and extended attributes.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering};
use std::sync::mpsc;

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
                file.write_all_at(
                    &vec![0; (offset + length as u64).saturating_sub(end) as usize],
                    end,
                )?;
            }
            result => result?,
        }
        let (size, access) = (
            NonZeroUsize::new(length).ok_or(Errno::EINVAL)?,
            ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
        );
        // SAFETY: the kernel chooses the address, so no other memory is affected.
        let start = unsafe {
            mmap(
                None,
                size,
                access,
                MapFlags::MAP_SHARED,
                file,
                offset as i64,
            )
        }?
        .cast();
        Ok(Self { start, length })
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the mapping has this length and lives as long as `self`, and every byte is a valid `AtomicU8`.
        unsafe { std::slice::from_raw_parts(self.start.cast().as_ptr(), self.length) }
    }

    pub fn write(&self, at: usize, bytes: &[u8]) {
        self.bytes()[at..at + bytes.len()]
            .iter()
            .zip(bytes)
            .for_each(|(to, &byte)| to.store(byte, Ordering::Relaxed));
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

/// Has the kernel set a file's time when this process dies, be it by `SIGKILL`. A sleeping thread holds a robust
/// mutex that lies in the file, and the kernel writes to such a mutex when its holder dies.
pub struct Lifeline {
    _wakes_holder_when_dropped: mpsc::Sender<()>,
}

impl Lifeline {
    /// The file's time stays at 1970 where the file system takes no notice of that write.
    pub fn tie(path: &Path) -> io::Result<Self> {
        let (path, (sender, receiver)) = (path.to_owned(), mpsc::channel());
        let hold = move || -> io::Result<()> {
            let file = File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            let window = Window::map(&file, 0, size_of::<libc::pthread_mutex_t>())?;
            let (mutex, mut settings) = (window.start.as_ptr().cast(), MaybeUninit::uninit());
            // SAFETY: the settings are initialised before they are used. The mapping is aligned for a mutex and as
            // large, nothing else uses it, and it outlives the lock.
            let is_held = unsafe {
                libc::pthread_mutexattr_init(settings.as_mut_ptr()) == 0
                    && libc::pthread_mutexattr_setpshared(
                        settings.as_mut_ptr(),
                        libc::PTHREAD_PROCESS_SHARED,
                    ) == 0
                    && libc::pthread_mutexattr_setrobust(
                        settings.as_mut_ptr(),
                        libc::PTHREAD_MUTEX_ROBUST,
                    ) == 0
                    && libc::pthread_mutex_init(mutex, settings.as_ptr()) == 0
                    && libc::pthread_mutex_lock(mutex) == 0
            };
            // SAFETY: a shared file keeps its content. The kernel's write is now a page fault, which is what sets the time.
            unsafe { libc::madvise(mutex.cast(), window.length, libc::MADV_DONTNEED) };
            let reset = file.set_modified(std::time::UNIX_EPOCH);
            if is_held {
                let _ = receiver.recv();
                // SAFETY: this thread holds the mutex, and its mapping is still there.
                unsafe { libc::pthread_mutex_unlock(mutex) };
            }
            reset
        };
        std::thread::Builder::new()
            .name("lifeline".into())
            .stack_size(128 << 10)
            .spawn(hold)?;
        Ok(Self {
            _wakes_holder_when_dropped: sender,
        })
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
            Ok(start) => (
                start as u64,
                (lseek(from, start, Whence::SeekHole)? as u64).min(length),
            ),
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
    if done < length {
        to.set_len(length)
    } else {
        Ok(())
    }
}

/// A file's extended attributes, as names and values in the order of their names.
pub type Attributes = Vec<(CString, Vec<u8>)>;

/// Those of the file at `path` that this user may read. None, where the file system has none.
pub fn attributes(path: &CStr) -> nix::Result<Attributes> {
    // SAFETY: the path ends in NUL, and the length is the buffer's.
    let names = match sized(|buffer| unsafe {
        libc::listxattr(path.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len())
    }) {
        Err(Errno::EOPNOTSUPP) => Vec::new(),
        names => names?,
    };
    let mut found = Attributes::new();
    for name in names
        .split_inclusive(|&byte| byte == 0)
        .flat_map(CStr::from_bytes_with_nul)
        // A run lacks the capability to see or change these, and an undo by root has it.
        .filter(|name| !name.to_bytes().starts_with(b"trusted."))
    {
        // SAFETY: both strings end in NUL, and the length is the buffer's.
        match sized(|buffer| unsafe {
            libc::getxattr(
                path.as_ptr(),
                name.as_ptr(),
                buffer.as_mut_ptr().cast(),
                buffer.len(),
            )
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
    let attempt = |buffer: &mut [u8]| {
        Errno::result(call(buffer)).map(|length| buffer[..length as usize].to_vec())
    };
    attempt(&mut [0; 256]).or_else(|errno| {
        if errno == Errno::ERANGE {
            attempt(&mut vec![0; 1 << 16])
        } else {
            Err(errno)
        }
    })
}

/// Whether any other descriptor or mapping, of any process, has `file` open: for writing, or with
/// `even_to_read` at all. `None` where the kernel does not say, as for another user's file.
///
/// The kernel refuses a lease in just that case. One that it grants is given back at once.
pub fn is_open_elsewhere(file: &File, even_to_read: bool) -> Option<bool> {
    const F_SETSIG: i32 = 10;
    let control = |command, value: i32| {
        // SAFETY: both commands take a number, and touch no memory.
        Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })
    };
    // An open in the meantime sends the holder a signal, and the usual `SIGIO` would end guard.
    control(F_SETSIG, libc::SIGWINCH).ok()?;
    let kind = if even_to_read {
        libc::F_WRLCK
    } else {
        libc::F_RDLCK
    };
    match control(libc::F_SETLEASE, kind) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(Errno::EAGAIN) => Some(true),
        Err(_) => None,
    }
}
