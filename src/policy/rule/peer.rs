//! The host and port in `egress([METHODS] HOST[:PORT][/PATH])`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net};

use super::http::{self, HttpPattern};
use super::strictness::Strictness;
use crate::request::{Peer, Traffic};
use crate::text::wildcard;

/// Peers on an IP network.
#[derive(Clone, Debug)]
pub struct PeerPattern {
    pub host: Host,
    ports: Option<RangeInclusive<u16>>,
    /// For a rule on requests.
    http: Option<Box<HttpPattern>>,
}

#[derive(Clone, Debug)]
pub enum Host {
    Any,
    Name(String),
    /// `*.name`, kept with its leading dot.
    Under(String),
    Range(IpNet),
}

/// Whether `address` is on this machine or its own network: loopback, link-local, private or
/// shared.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_loopback()
                || v4.is_private()
                || v4.is_link_local()
                || matches!(v4.octets(), [0, ..] | [100, 64..128, ..])
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 carries an IPv4 address in its last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_private(IpAddr::V4((v6.to_bits() as u32).into())),
            _ => {
                v6.is_loopback()
                    || v6.is_unspecified()
                    || v6.is_unique_local()
                    || v6.is_unicast_link_local()
            }
        },
    }
}

/// Reads `HOST[:PORT]` as one peer.
pub fn parse_peer(text: &str) -> Result<Peer, String> {
    let pattern = PeerPattern::parse_authority(text)?;
    let port = pattern.ports.as_ref().map(|ports| *ports.start());
    match pattern.host {
        Host::Name(name) => Ok(Peer {
            host: Some(name),
            port,
            ..Peer::default()
        }),
        Host::Range(range) if is_single(range) => Ok(Peer {
            address: Some(range.addr()),
            port,
            ..Peer::default()
        }),
        _ => Err("give one host or address".into()),
    }
}

/// Reads `PORT`, `FIRST-LAST` or `*`.
pub fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    let (first, last) = if text == "*" {
        ("0", "65535")
    } else {
        text.split_once('-').unwrap_or((text, text))
    };
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(format!(
            "`{text}` is no port; write a number up to 65535, a range such as 3000-3999, or `*`"
        )),
    }
}

/// The text that matches only `peer`.
pub fn text_of(peer: &Peer) -> String {
    let host = peer
        .host
        .as_ref()
        .map(|host| wildcard::escape(host.as_bytes(), "*"));
    let authority = Peer {
        host,
        address: peer.address.map(|address| address.to_canonical()),
        traffic: Traffic::Unread,
        ..peer.clone()
    };
    match peer.traffic.http() {
        Some(request) => http::text_of(request, &authority.to_string()),
        None => authority.to_string(),
    }
}

fn is_single(range: IpNet) -> bool {
    range.prefix_len() == range.max_prefix_len()
}

fn address_of(peer: &Peer) -> Option<IpAddr> {
    peer.address
        .or_else(|| peer.host.as_ref()?.parse().ok())
        .map(|address| address.to_canonical())
}

impl PeerPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (methods, authority, path) = http::split(text)?;
        if let (Some(methods), Some((_, rest))) = (methods, authority.split_once("://")) {
            return Err(format!(
                "a rule has no scheme; did you mean `egress({methods} {rest})`?"
            ));
        }
        let http = (methods.is_some() || path.is_some()).then(|| HttpPattern::parse(methods, path));
        Ok(Self {
            http: http.transpose()?.map(Box::new),
            ..Self::parse_authority(authority)?
        })
    }

    /// Reads `HOST[:PORT]`.
    pub fn parse_authority(text: &str) -> Result<Self, String> {
        if let Some((scheme, rest)) = text.split_once("://") {
            let (scheme, name) = (
                scheme.to_lowercase(),
                rest.split('/').next().unwrap_or_default(),
            );
            let is_url = [
                "http", "https", "ws", "wss", "ssh", "git", "ftp", "tcp", "udp",
            ]
            .contains(&&*scheme);
            if is_url || name != rest.trim_end_matches('/') || name.contains('*') {
                let kept = if is_url {
                    name.to_owned()
                } else {
                    format!("{scheme}://{}", name.replace('*', "NAME"))
                };
                return Err(format!(
                    "a rule names a host or a bucket, not a URL; did you mean `egress({kept})`?"
                ));
            }
            return Ok(Self {
                host: Host::Name(format!("{scheme}://{}", name.to_lowercase())),
                ports: None,
                http: None,
            });
        }
        let (host, ports) = match text.rsplit_once(':') {
            Some((host, ports)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(parse_ports(ports)?))
            }
            _ => (text, None),
        };
        let host = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
            .unwrap_or(host);
        Ok(Self {
            host: Host::parse(host)?,
            ports: ports.filter(|ports| *ports != (0..=u16::MAX)),
            http: None,
        })
    }

    pub fn matches(&self, peer: &Peer, strictness: Strictness) -> bool {
        let is_port = match (&self.ports, peer.port) {
            (Some(ports), Some(port)) => ports.contains(&port),
            // A lookup is allowed if some port is, and refused only if all are.
            (Some(_), None) => strictness == Strictness::Narrow,
            (None, _) => true,
        };
        let (host, address) = (peer.host.as_deref(), address_of(peer));
        let carries = || strictness == Strictness::Wide || !address.is_some_and(is_private);
        is_port
            && match &self.host {
                Host::Any => carries(),
                Host::Under(domain) => host.is_some_and(|host| host.ends_with(domain)) && carries(),
                Host::Range(range) => address.is_some_and(|address| range.contains(&address)),
                Host::Name(name) => {
                    host == Some(name)
                        || (name == "localhost"
                            && address.is_some_and(|address| address.is_loopback()))
                }
            }
            && (self.http.as_ref()).is_none_or(|http| http.matches(peer, strictness))
    }

    /// Whether it names one host or address.
    pub fn is_exact(&self) -> bool {
        matches!(self.host, Host::Name(_))
            || matches!(self.host, Host::Range(range) if is_single(range))
    }
}

impl Host {
    fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Any);
        }
        if let Ok(range) = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        {
            return Ok(Self::Range(unmapped(range)));
        }
        let name = text
            .strip_prefix("*.")
            .unwrap_or(text)
            .trim_end_matches('.');
        if name.contains(':')
            || name
                .chars()
                .all(|character| character.is_ascii_digit() || "./*".contains(character))
        {
            return Err("this is no address or range; write 192.0.2.1, 192.0.2.0/24:443 or [2001:db8::1]:443".into());
        }
        if name.contains('*') || name.starts_with('.') {
            let domain = name
                .rsplit('*')
                .next()
                .unwrap_or_default()
                .trim_start_matches(['.', '-']);
            let domain = if domain.is_empty() {
                "example.com"
            } else {
                domain
            };
            return Err(format!(
                "a wildcard stands only for the first labels, as in `egress(*.{domain})`"
            ));
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match url::Host::parse(name) {
            Ok(url::Host::Domain(name)) if name.split('.').all(is_label) => {
                Ok(if text.starts_with('*') {
                    Self::Under(format!(".{name}"))
                } else {
                    Self::Name(name)
                })
            }
            _ => Err(format!(
                "`{text}` is no host name; write one host in each rule, or `unix:PATH` for a socket"
            )),
        }
    }
}

/// `::ffff:192.0.2.0/120` is `192.0.2.0/24`.
fn unmapped(range: IpNet) -> IpNet {
    match (
        range.addr().to_canonical(),
        range.prefix_len().checked_sub(96),
    ) {
        (IpAddr::V4(address), Some(length)) => {
            Ipv4Net::new(address, length).map_or(range, IpNet::V4)
        }
        _ => range,
    }
}
