//! What keeps other machines from reaching the run's sockets. No process of the run can change it.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use libc::{BPF_JEQ, SKF_AD_HATYPE, SKF_AD_OFF, SKF_AD_PROTOCOL, SKF_NET_OFF};
use seccompiler::sock_filter;

use super::{Interfaces, Socket};
use crate::sys::bpf::{RETURN, branch, load, statement};
use crate::sys::socket as sys;

/// Past this many instructions, a socket forgets the peers that it was first to send to.
const LONGEST: usize = 512;
const ACCEPT: sock_filter = statement(RETURN, u32::MAX);
const DROP: sock_filter = statement(RETURN, 0);

/// Accepts a packet in which each of these offsets has its value, and goes on otherwise.
fn clause(tests: &[(i32, u32)]) -> Vec<sock_filter> {
    let test = |(index, &(offset, value)): (usize, &(i32, u32))| {
        let to_next_clause = 2 * (tests.len() - index) as u8 - 1;
        [
            load(offset as u32),
            sock_filter {
                jf: to_next_clause,
                ..branch(BPF_JEQ, value, 0)
            },
        ]
    };
    tests
        .iter()
        .enumerate()
        .flat_map(test)
        .chain([ACCEPT])
        .collect()
}

/// Whatever this machine sends to itself comes in by loopback, whichever address it has.
fn from_this_machine() -> Vec<sock_filter> {
    clause(&[(SKF_AD_OFF + SKF_AD_HATYPE, libc::ARPHRD_LOOPBACK.into())])
}

fn from_peer(peer: IpAddr) -> Vec<sock_filter> {
    let (protocol, source, octets) = match peer {
        IpAddr::V4(v4) => (libc::ETH_P_IP, 12, v4.octets().to_vec()),
        IpAddr::V6(v6) => (libc::ETH_P_IPV6, 8, v6.octets().to_vec()),
    };
    let words = octets
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_be_bytes(word));
    let address = (SKF_NET_OFF + source..0).step_by(4).zip(words);
    clause(
        &[(SKF_AD_OFF + SKF_AD_PROTOCOL, protocol as u32)]
            .into_iter()
            .chain(address)
            .collect::<Vec<_>>(),
    )
}

pub fn close(socket: &Socket) -> nix::Result<()> {
    sys::attach_filter(socket, &[from_this_machine(), vec![DROP]].concat())
}

/// Closes a TCP socket that is bound to `own`, for good. Newer kernels take a filter for it only
/// from an administrator. Tying it to loopback comes last, since this machine then cannot use its
/// other addresses.
pub fn close_listener(socket: &Socket, own: IpAddr, interfaces: &Interfaces) -> nix::Result<()> {
    let tie = || {
        sys::set_option(
            socket,
            libc::SOL_SOCKET,
            libc::SO_BINDTOIFINDEX,
            &Interfaces::LOOPBACK.to_ne_bytes(),
        )
    };
    close(socket)
        .or_else(|_| demand_signatures(socket, own, interfaces))
        .or_else(|_| tie())
}

/// Has TCP drop whatever comes from another address than this machine's, unless it is signed with a
/// key that nobody has.
fn demand_signatures(socket: &Socket, own: IpAddr, interfaces: &Interfaces) -> nix::Result<()> {
    const WITH_PREFIX: u8 = 1;
    let is_useful = |address: &IpAddr| {
        *address == own || !matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
    };
    let addresses = interfaces
        .addresses()
        .into_iter()
        .filter(is_useful)
        .map(IpNet::from);
    let trusted: Vec<_> = addresses
        .chain([IpNet::new_assert(Ipv4Addr::LOCALHOST.into(), 8).trunc()])
        .collect();
    let mut everything = vec![IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0)];
    everything.extend(
        (socket.family == libc::AF_INET6)
            .then(|| IpNet::new_assert(Ipv6Addr::UNSPECIFIED.into(), 0)),
    );
    let key = [0, 1]
        .map(|half| RandomState::new().hash_one(half).to_ne_bytes())
        .concat();
    without(everything, &trusted)
        .into_iter()
        .try_for_each(|range| {
            // A `struct tcp_md5sig`.
            let mut option = socket.encode(SocketAddr::new(range.network(), 0));
            option.resize(sys::LONGEST_ADDRESS, 0);
            option.extend(
                [WITH_PREFIX, range.prefix_len()]
                    .into_iter()
                    .chain((key.len() as u16).to_ne_bytes()),
            );
            option.extend([0; 4].iter().chain(&key));
            option.resize(option.len() - key.len() + libc::TCP_MD5SIG_MAXKEYLEN, 0);
            sys::set_option(socket, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, &option)
        })
}

/// Ranges that hold all of `ranges` but `holes`.
fn without(mut ranges: Vec<IpNet>, holes: &[IpNet]) -> Vec<IpNet> {
    let mut rest = Vec::new();
    while let Some(range) = ranges.pop() {
        if !holes
            .iter()
            .any(|hole| hole.contains(&range) || range.contains(hole))
        {
            rest.push(range);
        } else if !holes.iter().any(|hole| hole.contains(&range)) {
            ranges.extend(range.subnets(range.prefix_len() + 1).into_iter().flatten());
        }
    }
    rest
}

pub fn open(socket: &Socket) -> nix::Result<()> {
    sys::attach_filter(socket, &[ACCEPT])
}

/// Lets the replies of `peer` in to a UDP socket. One without a filter gets one, unless a connect
/// closes it anyway.
pub fn admit(socket: &Socket, peer: IpAddr, connects: bool) -> nix::Result<()> {
    let (current, clause) = (sys::filter_of(socket, LONGEST)?, from_peer(peer));
    let mut clauses = current.split_inclusive(|instruction| *instruction == ACCEPT);
    if current == [ACCEPT] || current.is_empty() && connects || clauses.any(|known| known == clause)
    {
        return Ok(());
    }
    let mut filter = [from_this_machine(), clause].concat();
    for earlier in current
        .split_inclusive(|instruction| *instruction == ACCEPT)
        .skip(1)
    {
        if earlier.last() == Some(&ACCEPT) && filter.len() + earlier.len() < LONGEST {
            filter.extend_from_slice(earlier);
        }
    }
    filter.push(DROP);
    sys::attach_filter(socket, &filter)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_holes_are_left_out(own: [u32; 3], offset in 0u32..3) {
            let address = |bits: u32| IpAddr::from(Ipv4Addr::from(bits));
            let rest = without(vec!["0.0.0.0/0".parse().unwrap()], &own.map(|bits| address(bits).into()));
            let probe = own[0].wrapping_add(offset);
            prop_assert_eq!(rest.iter().any(|range| range.contains(&address(probe))), !own.contains(&probe));
        }
    }
}
