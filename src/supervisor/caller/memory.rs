//! The caller's memory. Other threads can change it at any moment, so each argument is copied once,
//! and only the copy is judged and used.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;

use crate::supervisor::features::why_untraceable;
use crate::supervisor::serve::{Error, Pending, Result};
use crate::sys::ids::Tid;
use crate::sys::memory::{self, PageReader};

/// The kernel's limits on one argument of an exec (with the largest pages), and on all of them.
const LONGEST_ARGUMENT: usize = 32 * 65_536;
const MOST_ARGUMENT_BYTES: usize = 6 << 20;

#[derive(Clone, Copy)]
pub struct Memory<'a>(pub &'a Pending<'a>);

impl Memory<'_> {
    fn tid(self) -> Tid {
        self.0.notification.tid
    }

    /// Passes on what was read by thread id, unless the caller has died meanwhile.
    pub(super) fn checked<T>(self, result: nix::Result<T>) -> Result<T> {
        self.0.check_alive()?;
        result.map_err(|errno| match errno {
            Errno::EPERM => Error::unsupported(why_untraceable(), Errno::EACCES),
            errno => errno.into(),
        })
    }

    pub fn read(self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.checked(memory::read(self.tid(), address, buffer))
    }

    pub fn read_array<const LENGTH: usize>(self, address: u64) -> Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Reads a struct of `KNOWN` 64-bit words that later kernels may lengthen. What guard does not
    /// know of it must be zero.
    pub fn read_extensible<const KNOWN: usize>(
        self,
        address: u64,
        size: u64,
    ) -> Result<[u64; KNOWN]> {
        let mut bytes = match size as usize {
            4097.. => Err(Errno::E2BIG),
            size if size < KNOWN * 8 => Err(Errno::EINVAL),
            size => Ok(vec![0; size]),
        }?;
        self.read(address, &mut bytes)?;
        if bytes[KNOWN * 8..].iter().any(|&byte| byte != 0) {
            return Err(Errno::E2BIG.into());
        }
        Ok(std::array::from_fn(|index| {
            u64::from_ne_bytes(bytes.as_chunks().0[index])
        }))
    }

    /// Reads a string of fewer than `limit` bytes; a longer one is `ENAMETOOLONG`.
    pub fn read_string(self, address: u64, limit: usize) -> Result<Vec<u8>> {
        self.checked(memory::read_string(self.tid(), address, limit))
    }

    /// Reads the `argv` or `envp` of an exec.
    pub fn read_strings(self, address: u64) -> Result<Vec<OsString>> {
        self.checked(read_strings(self.tid(), address))
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> Result<()> {
        self.0.check_alive()?;
        Ok(memory::write(self.tid(), address, bytes)?)
    }
}

fn read_strings(tid: Tid, mut address: u64) -> nix::Result<Vec<OsString>> {
    let (mut pointers, mut texts) = (PageReader::new(tid), PageReader::new(tid));
    let (mut strings, mut bytes) = (Vec::new(), 0);
    while address != 0
        && let pointer @ 1.. = pointers.pointer(address)?
    {
        let string = texts.string(pointer, LONGEST_ARGUMENT)?;
        bytes += string.len() + 1 + size_of::<u64>();
        if bytes > MOST_ARGUMENT_BYTES {
            return Err(Errno::E2BIG);
        }
        strings.push(OsString::from_vec(string));
        address = address.wrapping_add(size_of::<u64>() as u64);
    }
    Ok(strings)
}
