//! Sockets: connects, binds, sends and name lookups.
//!
//! Guard takes hold of the caller's socket (`socket`, `copies`), copies the address, finds the `route` that may be
//! used, and makes the call itself.

mod dns;
pub mod handlers;
pub mod routing;
pub mod sockets;

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

use super::Features;
use super::call::Call;
use super::filter::{Row, Test};

/// What guard knows about the run's sockets. Nothing in it is opened, read or started before a socket needs it.
pub struct Network {
    attendant: routing::attendant::Attendant,
    copies: sockets::copies::Copies,
    fence: sockets::fence::Fence,
    flows: sockets::flows::Flows,
    local: sockets::local::Local,
    names: dns::Names,
    proxies: routing::proxy::Proxies,
}

impl Network {
    pub fn new(features: &Features) -> Self {
        Self {
            attendant: Default::default(),
            copies: Default::default(),
            fence: sockets::fence::Fence::new(features),
            flows: Default::default(),
            local: Default::default(),
            names: Default::default(),
            proxies: Default::default(),
        }
    }

    /// Every process of the run has ended.
    pub fn stop(&self) {
        self.attendant.stop(&self.flows);
    }
}

impl Call<'_> {
    /// Guard will not have to act on `socket` again.
    fn release(&self, socket: &sockets::socket::Socket) {
        if !self.supervisor.features.pidfd_getfd {
            self.supervisor.network.copies.release(socket.id());
        }
    }

    /// Drops guard's copies of sockets that the run has closed. Returns whether guard has any copies.
    fn drop_closed_copies(&self) -> bool {
        let copies = &self.supervisor.network.copies;
        let has_any = !copies.is_empty();
        copies.drop_closed(&self.supervisor.processes, true);
        has_any
    }
}

/// Whether guard can keep a descriptor that it has just made, and still have a quarter of them for all else.
fn leaves_room(fresh: impl AsFd) -> bool {
    getrlimit(Resource::RLIMIT_NOFILE)
        .is_ok_and(|(most, _)| (fresh.as_fd().as_raw_fd() as u64) < most - most / 4)
}

pub fn rows(features: &Features) -> Vec<Row> {
    let calls = [
        Row::trap("bind", handlers::listen::bind),
        Row::trap("listen", handlers::listen::listen),
        Row::trap("connect", handlers::connect::connect),
        Row::trap("sendto", handlers::send::to).when([Test::NotNull(4)]),
        Row::trap("sendmsg", handlers::send::message),
        Row::trap("sendmmsg", handlers::send::messages),
        Row::trap("getpeername", handlers::receive::peer_name),
        Row::trap("recvfrom", handlers::receive::from).when([Test::NotNull(4)]),
        // Resolvers pass no flags, and most other users of the call do.
        Row::trap("recvmsg", handlers::receive::message).when([Test::Is(2, 0)]),
    ];
    [&creation(features)[..], &calls, &options()].concat()
}

/// With `pidfd_getfd`, the usual sockets are made without a trap.
fn creation(features: &Features) -> [Row; 2] {
    let family = |family: i32| Test::Is(0, family as u32);
    let kind = |kind: i32| Test::Masked(1, 0xf, kind as u32);
    let not = |argument, values: &[i32]| {
        values
            .iter()
            .map(|&value| Test::IsNot(argument, value as u32))
            .collect::<Vec<_>>()
    };
    let (landlock, can_duplicate) = (features.landlock, features.pidfd_getfd);

    let mut pair = Row::trap("socketpair", handlers::create::pair).when(not(0, &[libc::AF_UNIX]));
    let mut socket = Row::trap("socket", handlers::create::socket);
    if !(can_duplicate && landlock.stops_socket_files()) {
        pair = pair
            .when([kind(libc::SOCK_DGRAM)])
            .when([kind(libc::SOCK_RAW)]);
    }
    if can_duplicate {
        let not_unix = Test::IsNot(0, libc::AF_UNIX as u32);
        let (stream, datagram) = (libc::SOCK_STREAM, libc::SOCK_DGRAM);
        socket = socket
            .when(not(0, &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6]))
            // Every type but these two has both of the lowest bits, or a higher one.
            .when([Test::has(1, stream | datagram)])
            .when([not_unix, Test::has(1, 4)])
            .when([not_unix, Test::has(1, 8)])
            .when(
                [
                    vec![not_unix],
                    not(2, &[0, libc::IPPROTO_TCP, libc::IPPROTO_UDP]),
                ]
                .concat(),
            );
        if !landlock.stops_udp() {
            socket = socket.when([not_unix, kind(datagram)]);
        }
        if !landlock.stops_socket_files() {
            socket = socket.when([family(libc::AF_UNIX), kind(datagram)]);
        }
    }
    [socket, pair]
}

fn options() -> [Row; 4] {
    use libc::*;
    let option = |level: i32, name: i32| [Test::Is(1, level as u32), Test::Is(2, name as u32)];
    let any_of = |row: Row, level, names: &[i32]| {
        names
            .iter()
            .fold(row, |row, &name| row.when(option(level, name)))
    };
    // A source route takes a packet to another host than its address says. Clearing the options is fine.
    let routes = Row::refuse("setsockopt", Errno::EPERM)
        .when([&option(IPPROTO_IP, IP_OPTIONS)[..], &[Test::IsNot(4, 0)]].concat());
    [
        any_of(
            routes,
            IPPROTO_IPV6,
            &[IPV6_RTHDR, IPV6_2292RTHDR, IPV6_2292PKTOPTIONS],
        ),
        any_of(
            Row::trap("setsockopt", handlers::create::set_filter),
            SOL_SOCKET,
            &[
                SO_ATTACH_FILTER,
                SO_DETACH_FILTER,
                SO_ATTACH_BPF,
                SO_LOCK_FILTER,
            ],
        ),
        // These keys are part of a listener's gate.
        any_of(
            Row::refuse("setsockopt", Errno::EPERM),
            IPPROTO_TCP,
            &[TCP_MD5SIG, TCP_MD5SIG_EXT],
        ),
        // Guard sends from a copy, so the caller would wait in vain to hear that its buffer is free.
        Row::refuse("setsockopt", Errno::EOPNOTSUPP).when(option(SOL_SOCKET, SO_ZEROCOPY)),
    ]
}
