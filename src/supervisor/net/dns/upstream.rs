//! Asks a real resolver. The query is guard's own, so it carries nothing of the program's but the
//! name and the type.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use crate::supervisor::net::sockets::socket::udp_for;

/// What a resolver said about a name.
pub struct Response {
    pub code: ResponseCode,
    /// Its records, and those of the names that it is an alias of, in that order.
    pub records: Vec<Record>,
    pub authorities: Vec<Record>,
}

impl Response {
    pub fn nothing(code: ResponseCode) -> Self {
        Self {
            code,
            records: Vec::new(),
            authorities: Vec::new(),
        }
    }

    /// Whether another resolver would say the same.
    pub fn is_final(&self) -> bool {
        matches!(self.code, ResponseCode::NoError | ResponseCode::NXDomain)
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.records
            .iter()
            .filter_map(|record| record.data.ip_addr())
    }
}

/// A real resolver, and how it is asked.
pub struct Upstream {
    pub server: SocketAddr,
    pub over_tcp: bool,
    pub timeout: Duration,
}

impl Upstream {
    pub fn ask(&self, name: &str, kind: RecordType) -> io::Result<Response> {
        // A search domain can make a name too long.
        let Some(name) = name_of(name) else {
            return Ok(Response::nothing(ResponseCode::NXDomain));
        };
        let mut query = Message::query();
        query.metadata.recursion_desired = true;
        query.add_query(Query::query(name.clone(), kind));
        let reply = match self.over_tcp {
            true => self.by_stream(&query)?,
            false => match self.by_datagram(&query)? {
                part if part.metadata.truncation => self.by_stream(&query).unwrap_or(part),
                whole => whole,
            },
        };
        let mut response = Response::nothing(reply.metadata.response_code);
        response.records = along_aliases(name, reply.answers);
        if response.records.is_empty() {
            response.authorities = reply.authorities;
        }
        Ok(response)
    }

    fn by_datagram(&self, query: &Message) -> io::Result<Message> {
        let (socket, deadline, mut buffer) = (
            udp_for(self.server)?,
            Instant::now() + self.timeout,
            [0; 4096],
        );
        socket.connect(self.server)?;
        socket.send(&query.to_vec().map_err(io::Error::other)?)?;
        loop {
            let left = deadline
                .checked_duration_since(Instant::now())
                .ok_or(io::ErrorKind::TimedOut)?;
            socket.set_read_timeout(Some(left))?;
            let length = socket.recv(&mut buffer)?;
            if let Some(reply) = reply_to(query, &buffer[..length]) {
                return Ok(reply);
            }
        }
    }

    fn by_stream(&self, query: &Message) -> io::Result<Message> {
        let stream = TcpStream::connect_timeout(&self.server, self.timeout)?;
        stream.set_read_timeout(Some(self.timeout))?;
        write_framed(&stream, &query.to_vec().map_err(io::Error::other)?)?;
        reply_to(query, &read_framed(&stream)?).ok_or(io::ErrorKind::InvalidData.into())
    }
}

pub fn name_of(text: &str) -> Option<Name> {
    Name::from_labels(text.split('.').map(str::as_bytes)).ok()
}

/// Leaves out records of unrelated names, which must not pass for this one's.
fn along_aliases(mut name: Name, mut answers: Vec<Record>) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let start = records.len();
        records.extend(answers.extract_if(.., |record| record.name == name));
        match records[start..].iter().find_map(alias_target) {
            Some(target) => name = target,
            None => return records,
        }
    }
}

fn alias_target(record: &Record) -> Option<Name> {
    match &record.data {
        RData::CNAME(target) => Some(target.0.clone()),
        _ => None,
    }
}

fn reply_to(query: &Message, bytes: &[u8]) -> Option<Message> {
    Message::from_vec(bytes).ok().filter(|reply| {
        let is_error =
            reply.queries.is_empty() && reply.metadata.response_code != ResponseCode::NoError;
        (reply.metadata.id, reply.metadata.message_type)
            == (query.metadata.id, MessageType::Response)
            && (reply.queries == query.queries || is_error)
    })
}

pub fn read_framed(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut message).map(|()| message)
}

pub fn write_framed(mut stream: &TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat())
}
