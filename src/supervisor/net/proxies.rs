//! The HTTP proxies that guard's own environment names.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use super::dns::HostNames;
use super::sockets::address;
use crate::request::is_localhost;
use crate::wire::client::proxy::{Kind, Login, Proxy};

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
pub struct Proxies(LazyLock<Vec<Proxy>>);

impl Default for Proxies {
    /// Guard cannot read what goes to a SOCKS proxy or to one behind TLS, so those are left out.
    fn default() -> Self {
        Self(LazyLock::new(|| {
            VARIABLES
                .iter()
                .filter_map(|name| Proxy::parse(&std::env::var(name).ok()?))
                .filter(|proxy| proxy.kind == Kind::Http)
                .collect()
        }))
    }
}

impl Proxies {
    pub fn has_name(&self, name: &str) -> bool {
        self.0.iter().any(|proxy| proxy.host == name)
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
        self.0.iter().any(|proxy| is_at(proxy, address, names))
    }

    /// The logins that the variables give for the proxy at `address`.
    pub fn logins(&self, address: SocketAddr, names: &HostNames) -> Vec<Login> {
        let found = self.0.iter().filter(|proxy| is_at(proxy, address, names));
        found.filter_map(|proxy| proxy.login.clone()).collect()
    }
}

fn is_at(proxy: &Proxy, address: SocketAddr, names: &HostNames) -> bool {
    let ports = proxy
        .port
        .as_ref()
        .map_or(&DEFAULT_PORTS[..], std::slice::from_ref);
    ports.contains(&address.port())
        && match proxy.host.parse::<IpAddr>() {
            Ok(own) => address::specified(own.to_canonical()) == address.ip(),
            Err(_) => {
                is_localhost(&proxy.host) && address.ip().is_loopback()
                    || names
                        .aliases(address.ip())
                        .all()
                        .any(|name| **name == *proxy.host)
            }
        }
}
