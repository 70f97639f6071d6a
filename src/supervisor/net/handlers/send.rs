//! `sendto`, `sendmsg` and `sendmmsg`.

use nix::errno::Errno;

use super::connect;
use super::control::Control;
use super::message::{Data, HEADER_SIZE, Header, MOST_PARTS, Span};
use super::sender::{Sender, choose};
use crate::debug::OrLog;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::routing::{self, Purpose, Route, netlink};
use crate::supervisor::net::sockets::{Kind, Socket};
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::socket::Payload;
use crate::sys::{process, socket as sys};

/// A longer message is refused, as a socket's buffer would refuse it.
const LONGEST_MESSAGE: usize = 16 << 20;
/// How much of a stream is copied at a time.
const PIECE: usize = 256 << 10;

struct Message {
    address: Vec<u8>,
    data: Data,
    control: Control,
}

impl Message {
    fn read(call: &SocketCall, socket: &Socket, header: &Header) -> Result<Self> {
        Ok(Self {
            address: header.address(call)?,
            data: header.data(call)?,
            control: Control::read(call, header.control)?.adopt(call, socket)?,
        })
    }
}

/// Only trapped with an address.
pub fn to(call: &SocketCall) -> Outcome {
    let flags = call.int(3);
    let socket = match choose(call, &[], flags)? {
        Sender::Guard(socket) => socket,
        Sender::Kernel(reply) => return Ok(reply),
    };
    let data = Data(vec![Span {
        at: call.arg(1),
        length: call.arg(2) as usize,
    }]);
    let message = Message {
        address: call.address(call.arg(4), call.int(5))?,
        data,
        control: Control::default(),
    };
    // To `sendto` an empty address is still an address, and to `sendmsg` it is none.
    if message.address.is_empty() && [Kind::Udp, Kind::Ping].contains(&socket.kind) {
        return Err(Errno::EINVAL.into());
    }
    send(call, &socket, &message, flags).map(|sent| Reply::Value(sent as i64))
}

pub fn message(call: &SocketCall) -> Outcome {
    // The kernel looks at the descriptor first.
    let header = Header::read(call, call.arg(1)).or_else(|error| call.socket().and(Err(error)))?;
    let flags = call.int(2);
    match choose(call, &[header], flags)? {
        Sender::Guard(socket) => send(
            call,
            &socket,
            &Message::read(call, &socket, &header)?,
            flags,
        )
        .map(|sent| Reply::Value(sent as i64)),
        Sender::Kernel(reply) => Ok(reply),
    }
}

pub fn messages(call: &SocketCall) -> Outcome {
    let (count, flags) = ((call.unsigned(2) as usize).min(MOST_PARTS), call.int(3));
    let place = |index: usize| {
        call.arg(1)
            .wrapping_add((index * size_of::<libc::mmsghdr>()) as u64)
    };
    let headers: Vec<_> = (0..count)
        .map_while(|index| Header::read(call, place(index)).ok())
        .collect();
    if headers.is_empty() {
        return call.socket().and(if count == 0 {
            Ok(Reply::DONE)
        } else {
            Err(Errno::EFAULT.into())
        });
    }
    let socket = match choose(call, &headers, flags)? {
        Sender::Guard(socket) => socket,
        Sender::Kernel(reply) => return Ok(reply),
    };
    let mut done = 0;
    for header in &headers {
        let send_one = || {
            let message = Message::read(call, &socket, header)?;
            let sent = send(call, &socket, &message, flags)?;
            call.memory.write(
                place(done).wrapping_add(HEADER_SIZE as u64),
                &(sent as u32).to_ne_bytes(),
            )?;
            Ok::<_, Error>(sent == message.data.len())
        };
        match send_one() {
            Err(errno) if done == 0 => return Err(errno),
            Err(_) => break,
            Ok(is_whole) => {
                done += 1;
                if !is_whole {
                    break;
                }
            }
        }
    }
    Ok(Reply::Value(done as i64))
}

fn send(call: &SocketCall, socket: &Socket, message: &Message, flags: i32) -> Result<usize> {
    let connects = flags & libc::MSG_FASTOPEN != 0 && socket.kind == Kind::Tcp;
    let route = match socket.kind {
        _ if message.address.is_empty() => Route::to(Vec::new()),
        Kind::Tcp if connects => connect::route_of(call, socket, &message.address)?,
        Kind::Tcp | Kind::UnixStream => Route::to(message.address.clone()),
        Kind::UnixDatagram if flags & libc::MSG_OOB != 0 => return Err(Errno::EOPNOTSUPP.into()),
        _ => routing::find(call, socket, &message.address, Purpose::Send)?,
    };
    let is_stream = socket.socket_type == libc::SOCK_STREAM;
    let result = match message.data.len() {
        _ if is_stream => send_stream(call, socket, &route.address, message, flags),
        ..=LONGEST_MESSAGE if socket.kind == Kind::ForeignNetlink => {
            let data = message.data.read(call, 0, LONGEST_MESSAGE)?;
            match netlink::raises_loopback(&data.bytes) {
                true => call.caller.in_namespaces(|| {
                    sys::send(
                        socket,
                        &netlink::KERNEL,
                        &data,
                        &[],
                        flags | libc::MSG_DONTWAIT,
                    )
                }),
                false => send_piece(call, socket, &[], &data, &message.control.bytes, flags),
            }
        }
        ..=LONGEST_MESSAGE => send_piece(
            call,
            socket,
            &route.address,
            &message.data.read(call, 0, LONGEST_MESSAGE)?,
            &message.control.bytes,
            flags,
        ),
        _ => Err(Errno::EMSGSIZE.into()),
    };
    if connects && matches!(result, Ok(_) | Err(Error::Errno(Errno::EINPROGRESS))) {
        call.release(socket);
    }
    if is_stream
        && result == Err(Errno::EPIPE.into())
        && flags & libc::MSG_NOSIGNAL == 0
        && call.pending.is_waiting()
    {
        process::kill_thread(call.caller.process(), call.caller.tid, libc::SIGPIPE).or_log();
    }
    route.completed(call, result)
}

fn send_stream(
    call: &SocketCall,
    socket: &Socket,
    address: &[u8],
    message: &Message,
    flags: i32,
) -> Result<usize> {
    let (length, mut sent) = (message.data.len().min(i32::MAX as usize), 0);
    loop {
        let is_first = sent == 0;
        let (address, control, flags) = if is_first {
            (address, &message.control.bytes[..], flags)
        } else {
            (&[][..], &[][..], flags & !libc::MSG_FASTOPEN)
        };
        let wanted = PIECE.min(length - sent);
        let piece = message.data.read(call, sent, wanted);
        match piece.and_then(|piece| {
            call.act_on(socket, || {
                sys::send(socket, address, &piece, control, flags)
            })
        }) {
            Ok(count) if count == wanted && sent + count < length => sent += count,
            Ok(count) => return Ok(sent + count),
            Err(errno) => return if is_first { Err(errno) } else { Ok(sent) },
        }
    }
}

/// Most datagrams leave at once, which spares the thread from telling the pool that it waits.
fn send_piece(
    call: &SocketCall,
    socket: &Socket,
    address: &[u8],
    data: &Payload,
    control: &[u8],
    flags: i32,
) -> Result<usize> {
    match call
        .caller
        .with_rights(|| sys::send(socket, address, data, control, flags | libc::MSG_DONTWAIT))
    {
        Err(Error::Errno(Errno::EAGAIN)) if flags & libc::MSG_DONTWAIT == 0 => {
            call.act_on(socket, || sys::send(socket, address, data, control, flags))
        }
        result => result,
    }
}
