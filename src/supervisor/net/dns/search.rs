//! The lookup of a name that was allowed only after it had got a placeholder. The client has
//! stopped its own search by then, so guard takes it up as the C library would have gone on.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::rr::RecordType;

use super::system::Settings;
use super::table::Withheld;
use super::upstream::{Response, Upstream};
use crate::debug::OrLog;
use crate::supervisor::net::requester::Requester;

/// The addresses of the first candidate that has any, in the resolver's order.
pub fn find_addresses(requester: Requester, withheld: &Withheld) -> Vec<IpAddr> {
    let names = &requester.network.names;
    let settings = &names.system.settings();
    requester.caller.will_wait();
    let mut candidates = settings.search_from(&withheld.name, &withheld.query);
    if withheld.name == withheld.query {
        candidates.extend(settings.short_form(&withheld.query).map(str::to_owned));
    }
    let mut addresses = Vec::new();
    for candidate in candidates
        .iter()
        .filter(|name| !requester.door.forbids_lookup(name))
    {
        let mut is_answered = false;
        for (kind, is_wanted) in [RecordType::A, RecordType::AAAA]
            .into_iter()
            .zip(withheld.versions)
        {
            if is_wanted
                && let Some(response) = ask_each(settings, withheld.server, candidate, kind)
            {
                is_answered = true;
                addresses.extend(response.addresses());
            }
        }
        // "No such name", "no such record" and a server's failure all lead on. Silence does not.
        if !addresses.is_empty() || !is_answered {
            break;
        }
    }
    let mut table = names.table.lock();
    addresses
        .iter()
        .for_each(|&address| table.note(&withheld.name, address));
    addresses
}

/// Asks `first`, then this machine's other resolvers, until one knows.
fn ask_each(
    settings: &Settings,
    first: SocketAddr,
    name: &str,
    kind: RecordType,
) -> Option<Response> {
    let others = settings.servers.iter().filter(|&&server| server != first);
    let servers: Vec<_> = [first].iter().chain(others).copied().collect();
    let mut failure = None;
    for server in servers.repeat(settings.attempts) {
        let upstream = Upstream {
            server,
            over_tcp: false,
            timeout: settings.timeout,
        };
        match upstream.ask(name, kind).or_log() {
            Some(response) if response.is_final() => return Some(response),
            response => failure = response.or(failure),
        }
    }
    failure
}
