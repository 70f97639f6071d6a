//! Guard as the resolver that the run's queries reach.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::PTR;
use hickory_proto::rr::{self, DNSClass, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder};
use nix::errno::Errno;

use super::system::own_name;
use super::upstream::{self, Response};
use crate::request::is_localhost;
use crate::session::HostName;
use crate::supervisor::net::requester::Requester;

/// The size of a datagram that any network passes.
const USUAL_PAYLOAD: u16 = 1232;
const IDLE: Duration = Duration::from_secs(30);

/// The reply to a datagram that was meant for the resolver `server`. There is none if that resolver
/// gives none.
pub fn serve_datagram(requester: Requester, server: SocketAddr, bytes: &[u8]) -> Option<Vec<u8>> {
    reply(requester, server, bytes, false)
}

pub fn serve_stream(
    requester: Requester,
    server: SocketAddr,
    client: &TcpStream,
) -> io::Result<()> {
    client.set_read_timeout(Some(IDLE))?;
    client.set_write_timeout(Some(IDLE))?;
    client.set_nodelay(true)?;
    while let Some(reply) = reply(requester, server, &upstream::read_framed(client)?, true) {
        upstream::write_framed(client, &reply)?;
    }
    Ok(())
}

fn reply(
    requester: Requester,
    server: SocketAddr,
    bytes: &[u8],
    over_tcp: bool,
) -> Option<Vec<u8>> {
    let header: &[u8; 12] = bytes.first_chunk()?;
    let request = Message::from_vec(bytes)
        .ok()
        .filter(|request| request.metadata.message_type == MessageType::Query);
    let Some((request, query)) = request
        .as_ref()
        .and_then(|request| Some((request, request.queries.as_array::<1>()?)))
    else {
        return Message::error_msg(
            u16::from_be_bytes([header[0], header[1]]),
            OpCode::Query,
            ResponseCode::FormErr,
        )
        .to_vec()
        .ok();
    };
    let [query] = query;
    let found = match (Lookup {
        requester,
        server,
        query,
        over_tcp,
    }) {
        _ if request.metadata.op_code != OpCode::Query || query.query_class != DNSClass::IN => {
            Response::nothing(ResponseCode::NotImp)
        }
        lookup => match lookup.answer() {
            Ok(found) => found,
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock
                ) =>
            {
                return None;
            }
            Err(_) => Response::nothing(ResponseCode::ServFail),
        },
    };
    let mut reply = Message::error_msg(request.metadata.id, request.metadata.op_code, found.code);
    (
        reply.metadata.recursion_desired,
        reply.metadata.recursion_available,
    ) = (request.metadata.recursion_desired, true);
    (reply.queries, reply.answers, reply.authorities) =
        (vec![query.clone()], found.records, found.authorities);
    // They may have been found under a search domain, and a client may check its own letter case.
    if let Some(first) = reply.answers.first().map(|record| record.name.clone()) {
        reply
            .answers
            .iter_mut()
            .filter(|record| record.name == first)
            .for_each(|record| record.name = query.name.clone());
    }
    if request.edns.is_some() {
        reply
            .edns
            .insert(Edns::new())
            .set_max_payload(USUAL_PAYLOAD);
    }
    let room = if over_tcp {
        u16::MAX
    } else {
        request.max_payload()
    };
    // What fits stays in a reply that is cut short, for clients that do not ask again over TCP.
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(room);
    reply.emit(&mut encoder).ok()?;
    let length = encoder.offset();
    bytes.truncate(length);
    Some(bytes)
}

struct Lookup<'a> {
    requester: Requester<'a>,
    server: SocketAddr,
    query: &'a Query,
    over_tcp: bool,
}

impl Lookup<'_> {
    fn answer(&self) -> io::Result<Response> {
        let absent = || Ok(Response::nothing(ResponseCode::NXDomain));
        let (Some(name), network) = (host_name(&self.query.name), self.requester.network) else {
            return absent();
        };
        let settings = network.names.system.settings();
        let split = settings.split(&name);
        let short = split.map_or(&*name, |(short, _)| short);
        if is_localhost(short) {
            return Ok(self.addresses([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]));
        } else if short.ends_with(".invalid") {
            return absent();
        } else if let Some(found) = self.reverse(&name) {
            return found;
        } else if self.is_allowed(&name) {
            return self.forward(
                &name,
                if name.contains('.') {
                    settings.candidates(&name)
                } else {
                    vec![name.clone()]
                },
            );
        }
        match split.filter(|(short, _)| self.is_allowed(short)) {
            Some(_) if settings.is_short(short) => {
                return self.forward(short, settings.candidates(short));
            }
            // The client has tried the allowed name itself.
            Some(_) => return absent(),
            None if [&*name, short].contains(&&*own_name()) => {
                let own = network.owners.interfaces.addresses().into_iter();
                let usable = own.filter(|address| !address.is_loopback() && address.is_ipv4());
                return Ok(self.addresses([usable.min().unwrap_or(Ipv4Addr::LOCALHOST.into())]));
            }
            None => {}
        }
        let Some((short, domain)) = split.filter(|(short, _)| settings.is_short(short)) else {
            return self.give_placeholder(&name);
        };
        // A placeholder would end the client's search before it comes to a domain in which the name
        // is allowed.
        for other in settings
            .search
            .iter()
            .skip_while(|other| *other != domain)
            .skip(1)
        {
            let other = format!("{short}.{other}");
            if self.is_allowed(&other)
                && self.forward(&other, vec![other.clone()])?.code == ResponseCode::NoError
            {
                return absent();
            }
        }
        let is_guess =
            short.contains('.') || settings.search.len() > 1 && settings.search[0] == domain;
        self.give_placeholder(if is_guess { short } else { &name })
    }

    /// Whether `name` may be looked up without a question.
    fn is_allowed(&self, name: &str) -> bool {
        if self.requester.network.proxies.has_name(name) {
            self.requester.door.allows_proxy_lookup(name)
        } else {
            self.requester.door.allows_lookup(name)
        }
    }

    fn forward(&self, name: &str, candidates: Vec<String>) -> io::Result<Response> {
        look_up(
            self.requester,
            self.server,
            &name.into(),
            &candidates,
            self.query.query_type,
            self.over_tcp,
        )
    }

    /// The answer for a name that is not allowed.
    fn give_placeholder(&self, name: &str) -> io::Result<Response> {
        let network = self.requester.network;
        match self.query.query_type {
            RecordType::A | RecordType::AAAA => {}
            // Browsers and curl ask for these beside the address.
            RecordType::HTTPS | RecordType::SVCB => {
                return Ok(Response::nothing(ResponseCode::NoError));
            }
            // No connect to this name need follow, so the question comes now.
            _ => {
                if let Err(denial) = self.requester.door.decide_lookup(name) {
                    self.requester.tell(&denial);
                    return Ok(Response::nothing(ResponseCode::NXDomain));
                }
                return self.forward(name, vec![name.to_owned()]);
            }
        }
        let (is_new, [v4, v6]) = {
            let mut table = network.names.table.lock();
            (
                table.asked_server(name).is_none(),
                table.give_placeholder(&name.into(), self.server),
            )
        };
        if is_new {
            let text = format!(
                "{name} is not allowed, so it was not looked up and got the placeholder {v4}"
            );
            self.requester.door.note("egress.lookup-withheld", &text);
        }
        // Without a use for IPv6, a client would only be refused twice.
        let is_routed = |address: &IpAddr| matches!(address, IpAddr::V6(v6) if !v6.is_loopback() && !v6.is_unicast_link_local());
        Ok(self.addresses(
            [v4].into_iter().chain(
                network
                    .owners
                    .interfaces
                    .addresses()
                    .iter()
                    .any(is_routed)
                    .then_some(v6),
            ),
        ))
    }

    /// The answer to a query for an address's name. Such a query can carry data too, and nobody
    /// waits to be asked.
    fn reverse(&self, name: &str) -> Option<io::Result<Response>> {
        if !name.ends_with(".in-addr.arpa") && !name.ends_with(".ip6.arpa") {
            return None;
        }
        let (names, absent) = (
            &self.requester.network.names,
            Some(Ok(Response::nothing(ResponseCode::NXDomain))),
        );
        let Ok(address) = self.query.name.parse_arpa_name().map(|range| range.addr()) else {
            return absent;
        };
        if let Some(known) = names
            .of_placeholder(address)
            .or_else(|| names.aliases(address).looked_up.into_iter().next())
        {
            let target = rr::Name::from_labels(known.split('.').map(str::as_bytes)).ok()?;
            return Some(Ok(self.records([RData::PTR(PTR(target))])));
        }
        if rr::Name::from(address) != self.query.name
            || !self.requester.door.allows_reverse_lookup(address)
        {
            return absent;
        }
        Some(upstream::ask(
            self.server,
            name,
            self.query.query_type,
            self.over_tcp,
            names.system.settings().timeout,
        ))
    }

    fn addresses(&self, addresses: impl IntoIterator<Item = IpAddr>) -> Response {
        self.records(addresses.into_iter().map(RData::from))
    }

    /// An answer of guard's own, which no client should keep.
    fn records(&self, all: impl IntoIterator<Item = RData>) -> Response {
        let wanted = all
            .into_iter()
            .filter(|data| data.record_type() == self.query.query_type);
        let records = wanted
            .map(|data| Record::from_rdata(self.query.name.clone(), 0, data))
            .collect();
        Response {
            records,
            ..Response::nothing(ResponseCode::NoError)
        }
    }
}

/// Asks `server` for each of the `candidates` of an allowed name until one exists, and notes the
/// addresses as that name's.
pub fn look_up(
    requester: Requester,
    server: SocketAddr,
    name: &HostName,
    candidates: &[String],
    kind: RecordType,
    over_tcp: bool,
) -> io::Result<Response> {
    let names = &requester.network.names;
    let mut found = Response::nothing(ResponseCode::NXDomain);
    for candidate in candidates
        .iter()
        .filter(|candidate| !requester.door.forbids_lookup(candidate))
    {
        found = upstream::ask(
            server,
            candidate,
            kind,
            over_tcp,
            names.system.settings().timeout,
        )?;
        if found.code != ResponseCode::NXDomain {
            break;
        }
    }
    let mut table = names.table.lock();
    found
        .addresses()
        .for_each(|address| table.note(name, address));
    Ok(found)
}

/// The text of a name, if rules could tell it from every other: a label can hold any byte, even a
/// dot.
fn host_name(name: &rr::Name) -> Option<String> {
    let is_plain = |label: &[u8]| {
        label
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
    };
    let is_number = name.iter().next_back()?.iter().all(u8::is_ascii_digit);
    let labels: Vec<_> = name.iter().map(String::from_utf8_lossy).collect();
    (name.iter().all(is_plain) && !is_number).then(|| labels.join(".").to_ascii_lowercase())
}

/// Looks up an address for a name that has been allowed since it got its placeholder.
pub fn find_address(
    requester: Requester,
    name: &HostName,
    wants_v6: bool,
) -> nix::Result<Option<IpAddr>> {
    let names = &requester.network.names;
    let (kind, asked) = (
        if wants_v6 {
            RecordType::AAAA
        } else {
            RecordType::A
        },
        names.table.lock().asked_server(name),
    );
    let settings = names.system.settings();
    requester.caller.will_wait();
    let mut servers = asked.into_iter().chain(
        settings
            .servers
            .iter()
            .copied()
            .filter(|&server| Some(server) != asked),
    );
    let ask = |server| {
        look_up(
            requester,
            server,
            name,
            &settings.candidates(name),
            kind,
            false,
        )
        .ok()
    };
    let found = servers
        .find_map(|server| ask(server).filter(upstream::Response::is_final))
        .ok_or(Errno::EHOSTUNREACH)?;
    Ok(found.addresses().next())
}
