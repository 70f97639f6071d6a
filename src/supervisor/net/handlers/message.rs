//! The messages of `sendmsg` and `recvmsg`, as they lie in the caller's memory.

use nix::errno::Errno;

use crate::supervisor::net::SocketCall;
use crate::supervisor::serve::{Error, Result};
use crate::sys::socket::Payload;

pub const HEADER_SIZE: usize = size_of::<libc::msghdr>();
pub const MOST_PARTS: usize = libc::UIO_MAXIOV as usize;
/// A stretch of the caller's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub at: u64,
    pub length: usize,
}

impl Span {
    /// Appends as much as can be read, and says whether that was all.
    fn append_to(self, call: &SocketCall, bytes: &mut Vec<u8>) -> Result<bool> {
        const PAGE: usize = 4096;
        let start = bytes.len();
        bytes.resize(start + self.length, 0);
        match call.memory.read(self.at, &mut bytes[start..]) {
            Err(Error::Errno(Errno::EFAULT)) => bytes.truncate(start),
            result => return result.map(|()| true),
        }
        // Some page is missing. The halves are tried in turn, down to that page.
        let in_first_page = PAGE - self.at as usize % PAGE;
        if self.length <= in_first_page {
            return Ok(false);
        }
        let length = in_first_page + (self.length - in_first_page) / 2 / PAGE * PAGE;
        let rest = Self {
            at: self.at.wrapping_add(length as u64),
            length: self.length - length,
        };
        Ok(Self { length, ..self }.append_to(call, bytes)? && rest.append_to(call, bytes)?)
    }
}

/// A `struct msghdr`.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub address_at: u64,
    pub address_length: i32,
    /// The `iovec`s, and how many there are.
    parts: Span,
    pub control: Span,
}

impl Header {
    pub fn read(call: &SocketCall, at: u64) -> Result<Self> {
        let bytes = call.memory.read_array::<HEADER_SIZE>(at)?;
        let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        let span = |index| Span {
            at: word(index),
            length: word(index + 1) as usize,
        };
        let address_length = if word(0) == 0 { 0 } else { word(1) as i32 };
        Ok(Self {
            address_at: word(0),
            address_length,
            parts: span(2),
            control: span(4),
        })
    }

    pub fn has_address(&self) -> bool {
        self.address_length != 0
    }

    pub fn address(&self, call: &SocketCall) -> Result<Vec<u8>> {
        call.address(
            self.address_at,
            self.address_length
                .min(crate::sys::socket::LONGEST_ADDRESS as i32),
        )
    }

    pub fn data(&self, call: &SocketCall) -> Result<Data> {
        if self.parts.length > MOST_PARTS {
            return Err(Errno::EMSGSIZE.into());
        }
        let mut bytes = vec![0; self.parts.length * size_of::<libc::iovec>()];
        call.memory.read(self.parts.at, &mut bytes)?;
        let span = |&[at, length]: &[[u8; 8]; 2]| match usize::try_from(i64::from_ne_bytes(length))
        {
            Ok(length) => Ok(Span {
                at: u64::from_ne_bytes(at),
                length,
            }),
            Err(_) => Err(Errno::EINVAL.into()),
        };
        bytes
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .map(span)
            .collect::<Result<_>>()
            .map(Data)
    }
}

/// Where the data of one message lies.
pub struct Data(pub Vec<Span>);

impl Data {
    pub fn len(&self) -> usize {
        self.0
            .iter()
            .fold(0, |sum, span| span.length.saturating_add(sum))
    }

    /// The stretches that hold `length` bytes from `offset` on.
    fn spans(&self, mut offset: usize, mut length: usize) -> impl Iterator<Item = Span> {
        let clipped = self.0.iter().map(move |span| {
            let skipped = offset.min(span.length);
            let taken = length.min(span.length - skipped);
            (offset, length) = (offset - skipped, length - taken);
            Span {
                at: span.at.wrapping_add(skipped as u64),
                length: taken,
            }
        });
        clipped.filter(|span| span.length > 0)
    }

    /// Copies up to `most` bytes from `offset` on, as far as they can be read.
    pub fn read(&self, call: &SocketCall, offset: usize, most: usize) -> Result<Payload> {
        let mut bytes = Vec::new();
        for span in self.spans(offset, most) {
            if !span.append_to(call, &mut bytes)? {
                break;
            }
        }
        let unreadable = most.min(self.len() - offset) - bytes.len();
        Ok(Payload { bytes, unreadable })
    }

    pub fn write(&self, call: &SocketCall, mut bytes: &[u8]) -> Result<()> {
        self.spans(0, bytes.len()).try_for_each(|span| {
            call.memory
                .write(span.at, bytes.split_off(..span.length).unwrap_or_default())
        })
    }
}
