//! The containers, networks, volumes and images' names that a run has made.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};

use super::daemon::Daemon;
use super::mounts::Mount;
use crate::request::Protocol;
use crate::workspace::is_under;

/// Past this number, what the run makes counts as someone else's, which can only cause a question.
const MOST_OBJECTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Container,
    Network,
    Volume,
    Image,
    Exec,
}

/// A container that the run made.
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub project: Option<String>,
    pub has_network: bool,
    pub publishes: bool,
    /// The daemon starts it again without a request.
    pub restarts: bool,
    pub mounts: Vec<Mount>,
}

/// A port of this machine that leads to a container.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    /// `None` for every address of either version.
    pub address: Option<IpAddr>,
    pub number: u16,
    pub protocol: Protocol,
}

type Key = (Daemon, String);

#[derive(Default)]
pub struct Ledger {
    containers: RwLock<FxHashMap<Key, Arc<Container>>>,
    /// Networks and execs by id, volumes and images by name.
    others: RwLock<FxHashSet<(Kind, Key)>>,
    /// The sources of mounts that the daemon has yet to resolve, by who holds them.
    held: RwLock<FxHashMap<String, Vec<PathBuf>>>,
    /// The ports that the run's containers were last seen to publish, and when.
    pub(super) published: Mutex<Option<(Instant, Vec<Port>)>>,
}

fn key(daemon: &Daemon, id: &str) -> Key {
    (daemon.clone(), id.to_owned())
}

impl Ledger {
    pub fn container(&self, daemon: &Daemon, id: &str) -> Option<Arc<Container>> {
        self.containers.read().get(&key(daemon, id)).cloned()
    }

    pub fn set_container(&self, daemon: &Daemon, id: &str, container: Container) {
        if container.restarts {
            self.hold(id, &container.mounts);
        }
        let mut containers = self.containers.write();
        if containers.len() < MOST_OBJECTS {
            containers.insert(key(daemon, id), container.into());
        }
    }

    pub fn has(&self, kind: Kind, daemon: &Daemon, id: &str) -> bool {
        match kind {
            Kind::Container => self.container(daemon, id).is_some(),
            _ => self.others.read().contains(&(kind, key(daemon, id))),
        }
    }

    /// Whether the run has made an object of this name at any daemon.
    pub fn has_anywhere(&self, kind: Kind, name: &str) -> bool {
        let others = self.others.read();
        others
            .iter()
            .any(|(own, (_, id))| *own == kind && id == name)
    }

    pub fn add(&self, kind: Kind, daemon: &Daemon, id: &str) {
        let mut others = self.others.write();
        if others.len() >= MOST_OBJECTS {
            // The daemon can tell which container an exec belongs to.
            others.retain(|(kind, _)| *kind != Kind::Exec);
        }
        if others.len() < MOST_OBJECTS {
            others.insert((kind, key(daemon, id)));
        }
    }

    pub fn remove(&self, kind: Kind, daemon: &Daemon, id: &str) {
        if kind == Kind::Container {
            self.containers.write().remove(&key(daemon, id));
            self.release(id);
        } else {
            self.others.write().remove(&(kind, key(daemon, id)));
        }
    }

    /// The daemons that have containers of the run's.
    pub(super) fn daemons(&self) -> FxHashSet<Daemon> {
        let containers = self.containers.read();
        containers
            .keys()
            .map(|(daemon, _)| daemon.clone())
            .collect()
    }

    pub(super) fn has_container_where(&self, is_wanted: impl Fn(&Container) -> bool) -> bool {
        self.containers.read().values().any(|it| is_wanted(it))
    }

    /// From now on the run may not put a link on the way to the sources of `mounts`.
    pub fn hold(&self, holder: &str, mounts: &[Mount]) {
        if !mounts.is_empty() {
            let sources = mounts.iter().map(|it| it.source.clone()).collect();
            self.held.write().insert(holder.to_owned(), sources);
        }
    }

    pub fn release(&self, holder: &str) {
        self.held.write().remove(holder);
    }

    /// The held sources that `path` is or leads to.
    pub fn held_behind(&self, path: &Path) -> Vec<PathBuf> {
        let held = self.held.read();
        let behind = held.values().flatten().filter(|it| is_under(it, path));
        behind.cloned().collect()
    }
}
