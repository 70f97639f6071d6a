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

pub type Hosts = FxHashMap<IpAddr, Arc<Vec<HostName>>>;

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
    search: Vec<String>,
    /// A name with fewer dots than this is tried with the search domains first.
    dots: usize,
    pub timeout: Duration,
    pub attempts: usize,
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
            dots: config.ndots.min(15) as usize,
            attempts: config.attempts.clamp(1, 5) as usize,
            timeout: Duration::from_secs(config.timeout.clamp(1, 30).into()),
        }
    }

    /// Whether a client tries `name` with the search domains before it tries it alone.
    pub fn is_short(&self, name: &str) -> bool {
        name.matches('.').count() < self.dots
    }

    /// The names that the C library tries for `typed`, in its order, from `first` on.
    pub fn search_from(&self, typed: &str, first: &str) -> Vec<String> {
        let mut all: Vec<_> = self
            .search
            .iter()
            .map(|domain| format!("{typed}.{domain}"))
            .collect();
        all.insert(
            if self.is_short(typed) { all.len() } else { 0 },
            typed.to_owned(),
        );
        all.into_iter().skip_while(|name| name != first).collect()
    }

    /// `name` without each search domain that a client may have added, the shortest first.
    pub fn without_domain<'a>(&self, name: &'a str) -> Vec<&'a str> {
        let mut forms: Vec<_> = self
            .search
            .iter()
            .filter_map(|domain| name.strip_suffix(domain)?.strip_suffix('.'))
            .collect();
        forms.sort_by_key(|form| form.len());
        forms
    }

    /// The name for which a client would try `query` before that name itself.
    pub fn short_form<'a>(&self, query: &'a str) -> Option<&'a str> {
        self.without_domain(query)
            .into_iter()
            .find(|form| self.is_short(form))
    }

    /// The name to ask the user about. One word in the only search domain is shown in full.
    pub fn likely_typed<'a>(&self, query: &'a str) -> &'a str {
        match self.short_form(query) {
            Some(short) if short.contains('.') => short,
            Some(short) if self.search.len() > 1 && query[short.len() + 1..] == self.search[0] => {
                short
            }
            _ => query,
        }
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
            Arc::make_mut(names).extend(words.map(|name| normal(name).into()));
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
            *hosts[&IpAddr::from([192, 0, 2, 1])],
            ["db.example", "db", "third"].map(HostName::from)
        );
        let settings = Settings::parse(
            "nameserver 127.0.0.11\r\nwhat?\nsearch A.test. b.a.test .\noptions ndots:2 odd\n",
        );
        assert_eq!(settings.servers, [SocketAddr::from(([127, 0, 0, 11], 53))]);
        assert_eq!(settings.without_domain("x.b.a.test"), ["x", "x.b"]);
        assert_eq!(
            settings.search_from("x.y", "x.y.b.a.test"),
            ["x.y.b.a.test", "x.y"]
        );
        assert_eq!(
            settings.search_from("x.y.z", "x.y.z"),
            ["x.y.z", "x.y.z.a.test", "x.y.z.b.a.test"]
        );
    }
}
