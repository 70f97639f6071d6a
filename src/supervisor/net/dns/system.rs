//! This machine's settings for names: `/etc/resolv.conf` and `/etc/hosts`.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::net::if_::if_nametoindex;
use parking_lot::Mutex;
use resolv_conf::{Config, ScopedIp};
use rustc_hash::FxHashMap;

use crate::session::HostName;
use crate::workspace::{Revision, read_regular};

pub const DNS_PORT: u16 = 53;
/// Lists that block advertisers reach tens of megabytes.
const LARGEST_FILE: u64 = 64 << 20;
const NAMES_OF_AN_ADDRESS: usize = 256;

pub type Hosts = FxHashMap<IpAddr, Vec<HostName>>;

#[derive(Default)]
pub struct System {
    settings: Parsed<Settings>,
    hosts: Parsed<Hosts>,
}

impl System {
    pub fn settings(&self) -> Arc<Settings> {
        self.settings
            .get("/etc/resolv.conf", Settings::parse, Duration::ZERO)
    }

    pub fn hosts(&self) -> Arc<Hosts> {
        // Every connect needs it, and a look at the file costs as much as the verdict.
        self.hosts
            .get("/etc/hosts", parse_hosts, Duration::from_millis(20))
    }
}

/// What a file said, read again when it changes, as it does when a laptop moves.
#[derive(Default)]
struct Parsed<T>(Mutex<Option<Look<T>>>);

/// When the file was looked at, its state then, and what it said.
type Look<T> = (Instant, Option<Revision>, Arc<T>);

impl<T> Parsed<T> {
    fn get(&self, path: &str, parse: fn(&str) -> T, trusted_for: Duration) -> Arc<T> {
        let mut parsed = self.0.lock();
        if let Some((_, _, content)) = parsed
            .as_ref()
            .filter(|(looked, ..)| looked.elapsed() < trusted_for)
        {
            return content.clone();
        }
        let revision = std::fs::metadata(path).ok().map(|file| Revision::of(&file));
        let read = || read_regular(Path::new(path), LARGEST_FILE).unwrap_or_default();
        let content = match parsed.take() {
            Some((_, earlier, content)) if earlier == revision => content,
            _ => Arc::new(parse(&String::from_utf8_lossy(&read()))),
        };
        parsed.insert((Instant::now(), revision, content)).2.clone()
    }
}

#[derive(Debug, Default)]
pub struct Settings {
    pub servers: Vec<SocketAddr>,
    pub search: Vec<String>,
    /// A name with fewer dots than this is tried with the search domains first.
    dots: usize,
    pub timeout: Duration,
}

impl Settings {
    fn parse(text: &str) -> Self {
        let (config, _lines_that_libc_skips_too) = Config::parse_with_errors(text.as_bytes());
        let server = |address: ScopedIp| match address {
            ScopedIp::V6(v6, Some(scope)) => {
                let scope = scope
                    .parse()
                    .ok()
                    .or_else(|| if_nametoindex(scope.as_str()).ok());
                SocketAddrV6::new(v6, DNS_PORT, 0, scope.unwrap_or(0)).into()
            }
            address if IpAddr::from(&address).is_unspecified() => ([127, 0, 0, 1], DNS_PORT).into(),
            address => (IpAddr::from(address).to_canonical(), DNS_PORT).into(),
        };
        let mut search: Vec<_> = config
            .get_last_search_or_domain()
            .map(|domain| normal(domain))
            .collect();
        if search.is_empty() {
            search.extend(
                own_name()
                    .split_once('.')
                    .map(|(_, domain)| domain.to_owned()),
            );
        }
        search.retain(|domain| !domain.is_empty());
        Self {
            servers: config
                .get_nameservers_or_local()
                .into_iter()
                .map(server)
                .collect(),
            search,
            dots: config.ndots as usize,
            timeout: Duration::from_secs(config.timeout.clamp(1, 30).into()),
        }
    }

    /// Whether a client tries `name` with the search domains before it tries it alone.
    pub fn is_short(&self, name: &str) -> bool {
        name.matches('.').count() < self.dots
    }

    /// The full names that a program may mean by `name`, the likeliest first.
    pub fn candidates(&self, name: &str) -> Vec<String> {
        let domains = self.search.iter().filter(|_| self.is_short(name));
        let mut candidates: Vec<_> = domains.map(|domain| format!("{name}.{domain}")).collect();
        candidates.insert(
            if name.contains('.') {
                0
            } else {
                candidates.len()
            },
            name.to_owned(),
        );
        candidates
    }

    /// `name` without the search domain that a client may have added, and that domain.
    pub fn split<'a>(&self, name: &'a str) -> Option<(&'a str, &str)> {
        let splits = self
            .search
            .iter()
            .filter_map(|domain| Some((name.strip_suffix(domain)?.strip_suffix('.')?, &**domain)));
        splits.min_by_key(|(short, _)| short.len())
    }
}

fn normal(name: &str) -> String {
    name.trim_matches('.').to_ascii_lowercase()
}

pub fn own_name() -> String {
    normal(
        &nix::unistd::gethostname()
            .unwrap_or_default()
            .to_string_lossy(),
    )
}

fn parse_hosts(text: &str) -> Hosts {
    let mut hosts = Hosts::default();
    for line in text.lines() {
        let mut words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        if let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) {
            let names = hosts.entry(address.to_canonical()).or_default();
            names.extend(
                words
                    .take(NAMES_OF_AN_ADDRESS - names.len())
                    .map(|name| normal(name).into()),
            );
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them() {
        let hosts = parse_hosts(
            "# top\r\n\r\n192.0.2.1\tDB.Example. db # x\r\nbroken line\n::ffff:192.0.2.1 third",
        );
        assert_eq!(
            hosts[&IpAddr::from([192, 0, 2, 1])],
            ["db.example", "db", "third"].map(HostName::from)
        );
        let settings = Settings::parse(
            "nameserver 127.0.0.11\r\nwhat?\nsearch A.test. b.a.test .\noptions ndots:2 odd\n",
        );
        assert_eq!(settings.servers, [SocketAddr::from(([127, 0, 0, 11], 53))]);
        assert_eq!(settings.split("x.b.a.test"), Some(("x", "b.a.test")));
        assert_eq!(settings.candidates("x"), ["x.a.test", "x.b.a.test", "x"]);
        assert_eq!(settings.candidates("x.y.z"), ["x.y.z"]);
    }
}
