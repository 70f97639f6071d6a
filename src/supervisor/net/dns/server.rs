//! Guard as the resolver that the run's queries reach: the messages, over UDP and TCP.

use std::io;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::DNSClass;
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder};

use super::lookup::Lookup;
use super::upstream::{self, Response, Upstream};
use crate::supervisor::net::requester::Requester;

/// The size of a datagram that any network passes.
const USUAL_PAYLOAD: u16 = 1232;
const HEADER: usize = 12;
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
    let [high, low, ..] = *bytes.first_chunk::<HEADER>()?;
    let request = Message::from_vec(bytes).ok().filter(|request| {
        request.metadata.message_type == MessageType::Query && request.queries.len() == 1
    });
    let Some(request) = request else {
        let id = u16::from_be_bytes([high, low]);
        return Message::error_msg(id, OpCode::Query, ResponseCode::FormErr)
            .to_vec()
            .ok();
    };
    let (query, settings) = (
        &request.queries[0],
        &requester.network.names.system.settings(),
    );
    let upstream = Upstream {
        server,
        over_tcp,
        timeout: settings.timeout,
    };
    let lookup = Lookup {
        requester,
        settings,
        upstream,
        query,
    };
    let response = if request.metadata.op_code != OpCode::Query || query.query_class != DNSClass::IN
    {
        Response::nothing(ResponseCode::NotImp)
    } else {
        match lookup.answer().map_err(|error| error.kind()) {
            Ok(response) => response,
            Err(ErrorKind::TimedOut | ErrorKind::WouldBlock) => return None,
            Err(_) => Response::nothing(ResponseCode::ServFail),
        }
    };
    encode(
        &request,
        response,
        if over_tcp {
            u16::MAX
        } else {
            request.max_payload()
        },
    )
}

fn encode(request: &Message, response: Response, room: u16) -> Option<Vec<u8>> {
    let mut reply =
        Message::error_msg(request.metadata.id, request.metadata.op_code, response.code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.queries = request.queries.clone();
    reply.answers = response.records;
    reply.authorities = response.authorities;
    // A client may check its own letter case.
    let asked = &request.queries[0].name;
    for record in reply
        .answers
        .iter_mut()
        .filter(|record| record.name == *asked)
    {
        record.name = asked.clone();
    }
    if request.edns.is_some() {
        reply
            .edns
            .insert(Edns::new())
            .set_max_payload(USUAL_PAYLOAD);
    }
    // What fits stays in a reply that is cut short, for clients that do not ask again over TCP.
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(room);
    reply.emit(&mut encoder).ok()?;
    let length = encoder.offset();
    bytes.truncate(length);
    Some(bytes)
}
