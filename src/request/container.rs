//! A request to a container daemon, and the actions that it consists of.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A request to the API of Docker or Podman.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContainerRequest {
    /// Its HTTP method and path, as in `POST /containers/create`. Empty for one part of a request.
    pub endpoint: String,
    /// What it does. Rules and findings are about one action each.
    pub actions: Vec<Action>,
}

impl From<Action> for ContainerRequest {
    fn from(action: Action) -> Self {
        Self {
            endpoint: String::new(),
            actions: vec![action],
        }
    }
}

/// One thing that a request has the daemon do, such as running an image or mounting a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Action {
    /// What is done.
    pub verb: Verb,
    /// To what: a container's name, `volume NAME`, `network NAME`, an image, a path or a setting.
    pub object: String,
    /// More about it, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// How far it reaches.
    pub extent: Extent,
    /// The Compose project that its object is labelled with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

/// What an action does. Rules and records use these names in lower case, with hyphens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    /// List objects, or ask about the daemon or an image.
    List,
    /// Read the settings, output or files of an object.
    Inspect,
    /// Run a command in a container, attach to it, or copy files into it.
    Exec,
    /// Start, stop, rename or update an object, or take an image's name.
    Change,
    /// Remove an object.
    Remove,
    /// Give a container a volume, a network or a link to another container.
    Use,
    /// Make a network, a volume or an image's name.
    Create,
    /// Remove all unused objects of a kind.
    Prune,
    /// Fetch an image, or ask a registry about one.
    Pull,
    /// Build an image.
    Build,
    /// Take images from an archive.
    Load,
    /// Send an image to a registry.
    Push,
    /// Send a password to a registry.
    Login,
    /// Make a container of an image.
    Run,
    /// Publish a container's port on this machine.
    Publish,
    /// Have the daemon start a container again by itself.
    Restart,
    /// Mount a path of this machine for writing.
    Mount,
    /// Mount a path of this machine for reading.
    MountReadOnly,
    /// Give a container all privileges.
    Privileged,
    /// Give a container a capability.
    Capability,
    /// Give a container a device.
    Device,
    /// Put a container in a namespace of this machine's, or of a container that is not the run's.
    Namespace,
    /// Use another setting that leads out of a container.
    Setting,
    /// Use a field or an endpoint that guard does not know.
    Unknown,
}

/// How far an action reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    /// It stays among what the run made.
    Own,
    /// It goes beyond that.
    Outside,
    /// It is a setting of an existing container that the request enters or starts.
    Inherited,
    /// It is a mount of an existing container, which can write the workspace's policy through it.
    Policy,
    /// It is a mount that exposes guard's own files.
    Guard,
}

impl Verb {
    /// The name used in rules and records.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self).unwrap_or_default();
        value.get_name().to_owned()
    }

    pub(crate) fn is_mount(self) -> bool {
        matches!(self, Self::Mount | Self::MountReadOnly)
    }

    /// Whether its object is a container, a network, a volume or an image's name that exists.
    pub(crate) fn is_on_existing(self) -> bool {
        use Verb::*;
        matches!(self, Inspect | Exec | Change | Remove | Use)
    }

    /// Whether its object is an image, as in `postgres:16`.
    pub(crate) fn is_on_image(self) -> bool {
        use Verb::*;
        matches!(self, Pull | Push | Run | Restart | Privileged)
    }
}

impl Action {
    /// One that goes beyond what the run made.
    pub fn new(verb: Verb, object: impl Into<String>) -> Self {
        Self {
            verb,
            object: object.into(),
            detail: String::new(),
            extent: Extent::Outside,
            project: None,
        }
    }

    pub(crate) fn with_detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..self
        }
    }

    pub(crate) fn with_extent(self, extent: Extent) -> Self {
        Self { extent, ..self }
    }

    /// The resolved path that it mounts.
    pub fn mounted_path(&self) -> Option<&Path> {
        self.verb.is_mount().then(|| self.object.as_ref())
    }

    /// Whether rules cannot tell it from `other`.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.verb, &self.object) == (other.verb, &other.object)
    }
}

impl Display for Action {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.verb.name())?;
        if !self.object.is_empty() {
            write!(out, " {}", self.object)?;
        }
        if !self.detail.is_empty() {
            write!(out, " ({})", self.detail)?;
        }
        Ok(())
    }
}

impl Display for ContainerRequest {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let actions: Vec<_> = self.actions.iter().map(Action::to_string).collect();
        write!(out, "container {}", actions.join(", "))
    }
}
