//! Which of the run's containers are running, and which ports they publish. Only the daemon knows.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::daemon::Daemon;
use super::ledger::{Kind, Ledger, Port};
use crate::debug::OrLog;
use crate::request::Protocol;
use crate::text::counted;

/// For this long a port counts as a container's without asking again. A request that changes a
/// container ends that time early.
const FRESH: Duration = Duration::from_secs(1);
/// Neither a connect nor the end of a run waits longer for a daemon.
const PATIENCE: Duration = Duration::from_secs(5);

impl Ledger {
    /// A quick test, before [`Self::publishes`] asks the daemon.
    pub fn may_publish(&self) -> bool {
        self.has_container_where(|container| container.publishes)
    }

    /// Whether `target`, an address of this machine, leads to a container that the run made.
    pub fn publishes(&self, target: SocketAddr, protocol: Protocol) -> bool {
        let leads_there = |port: &Port| port.takes(target, protocol);
        if let Some((seen, ports)) = &*self.published.lock()
            && seen.elapsed() < FRESH
            && ports.iter().any(leads_there)
        {
            return true;
        }
        let (now, running) = (Instant::now(), self.running());
        let listed = running.iter().filter_map(|it| it["Ports"].as_array());
        let ports: Vec<_> = listed.flatten().filter_map(Port::from_listing).collect();
        let is_published = ports.iter().any(leads_there);
        *self.published.lock() = Some((now, ports));
        is_published
    }

    pub fn forget_ports(&self) {
        *self.published.lock() = None;
    }

    /// A line that names the run's containers that are still running.
    pub fn left_running(&self) -> Option<String> {
        let mut running = self.running();
        running.sort_by_key(name_in_listing);
        let names: Vec<_> = running.iter().map(name_in_listing).collect();
        let images = running
            .iter()
            .map(|it| it["Image"].as_str().unwrap_or_default());
        let described = names.iter().zip(images);
        let described: Vec<_> = described
            .map(|(name, image)| format!("{name} ({image})"))
            .collect();
        let count = counted(names.len() as u64, "container");
        (!names.is_empty()).then(|| format!("{count} left running: {}", described.join(", ")))
    }

    fn running(&self) -> Vec<Value> {
        let daemons = self.daemons();
        daemons.iter().flat_map(|it| self.running_at(it)).collect()
    }

    fn running_at(&self, daemon: &Daemon) -> Vec<Value> {
        let Some(Value::Array(mut all)) = daemon.get("/containers/json", Some(PATIENCE)).or_log()
        else {
            return Vec::new();
        };
        all.retain(|it| {
            let id = it["Id"].as_str().unwrap_or_default();
            self.has(Kind::Container, daemon, id)
        });
        all
    }
}

/// A link to a container gives it a further name, with a second slash.
fn name_in_listing(container: &Value) -> String {
    let names = container["Names"].as_array().into_iter().flatten();
    let mut names = names.filter_map(|name| Some(name.as_str()?.trim_start_matches('/')));
    let name = names.find(|name| !name.contains('/'));
    name.unwrap_or_default().to_owned()
}

impl Port {
    fn from_listing(port: &Value) -> Option<Self> {
        Some(Self {
            address: port["IP"].as_str().and_then(|it| it.parse().ok()),
            number: port["PublicPort"].as_u64()?.try_into().ok()?,
            protocol: serde_json::from_value(port["Type"].clone()).ok()?,
        })
    }

    fn takes(&self, target: SocketAddr, protocol: Protocol) -> bool {
        let ip = target.ip().to_canonical();
        let has_address = self
            .address
            .is_none_or(|own| own == ip || own.is_unspecified() && own.is_ipv4() == ip.is_ipv4());
        has_address && (self.number, self.protocol) == (target.port(), protocol)
    }
}
