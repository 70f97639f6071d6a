//! Which socket of this machine would get a connection or a datagram.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use nix::errno::Errno;

use crate::sys::ids::{Pid, Tid};

const BY_FAMILY: u16 = 20;
const HEADER: usize = size_of::<libc::nlmsghdr>();
/// Where `struct inet_diag_msg` has the inode.
const INODE: usize = HEADER + 68;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Tcp = libc::IPPROTO_TCP as isize,
    Udp = libc::IPPROTO_UDP as isize,
}

/// TCP's states, as the kernel numbers them.
pub mod state {
    pub const SYN_SENT: u8 = 2;
    pub const CLOSED: u8 = 7;
    pub const LISTENING: u8 = 10;
}

/// The inodes of the sockets that could get what `from` sends to `to` through the interface of that
/// index.
pub fn receivers(
    transport: Transport,
    from: SocketAddr,
    to: SocketAddr,
    interface: u32,
) -> nix::Result<Vec<u64>> {
    // The two protocols disagree on which end is the source.
    let ends = if transport == Transport::Tcp {
        [to, from]
    } else {
        [from, to]
    };
    match ask(transport, ends, interface, 0) {
        Ok(reply) => Ok(vec![number(&reply, INODE)?.into()]),
        Err(Errno::ENOENT) if is_supported(transport) => Ok(Vec::new()),
        Err(_) => {
            let takes = |row: &Row| {
                let is_address = row.address.ip() == to.ip() || row.address.ip().is_unspecified();
                is_address
                    && row.address.port() == to.port()
                    && (transport == Transport::Udp || row.state == state::LISTENING)
            };
            Ok(table(Pid::own().into(), transport)?
                .into_iter()
                .filter(takes)
                .map(|row| row.inode)
                .collect())
        }
    }
}

/// The state of the TCP socket with this inode, in the namespace of `holder`. It takes
/// milliseconds.
pub fn tcp_state(holder: Tid, inode: u64) -> nix::Result<u8> {
    Ok(table(holder, Transport::Tcp)?
        .iter()
        .find(|row| row.inode == inode)
        .map_or(state::CLOSED, |row| row.state))
}

/// A kernel without the module for a protocol says `ENOENT` too, but then also to a listing.
fn is_supported(transport: Transport) -> bool {
    static KNOWN: [OnceLock<bool>; 2] = [const { OnceLock::new() }; 2];
    let anywhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    *KNOWN[usize::from(transport == Transport::Udp)]
        .get_or_init(|| ask(transport, [anywhere; 2], 0, libc::NLM_F_DUMP).is_ok())
}

fn ask(
    transport: Transport,
    ends: [SocketAddr; 2],
    interface: u32,
    flags: i32,
) -> nix::Result<[u8; 512]> {
    thread_local! {
        static CHANNEL: nix::Result<OwnedFd> = open_channel();
    }
    let family = if ends[0].is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let octets = |end: SocketAddr| match end.ip() {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    };
    // A `struct inet_diag_req_v2`, with no states to list and no cookie.
    let request: [&[u8]; 7] = [
        &[family as u8, transport as u8, 0, 0, 0, 0, 0, 0],
        &ends[0].port().to_be_bytes(),
        &ends[1].port().to_be_bytes(),
        &octets(ends[0]),
        &octets(ends[1]),
        &interface.to_ne_bytes(),
        &[0xff; 8],
    ];
    let mut reply = [0; 512];
    CHANNEL.with(|channel| {
        let channel = channel.as_ref().map_err(|errno| *errno)?;
        submit(channel, flags, &request.concat())?;
        super::receive(channel, &mut reply, 0, libc::MSG_DONTWAIT)
    })?;
    match (
        u16::from_ne_bytes([reply[4], reply[5]]),
        number(&reply, HEADER)? as i32,
    ) {
        (BY_FAMILY, _) | (_, 0) => Ok(reply),
        (_, error) => Err(Errno::from_raw(-error)),
    }
}

fn open_channel() -> nix::Result<OwnedFd> {
    super::create(libc::AF_NETLINK, libc::SOCK_DGRAM, libc::NETLINK_SOCK_DIAG)
}

fn submit(channel: &OwnedFd, flags: i32, request: &[u8]) -> nix::Result<usize> {
    let (length, flags) = (
        (HEADER + request.len()) as u32,
        (libc::NLM_F_REQUEST | flags) as u16,
    );
    let message = [
        &length.to_ne_bytes()[..],
        &BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        request,
    ];
    nix::unistd::write(channel, &message.concat())
}

/// The paths that listening Unix sockets were bound to, whose files have this inode number.
pub fn names_of_file(inode: u64) -> nix::Result<Vec<PathBuf>> {
    const SHOW_NAME_AND_FILE: u32 = 3;
    const ATTRIBUTES: usize = HEADER + 16;
    let (channel, mut buffer, mut names) = (open_channel()?, vec![0; 32 << 10], Vec::new());
    // A `struct unix_diag_req`.
    let request = [
        libc::AF_UNIX as u32,
        1 << state::LISTENING,
        0,
        SHOW_NAME_AND_FILE,
        0,
        0,
    ]
    .map(u32::to_le_bytes);
    submit(&channel, libc::NLM_F_DUMP, request.as_flattened())?;
    loop {
        let length = super::receive(&channel, &mut buffer, 0, libc::MSG_DONTWAIT)?.length;
        for message in records(&buffer[..length], u32::MAX) {
            if message.get(4..6) != Some(&BY_FAMILY.to_ne_bytes()) {
                return Ok(names);
            }
            // The name comes first, then the file.
            let mut values = records(message.get(ATTRIBUTES..).unwrap_or_default(), 0xffff)
                .map(|record| &record[4..]);
            if let (Some(name), Some(file)) = (values.next(), values.next())
                && number(file, 0) == Ok(inode as u32)
            {
                names.extend(
                    name.split(|&byte| byte == 0)
                        .next()
                        .map(|name| OsStr::from_bytes(name).into()),
                );
            }
        }
    }
}

/// Splits netlink messages or attributes, which start with their length in the bits of `mask`.
fn records(mut bytes: &[u8], mask: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..(number(bytes, 0).ok()? & mask).max(4) as usize)?;
        bytes = bytes
            .get(record.len().next_multiple_of(4)..)
            .unwrap_or_default();
        Some(record)
    })
}

fn number(reply: &[u8], offset: usize) -> nix::Result<u32> {
    reply[offset..]
        .first_chunk()
        .copied()
        .map(u32::from_ne_bytes)
        .ok_or(Errno::EIO)
}

/// A line of `/proc/net/tcp` and its kin.
#[derive(Debug, PartialEq)]
struct Row {
    address: SocketAddr,
    state: u8,
    inode: u64,
}

fn table(viewer: Tid, transport: Transport) -> nix::Result<Vec<Row>> {
    let name = if transport == Transport::Tcp {
        "tcp"
    } else {
        "udp"
    };
    let read = |suffix| std::fs::read_to_string(format!("/proc/{viewer}/net/{name}{suffix}"));
    let text = read("").map_err(|_| Errno::EIO)? + &read("6").unwrap_or_default();
    Ok(text.lines().filter_map(parse_row).collect())
}

fn parse_row(line: &str) -> Option<Row> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let (address, port) = fields.get(1)?.split_once(':')?;
    // The address is printed as 32-bit words in the machine's byte order.
    let word = |digits: &[u8]| {
        u32::from_str_radix(str::from_utf8(digits).ok()?, 16)
            .ok()
            .map(u32::to_ne_bytes)
    };
    let octets = address
        .as_bytes()
        .chunks(8)
        .map(word)
        .collect::<Option<Vec<_>>>()?
        .concat();
    let address = match <[u8; 4]>::try_from(&octets[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(octets).ok()?).to_canonical(),
    };
    Some(Row {
        address: SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?),
        state: u8::from_str_radix(fields.get(3)?, 16).ok()?,
        inode: fields.get(9)?.parse().ok()?,
    })
}

/// A line of `/proc/net/unix`.
pub struct UnixRow {
    pub socket_type: i32,
    pub is_listening: bool,
    inode: u64,
}

/// The Unix socket with this inode, in the namespace of `holder`.
pub fn unix_socket(holder: Tid, inode: u64) -> Option<UnixRow> {
    let table = std::fs::read(format!("/proc/{holder}/net/unix")).ok()?;
    table
        .split(|&byte| byte == b'\n')
        .filter_map(parse_unix_row)
        .find(|row| row.inode == inode)
}

/// The sockets that seem to have an abstract name. The kernel shows each NUL in one as `@`.
pub fn abstract_sockets(name: &[u8]) -> std::io::Result<Vec<UnixRow>> {
    let shown: Vec<_> = name
        .iter()
        .map(|&byte| if byte == 0 { b'@' } else { byte })
        .collect();
    let (table, ending) = (
        std::fs::read("/proc/self/net/unix")?,
        [b" @", &shown[..], b"\n"].concat(),
    );
    let lines = memchr::memmem::find_iter(&table, &ending)
        .filter_map(|end| table[..end].rsplit(|&byte| byte == b'\n').next());
    Ok(lines.filter_map(parse_unix_row).collect())
}

fn parse_unix_row(line: &[u8]) -> Option<UnixRow> {
    let line = String::from_utf8_lossy(line);
    let [_, _, _, flags, socket_type, _, inode, ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(UnixRow {
        socket_type: socket_type.parse().ok()?,
        is_listening: flags == "00010000",
        inode: inode.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn both_sources_find_a_listener_and_a_bound_socket() {
        let (tcp, udp) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        for (transport, address, stat) in [
            (
                Transport::Tcp,
                tcp.local_addr().unwrap(),
                crate::sys::fs::stat(&tcp).unwrap(),
            ),
            (
                Transport::Udp,
                udp.local_addr().unwrap(),
                crate::sys::fs::stat(&udp).unwrap(),
            ),
        ] {
            assert_eq!(
                receivers(transport, (address.ip(), 0).into(), address, 1),
                Ok(vec![stat.inode])
            );
            assert!(
                table(Pid::own().into(), transport)
                    .unwrap()
                    .iter()
                    .any(|row| (row.address, row.inode) == (address, stat.inode))
            );
        }
    }
}
