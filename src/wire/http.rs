//! The heads of HTTP/1 messages to and from a proxy.

use std::io::{self, BufRead, Read};
use std::net::IpAddr;
use std::sync::Arc;

use httparse::{EMPTY_HEADER, Header, Status};
use url::{Host, Position, Url};

/// Gives the name that an address stands for, if it is one of guard's placeholders.
pub type Placeholders<'a> = &'a dyn Fn(IpAddr) -> Option<Arc<str>>;

pub const LONGEST_HEAD: usize = 128 << 10;
const MOST_HEADERS: usize = 256;
const CLOSE: &str = "Connection: close\r\nProxy-Connection: close\r\n";
const ABOUT_THE_CONNECTION: [&str; 3] = ["connection", "proxy-connection", "keep-alive"];
const ABOUT_THE_BODY: [&str; 2] = ["content-length", "transfer-encoding"];

pub fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub fn read_line(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match from
        .take(LONGEST_HEAD as u64)
        .read_until(b'\n', &mut line)?
    {
        _ if line.ends_with(b"\n") => Ok(line),
        LONGEST_HEAD => Err(invalid("a line is longer than 128 KiB")),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Reads up to the first empty line.
pub fn read(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    // A client that starts TLS or SOCKS would wait for an answer for ever.
    if from
        .fill_buf()?
        .first()
        .is_some_and(|byte| !byte.is_ascii_alphabetic())
    {
        return Err(invalid("it is not HTTP"));
    }
    let mut head = Vec::new();
    while head.len() <= LONGEST_HEAD {
        let line = read_line(from)?;
        head.extend(&line);
        if line.trim_ascii().is_empty() {
            return Ok(head);
        }
    }
    Err(invalid("its headers are longer than 128 KiB"))
}

/// The address that `host` is, or else its name.
pub fn address_of(host: &Host) -> Result<IpAddr, &str> {
    match host {
        Host::Ipv4(v4) => Ok((*v4).into()),
        Host::Ipv6(v6) => Ok(v6.to_canonical()),
        Host::Domain(name) => Err(name.strip_suffix('.').unwrap_or(name)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Length(u64),
    Chunks,
}

#[derive(Debug)]
pub struct ProxyRequest {
    pub host: Host,
    pub port: u16,
    /// What the proxy gets. It names the host as it was judged, and nowhere another.
    pub head: Vec<u8>,
    pub body: Body,
    is_connect: bool,
    upgrades: bool,
}

pub struct ProxyReply {
    /// What the client gets.
    pub head: Vec<u8>,
    pub is_interim: bool,
    pub opens_tunnel: bool,
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = String> + 'a {
    let named = headers
        .iter()
        .filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| String::from_utf8_lossy(header.value.trim_ascii()).to_ascii_lowercase())
}

/// A head of `start`, and of the `headers` that are not among `left_out`.
fn write(start: String, headers: &[Header], left_out: &[&str]) -> Vec<u8> {
    let kept = headers.iter().filter(|header| {
        !left_out
            .iter()
            .any(|name| header.name.eq_ignore_ascii_case(name))
    });
    let lines = kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"]);
    [start.as_bytes()]
        .into_iter()
        .chain(lines)
        .chain([&b"\r\n"[..]])
        .flatten()
        .copied()
        .collect()
}

fn body_of(headers: &[Header]) -> io::Result<Body> {
    let [lengths, codings] = ABOUT_THE_BODY.map(|name| values(headers, name).collect::<Vec<_>>());
    match (&lengths[..], &codings[..]) {
        ([], []) => Ok(Body::Length(0)),
        ([length], []) => length
            .parse()
            .map(Body::Length)
            .map_err(|_| invalid("its length is no number")),
        ([], [coding]) if coding == "chunked" => Ok(Body::Chunks),
        _ => Err(invalid("it is not clear where its body ends")),
    }
}

fn url_of(
    method: &str,
    target: &str,
    headers: &[Header],
    placeholders: Placeholders,
) -> Option<Url> {
    let mut url = match method {
        "CONNECT" if target.contains(['/', '\\', '@', '?', '#']) => return None,
        "CONNECT" => Url::parse(&format!("https://{target}")),
        _ if target.starts_with('/') => {
            Url::parse(&format!("http://{}/", values(headers, "host").next()?))
        }
        _ => Url::parse(target),
    }
    .ok()?;
    // Only under these schemes does the parser make a host canonical.
    if !["http", "https", "ws", "wss", "ftp"].contains(&url.scheme()) {
        return None;
    }
    // A client that looks names up itself may have got a placeholder.
    if let Some(name) = address_of(&url.host()?.to_owned())
        .ok()
        .and_then(placeholders)
    {
        url.set_host(Some(&name)).ok()?;
    }
    let is_plain = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    url.domain().is_none_or(is_plain).then_some(url)
}

impl ProxyRequest {
    pub fn parse(head: &[u8], placeholders: Placeholders) -> io::Result<Self> {
        let mut room = [EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut room);
        let (Ok(Status::Complete(_)), Some(method), Some(target), Some(version)) = (
            parsed.parse(head),
            parsed.method,
            parsed.path,
            parsed.version,
        ) else {
            return Err(invalid("it is not a well-formed HTTP/1 request"));
        };
        let (headers, is_connect) = (&*parsed.headers, method == "CONNECT");
        let url = url_of(method, target, headers, placeholders)
            .ok_or_else(|| invalid("it names no valid host"))?;
        let (Some(host), Some(port)) = (
            url.host().map(|host| host.to_owned()),
            url.port_or_known_default(),
        ) else {
            return Err(invalid("it names no valid host"));
        };
        let (target, authority) =
            match (is_connect, &url[Position::BeforeHost..Position::AfterPort]) {
                (true, _) => (format!("{host}:{port}"), format!("{host}:{port}")),
                (_, authority) if target.starts_with('/') => {
                    (format!("http://{authority}{target}"), authority.to_owned())
                }
                (_, authority) => (url[..Position::AfterQuery].to_owned(), authority.to_owned()),
            };
        let body = if is_connect {
            Body::Length(0)
        } else {
            body_of(headers)?
        };
        let upgrades =
            !is_connect && values(headers, "upgrade").any(|protocol| protocol == "websocket");
        let connection = if is_connect {
            ""
        } else if upgrades {
            "Connection: upgrade\r\n"
        } else {
            CLOSE
        };
        let framing = match body {
            Body::Chunks if version == 0 => return Err(invalid("HTTP/1.0 has no chunks")),
            Body::Chunks => "Transfer-Encoding: chunked\r\n".to_owned(),
            Body::Length(_) if is_connect || values(headers, "content-length").next().is_none() => {
                String::new()
            }
            Body::Length(length) => format!("Content-Length: {length}\r\n"),
        };
        let start = format!(
            "{method} {target} HTTP/1.{version}\r\nHost: {authority}\r\n{connection}{framing}"
        );
        let head = write(
            start,
            headers,
            &[&["host"][..], &ABOUT_THE_CONNECTION, &ABOUT_THE_BODY].concat(),
        );
        Ok(Self {
            host,
            port,
            head,
            body,
            is_connect,
            upgrades,
        })
    }

    /// Reads the proxy's reply. Unless it opens a tunnel, it tells the client to use a new
    /// connection next time.
    pub fn reply(&self, head: &[u8]) -> io::Result<ProxyReply> {
        let mut room = [EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Response::new(&mut room);
        let (Ok(Status::Complete(_)), Some(code)) = (parsed.parse(head), parsed.code) else {
            return Err(invalid("the proxy's reply is not HTTP/1"));
        };
        let opens_tunnel = if self.is_connect {
            (200..300).contains(&code)
        } else {
            self.upgrades && code == 101
        };
        let is_interim = code < 200 && code != 101;
        if opens_tunnel || is_interim {
            return Ok(ProxyReply {
                head: head.to_vec(),
                is_interim,
                opens_tunnel,
            });
        }
        let start = format!(
            "HTTP/1.{} {code} {}\r\n{CLOSE}",
            parsed.version.unwrap_or(0),
            parsed.reason.unwrap_or_default()
        );
        Ok(ProxyReply {
            head: write(start, parsed.headers, &ABOUT_THE_CONNECTION),
            is_interim,
            opens_tunnel,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(head: &str) -> io::Result<ProxyRequest> {
        ProxyRequest::parse(format!("{head}\r\n\r\n").as_bytes(), &|_| None)
    }

    #[test]
    fn the_proxy_gets_only_the_host_that_was_judged() {
        for (head, judged) in [
            (
                "CONNECT Good.Test:443 HTTP/1.1\r\nHost: other.test",
                "good.test:443",
            ),
            (
                "CONNECT 0x7f.1:22 HTTP/1.0\r\nContent-Length: 9",
                "127.0.0.1:22",
            ),
            (
                "GET http://good.test/x HTTP/1.1\r\nHost: other.test\r\nHOST: other.test",
                "good.test:80",
            ),
            ("GET http://good.test#@other.test/ HTTP/1.1", "good.test:80"),
            (
                "GET /x HTTP/1.1\r\nHost: good.test:8080\r\nHost: other.test",
                "good.test:8080",
            ),
        ] {
            let request = parse(head).unwrap();
            assert_eq!(format!("{}:{}", request.host, request.port), judged);
            assert!(
                !String::from_utf8(request.head)
                    .unwrap()
                    .contains("other.test"),
                "{head}"
            );
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for head in [
            "CONNECT good.test@other.test:443 HTTP/1.1",
            "CONNECT other.test;.good.test:443 HTTP/1.1",
            "GET gopher://good.test:70/ HTTP/1.1",
            "GET /x HTTP/1.1",
            "POST http://good.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
            "POST http://good.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            "POST http://good.test/ HTTP/1.1\r\nX: a\r\n Content-Length: 1",
        ] {
            assert_eq!(
                parse(head).unwrap_err().kind(),
                io::ErrorKind::InvalidData,
                "{head}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_passed_on_reads_as_what_was_judged(head in r"(CONNECT |GET http://)[a1.:@/\\#%\[\]]{1,8} HTTP/1\.1") {
            if let Ok(first) = parse(&head) {
                let second = ProxyRequest::parse(&first.head, &|_| None).unwrap();
                prop_assert_eq!((first.host, first.port), (second.host, second.port));
            }
        }
    }
}
