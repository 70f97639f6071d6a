//! Guard's copy of a caller's socket, and what it can tell about one that it has no copy of.

use std::cell::OnceCell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit};

use super::address;
use crate::supervisor::serve::{Error, Result};
use crate::sys::ids::Tid;
use crate::sys::socket::diag::{self, Transport};
use crate::sys::socket::namespace::Cookie;
use crate::sys::{fs, socket as sys};

/// A socket's inode number, by which `/proc` and the kernel's tables name it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SocketId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tcp,
    Udp,
    Ping,
    /// With sequenced packets too: these also ignore the address in a send.
    UnixStream,
    UnixDatagram,
    Netlink,
    /// One of another network namespace, where the run may have capabilities.
    ForeignNetlink,
    /// No process of the run can make one, but it can inherit one.
    Other,
}

impl Kind {
    /// The kind that `socket` makes of these arguments.
    pub fn of(family: i32, kind: i32, protocol: i32) -> Self {
        use libc::*;
        match (family, kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol) {
            (AF_UNIX, SOCK_DGRAM | SOCK_RAW, _) => Self::UnixDatagram,
            (AF_UNIX, ..) => Self::UnixStream,
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP) => Self::Tcp,
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | IPPROTO_UDP) => Self::Udp,
            (AF_INET | AF_INET6, SOCK_DGRAM, IPPROTO_ICMP | IPPROTO_ICMPV6) => Self::Ping,
            // In these only the kernel answers, and it changes nothing without a capability that no
            // agent has.
            (AF_NETLINK, _, NETLINK_ROUTE | NETLINK_SOCK_DIAG | NETLINK_KOBJECT_UEVENT) => {
                Self::Netlink
            }
            _ => Self::Other,
        }
    }

    pub fn refusal() -> Error {
        Error::unsupported(
            "guard cannot judge where this kind of socket leads",
            Errno::EACCES,
        )
    }

    /// Whether the address in a send decides which peer gets it, or with what rights.
    pub fn takes_addresses(self) -> bool {
        !matches!(self, Self::Tcp | Self::UnixStream | Self::Netlink)
    }
}

#[derive(Clone)]
pub struct Socket {
    fd: Arc<OwnedFd>,
    pub family: i32,
    pub kind: Kind,
    /// `SOCK_STREAM`, `SOCK_DGRAM` and so on.
    pub socket_type: i32,
    id: OnceCell<SocketId>,
}

impl Socket {
    pub fn new(fd: OwnedFd) -> nix::Result<Self> {
        let option = |name| sys::option(&fd, libc::SOL_SOCKET, name);
        let (family, socket_type) = (option(libc::SO_DOMAIN)?, option(libc::SO_TYPE)?);
        let kind = match Kind::of(family, socket_type, option(libc::SO_PROTOCOL)?) {
            Kind::Netlink if Cookie::of(&fd)? != Cookie::own()? => Kind::ForeignNetlink,
            kind => kind,
        };
        Ok(Self {
            fd: fd.into(),
            family,
            kind,
            socket_type,
            id: OnceCell::new(),
        })
    }

    pub fn id(&self) -> SocketId {
        *self
            .id
            .get_or_init(|| SocketId(fs::stat(self).map_or(0, |stat| stat.inode)))
    }

    /// Whether it belongs to another network namespace than guard's. What guard knows about this
    /// machine's ports and names then does not apply.
    pub fn is_foreign(&self) -> nix::Result<bool> {
        Ok(Cookie::of(self)? != Cookie::own()?)
    }

    pub fn transport(&self) -> Transport {
        if self.kind == Kind::Tcp {
            Transport::Tcp
        } else {
            Transport::Udp
        }
    }

    pub fn tcp_state(&self) -> nix::Result<u8> {
        sys::option(self, libc::IPPROTO_TCP, libc::TCP_INFO).map(|info| info.to_ne_bytes()[0])
    }

    pub fn blocks(&self) -> bool {
        fcntl(self, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_NONBLOCK == 0)
    }

    /// The address of an Internet socket.
    pub fn own_address(&self) -> nix::Result<SocketAddr> {
        address::decode(&sys::own_address(self)?, self.family)
    }

    pub fn peer_address(&self) -> nix::Result<SocketAddr> {
        address::decode(&sys::peer_address(self)?, self.family)
    }

    /// Its own address, after giving it a port as its first send or listen would.
    pub fn with_port(&self) -> nix::Result<SocketAddr> {
        let own = self.own_address()?;
        if own.port() != 0 {
            return Ok(own);
        }
        match sys::bind(self, &self.encode(own)) {
            // Another thread was quicker.
            Ok(()) | Err(Errno::EINVAL) => self.own_address(),
            Err(errno) => Err(errno),
        }
    }

    /// Connects without waiting, even if the socket blocks. Linux has no flag for that, so the
    /// socket is made non-blocking for the moment.
    pub fn start_connect(&self, address: &[u8]) -> nix::Result<()> {
        let flags = OFlag::from_bits_retain(fcntl(self, FcntlArg::F_GETFL)?);
        fcntl(self, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let result = sys::connect(self, address);
        fcntl(self, FcntlArg::F_SETFL(flags))?;
        result
    }

    pub fn disconnect(&self) -> nix::Result<()> {
        sys::connect(self, &(libc::AF_UNSPEC as u16).to_ne_bytes())
    }

    /// An address at which nothing can listen.
    pub fn nowhere(&self) -> SocketAddr {
        if self.reaches_v4() {
            (Ipv4Addr::LOCALHOST, 0).into()
        } else {
            (Ipv6Addr::LOCALHOST, 0).into()
        }
    }

    pub fn reaches_v4(&self) -> bool {
        self.family == libc::AF_INET
            || sys::option(self, libc::IPPROTO_IPV6, libc::IPV6_V6ONLY) == Ok(0)
    }

    pub fn encode(&self, address: SocketAddr) -> Vec<u8> {
        address::encode(address, self.family)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// What is behind one of the caller's descriptors.
pub enum CallerSocket {
    Copied(Socket),
    /// Without `pidfd_getfd`, a socket that guard did not make or has let go of.
    Uncopied(Uncopied),
}

impl CallerSocket {
    pub fn id(&self) -> SocketId {
        match self {
            Self::Copied(socket) => socket.id(),
            Self::Uncopied(socket) => socket.id,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Copied(socket) => socket.kind,
            Self::Uncopied(socket) => socket.kind,
        }
    }
}

/// What `/proc` says about a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uncopied {
    pub id: SocketId,
    /// Only known for an Internet socket.
    pub family: i32,
    /// Sockets for sequenced packets pass for datagram sockets, until it is refined.
    pub kind: Kind,
}

impl Uncopied {
    /// `protocol` is the kernel's name for it, such as `TCPv6`.
    pub fn new(id: SocketId, protocol: &str) -> Self {
        let family = if protocol.ends_with("v6") {
            libc::AF_INET6
        } else {
            libc::AF_INET
        };
        let kind = match protocol.trim_end_matches("v6") {
            "TCP" => Kind::Tcp,
            "UNIX-STREAM" => Kind::UnixStream,
            "UNIX" => Kind::UnixDatagram,
            _ => Kind::Other,
        };
        Self { id, family, kind }
    }

    /// Tells sequenced packets from datagrams, which takes a list of all Unix sockets.
    pub fn refined(mut self, holder: Tid) -> Self {
        if self.kind == Kind::UnixDatagram
            && diag::unix_socket(holder, self.id.0)
                .is_some_and(|row| row.socket_type == libc::SOCK_SEQPACKET)
        {
            self.kind = Kind::UnixStream;
        }
        self
    }

    pub fn refusal() -> Error {
        let reason = "the socket was not made in this run, and this container keeps guard from \
            taking it over, which needs pidfd_getfd (docker run --cap-add SYS_PTRACE)";
        Error::unsupported(reason, Errno::EACCES)
    }
}

/// A UDP socket of guard's own that could send to `peer`.
pub fn udp_for(peer: SocketAddr) -> std::io::Result<UdpSocket> {
    match peer {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
    }
}

/// Fails unless guard can keep a descriptor that it has just made, and still have a quarter of them
/// for all else.
pub fn check_room(fresh: impl AsFd) -> Result<()> {
    let (most, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if fresh.as_fd().as_raw_fd() as u64 >= most - most / 4 {
        let reason = "guard has too few descriptors left for it (ulimit -Hn)";
        return Err(Error::unsupported(reason, Errno::ENOBUFS));
    }
    Ok(())
}
