//! The rows for socket calls.

use nix::errno::Errno;

use super::row::{Row, Test};
use crate::supervisor::features::Features;
use crate::supervisor::net::handlers;

pub const SET_FLAGS: u32 = libc::SIOCSIFFLAGS as u32;
pub const ETHTOOL: u32 = libc::SIOCETHTOOL as u32;
/// A syscall has one trap, and that of `ioctl` is in `table`.
pub const TRAPPED_IOCTLS: [u32; 2] = [SET_FLAGS, ETHTOOL];

pub fn rows(features: &Features) -> Vec<Row> {
    let calls = [
        Row::trap_socket("bind", handlers::listen::bind),
        Row::trap_socket("listen", handlers::listen::listen),
        Row::trap_socket("connect", handlers::connect::connect),
        Row::trap_socket("sendto", handlers::send::to).when([Test::NotNull(4)]),
        Row::trap_socket("sendmsg", handlers::send::message),
        Row::trap_socket("sendmmsg", handlers::send::messages),
        Row::trap_socket("getpeername", handlers::receive::peer_name),
        Row::trap_socket("recvfrom", handlers::receive::from).when([Test::NotNull(4)]),
        // Resolvers pass no flags, and most other users of the call do.
        Row::trap_socket("recvmsg", handlers::receive::message).when([Test::Is(2, 0)]),
    ];
    [
        &creation(features)[..],
        &calls,
        &options(),
        &administration(),
    ]
    .concat()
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

    let mut pair =
        Row::trap_socket("socketpair", handlers::create::pair).when(not(0, &[libc::AF_UNIX]));
    let mut socket = Row::trap_socket("socket", handlers::create::socket);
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
    // A source route takes a packet to another host than its address says. Clearing the options is
    // fine.
    let routes = Row::refuse("setsockopt", Errno::EPERM)
        .when([&option(IPPROTO_IP, IP_OPTIONS)[..], &[Test::IsNot(4, 0)]].concat());
    [
        any_of(
            routes,
            IPPROTO_IPV6,
            &[IPV6_RTHDR, IPV6_2292RTHDR, IPV6_2292PKTOPTIONS],
        ),
        any_of(
            Row::trap_socket("setsockopt", handlers::options::set_filter),
            SOL_SOCKET,
            &[
                SO_ATTACH_FILTER,
                SO_DETACH_FILTER,
                SO_ATTACH_BPF,
                SO_LOCK_FILTER,
            ],
        ),
        // These keys are one of the ways in which guard closes a listener to other machines.
        any_of(
            Row::refuse("setsockopt", Errno::EPERM),
            IPPROTO_TCP,
            &[TCP_MD5SIG, TCP_MD5SIG_EXT],
        ),
        // Guard sends from a copy, so the caller would wait in vain to hear that its buffer is
        // free.
        Row::refuse("setsockopt", Errno::EOPNOTSUPP).when(option(SOL_SOCKET, SO_ZEROCOPY)),
    ]
}

/// What an ordinary user may not do anyway. Capabilities in a user namespace would allow it, and
/// with that open parts of the kernel that guard does not watch.
fn administration() -> [Row; 3] {
    use libc::*;
    const TUNSETIFF: u32 = 0x4004_54ca;
    // The requests of sockets and interfaces that only report, or that set a socket's owner.
    const HARMLESS: [u8; 24] = [
        0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x10, 0x12, 0x13, 0x15, 0x17, 0x19, 0x1b, 0x1d,
        0x21, 0x27, 0x33, 0x35, 0x42, 0x4b, 0x54, 0x70, 0xb1,
    ];
    let mut interfaces = vec![Test::Masked(1, !0xff, 0x8900)];
    interfaces.extend(HARMLESS.map(|request| Test::IsNot(1, 0x8900 | u32::from(request))));

    interfaces.extend(TRAPPED_IOCTLS.map(|request| Test::IsNot(1, request)));

    let mut options = netfilter(Row::refuse("setsockopt", Errno::EPERM));
    for (level, names) in [
        (SOL_SOCKET, &[SO_MARK][..]),
        (IPPROTO_TCP, &[TCP_REPAIR]),
        (
            IPPROTO_IP,
            &[IP_IPSEC_POLICY, IP_XFRM_POLICY, IP_TRANSPARENT],
        ),
        (
            IPPROTO_IPV6,
            &[
                IPV6_IPSEC_POLICY,
                IPV6_XFRM_POLICY,
                IPV6_TRANSPARENT,
                IPV6_JOIN_ANYCAST,
            ],
        ),
        (
            IPPROTO_IPV6,
            &[IPV6_HOPOPTS, IPV6_RTHDRDSTOPTS, IPV6_DSTOPTS],
        ),
    ] {
        options = any_of(options, level, names);
    }
    [
        options,
        netfilter(Row::refuse("getsockopt", Errno::EPERM)),
        Row::refuse("ioctl", Errno::EPERM)
            .when(interfaces)
            .when([Test::Is(1, TUNSETIFF)]),
    ]
}

/// The options of ip6tables, iptables, arptables, ebtables, ipset and IPVS, as aligned ranges.
fn netfilter(row: Row) -> Row {
    let (v4, v6) = (libc::IPPROTO_IP as u32, libc::IPPROTO_IPV6 as u32);
    let ranges = [
        (v6, 64, 2),
        (v6, 68, 2),
        (v4, 64, 4),
        (v4, 96, 4),
        (v4, 128, 4),
        (v4, 83, 1),
        (v4, 0x480, 16),
    ];
    ranges.into_iter().fold(row, |row, (level, first, count)| {
        row.when([Test::Is(1, level), Test::Masked(2, !(count - 1), first)])
    })
}

fn option(level: i32, name: i32) -> [Test; 2] {
    [Test::Is(1, level as u32), Test::Is(2, name as u32)]
}

fn any_of(row: Row, level: i32, names: &[i32]) -> Row {
    names
        .iter()
        .fold(row, |row, &name| row.when(option(level, name)))
}
