//! This machine's addresses.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::if_nametoindex;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// How long the list is trusted.
const FRESH: Duration = Duration::from_secs(1);

/// Each address with the index of its interface, and when they were read.
#[derive(Default)]
pub struct Interfaces(Mutex<Option<(Instant, FxHashMap<IpAddr, u32>)>>);

impl Interfaces {
    pub const LOOPBACK: u32 = 1;

    pub fn addresses(&self) -> Vec<IpAddr> {
        self.with(|all| all.keys().copied().collect())
    }

    /// The interface that has `address`, if this machine does.
    pub fn index_of(&self, address: IpAddr) -> Option<u32> {
        if address.is_loopback() {
            return Some(Self::LOOPBACK);
        }
        self.with(|all| all.get(&address).copied())
    }

    fn with<T>(&self, look: impl FnOnce(&FxHashMap<IpAddr, u32>) -> T) -> T {
        let mut known = self.0.lock();
        known.take_if(|(read, _)| read.elapsed() > FRESH);
        let (_, all) = known.get_or_insert_with(|| {
            (
                Instant::now(),
                getifaddrs()
                    .into_iter()
                    .flatten()
                    .filter_map(with_index)
                    .collect(),
            )
        });
        look(all)
    }
}

fn with_index(interface: InterfaceAddress) -> Option<(IpAddr, u32)> {
    let address = interface.address?;
    let ip = match address.as_sockaddr_in() {
        Some(v4) => v4.ip().into(),
        None => address.as_sockaddr_in6()?.ip().into(),
    };
    Some((ip, if_nametoindex(&*interface.interface_name).unwrap_or(0)))
}
