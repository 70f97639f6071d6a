//! Which names have given which addresses in this run.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::session::{Aliases, HostName};

/// 44.128.128.0/17, from the block that the amateur radio network keeps for tests and does not route.
/// A private or reserved block would not do: an agent's fetch tool refuses a name that leads there,
/// and nobody would be asked.
const FIRST_V4: Ipv4Addr = Ipv4Addr::new(44, 128, 128, 1);
/// From the block of the 6bone, which closed in 2006.
const FIRST_V6: Ipv6Addr = Ipv6Addr::new(0x3ffe, 0xffff, 0, 0x67, 0, 0, 0, 1);
/// After this many names the placeholders are used again, which can send a connect only to a name
/// that is judged.
const PLACEHOLDERS: usize = (1 << 15) - 1;
/// How many pairs of a name and an address are kept. Past this, the half that was looked up longest
/// ago is forgotten.
const MOST_PAIRS: usize = 1 << 18;

/// A name that was not looked up, and what it takes to do that later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withheld {
    /// What the user is asked about.
    pub name: HostName,
    /// What the client asked for, which may have a search domain more.
    pub query: HostName,
    pub server: SocketAddr,
    /// Whether the client wanted IPv4 and IPv6 addresses.
    pub versions: [bool; 2],
}

#[derive(Default)]
pub struct HostTable {
    /// Only their names from lookups are filled in.
    addresses: FxHashMap<IpAddr, Aliases>,
    pairs: usize,
    /// Counts the pairs that were noted, repeats included.
    clock: u64,
    withheld: Vec<Withheld>,
    slots: FxHashMap<HostName, usize>,
    next_slot: usize,
}

impl HostTable {
    pub fn note(&mut self, name: &HostName, address: IpAddr) {
        self.clock += 1;
        let aliases = self.addresses.entry(address.to_canonical()).or_default();
        aliases.latest = Some(name.clone());
        let earlier = Arc::make_mut(&mut aliases.looked_up).insert(name.clone(), self.clock);
        self.pairs += usize::from(earlier.is_none());
        if self.pairs > MOST_PAIRS {
            self.forget_until(self.clock - MOST_PAIRS as u64 / 2);
        }
    }

    fn forget_until(&mut self, time: u64) {
        self.pairs = 0;
        self.addresses.retain(|_, aliases| {
            Arc::make_mut(&mut aliases.looked_up).retain(|_, noted| *noted > time);
            self.pairs += aliases.looked_up.len();
            !aliases.looked_up.is_empty()
        });
    }

    pub fn aliases(&self, address: IpAddr) -> Aliases {
        self.addresses.get(&address).cloned().unwrap_or_default()
    }

    /// It takes a look at every address.
    pub fn addresses_of(&self, name: &str) -> impl Iterator<Item = IpAddr> {
        self.addresses
            .iter()
            .filter(move |(_, aliases)| aliases.looked_up.contains_key(name))
            .map(|(address, _)| *address)
    }

    /// The IPv4 and the IPv6 placeholder for a query, and whether they are new.
    pub fn withhold(&mut self, mut withheld: Withheld) -> ([IpAddr; 2], bool) {
        let known = self.slots.get(&withheld.query).copied();
        let slot = known.unwrap_or(self.next_slot);
        match self.withheld.get(slot) {
            Some(earlier) if known.is_some() => {
                withheld.versions =
                    [0, 1].map(|index| withheld.versions[index] || earlier.versions[index]);
            }
            Some(earlier) => drop(self.slots.remove(&earlier.query)),
            None => self.withheld.push(withheld.clone()),
        }
        if known.is_none() {
            self.next_slot = (slot + 1) % PLACEHOLDERS;
            self.slots.insert(withheld.query.clone(), slot);
        }
        self.withheld[slot] = withheld;
        let v4 = Ipv4Addr::from(FIRST_V4.to_bits() + slot as u32);
        let v6 = Ipv6Addr::from(FIRST_V6.to_bits() + slot as u128);
        ([v4.into(), v6.into()], known.is_none())
    }

    /// What `address` is a placeholder for.
    pub fn withheld(&self, address: IpAddr) -> Option<Withheld> {
        let slot = match address {
            IpAddr::V4(v4) => v4.to_bits().checked_sub(FIRST_V4.to_bits())?.into(),
            IpAddr::V6(v6) => v6.to_bits().checked_sub(FIRST_V6.to_bits())?,
        };
        self.withheld.get(usize::try_from(slot).ok()?).cloned()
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
        for number in 0..MOST_PAIRS as u32 + 9 {
            let name = HostName::from(format!("{number}.test"));
            table.note(&name, Ipv4Addr::from(number % 2 * number).into());
            let withheld = Withheld {
                query: name.clone(),
                name,
                server,
                versions: [true; 2],
            };
            for placeholder in table.withhold(withheld.clone()).0 {
                assert_eq!(table.withheld(placeholder).as_ref(), Some(&withheld));
            }
        }
        assert_eq!([table.slots.len(), table.withheld.len()], [PLACEHOLDERS; 2]);
        assert_eq!(table.pairs, MOST_PAIRS / 2 + 8);
        assert_eq!(table.withheld(server.ip()), None);
    }
}
