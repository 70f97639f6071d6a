//! The messages of `sendmsg` and `recvmsg`, as they lie in the caller's memory.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

use crate::supervisor::net::SocketCall;
use crate::supervisor::serve::Result;

pub const HEADER_SIZE: usize = size_of::<libc::msghdr>();
pub const MOST_PARTS: usize = libc::UIO_MAXIOV as usize;
/// The kernel's default for `optmem_max`, which bounds the control messages of one send.
const MOST_CONTROL: usize = 128 << 10;
const CONTROL_HEADER: usize = size_of::<libc::cmsghdr>();

/// A stretch of the caller's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub at: u64,
    pub length: usize,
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

    pub fn control(&self, call: &SocketCall) -> Result<Control> {
        if self.control.length > MOST_CONTROL {
            return Err(Errno::ENOBUFS.into());
        }
        let mut bytes = vec![0; self.control.length];
        call.memory.read(self.control.at, &mut bytes)?;
        Ok(Control {
            bytes,
            files: Vec::new(),
        })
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

    pub fn read(&self, call: &SocketCall, offset: usize, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for span in self.spans(offset, most) {
            let start = bytes.len();
            bytes.resize(start + span.length, 0);
            call.memory.read(span.at, &mut bytes[start..])?;
        }
        Ok(bytes)
    }

    pub fn write(&self, call: &SocketCall, mut bytes: &[u8]) -> Result<()> {
        self.spans(0, bytes.len()).try_for_each(|span| {
            call.memory
                .write(span.at, bytes.split_off(..span.length).unwrap_or_default())
        })
    }
}

/// The control messages of a send.
#[derive(Default)]
pub struct Control {
    pub bytes: Vec<u8>,
    /// Guard's copies of the descriptors in them.
    files: Vec<OwnedFd>,
}

impl Control {
    /// Calls `visit` with the level, type and content of each.
    fn each(
        bytes: &mut [u8],
        mut visit: impl FnMut((i32, i32), &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut rest = bytes;
        while let Some(header) = rest.first_chunk::<CONTROL_HEADER>() {
            let length = u64::from_ne_bytes(header.as_chunks().0[0]) as usize;
            let [level, kind] = [2, 3].map(|index| i32::from_ne_bytes(header.as_chunks().0[index]));
            visit(
                (level, kind),
                rest.get_mut(CONTROL_HEADER..length).ok_or(Errno::EINVAL)?,
            )?;
            rest = rest
                .get_mut(length.next_multiple_of(8)..)
                .unwrap_or_default();
        }
        Ok(())
    }

    /// The caller's descriptors that it passes.
    pub fn descriptors(&mut self) -> Result<Vec<RawFd>> {
        let mut all = Vec::new();
        Self::each(&mut self.bytes, |kind, content| {
            if kind == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                all.extend(
                    content
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&number| RawFd::from_ne_bytes(number)),
                );
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Makes them fit for guard to send. Source routes and whatever else could change the
    /// destination are refused.
    pub fn adopt(mut self, call: &SocketCall) -> Result<Self> {
        use libc::*;
        const MOST_DESCRIPTORS: usize = 253;
        const TIMING: [i32; 2] = [SO_TIMESTAMPING, SO_TXTIME];
        Self::each(&mut self.bytes, |kind, content| {
            let numbers = content.as_chunks_mut::<4>().0;
            match kind {
                (SOL_SOCKET, SCM_RIGHTS) if self.files.len() + numbers.len() > MOST_DESCRIPTORS => {
                    return Err(Errno::EINVAL.into());
                }
                (SOL_SOCKET, SCM_RIGHTS) => {
                    for number in numbers {
                        let file = call.caller.duplicate(RawFd::from_ne_bytes(*number))?;
                        *number = file.as_raw_fd().to_ne_bytes();
                        self.files.push(file);
                    }
                }
                // The kernel takes only the sender's own process id.
                (SOL_SOCKET, SCM_CREDENTIALS) => match numbers.first_mut() {
                    Some(pid) if u32::from_ne_bytes(*pid) == call.caller.process().0 => {
                        *pid = std::process::id().to_ne_bytes()
                    }
                    _ => return Err(Errno::EPERM.into()),
                },
                (SOL_SOCKET, timing) if TIMING.contains(&timing) => {}
                (IPPROTO_IP, IP_PKTINFO | IP_TTL | IP_TOS)
                | (
                    IPPROTO_IPV6,
                    IPV6_PKTINFO | IPV6_HOPLIMIT | IPV6_TCLASS | IPV6_DONTFRAG | IPV6_FLOWINFO,
                )
                | (SOL_UDP | SOL_TLS, _) => {}
                _ => return Err(Errno::EINVAL.into()),
            }
            Ok(())
        })?;
        Ok(self)
    }
}
