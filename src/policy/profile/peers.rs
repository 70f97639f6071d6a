//! The hosts and ports of a profile, with those that variables choose.

use std::collections::BTreeMap;

use super::agent::{Agent, Words};

/// The variables that an agent sees, apart from those that are empty.
pub struct Variables(Vec<(String, String)>);

impl Variables {
    /// Guard's own, and those that the agent's settings add.
    pub fn with(settings: Vec<(String, String)>) -> Self {
        let own = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self(
            own.chain(settings)
                .filter(|(_, value)| !value.is_empty())
                .collect(),
        )
    }

    /// `pattern` is a name, which may hold `*`.
    fn values<'a>(&'a self, pattern: &'a str) -> impl Iterator<Item = &'a str> {
        let found = self
            .0
            .iter()
            .filter(move |(name, _)| crate::text::fits(pattern, name));
        found.map(|(_, value)| value.as_str())
    }

    /// The lists of `table` whose variables are on.
    pub fn choose(&self, table: &BTreeMap<String, Words>) -> impl Iterator<Item = &'static str> {
        let chosen = table.iter().filter(|(name, _)| self.is_on(name));
        chosen.flat_map(|(_, words)| words.iter().copied())
    }

    fn is_on(&self, name: &str) -> bool {
        let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
        self.values(name).any(|value| !is_off(value))
    }

    /// `host` with each value of the `${VARIABLE}` in it. Only one label, such as a region, counts.
    fn expand(&self, host: &str) -> Vec<String> {
        let Some((before, name, after)) = around_variable(host) else {
            return vec![host.into()];
        };
        let is_label = |value: &&str| {
            value
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        let labels = self.values(name).filter(is_label);
        labels
            .map(|label| [before, label, after].concat())
            .collect()
    }
}

/// Each as `HOST:PORT`.
pub fn of(agent: &Agent, variables: &Variables) -> Vec<String> {
    let hosts = agent
        .hosts
        .iter()
        .copied()
        .chain(variables.choose(&agent.providers));
    let hosts = hosts.flat_map(|host| variables.expand(host));
    let urls = agent
        .base_urls
        .iter()
        .flat_map(|name| variables.values(name));
    let ports = agent.ports.iter().flat_map(|name| variables.values(name));
    let ports = ports.filter_map(|port| port.parse::<u16>().ok());
    hosts
        .map(|host| with_port(&host))
        .chain(urls.filter_map(host_and_port))
        .chain(ports.map(|port| format!("localhost:{port}")))
        .collect()
}

pub fn with_port(host: &str) -> String {
    match host.rsplit_once(':') {
        Some((_, port)) if !port.ends_with(']') => host.into(),
        _ => format!("{host}:443"),
    }
}

/// `host` as some value of its variable would make it.
pub fn with_any_value(host: &str) -> String {
    around_variable(host).map_or(host.into(), |(before, _, after)| {
        [before, "x", after].concat()
    })
}

fn around_variable(host: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = host.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

fn host_and_port(url: &str) -> Option<String> {
    let url = url::Url::parse(&if url.contains("://") {
        url.to_owned()
    } else {
        format!("http://{url}")
    })
    .ok()?;
    let host = url.host_str().filter(|host| !host.contains('*'))?;
    Some(format!("{host}:{}", url.port_or_known_default()?))
}
