//! Socket addresses, read as the kernel reads them. Guard passes on its own encoding of what it
//! judged.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use nix::errno::Errno;

const LONGEST_UNIX: usize = size_of::<libc::sockaddr_un>();
/// An IPv6 address may leave its scope out.
const SHORTEST_V6: usize = 24;

pub fn family_of(bytes: &[u8]) -> Option<i32> {
    bytes
        .first_chunk()
        .map(|&family| u16::from_ne_bytes(family).into())
}

/// Reads `bytes` as an address of `family`. An IPv4 address comes out as one, however it was
/// written.
pub fn decode(bytes: &[u8], family: i32) -> nix::Result<SocketAddr> {
    fn at<const LENGTH: usize>(bytes: &[u8], offset: usize) -> Option<[u8; LENGTH]> {
        bytes.get(offset..)?.first_chunk().copied()
    }
    let port = u16::from_be_bytes(at(bytes, 2).ok_or(Errno::EINVAL)?);
    match (family, at::<4>(bytes, 4), at::<16>(bytes, 8)) {
        (libc::AF_INET, Some(octets), _) if bytes.len() >= size_of::<libc::sockaddr_in>() => {
            Ok((octets, port).into())
        }
        (libc::AF_INET6, Some(flow), Some(octets)) => {
            Ok(match Ipv6Addr::from(octets).to_canonical() {
                IpAddr::V6(ip) => {
                    let scope = at(bytes, SHORTEST_V6).map_or(0, u32::from_ne_bytes);
                    SocketAddrV6::new(ip, port, u32::from_ne_bytes(flow), scope).into()
                }
                ip => (ip, port).into(),
            })
        }
        (libc::AF_INET | libc::AF_INET6, ..) => Err(Errno::EINVAL),
        _ => Err(Errno::EAFNOSUPPORT),
    }
}

/// Writes `address` for a socket of `family`.
pub fn encode(address: SocketAddr, family: i32) -> Vec<u8> {
    let port = address.port().to_be_bytes();
    let v6 = match address {
        SocketAddr::V4(v4) if family == libc::AF_INET => {
            return [
                &(libc::AF_INET as u16).to_ne_bytes()[..],
                &port,
                &v4.ip().octets(),
                &[0; 8],
            ]
            .concat();
        }
        SocketAddr::V4(v4) => SocketAddrV6::new(v4.ip().to_ipv6_mapped(), 0, 0, 0),
        SocketAddr::V6(v6) => v6,
    };
    let (flow, scope) = (v6.flowinfo().to_ne_bytes(), v6.scope_id().to_ne_bytes());
    [
        &(libc::AF_INET6 as u16).to_ne_bytes()[..],
        &port,
        &flow,
        &v6.ip().octets(),
        &scope,
    ]
    .concat()
}

/// The loopback address of the same version as `like`.
pub fn loopback(like: IpAddr) -> IpAddr {
    if like.is_ipv4() {
        Ipv4Addr::LOCALHOST.into()
    } else {
        Ipv6Addr::LOCALHOST.into()
    }
}

pub fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

/// An unspecified address, as a destination, is this machine.
pub fn specified(address: IpAddr) -> IpAddr {
    if address.is_unspecified() {
        loopback(address)
    } else {
        address
    }
}

/// What the address of a Unix socket names.
#[derive(Debug, PartialEq, Eq)]
pub enum UnixName<'a> {
    /// For a bind, a name that the kernel picks.
    None,
    File(&'a [u8]),
    Abstract(&'a [u8]),
}

impl<'a> UnixName<'a> {
    pub fn decode(bytes: &'a [u8]) -> nix::Result<Self> {
        if family_of(bytes) != Some(libc::AF_UNIX) || bytes.len() > LONGEST_UNIX {
            return Err(Errno::EINVAL);
        }
        Ok(match &bytes[2..] {
            [] => Self::None,
            [0, name @ ..] => Self::Abstract(name),
            path => Self::File(&path[..memchr::memchr(0, path).unwrap_or(path.len())]),
        })
    }
}

/// The address of the socket file at `path`.
pub fn of_file(path: &[u8]) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), path].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_passed_on_reads_as_what_was_judged(bytes in prop::collection::vec(any::<u8>(), 0..40), is_v6: bool) {
            if let Ok(judged) = decode(&bytes, if is_v6 { libc::AF_INET6 } else { libc::AF_INET }) {
                for family in [libc::AF_INET, libc::AF_INET6] {
                    let passed = encode(judged, family);
                    prop_assert_eq!(decode(&passed, family_of(&passed).unwrap()), Ok(judged));
                }
            }
        }
    }
}
