//! Guard's end of a UDP socket that it has redirected to itself.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use nix::poll::PollFlags;
use parking_lot::Mutex;

use super::{Holder, SocketId, address};
use crate::sys::socket as sys;

pub const LONGEST_DATAGRAM: usize = 1 << 16;

/// What guard does with what a redirected socket sends. The address is that of the real peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Resolve(SocketAddr),
    Proxy(SocketAddr),
    /// A connected UDP socket sends without a trap. So while its peer is not allowed it sends to
    /// guard, and its first datagram raises the question.
    AwaitVerdict(SocketAddr),
    Discard,
}

pub struct Endpoint {
    /// It is connected to the run's socket, and takes datagrams from no other.
    pub socket: UdpSocket,
    pub address: SocketAddr,
    /// The run's socket, its address, and the process that had it.
    pub client: SocketId,
    pub client_address: SocketAddr,
    pub holder: Holder,
    pub handling: Mutex<Handling>,
}

impl Endpoint {
    pub fn open(
        client: SocketId,
        client_address: SocketAddr,
        holder: Holder,
        handling: Handling,
    ) -> io::Result<Self> {
        let socket = UdpSocket::bind(address::with_port(client_address, 0))?;
        socket.connect(client_address)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            client,
            client_address,
            holder,
            handling: handling.into(),
        })
    }

    pub fn is_resolver(&self) -> bool {
        matches!(*self.handling.lock(), Handling::Resolve(_))
    }

    pub fn has_datagram(&self) -> bool {
        sys::is_ready(&self.socket, PollFlags::POLLIN, Duration::ZERO)
    }

    pub fn next(&self) -> Option<Vec<u8>> {
        let mut buffer = vec![0; LONGEST_DATAGRAM];
        loop {
            match self.socket.recv_from(&mut buffer) {
                Ok((length, source)) if source == self.client_address => {
                    buffer.truncate(length);
                    return Some(buffer);
                }
                // A refusal only says that an earlier reply came too late.
                Err(error) if error.kind() != ErrorKind::ConnectionRefused => return None,
                _ => {}
            }
        }
    }
}
