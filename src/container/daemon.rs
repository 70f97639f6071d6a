//! Guard's own questions to a daemon, such as which container a name stands for.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::debug::OrLog;
use crate::request::{Destination, Peer, Request};

/// A daemon answers only once it has finished with an object that it is stopping or removing.
const PATIENCE: Duration = Duration::from_secs(120);
const START_BEGINS_WITHIN: Duration = Duration::from_secs(5);
const LARGEST_REPLY: u64 = 64 << 20;
const MOST_HEADERS: usize = 64;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b':')
    .remove(b'@');

/// Where a daemon listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Daemon {
    /// The resolved path of its socket.
    Unix(PathBuf),
    Tcp(SocketAddr),
}

/// The reply that a client gets in place of the daemon's.
#[derive(Debug)]
pub struct Failure {
    pub status: u16,
    /// JSON, with the `message` that clients print.
    pub body: Vec<u8>,
}

impl Failure {
    pub fn new(status: u16, message: &str) -> Self {
        // Podman's client reads all three fields.
        let body = json!({"message": message, "cause": message, "response": status});
        Self {
            status,
            body: format!("{body}\n").into(),
        }
    }

    pub fn malformed(why: impl ToString) -> Self {
        let why = crate::text::clip(&crate::text::show(why), 300);
        Self::new(400, &format!("guard: cannot read the request: {why}"))
    }

    /// For a request that has nothing to do.
    pub(super) fn no_content() -> Self {
        Self {
            status: 204,
            body: Vec::new(),
        }
    }

    fn unanswered(error: impl ToString) -> Self {
        let error = error.to_string();
        Self::new(502, &format!("guard: cannot ask the daemon: {error}"))
    }
}

/// `path` as it stands in a request.
pub fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

impl Daemon {
    /// The request for a connection to it.
    pub fn connection(&self) -> Request {
        Request::Egress(match self {
            Self::Unix(path) => Destination::Unix(path.clone()),
            Self::Tcp(address) => Destination::Internet(Peer {
                address: Some(address.ip()),
                port: Some(address.port()),
                ..Peer::default()
            }),
        })
    }

    /// The JSON at `path`. The daemon's own error becomes the failure.
    pub fn get(&self, path: &str, patience: Option<Duration>) -> Result<Value, Failure> {
        let reply = self
            .send("GET", &encode_path(path), patience.unwrap_or(PATIENCE))
            .map_err(Failure::unanswered)?;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let (Ok(httparse::Status::Complete(length)), Some(status)) =
            (head.parse(&reply), head.code)
        else {
            return Err(Failure::unanswered("its reply is not HTTP"));
        };
        let body = &reply[length..];
        match status {
            200 => serde_json::from_slice(body).map_err(Failure::unanswered),
            400.. => Err(Failure {
                status,
                body: body.to_vec(),
            }),
            _ => Err(Failure::unanswered(format!("it answered {status}"))),
        }
    }

    /// Waits out a start whose reply nobody will get. The daemon describes a container only once it
    /// has finished starting it.
    pub fn await_start(&self, id: &str) {
        std::thread::sleep(START_BEGINS_WITHIN);
        self.get(&format!("/containers/{id}/json"), None).or_log();
    }

    /// Kills a container at once.
    pub fn kill(&self, id: &str) -> io::Result<()> {
        self.send("POST", &format!("/containers/{id}/kill"), PATIENCE)
            .map(drop)
    }

    /// In HTTP/1.0 the reply has no chunks, and ends with the connection.
    fn send(&self, method: &str, target: &str, patience: Duration) -> io::Result<Vec<u8>> {
        let head = format!("{method} {target} HTTP/1.0\r\nHost: docker\r\n\r\n");
        match self {
            Self::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(Some(patience))?;
                exchange(stream, &head)
            }
            Self::Tcp(address) => {
                let stream = TcpStream::connect_timeout(address, patience)?;
                stream.set_read_timeout(Some(patience))?;
                exchange(stream, &head)
            }
        }
    }
}

fn exchange(mut stream: impl Read + Write, head: &str) -> io::Result<Vec<u8>> {
    stream.write_all(head.as_bytes())?;
    let mut reply = Vec::new();
    stream.take(LARGEST_REPLY).read_to_end(&mut reply)?;
    Ok(reply)
}
