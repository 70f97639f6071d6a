//! A request that has been read: what is judged, what is forwarded, and what its success means for
//! the run's ledger.

use std::sync::Arc;

use serde_json::Value;

use super::reader::text_of;
use crate::container::daemon::Daemon;
use crate::container::ledger::{Container, Kind, Ledger};
use crate::container::mounts::Mount;
use crate::debug::OrLog;
use crate::request::ContainerRequest;

pub struct Reading {
    pub request: ContainerRequest,
    /// The path and the query to forward.
    pub target: String,
    /// The JSON to forward. Any other body is dropped, unless it streams.
    pub json: Option<Vec<u8>>,
    /// The container whose mounts the daemon will resolve for it, and those mounts.
    pub mounting: Option<(String, Vec<Mount>)>,
    pub outcome: Outcome,
}

/// What a request does to the ledger if it succeeds.
#[derive(Default)]
pub enum Outcome {
    #[default]
    Nothing,
    /// The container, and the volumes in it that are older than it.
    NewContainer(Box<Container>, Vec<String>),
    /// The reply says which.
    New(Kind),
    NewImages(Vec<String>),
    Changed(String, Box<Container>),
    Started(String),
    Removed(Kind, Vec<String>),
}

impl Outcome {
    /// Whether [`Self::apply`] needs the body of the reply.
    pub fn reads_reply(&self) -> bool {
        matches!(self, Self::NewContainer(..) | Self::New(_))
    }

    pub fn apply(self, reply: &[u8], daemon: &Daemon, ledger: &Arc<Ledger>) {
        let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
        // Podman writes a network's fields in lower case.
        let id = reply["Id"].as_str().or(reply["id"].as_str());
        match (self, id) {
            (Self::NewContainer(container, old_volumes), Some(id)) => {
                add_container(id, *container, &old_volumes, daemon, ledger);
            }
            (Self::New(Kind::Volume), _) => {
                ledger.add(Kind::Volume, daemon, &text_of(&reply["Name"]))
            }
            (Self::New(kind), Some(id)) => ledger.add(kind, daemon, id),
            (Self::NewImages(names), _) => {
                for name in names {
                    ledger.add(Kind::Image, daemon, &name);
                }
            }
            (Self::Changed(id, container), _) => ledger.set_container(daemon, &id, *container),
            (Self::Started(id), _)
                if ledger.container(daemon, &id).is_some_and(|it| !it.restarts) =>
            {
                ledger.release(&id);
            }
            (Self::Removed(kind, ids), _) => {
                for id in ids {
                    ledger.remove(kind, daemon, &id);
                }
            }
            _ => {}
        }
    }
}

/// The daemon may have chosen its name, and made volumes for it.
fn add_container(
    id: &str,
    mut container: Container,
    old_volumes: &[String],
    daemon: &Daemon,
    ledger: &Ledger,
) {
    let found = daemon.get(&format!("/containers/{id}/json"), None).or_log();
    let found = found.unwrap_or_default();
    container.name = text_of(&found["Name"]).trim_start_matches('/').to_owned();
    for mount in found["Mounts"].as_array().into_iter().flatten() {
        let name = text_of(&mount["Name"]);
        if mount["Type"] == "volume" && !old_volumes.contains(&name) {
            ledger.add(Kind::Volume, daemon, &name);
        }
    }
    ledger.hold(id, &container.mounts);
    ledger.set_container(daemon, id, container);
}
