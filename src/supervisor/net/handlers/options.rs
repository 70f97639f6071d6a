//! `setsockopt`, for the options that concern a socket's filter.

use nix::errno::Errno;
use seccompiler::sock_filter;

use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::{CallerSocket, Kind, Socket};
use crate::supervisor::serve::{Outcome, Reply, Result};
use crate::sys::socket as sys;

pub fn set_filter(call: &SocketCall) -> Outcome {
    let socket = call.socket()?;
    match (socket.kind(), socket) {
        // The filter of an Internet socket is guard's, and to the run it looks locked.
        (Kind::Tcp | Kind::Udp | Kind::Other, _) => Err(Errno::EPERM.into()),
        _ if !call.caller.can_swap_descriptors() => Ok(Reply::Continue),
        (_, CallerSocket::Copied(socket)) => set_for_caller(call, &socket),
        // A filter only spares the program messages that it would skip itself. So it is checked on
        // a socket like this one, and left out.
        _ => set_for_caller(
            call,
            &Socket::new(sys::create(libc::AF_UNIX, libc::SOCK_STREAM, 0)?)?,
        ),
    }
}

fn set_for_caller(call: &SocketCall, socket: &Socket) -> Outcome {
    let (name, value, length) = (call.int(2), call.arg(3), call.int(4));
    match name {
        _ if length < 4 => return Err(Errno::EINVAL.into()),
        // Its value is a descriptor, of a kind that the run cannot make.
        libc::SO_ATTACH_BPF => return Err(Errno::EINVAL.into()),
        libc::SO_ATTACH_FILTER => sys::attach_filter(socket, &read_program(call)?)?,
        _ => sys::set_option(
            socket,
            libc::SOL_SOCKET,
            name,
            &call.memory.read_array::<4>(value)?,
        )?,
    }
    Ok(Reply::DONE)
}

/// Reads a `struct sock_fprog`, and the instructions that it points to.
fn read_program(call: &SocketCall) -> Result<Vec<sock_filter>> {
    if call.int(4) as usize != size_of::<libc::sock_fprog>() {
        return Err(Errno::EINVAL.into());
    }
    let [count, at] = call.memory.read_extensible(call.arg(3), 16)?;
    if at == 0 {
        return Err(Errno::EINVAL.into());
    }
    let mut bytes = vec![0; usize::from(count as u16) * size_of::<sock_filter>()];
    call.memory.read(at, &mut bytes)?;
    let instructions = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&[low, high, jt, jf, k @ ..]: &[u8; 8]| sock_filter {
            code: u16::from_ne_bytes([low, high]),
            jt,
            jf,
            k: u32::from_ne_bytes(k),
        });
    Ok(instructions.collect())
}
