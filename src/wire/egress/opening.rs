//! Tells a connection's protocol from the first bytes that the client sends.
//!
//! Whatever a lenient server could take for TLS or HTTP counts as that, and is refused if it is
//! malformed. So a name cannot be hidden in an odd spelling.

use httparse::{EMPTY_HEADER, Status};
use rustls::server::Acceptor;

use crate::wire::server::{LONGEST_HEAD, MOST_HEADERS};

pub const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const METHODS: [&str; 10] = [
    "GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS ", "CONNECT ", "TRACE ", "PRI ",
];
/// The hello itself can have 64 KiB. This counts its records' headers too.
const LONGEST_HELLO: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guess {
    Tls,
    Http,
    Other,
    /// It takes more bytes to tell.
    MaybeTls,
    /// The first line has not ended, and starts with a usual method.
    LikelyHttp,
    /// The first line has not ended, and is some other text.
    MaybeHttp,
}

/// Why bytes are refused.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed(pub String);

impl<T: ToString> From<T> for Malformed {
    fn from(reason: T) -> Self {
        Self(reason.to_string())
    }
}

pub fn guess(start: &[u8]) -> Guess {
    match start {
        // Servers skip alerts and empty records, and some take any version.
        [0x14..=0x17, 3, 0..=4, ..]
        | [0x16, ..0x10, _, _, _, 1, ..]
        | [0x15, ..0x10, _, 0, 2, ..] => Guess::Tls,
        // A hello in the form of SSL 2.
        [0x80..=0xff, _, 1, 3, ..] => Guess::Tls,
        [0x14..=0x17] | [0x80..=0xff] | [0x80..=0xff, _] | [0x80..=0xff, _, 1] => Guess::MaybeTls,
        [0x14..=0x17, ..0x10, ..] if start.len() < 6 => Guess::MaybeTls,
        _ => guess_from_text(start.trim_ascii_start()),
    }
}

fn guess_from_text(text: &[u8]) -> Guess {
    if text.first().is_some_and(|first| !first.is_ascii_graphic()) {
        return Guess::Other;
    }
    let end = memchr::memchr(b'\n', text);
    let line = &text[..end.unwrap_or(text.len())];
    let has_version = memchr::memchr_iter(b'/', line).any(|slash| {
        matches!(&line[slash.saturating_sub(5)..slash], [before, name @ ..]
            if !before.is_ascii_graphic() && name.eq_ignore_ascii_case(b"http"))
    });
    let mut methods = METHODS.iter().map(|method| method.as_bytes());
    if has_version {
        Guess::Http
    } else if end.is_some() {
        // Some servers read headers after a line that has no version.
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|it| !it.is_empty());
        match (words.next(), words.next(), words.next()) {
            (Some(b"GET"), Some([b'/', ..]), None) => Guess::Http,
            _ => Guess::Other,
        }
    } else if !line.is_empty() && methods.any(|it| it.starts_with(line) || line.starts_with(it)) {
        Guess::LikelyHttp
    } else {
        Guess::MaybeHttp
    }
}

/// Whether a server's first bytes are HTTP/2's settings, which it may send unasked.
pub fn is_http2_settings(start: &[u8]) -> bool {
    matches!(start, [0, 0, length, 4, 0, 0, 0, 0, 0, ..] if length % 6 == 0)
}

/// Whether `start` holds the whole head of an HTTP/1 request that can be read in only one way.
pub fn has_head(start: &[u8]) -> Result<bool, Malformed> {
    let mut room = [EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut room);
    let length = match request.parse(start) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if start.len() <= LONGEST_HEAD => return Ok(false),
        Ok(Status::Partial) => start.len(),
        Err(httparse::Error::TooManyHeaders) => return Err("it has over 256 headers".into()),
        Err(error) => return Err(format!("it is not well-formed HTTP/1: {error}").into()),
    };
    if length > LONGEST_HEAD {
        return Err("its head is longer than 128 KiB".into());
    }
    let has = |name: &str| (request.headers.iter()).any(|it| it.name.eq_ignore_ascii_case(name));
    if has("content-length") && has("transfer-encoding") {
        return Err("it is not clear where its body ends".into());
    }
    Ok(true)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hello {
    /// The server name, in lower case and without a final dot.
    pub name: Option<String>,
    /// What it offers by ALPN.
    pub protocols: Vec<Vec<u8>>,
}

/// Reads a TLS client's hello as its pieces come.
#[derive(Default)]
pub struct HelloReader {
    acceptor: Acceptor,
    length: usize,
}

impl HelloReader {
    pub fn push(&mut self, mut piece: &[u8]) -> Result<Option<Hello>, Malformed> {
        while !piece.is_empty() {
            self.length += self.acceptor.read_tls(&mut piece)?;
            if let Some(accepted) = self.acceptor.accept().map_err(|(error, _)| error)? {
                let hello = accepted.client_hello();
                let name = hello.server_name().map(|name| name.trim_end_matches('.'));
                return Ok(Some(Hello {
                    name: name.map(str::to_ascii_lowercase),
                    protocols: hello.alpn().into_iter().flatten().map(Vec::from).collect(),
                }));
            }
            if self.length > LONGEST_HELLO {
                return Err("its hello is longer than 128 KiB".into());
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_start_of_tls_or_http_passes_for_another_protocol() {
        for (start, expected) in [
            (&b"\x16\x03\x01\x02\x00\x01"[..], Guess::Tls),
            (b"\x16\x00\x00\x02\x00\x01", Guess::Tls),
            (b"\x15\x03\x01\x00\x02\x01", Guess::Tls),
            (b"\x80\x2e\x01\x03\x01", Guess::Tls),
            (b"\r\n GET / HTTP/1.1", Guess::Http),
            (b"Brew\t/\thttp/1.1", Guess::Http),
            (b"GET /\r\n", Guess::Http),
        ] {
            assert_eq!(guess(start), expected, "{start:?}");
            assert!((1..start.len()).all(|length| guess(&start[..length]) != Guess::Other));
        }
    }

    #[test]
    fn other_protocols_are_told_at_once() {
        for start in [
            &b"SSH-2.0-OpenSSH_9.2\r\n"[..],
            b"GET key\r\n",
            b"*1\r\n$4\r\nPING\r\n",
            b"\0\0\0\x08\x04\xd2\x16\x2f",
            b"\x16\x01\0\0\x07\0\0\0",
            b"OPTIONS rtsp://a/http/ RTSP/1.0\r\n",
        ] {
            assert_eq!(guess(start), Guess::Other, "{start:?}");
        }
    }
}
