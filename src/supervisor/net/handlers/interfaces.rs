//! The two `ioctl` requests on interfaces that are neither always harmless nor always refused.

use nix::errno::Errno;

use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::CallerSocket;
use crate::supervisor::serve::{Outcome, Reply};
use crate::sys::socket as sys;

/// `SIOCSIFFLAGS`. It may raise the loopback of a network namespace that the run has made.
pub fn set_flags(call: &SocketCall) -> Outcome {
    const RAISED: i16 = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as i16;
    let socket = call.socket()?;
    let request: [u8; sys::INTERFACE_REQUEST] = call.memory.read_array(call.arg(2))?;
    let flags = i16::from_ne_bytes(request.as_chunks().0[libc::IFNAMSIZ / 2]);
    let raises_loopback =
        request.starts_with(b"lo\0") && flags & !RAISED == 0 && flags & libc::IFF_UP as i16 != 0;
    match socket {
        CallerSocket::Copied(socket) if raises_loopback && call.is_isolated(&socket)? => {
            call.caller
                .in_namespaces(|| sys::set_interface_flags(&socket, &request))?;
            Ok(Reply::DONE)
        }
        _ => Err(Errno::EPERM.into()),
    }
}

/// `SIOCETHTOOL`, which both reports and sets. In guard's namespace the run lacks the capability to
/// set. Elsewhere the driver seems to lack the request, which programs expect.
pub fn ethtool(call: &SocketCall) -> Outcome {
    match call.socket()? {
        CallerSocket::Copied(socket)
            if !call.caller.can_swap_descriptors() && !socket.is_foreign()? =>
        {
            Ok(Reply::Continue)
        }
        _ => Err(Errno::EOPNOTSUPP.into()),
    }
}
