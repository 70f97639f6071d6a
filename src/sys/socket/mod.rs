//! Socket calls that take addresses and control messages as bytes, since those come from another
//! process.

pub mod diag;
pub mod namespace;
mod readiness;

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::{c_void, socklen_t};
use nix::errno::Errno;
use seccompiler::sock_filter;

pub use self::readiness::{LazyEpoll, is_ready};
use super::new_descriptor;

/// The size of a `sockaddr_storage`.
pub const LONGEST_ADDRESS: usize = 128;

fn raw(socket: impl AsFd) -> i32 {
    socket.as_fd().as_raw_fd()
}

pub fn create(family: i32, kind: i32, protocol: i32) -> nix::Result<OwnedFd> {
    // SAFETY: no pointers, and the descriptor is new.
    unsafe { new_descriptor(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol).into()) }
}

pub fn create_pair(family: i32, kind: i32, protocol: i32) -> nix::Result<[OwnedFd; 2]> {
    let mut ends = [0; 2];
    // SAFETY: the array has room for both descriptors, and they are new.
    unsafe {
        Errno::result(libc::socketpair(
            family,
            kind | libc::SOCK_CLOEXEC,
            protocol,
            ends.as_mut_ptr(),
        ))?;
        Ok([
            new_descriptor(ends[0].into())?,
            new_descriptor(ends[1].into())?,
        ])
    }
}

pub fn connect(socket: impl AsFd, address: &[u8]) -> nix::Result<()> {
    // SAFETY: the length is the address's.
    Errno::result(unsafe {
        libc::connect(
            raw(&socket),
            address.as_ptr().cast(),
            address.len() as socklen_t,
        )
    })
    .map(drop)
}

pub fn bind(socket: impl AsFd, address: &[u8]) -> nix::Result<()> {
    // SAFETY: the length is the address's.
    Errno::result(unsafe {
        libc::bind(
            raw(&socket),
            address.as_ptr().cast(),
            address.len() as socklen_t,
        )
    })
    .map(drop)
}

pub fn listen(socket: impl AsFd, backlog: i32) -> nix::Result<()> {
    // SAFETY: no pointers.
    Errno::result(unsafe { libc::listen(raw(&socket), backlog) }).map(drop)
}

pub fn own_address(socket: impl AsFd) -> nix::Result<Vec<u8>> {
    address_by(libc::SYS_getsockname, socket)
}

pub fn peer_address(socket: impl AsFd) -> nix::Result<Vec<u8>> {
    address_by(libc::SYS_getpeername, socket)
}

fn address_by(call: libc::c_long, socket: impl AsFd) -> nix::Result<Vec<u8>> {
    let (mut address, mut length) = (vec![0u8; LONGEST_ADDRESS], LONGEST_ADDRESS as socklen_t);
    // SAFETY: the length is the buffer's.
    Errno::result(unsafe {
        libc::syscall(call, raw(&socket), address.as_mut_ptr(), &raw mut length)
    })?;
    address.truncate(length as usize);
    Ok(address)
}

fn header(address: *mut [u8], data: &mut [libc::iovec], control: *mut [u8]) -> libc::msghdr {
    let pointer = |bytes: *mut [u8]| {
        if bytes.is_empty() {
            std::ptr::null_mut()
        } else {
            bytes.cast::<c_void>()
        }
    };
    // SAFETY: all zeros is a valid `msghdr`.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    (header.msg_name, header.msg_namelen) = (pointer(address), address.len() as _);
    (header.msg_iov, header.msg_iovlen) = (data.as_mut_ptr(), data.len() as _);
    (header.msg_control, header.msg_controllen) = (pointer(control), control.len() as _);
    header
}

/// The data of a send: `bytes`, then so many that cannot be read. With those the kernel fails the
/// send at the point where it would have failed the caller's.
#[derive(Default)]
pub struct Payload {
    pub bytes: Vec<u8>,
    pub unreadable: usize,
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            unreadable: 0,
        }
    }
}

/// `sendmsg`. An empty `address` is none.
pub fn send(
    socket: impl AsFd,
    address: &[u8],
    data: &Payload,
    control: &[u8],
    flags: i32,
) -> nix::Result<usize> {
    let shared = |bytes: &[u8]| std::ptr::from_ref(bytes).cast_mut();
    let mut data = [
        (shared(&data.bytes).cast(), data.bytes.len()),
        (std::ptr::null_mut(), data.unreadable),
    ]
    .map(|(iov_base, iov_len)| libc::iovec { iov_base, iov_len });
    let header = header(shared(address), &mut data, shared(control));
    // With `MSG_ZEROCOPY` the kernel would read `data` after it has been freed.
    let flags = flags & !libc::MSG_ZEROCOPY | libc::MSG_NOSIGNAL;
    // SAFETY: the header describes the three slices, which the kernel only reads. Nothing is mapped
    // at 0.
    Errno::result(unsafe { libc::sendmsg(raw(&socket), &header, flags) }).map(|sent| sent as usize)
}

/// What `recvmsg` gave, besides the data.
pub struct Received {
    /// With `MSG_TRUNC` it can be more than the buffer took.
    pub length: usize,
    pub source: Vec<u8>,
    pub control: Vec<u8>,
    pub flags: i32,
}

/// `recvmsg`, with room for `control_room` bytes of control messages. Not for Unix sockets, which
/// pass descriptors.
pub fn receive(
    socket: impl AsFd,
    buffer: &mut [u8],
    control_room: usize,
    flags: i32,
) -> nix::Result<Received> {
    let (mut source, mut control) = (vec![0; LONGEST_ADDRESS], vec![0; control_room]);
    let mut data = [libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    }];
    let mut header = header(&raw mut source[..], &mut data, &raw mut control[..]);
    // SAFETY: the header describes the three buffers, which are writable.
    let length =
        Errno::result(unsafe { libc::recvmsg(raw(&socket), &mut header, flags) })? as usize;
    source.truncate(header.msg_namelen as _);
    control.truncate(header.msg_controllen as _);
    Ok(Received {
        length,
        source,
        control,
        flags: header.msg_flags,
    })
}

/// An option that is an `int`, or the first four bytes of a longer one.
pub fn option(socket: impl AsFd, level: i32, name: i32) -> nix::Result<i32> {
    assert_ne!((level, name), (libc::SOL_SOCKET, libc::SO_GET_FILTER));
    let (mut value, mut length) = (0i32, size_of::<i32>() as socklen_t);
    // SAFETY: the length is the value's. Only `SO_GET_FILTER` counts in other units than bytes.
    Errno::result(unsafe {
        libc::getsockopt(
            raw(&socket),
            level,
            name,
            (&raw mut value).cast(),
            &mut length,
        )
    })?;
    Ok(value)
}

/// Fails with the socket's pending error, and clears that.
pub fn take_error(socket: impl AsFd) -> nix::Result<()> {
    match option(socket, libc::SOL_SOCKET, libc::SO_ERROR)? {
        0 => Ok(()),
        error => Err(Errno::from_raw(error)),
    }
}

/// How many bytes a TCP socket has yet to send.
pub fn unsent(socket: impl AsFd) -> nix::Result<i32> {
    let mut count = 0;
    // SAFETY: this request writes one `int`.
    Errno::result(unsafe { libc::ioctl(raw(&socket), libc::SIOCOUTQNSD as _, &raw mut count) })?;
    Ok(count)
}

/// The size of a `struct ifreq`.
pub const INTERFACE_REQUEST: usize = size_of::<libc::ifreq>();

pub fn set_interface_flags(
    socket: impl AsFd,
    request: &[u8; INTERFACE_REQUEST],
) -> nix::Result<()> {
    // SAFETY: this request reads one `struct ifreq`, and follows no pointer in it.
    Errno::result(unsafe { libc::ioctl(raw(&socket), libc::SIOCSIFFLAGS as _, request.as_ptr()) })
        .map(drop)
}

/// Sets an option whose value holds no pointer.
pub fn set_option(socket: impl AsFd, level: i32, name: i32, value: &[u8]) -> nix::Result<()> {
    // SAFETY: the length is the value's.
    Errno::result(unsafe {
        libc::setsockopt(
            raw(&socket),
            level,
            name,
            value.as_ptr().cast(),
            value.len() as socklen_t,
        )
    })
    .map(drop)
}

pub fn attach_filter(socket: impl AsFd, filter: &[sock_filter]) -> nix::Result<()> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let (pointer, length) = (
        (&raw const program).cast(),
        size_of_val(&program) as socklen_t,
    );
    // SAFETY: `program` describes `filter`, whose elements are laid out as the kernel's.
    Errno::result(unsafe {
        libc::setsockopt(
            raw(&socket),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            pointer,
            length,
        )
    })
    .map(drop)
}

/// The socket's filter, which has at most `most` instructions. Empty if it has none.
pub fn filter_of(socket: impl AsFd, most: usize) -> nix::Result<Vec<sock_filter>> {
    let (mut filter, mut count) = (
        vec![
            sock_filter {
                code: 0,
                jt: 0,
                jf: 0,
                k: 0
            };
            most
        ],
        most as socklen_t,
    );
    // SAFETY: this option counts in instructions, and the buffer has that many.
    Errno::result(unsafe {
        libc::getsockopt(
            raw(&socket),
            libc::SOL_SOCKET,
            libc::SO_GET_FILTER,
            filter.as_mut_ptr().cast(),
            &mut count,
        )
    })?;
    filter.truncate(count as usize);
    Ok(filter)
}

/// The kernel's name for the protocol of the socket behind an `O_PATH` descriptor, such as `TCPv6`
/// or `UNIX-STREAM`.
pub fn protocol_name(socket: impl AsFd) -> nix::Result<String> {
    let (path, mut name) = (super::procfs::path_to(&socket), [0u8; 32]);
    // SAFETY: both strings end in NUL, and the length is the buffer's.
    let length = Errno::result(unsafe {
        libc::getxattr(
            path.as_ptr(),
            c"system.sockprotoname".as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    })?;
    Ok(String::from_utf8_lossy(&name[..length as usize])
        .trim_end_matches('\0')
        .to_owned())
}
