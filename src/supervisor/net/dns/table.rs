//! Which names have given which addresses in this run.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustc_hash::FxHashMap;

use crate::session::HostName;

/// 198.19.0.0/17, from the block for benchmarks. No network routes it, and VPN clients use the half
/// below.
const FIRST_V4: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);
/// From the block for benchmarks too.
const FIRST_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 2, 0, 0x67, 0, 0, 0, 0);
/// After this many names the placeholders are used again, which can send a connect only to a name
/// that is judged.
const PLACEHOLDERS: usize = (1 << 15) - 1;
/// Past twice this many addresses the older half is forgotten, which can only cause a question.
const GENERATION: usize = 1 << 15;
const NAMES_OF_AN_ADDRESS: usize = 32;

#[derive(Default)]
pub struct HostTable {
    /// The newer generation, then the older one.
    given: [FxHashMap<IpAddr, Vec<HostName>>; 2],
    /// Each name with a placeholder, and the resolver that was asked for it.
    placeholders: Vec<(HostName, SocketAddr)>,
    slots: FxHashMap<HostName, usize>,
    next_slot: usize,
}

impl HostTable {
    pub fn note(&mut self, name: &HostName, address: IpAddr) {
        let address = address.to_canonical();
        let others = self
            .names_of(address)
            .into_iter()
            .filter(|other| other != name);
        let names = [name.clone()]
            .into_iter()
            .chain(others)
            .take(NAMES_OF_AN_ADDRESS)
            .collect();
        if self.given[0].len() == GENERATION {
            self.given[1] = std::mem::take(&mut self.given[0]);
        }
        self.given[0].insert(address, names);
    }

    /// The latest first.
    pub fn names_of(&self, address: IpAddr) -> Vec<HostName> {
        self.given
            .iter()
            .find_map(|given| given.get(&address))
            .cloned()
            .unwrap_or_default()
    }

    /// The IPv4 and the IPv6 placeholder for `name`.
    pub fn give_placeholder(&mut self, name: &HostName, server: SocketAddr) -> [IpAddr; 2] {
        let slot = self.slots.get(name).copied().unwrap_or_else(|| {
            let slot = self.next_slot;
            self.next_slot = (slot + 1) % PLACEHOLDERS;
            match self.placeholders.get(slot) {
                Some((earlier, _)) => drop(self.slots.remove(earlier)),
                None => self.placeholders.push((name.clone(), server)),
            }
            self.slots.insert(name.clone(), slot);
            slot
        });
        self.placeholders[slot] = (name.clone(), server);
        let number = slot as u32 + 1;
        [
            Ipv4Addr::from(FIRST_V4.to_bits() + number).into(),
            Ipv6Addr::from(FIRST_V6.to_bits() + u128::from(number)).into(),
        ]
    }

    pub fn asked_server(&self, name: &str) -> Option<SocketAddr> {
        self.slots.get(name).map(|&slot| self.placeholders[slot].1)
    }

    pub fn of_placeholder(&self, address: IpAddr) -> Option<HostName> {
        let number = match address {
            IpAddr::V4(v4) => v4.to_bits().checked_sub(FIRST_V4.to_bits())?.into(),
            IpAddr::V6(v6) => v6.to_bits().checked_sub(FIRST_V6.to_bits())?,
        };
        self.placeholders
            .get(usize::try_from(number.checked_sub(1)?).ok()?)
            .map(|(name, _)| name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_takes_bounded_room() {
        let (mut table, server) = (
            HostTable::default(),
            SocketAddr::from(([192, 0, 2, 53], 53)),
        );
        for number in 0..3 * GENERATION as u32 {
            let name = HostName::from(format!("{number}.test"));
            table.note(&name, Ipv4Addr::from(number).into());
            for placeholder in table.give_placeholder(&name, server) {
                assert_eq!(table.of_placeholder(placeholder), Some(name.clone()));
            }
        }
        assert_eq!(
            (table.slots.len(), table.placeholders.len()),
            (PLACEHOLDERS, PLACEHOLDERS)
        );
        assert!(table.given.iter().all(|given| given.len() <= GENERATION));
        assert_eq!(table.of_placeholder(server.ip()), None);
    }
}
