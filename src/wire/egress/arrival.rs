//! Joins a program's socket with guard's, once guard has reached the real server.
//!
//! A program must not see its connect succeed before the server has answered, or it could not try
//! another address. So guard's port drops the program's SYN while the server is silent. Once the
//! server accepts, guard connects from that port to the program's socket, and TCP's simultaneous
//! open completes both connects at once. If the server refuses, guard closes the port.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream};

use crate::debug::OrLog;
use crate::sys::socket as sys;

const BACKLOG: u32 = 8;

/// It is told why the server cannot be reached.
pub type Failure = Box<dyn FnOnce(&io::Error) + Send>;

/// Guard's port for one connection.
pub struct Arrival {
    pub address: SocketAddr,
    listener: TcpSocket,
    client: SocketAddr,
    /// While the port drops what it gets: a second socket at the same port.
    caller: Option<TcpSocket>,
}

impl Arrival {
    /// Listens for the socket at `client`, on the same address. Unless `is_ready`, it holds it off.
    pub fn open(client: SocketAddr, is_ready: bool) -> io::Result<Self> {
        let mut own = client;
        own.set_port(0);
        let listener = bound(own)?;
        own = listener.local_addr()?;
        let caller = (!is_ready).then(|| bound(own)).transpose()?;
        if !is_ready {
            set_least_hops(&listener, own, u8::MAX)?;
        }
        sys::listen(&listener, BACKLOG as i32)?;
        Ok(Self {
            address: own,
            listener,
            client,
            caller,
        })
    }

    /// The program's connection. Any other program that finds the port is turned away.
    pub(in crate::wire) async fn accept(self) -> io::Result<TcpStream> {
        if let Some(caller) = self.caller {
            set_least_hops(&self.listener, self.client, 0)?;
            // This fails if the program has not begun its connect yet. Its SYN then gets through.
            if let Some(stream) = caller.connect(self.client).await.or_log() {
                return Ok(stream);
            }
        }
        let listener = self.listener.listen(BACKLOG)?;
        loop {
            let (stream, peer) = listener.accept().await?;
            if (peer.ip(), peer.port()) == (self.client.ip(), self.client.port()) {
                return Ok(stream);
            }
        }
    }
}

impl AsFd for Arrival {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

/// Waits for the end of a connect that has been started.
pub(super) async fn connected(socket: std::net::TcpStream) -> io::Result<TcpStream> {
    let socket = TcpStream::from_std(socket)?;
    socket.ready(Interest::WRITABLE).await?;
    if let Some(error) = socket.take_error()? {
        return Err(error);
    }
    keep_alive(&socket);
    Ok(socket)
}

/// A program's own keep-alive probes reach only guard, so guard sends some in its place.
pub(super) fn keep_alive(socket: &TcpStream) {
    setsockopt(socket, sockopt::KeepAlive, &true).or_log();
    setsockopt(socket, sockopt::TcpKeepIdle, &60).or_log();
}

fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

/// Has `socket` silently drop packets with a lower hop limit. Those of this machine have 64.
fn set_least_hops(socket: impl AsFd, address: SocketAddr, hops: u8) -> io::Result<()> {
    let (level, name) = match address {
        SocketAddr::V4(_) => (libc::IPPROTO_IP, libc::IP_MINTTL),
        SocketAddr::V6(_) => (libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT),
    };
    Ok(sys::set_option(
        socket,
        level,
        name,
        &i32::from(hops).to_ne_bytes(),
    )?)
}
