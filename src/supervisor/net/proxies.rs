//! The HTTP proxies that guard's own environment names.

use std::net::SocketAddr;
use std::sync::LazyLock;

use url::{Host, Url};

use super::dns::HostNames;
use super::sockets::address;
use crate::request::is_localhost;
use crate::wire::http;

const VARIABLES: [&str; 6] = [
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "HTTP_PROXY",
    "all_proxy",
    "ALL_PROXY",
];
/// Where a variable names no port: what most clients assume, and what curl does.
const DEFAULT_PORTS: [u16; 2] = [80, 1080];

/// What the agent sets is just another destination.
pub struct Proxies(LazyLock<Vec<(Host, u16)>>);

impl Default for Proxies {
    fn default() -> Self {
        Self(LazyLock::new(|| {
            VARIABLES
                .iter()
                .filter_map(|name| std::env::var(name).ok())
                .flat_map(|value| parse(&value))
                .collect()
        }))
    }
}

/// Guard cannot read what goes to a SOCKS proxy or to one behind TLS, so those are left out.
fn parse(value: &str) -> Vec<(Host, u16)> {
    let value = value.trim();
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    // Under a scheme that has no default port, the parser keeps an explicit 80.
    let url = Url::parse(&format!("proxy://{rest}"))
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("http"));
    let Some((host, port)) =
        url.and_then(|url| Some((Host::parse(url.host_str()?).ok()?, url.port())))
    else {
        return Vec::new();
    };
    port.as_ref()
        .map_or(&DEFAULT_PORTS[..], std::slice::from_ref)
        .iter()
        .map(|&port| (host.clone(), port))
        .collect()
}

impl Proxies {
    pub fn has_name(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|(host, _)| matches!(host, Host::Domain(own) if own.trim_end_matches('.') == name))
    }

    /// The other addresses of the proxy at `address`.
    pub fn alternatives(&self, address: SocketAddr, names: &HostNames) -> Vec<SocketAddr> {
        let aliases = names.aliases(address.ip());
        let own = aliases.all().filter(|name| self.has_name(name));
        let others = own
            .flat_map(|name| names.addresses_of(name))
            .filter(|&other| other != address.ip());
        others
            .map(|other| SocketAddr::new(other, address.port()))
            .collect()
    }

    pub fn is_at(&self, address: SocketAddr, names: &HostNames) -> bool {
        self.0
            .iter()
            .filter(|(_, port)| *port == address.port())
            .any(|(host, _)| match http::address_of(host) {
                Ok(own) => address::specified(own) == address.ip(),
                Err(own) => {
                    is_localhost(own) && address.ip().is_loopback()
                        || names.aliases(address.ip()).all().any(|name| **name == *own)
                }
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_as_people_write_them() {
        let read = |value| {
            parse(value)
                .into_iter()
                .map(|(host, port)| format!("{host}:{port}"))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            read(" HTTP://ann:p%40ss@Proxy.Example:80/\r"),
            ["proxy.example:80"]
        );
        assert_eq!(read("192.0.2.1:3128"), ["192.0.2.1:3128"]);
        assert_eq!(read("http://[::1]"), ["[::1]:80", "[::1]:1080"]);
        assert!(
            [
                "",
                "socks5://192.0.2.1:1080",
                "https://proxy.example",
                "http://:x"
            ]
            .into_iter()
            .all(|value| read(value).is_empty())
        );
    }
}
