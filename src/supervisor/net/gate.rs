//! The socket filter that keeps other machines from reaching the run. No process of the run can change it.

use std::net::IpAddr;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SKF_AD_HATYPE, SKF_AD_OFF, SKF_AD_PROTOCOL, SKF_NET_OFF,
};
use seccompiler::sock_filter;

use super::socket::Socket;
use crate::sys::socket as sys;

/// Past this many instructions, a socket forgets the peers that it was first to send to.
const LONGEST: usize = 512;
const ACCEPT: sock_filter = sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: u32::MAX };
const DROP: sock_filter = sock_filter { k: 0, ..ACCEPT };

/// Accepts a packet in which each of these offsets has its value, and goes on otherwise.
fn clause(tests: &[(i32, u32)]) -> Vec<sock_filter> {
    let test = |(index, &(offset, value)): (usize, &(i32, u32))| {
        let to_next_clause = 2 * (tests.len() - index) as u8 - 1;
        [
            sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 },
            sock_filter { code: (BPF_JMP | BPF_JEQ | BPF_K) as u16, jt: 0, jf: to_next_clause, k: value },
        ]
    };
    tests.iter().enumerate().flat_map(test).chain([ACCEPT]).collect()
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
    let words = octets.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
    let address = (SKF_NET_OFF + source..0).step_by(4).zip(words);
    clause(&[(SKF_AD_OFF + SKF_AD_PROTOCOL, protocol as u32)].into_iter().chain(address).collect::<Vec<_>>())
}

pub fn close(socket: &Socket) -> nix::Result<()> {
    sys::attach_filter(socket, &[from_this_machine(), vec![DROP]].concat())
}

pub fn open(socket: &Socket) -> nix::Result<()> {
    sys::attach_filter(socket, &[ACCEPT])
}

/// Lets the replies of `peer` in. A socket that has no gate yet gets one.
pub fn admit(socket: &Socket, peer: IpAddr) -> nix::Result<()> {
    let (current, clause) = (sys::filter_of(socket, LONGEST)?, from_peer(peer));
    let mut clauses = current.split_inclusive(|instruction| *instruction == ACCEPT);
    if current == [ACCEPT] || clauses.any(|known| known == clause) {
        return Ok(());
    }
    let mut filter = [from_this_machine(), clause].concat();
    for earlier in current.split_inclusive(|instruction| *instruction == ACCEPT).skip(1) {
        if earlier.last() == Some(&ACCEPT) && filter.len() + earlier.len() < LONGEST {
            filter.extend_from_slice(earlier);
        }
    }
    filter.push(DROP);
    sys::attach_filter(socket, &filter)
}
