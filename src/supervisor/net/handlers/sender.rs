//! Who carries a send out: guard, or the kernel.

use std::os::fd::RawFd;

use nix::errno::Errno;

use super::control::Control;
use super::message::Header;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::{CallerSocket, Kind, Socket, Uncopied};
use crate::supervisor::serve::{Error, Reply, Result};

const CANNOT_STOP_THREADS: &str = "guard cannot keep the other threads from swapping the socket, \
    as under a debugger; that needs pidfd_getfd (docker run --cap-add SYS_PTRACE)";

pub enum Sender {
    Guard(Socket),
    Kernel(Reply),
}

/// The kernel sends wherever that is safe: it is faster, and the receiver learns the true sender.
/// `headers` is empty for a `sendto`.
pub fn choose(call: &SocketCall, headers: &[Header], flags: i32) -> Result<Sender> {
    let (pass_through, can_duplicate) = (&call.network.pass_through, call.features.pidfd_getfd);
    pass_through.note_call(call);
    let connects = flags & libc::MSG_FASTOPEN != 0;
    let has_address = headers.is_empty() || headers.iter().any(Header::has_address);
    let passes_descriptors = !can_duplicate && note_passed(call, headers)?;
    // 1. With no unconfined socket in the run, a send cannot be turned to an address.
    if !has_address && !connects && pass_through.try_send(call) {
        return Ok(Sender::Kernel(Reply::Sent));
    }
    let found = match call.socket()? {
        CallerSocket::Uncopied(socket) if has_address => {
            CallerSocket::Uncopied(socket.refined(call.caller.tid))
        }
        found => found,
    };
    let kind = found.kind();
    let ignores_address = !kind.takes_addresses() && !connects;
    if ignores_address && has_address && pass_through.try_send(call) {
        return Ok(Sender::Kernel(Reply::Sent));
    }
    // 2. Nor can it if the socket ignores addresses, and no other thread can swap it.
    if ignores_address && !call.caller.can_swap_descriptors() {
        return Ok(Sender::Kernel(Reply::Continue));
    }
    // 3. Where the receiver may look at who sent, the kernel sends while the other threads stand
    //    still.
    if let CallerSocket::Copied(socket) = &found
        && kind == Kind::UnixStream
        && ignores_address
        && shows_sender(call, socket, headers)
        && pass_through.try_send_alone(call, socket.id(), flags)?
    {
        return Ok(Sender::Kernel(Reply::Sent));
    }
    match found {
        // 4. Otherwise guard sends, on its copy of the socket.
        CallerSocket::Copied(socket) if !passes_descriptors || socket.family != libc::AF_UNIX => {
            Ok(Sender::Guard(socket))
        }
        _ if connects => Err(Errno::EISCONN.into()),
        // 5. Without `pidfd_getfd` guard may have no copy, and cannot pass descriptors. So the
        //    kernel sends, with no other thread running. `docs/egress.md` says what that leaves
        //    open.
        _ if ignores_address || kind == Kind::UnixDatagram && !has_address => {
            if !call.caller.can_swap_descriptors() {
                Ok(Sender::Kernel(Reply::Continue))
            } else if pass_through.try_send_alone(call, found.id(), flags)? {
                Ok(Sender::Kernel(Reply::Sent))
            } else {
                Err(Error::unsupported(CANNOT_STOP_THREADS, Errno::EACCES))
            }
        }
        _ => Err(Uncopied::refusal()),
    }
}

/// Whether the messages carry credentials, or are sequenced packets. Sandboxes learn a child's
/// process id from the credentials that the kernel adds to those.
fn shows_sender(call: &SocketCall, socket: &Socket, headers: &[Header]) -> bool {
    let mut controls = headers
        .iter()
        .filter(|header| header.control.length > 0)
        .flat_map(|header| Control::read(call, header.control));
    socket.socket_type == libc::SOCK_SEQPACKET
        || controls.any(|mut control| control.of_type(libc::SCM_CREDENTIALS).next().is_some())
}

/// Whether the messages pass descriptors. Guard must not take a socket for closed while it is on
/// its way.
fn note_passed(call: &SocketCall, headers: &[Header]) -> Result<bool> {
    let mut any = false;
    for header in headers.iter().filter(|header| header.control.length > 0) {
        // Whoever sends will fail on control messages that cannot be read.
        let mut control = Control::read(call, header.control).unwrap_or_default();
        for &number in control
            .of_type(libc::SCM_RIGHTS)
            .flat_map(|content| content.as_chunks().0)
        {
            any = true;
            if let Ok((_, id)) = call.identify(RawFd::from_ne_bytes(number)) {
                call.network.copies.note_sent(id);
            }
        }
    }
    Ok(any)
}
