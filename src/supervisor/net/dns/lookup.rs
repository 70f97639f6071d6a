//! What guard answers to one query.
//!
//! The client does its own search: it asks for each candidate in turn, such as `db.corp.example`
//! and then `db`. Guard passes on the true answer for each that is allowed, so the search ends
//! where it would without guard.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::op::{Query, ResponseCode};
use hickory_proto::rr::rdata::PTR;
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::system::{Settings, own_name};
use super::table::Withheld;
use super::upstream::{Response, Upstream, name_of};
use crate::debug::OrLog;
use crate::request::is_localhost;
use crate::supervisor::net::requester::Requester;

const ADDRESSES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];
/// Browsers and curl ask for these beside the address.
const HINTS: [RecordType; 2] = [RecordType::HTTPS, RecordType::SVCB];

pub struct Lookup<'a> {
    pub requester: Requester<'a>,
    pub settings: &'a Settings,
    pub upstream: Upstream,
    pub query: &'a Query,
}

impl Lookup<'_> {
    pub fn answer(&self) -> io::Result<Response> {
        let Some(name) = &host_name(&self.query.name) else {
            return absent();
        };
        let short_forms = self.settings.without_domain(name);
        let shortest = short_forms.first().copied().unwrap_or(name);
        if is_localhost(shortest) {
            return self.addresses([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        } else if shortest.ends_with(".invalid") {
            return absent();
        } else if name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa") {
            return self.reverse(name);
        } else if self.is_allowed(name) {
            return self.forward(name, name);
        } else if let Some(short) = short_forms.iter().find(|short| self.is_allowed(short)) {
            // The client may have added the domain. But a name with enough dots is tried alone
            // first, and no client goes on if that exists.
            let is_settled =
                !self.settings.is_short(short) && self.has(short, &[self.query.query_type]);
            if is_settled || self.requester.door.forbids_lookup(name) {
                return absent();
            }
            return self.forward(name, short);
        } else if [name, shortest].contains(&&*own_name()) {
            let own = self
                .own_addresses()
                .into_iter()
                .filter(|address| !address.is_loopback() && address.is_ipv4());
            return self.addresses([own.min().unwrap_or(Ipv4Addr::LOCALHOST.into())]);
        }
        // A placeholder would end the client's search before it comes to a name that is allowed.
        for typed in short_forms.iter().chain([&name.as_str()]) {
            let candidates = self.settings.search_from(typed, name);
            if candidates
                .iter()
                .skip(1)
                .any(|later| self.ends_search(later, typed))
            {
                return absent();
            }
        }
        self.withhold(name)
    }

    /// Whether `name` may be looked up without a question.
    fn is_allowed(&self, name: &str) -> bool {
        if self.requester.network.proxies.has_name(name) {
            self.requester.door.allows_proxy_lookup(name)
        } else {
            self.requester.door.allows_lookup(name)
        }
    }

    fn has(&self, name: &str, kinds: &[RecordType]) -> bool {
        let mut responses = kinds
            .iter()
            .filter_map(|&kind| self.upstream.ask(name, kind).or_log());
        responses.any(|response| {
            response
                .records
                .iter()
                .any(|record| kinds.contains(&record.record_type()))
        })
    }

    /// Whether `candidate`, which is `typed` in a search domain, is allowed and exists.
    fn ends_search(&self, candidate: &str, typed: &str) -> bool {
        let kind = self.query.query_type;
        let kinds = if ADDRESSES.contains(&kind) || HINTS.contains(&kind) {
            &ADDRESSES[..]
        } else {
            &[kind]
        };
        if !self.is_allowed(candidate) || !self.has(candidate, kinds) {
            return false;
        }
        // A domain that has every name must not capture one that would have been tried alone first.
        let any_name = candidate.replacen(typed, "guard-wildcard.test", 1);
        self.settings.is_short(typed) || !(self.is_allowed(&any_name) && self.has(&any_name, kinds))
    }

    /// Asks the resolver for `name`, and notes the addresses as those of `allowed`.
    fn forward(&self, name: &str, allowed: &str) -> io::Result<Response> {
        let response = self.upstream.ask(name, self.query.query_type)?;
        let (mut table, allowed) = (self.requester.network.names.table.lock(), allowed.into());
        response
            .addresses()
            .for_each(|address| table.note(&allowed, address));
        Ok(response)
    }

    /// The answer for a name that is not allowed.
    fn withhold(&self, query: &str) -> io::Result<Response> {
        let Requester { network, door, .. } = self.requester;
        let (kind, name) = (self.query.query_type, self.settings.likely_typed(query));
        if HINTS.contains(&kind) {
            return Ok(Response::nothing(ResponseCode::NoError));
        } else if !ADDRESSES.contains(&kind) {
            // No connect to this name need follow, so the question comes now.
            return match door.decide_lookup(name) {
                Ok(()) if !door.forbids_lookup(query) => self.forward(query, name),
                refused => {
                    refused
                        .inspect_err(|denial| self.requester.tell(denial))
                        .or_log();
                    absent()
                }
            };
        }
        let withheld = Withheld {
            name: name.into(),
            query: query.into(),
            server: self.upstream.server,
            versions: ADDRESSES.map(|version| version == kind),
        };
        let ([v4, v6], is_new) = network.names.table.lock().withhold(withheld);
        if is_new {
            let text = format!(
                "{name} is not allowed, so it was not looked up and got the placeholder {v4}"
            );
            door.note("egress.lookup-withheld", &text);
        }
        // Without a use for IPv6, a client would only be refused twice.
        let uses_v6 = self.own_addresses().into_iter().any(|own| matches!(own, IpAddr::V6(own) if !own.is_loopback() && !own.is_unicast_link_local()));
        self.addresses([v4].into_iter().chain(uses_v6.then_some(v6)))
    }

    /// The answer to a query for an address's name. Such a query can carry data too.
    fn reverse(&self, name: &str) -> io::Result<Response> {
        let Requester { network, door, .. } = self.requester;
        let Ok(address) = self.query.name.parse_arpa_name().map(|range| range.addr()) else {
            return absent();
        };
        let known = match network.names.withheld(address) {
            Some(withheld) => Some(withheld.name),
            None => network.names.aliases(address).latest,
        };
        if let Some(known) = known.as_deref().and_then(name_of) {
            self.records([RData::PTR(PTR(known))])
        } else if Name::from(address) == self.query.name && door.allows_reverse_lookup(address) {
            self.upstream.ask(name, self.query.query_type)
        } else {
            absent()
        }
    }

    fn own_addresses(&self) -> Vec<IpAddr> {
        self.requester.network.owners.interfaces.addresses()
    }

    fn addresses(&self, addresses: impl IntoIterator<Item = IpAddr>) -> io::Result<Response> {
        self.records(addresses.into_iter().map(RData::from))
    }

    /// An answer of guard's own, which no client should keep.
    fn records(&self, all: impl IntoIterator<Item = RData>) -> io::Result<Response> {
        let wanted = all
            .into_iter()
            .filter(|data| data.record_type() == self.query.query_type);
        let mut response = Response::nothing(ResponseCode::NoError);
        response
            .records
            .extend(wanted.map(|data| Record::from_rdata(self.query.name.clone(), 0, data)));
        Ok(response)
    }
}

fn absent() -> io::Result<Response> {
    Ok(Response::nothing(ResponseCode::NXDomain))
}

/// The text of a name, if rules could tell it from every other: a label can hold any byte, even a
/// dot.
fn host_name(name: &Name) -> Option<String> {
    let is_plain = |label: &[u8]| {
        label
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
    };
    let is_number = name.iter().next_back()?.iter().all(u8::is_ascii_digit);
    let labels: Vec<_> = name.iter().map(String::from_utf8_lossy).collect();
    (name.iter().all(is_plain) && !is_number).then(|| labels.join(".").to_ascii_lowercase())
}
