//! The bindings of `policies/bindings.toml`. A run without secrets never reads them.

use std::sync::LazyLock;

use serde::Deserialize;

use super::binding::Host;

static DATA: LazyLock<Data> = LazyLock::new(|| {
    let text = include_str!(concat!(env!("OUT_DIR"), "/bindings.json"));
    serde_json::from_str(text).expect("a test loads policies/bindings.toml")
});

#[derive(Deserialize)]
#[serde(bound = "'de: 'static")]
struct Data {
    regional_models: Vec<&'static str>,
    binding: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "'de: 'static")]
struct Entry {
    names: Vec<&'static str>,
    hosts: Vec<&'static str>,
    urls: Vec<&'static str>,
    model: bool,
}

impl Entry {
    /// Variables come from guard's own environment, which the run cannot change.
    fn hosts(&self) -> impl Iterator<Item = Host> {
        let named = self.urls.iter().filter_map(|name| std::env::var(name).ok());
        let fixed = self.hosts.iter().filter_map(|host| host.parse().ok());
        fixed.chain(named.filter_map(|url| url.parse().ok()))
    }
}

pub fn hosts_of(name: &str) -> Vec<Host> {
    let entries = DATA.binding.iter();
    let entries = entries.filter(|entry| entry.names.contains(&name));
    entries.flat_map(Entry::hosts).collect()
}

/// The hosts of all known model providers.
pub fn model_hosts() -> Vec<Host> {
    let providers = DATA.binding.iter().filter(|entry| entry.model);
    providers.flat_map(Entry::hosts).collect()
}

/// Patterns for the hosts of providers that have one in each region.
pub fn regional_model_hosts() -> impl Iterator<Item = &'static str> {
    DATA.regional_models.iter().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_parses_and_each_name_is_a_secrets() {
        for entry in &DATA.binding {
            for host in &entry.hosts {
                assert_eq!(host.parse::<Host>().unwrap().to_string(), *host);
            }
            for name in &entry.names {
                let known = crate::secrets::known::get();
                assert!(known.is_secret_name(name.as_bytes()), "{name}");
            }
        }
    }
}
