//! Another process's memory, and a limit on guard's own.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::ids::Tid;

/// Mappings start and end at multiples of this, whatever the page size.
const CHUNK: u64 = 4096;

/// Docker before version 23 refuses the direct calls. The file in `/proc` is slower, and needs the same rights.
static HAS_DIRECT_CALLS: LazyLock<bool> =
    LazyLock::new(|| process_vm_readv(Pid::this(), &mut [], &[]).is_ok());

/// Fills `buffer` from `address`, or fails as a syscall would.
pub fn read(tid: Tid, address: u64, buffer: &mut [u8]) -> nix::Result<()> {
    if !*HAS_DIRECT_CALLS {
        return open(tid, libc::O_RDONLY)?
            .read_exact_at(buffer, address)
            .map_err(|_| Errno::EFAULT);
    }
    let remote = [RemoteIoVec {
        base: address as usize,
        len: buffer.len(),
    }];
    whole(
        process_vm_readv(tid.into(), &mut [IoSliceMut::new(buffer)], &remote)?,
        remote[0].len,
    )
}

pub fn write(tid: Tid, address: u64, bytes: &[u8]) -> nix::Result<()> {
    if !*HAS_DIRECT_CALLS {
        return open(tid, libc::O_WRONLY)?
            .write_all_at(bytes, address)
            .map_err(|_| Errno::EFAULT);
    }
    let remote = [RemoteIoVec {
        base: address as usize,
        len: bytes.len(),
    }];
    whole(
        process_vm_writev(tid.into(), &[IoSlice::new(bytes)], &remote)?,
        bytes.len(),
    )
}

fn open(tid: Tid, access: i32) -> nix::Result<File> {
    super::procfs::open(tid, "mem", access)
        .map(File::from)
        .map_err(|errno| match errno {
            Errno::EACCES => Errno::EPERM,
            errno => errno,
        })
}

fn whole(copied: usize, wanted: usize) -> nix::Result<()> {
    if copied == wanted {
        Ok(())
    } else {
        Err(Errno::EFAULT)
    }
}

/// Reads a string of fewer than `limit` bytes; a longer one is `ENAMETOOLONG`.
pub fn read_string(tid: Tid, mut address: u64, limit: usize) -> nix::Result<Vec<u8>> {
    let mut text = Vec::new();
    // Most paths are short, and a short read is cheaper.
    let mut step = 256;
    while text.len() < limit {
        let start = text.len();
        let length = ((CHUNK - address % CHUNK) as usize)
            .min(step)
            .min(limit - start);
        text.resize(start + length, 0);
        read(tid, address, &mut text[start..])?;
        if let Some(end) = memchr::memchr(0, &text[start..]) {
            text.truncate(start + end);
            return Ok(text);
        }
        (address, step) = (address.wrapping_add(length as u64), CHUNK as usize);
    }
    Err(Errno::ENAMETOOLONG)
}

/// Reads many small things that lie close together, such as `argv`, with one syscall a page.
pub struct PageReader {
    tid: Tid,
    start: Option<u64>,
    page: Vec<u8>,
}

impl PageReader {
    pub fn new(tid: Tid) -> Self {
        Self {
            tid,
            start: None,
            page: vec![0; CHUNK as usize],
        }
    }

    /// The bytes from `address` to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> nix::Result<&[u8]> {
        let start = address - address % CHUNK;
        if self.start.take() != Some(start) {
            read(self.tid, start, &mut self.page)?;
        }
        self.start = Some(start);
        Ok(&self.page[(address - start) as usize..])
    }

    pub fn pointer(&mut self, address: u64) -> nix::Result<u64> {
        let mut bytes = [0; 8];
        match self.rest_of_page(address)?.first_chunk() {
            Some(chunk) => bytes = *chunk,
            None => read(self.tid, address, &mut bytes)?,
        }
        Ok(u64::from_ne_bytes(bytes))
    }

    /// Reads a string of fewer than `limit` bytes; a longer one is `E2BIG`.
    pub fn string(&mut self, address: u64, limit: usize) -> nix::Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            let rest = self.rest_of_page(address.wrapping_add(text.len() as u64))?;
            let end = memchr::memchr(0, rest);
            text.extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            if text.len() >= limit {
                return Err(Errno::E2BIG);
            }
            if end.is_some() {
                return Ok(text);
            }
        }
    }
}

/// The C library reserves 64 MB of addresses for each of up to eight heaps a core. Under a limit on
/// the address space, that would leave none for the stacks of guard's threads.
pub fn limit_heaps() {
    #[cfg(target_env = "gnu")]
    if super::process::soft_limit(Tid::own(), nix::sys::resource::Resource::RLIMIT_AS) != u64::MAX {
        // SAFETY: no pointers.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}
