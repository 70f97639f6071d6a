//! The control messages of a send.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

use super::message::Span;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::{Kind, Socket};
use crate::supervisor::serve::Result;
use crate::sys::ids::Pid;
use crate::sys::procfs;

/// The kernel's default for `optmem_max`, which bounds the control messages of one send.
const MOST_BYTES: usize = 128 << 10;
const MOST_DESCRIPTORS: usize = 253;
const CONTROL_HEADER: usize = size_of::<libc::cmsghdr>();
const TYPE_AT: usize = std::mem::offset_of!(libc::cmsghdr, cmsg_type);

#[derive(Default)]
pub struct Control {
    pub bytes: Vec<u8>,
    /// Guard's copies of the descriptors in them.
    files: Vec<OwnedFd>,
}

impl Control {
    pub fn read(call: &SocketCall, place: Span) -> Result<Self> {
        if place.length > MOST_BYTES {
            return Err(Errno::ENOBUFS.into());
        }
        let mut bytes = vec![0; place.length];
        call.memory.read(place.at, &mut bytes)?;
        Ok(Self {
            bytes,
            files: Vec::new(),
        })
    }

    /// The content of each message of this type at the level `SOL_SOCKET`, up to one that is
    /// malformed.
    pub fn of_type(&mut self, wanted: i32) -> impl Iterator<Item = &mut [u8]> {
        split(&mut self.bytes)
            .filter(move |(kind, _)| *kind == (libc::SOL_SOCKET, wanted))
            .map(|(_, message)| &mut message[CONTROL_HEADER..])
    }

    /// Makes them fit for guard to send on `socket`. The kernel refuses those that are malformed.
    pub fn adopt(mut self, call: &SocketCall, socket: &Socket) -> Result<Self> {
        let is_local = [libc::AF_UNIX, libc::AF_NETLINK].contains(&socket.family);
        for (kind, message) in split(&mut self.bytes) {
            let (header, content) = message.split_at_mut(CONTROL_HEADER);
            let numbers = content.as_chunks_mut::<4>().0;
            match kind {
                _ if socket.kind == Kind::Other => return Err(Errno::EINVAL.into()),
                // It gets a type that does not exist, and the kernel refuses that.
                _ if !is_local && !keeps_destination(kind) => {
                    header[TYPE_AT..].copy_from_slice(&i32::MAX.to_ne_bytes())
                }
                (libc::SOL_SOCKET, libc::SCM_RIGHTS) if socket.family == libc::AF_UNIX => {
                    if self.files.len() + numbers.len() > MOST_DESCRIPTORS {
                        return Err(Errno::EINVAL.into());
                    }
                    for number in numbers {
                        let file = call.caller.duplicate(RawFd::from_ne_bytes(*number))?;
                        *number = file.as_raw_fd().to_ne_bytes();
                        self.files.push(file);
                    }
                }
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) if is_local => {
                    if let [pid, user, group] = numbers {
                        translate_credentials(call, pid, user, group)?;
                    }
                }
                _ => {}
            }
        }
        Ok(self)
    }
}

/// Each message with its level and type, up to one that is malformed. The kernel stops there
/// too.
fn split(mut rest: &mut [u8]) -> impl Iterator<Item = ((i32, i32), &mut [u8])> {
    std::iter::from_fn(move || {
        let header = *rest.first_chunk::<CONTROL_HEADER>()?;
        let length = u64::from_ne_bytes(header.as_chunks().0[0]) as usize;
        let [level, kind] = [2, 3].map(|index| i32::from_ne_bytes(header.as_chunks().0[index]));
        let message = rest
            .split_off_mut(..length)
            .filter(|_| length >= CONTROL_HEADER)?;
        let padding = length.next_multiple_of(8) - length;
        rest = std::mem::take(&mut rest)
            .get_mut(padding..)
            .unwrap_or_default();
        Some(((level, kind), message))
    })
}

/// False for a source route, and for whatever else guard does not know to be harmless.
fn keeps_destination(kind: (i32, i32)) -> bool {
    use libc::*;
    match kind {
        (SOL_SOCKET, name) => [
            SCM_RIGHTS,
            SCM_CREDENTIALS,
            SO_TIMESTAMPING,
            SO_TXTIME,
            SO_PRIORITY,
        ]
        .contains(&name),

        (IPPROTO_IP, name) => [IP_PKTINFO, IP_TTL, IP_TOS].contains(&name),
        (IPPROTO_IPV6, name) => [
            IPV6_PKTINFO,
            IPV6_HOPLIMIT,
            IPV6_TCLASS,
            IPV6_DONTFRAG,
            IPV6_FLOWINFO,
        ]
        .contains(&name),
        _ => true,
    }
}

/// The kernel takes only the sender's own process id, and that is guard's now. It also reads the
/// other ids as those of the sender's user namespace.
fn translate_credentials(
    call: &SocketCall,
    pid: &mut [u8; 4],
    user: &mut [u8; 4],
    group: &mut [u8; 4],
) -> Result<()> {
    if call.caller.status()?.list("NStgid")?.last() != Some(&u32::from_ne_bytes(*pid)) {
        return Err(Errno::EPERM.into());
    }
    *pid = Pid::own().0.to_ne_bytes();
    if call.caller.is_in_user_namespace()? {
        for (id, map) in [(user, "uid_map"), (group, "gid_map")] {
            let map = procfs::read(call.caller.tid, map)?;
            *id = outer_id(&map, u32::from_ne_bytes(*id))
                .ok_or(Errno::EINVAL)?
                .to_ne_bytes();
        }
    }
    Ok(())
}

fn outer_id(map: &[u8], id: u32) -> Option<u32> {
    let numbers: Vec<u32> = str::from_utf8(map)
        .ok()?
        .split_whitespace()
        .flat_map(str::parse)
        .collect();
    numbers
        .as_chunks()
        .0
        .iter()
        .find_map(|&[inner, outer, count]| {
            Some(outer + id.checked_sub(inner).filter(|&offset| offset < count)?)
        })
}
