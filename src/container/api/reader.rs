//! Gathers the actions of one request, and finds out whose objects it names.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::json::{Fields, Node};
use crate::container::daemon::{Daemon, Failure};
use crate::container::ledger::{Container, Kind, Ledger};
use crate::container::mounts::{Mount, Overlay, in_container, is_free_of_links};
use crate::request::{Action, Extent, Verb};
use crate::workspace::Workspace;

pub const PROJECT_LABEL: &str = "com.docker.compose.project";

/// Each can cost a question to the daemon, and a line in a question to the user.
const MOST_ACTIONS: usize = 2048;
const LONGEST_PATH: usize = 4096;

/// The options of a mount that lead nowhere.
const PLAIN_OPTIONS: &str = "ro rw z Z nocopy copy cached delegated consistent private rprivate \
    slave rslave bind rbind nosuid nodev noexec exec suid dev noatime relatime tmpcopyup notmpcopyup";

pub struct Reader<'a> {
    pub workspace: &'a Workspace,
    pub ledger: &'a Ledger,
    pub daemon: &'a Daemon,
    pub actions: Vec<Action>,
    /// The container that the request makes or starts.
    pub container: Container,
    /// The ports that it publishes, in words.
    pub ports: Vec<String>,
    /// The volumes that it names, and that exist already.
    pub old_volumes: Vec<String>,
    /// What the mounts read so far need.
    pub overlays: Vec<Overlay>,
    /// The settings that are being read are those of an existing container.
    pub is_inherited: bool,
    lookups: Cell<usize>,
}

/// A container that a request names.
pub struct Named {
    pub id: String,
    pub name: String,
    pub own: Option<Arc<Container>>,
    /// What the daemon says of it; null if guard did not have to ask.
    pub found: Value,
}

pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn project_of(labels: &Value) -> Option<String> {
    labels[PROJECT_LABEL].as_str().map(str::to_owned)
}

pub fn check_count(count: usize) -> Result<(), Failure> {
    if count > MOST_ACTIONS {
        let why = format!("it has more than {MOST_ACTIONS} mounts, ports and other settings");
        return Err(Failure::malformed(why));
    }
    Ok(())
}

/// A name goes into a path of guard's own question, and must not change what that asks.
fn check_name(name: &str) -> Result<&str, Failure> {
    let name = name.strip_prefix('/').unwrap_or(name);
    if ["", ".", ".."].contains(&name) || name.contains('/') || name.len() > LONGEST_PATH {
        return Err(Failure::malformed(format!("`{name}` is no valid name")));
    }
    Ok(name)
}

impl<'a> Reader<'a> {
    pub fn new(workspace: &'a Workspace, ledger: &'a Ledger, daemon: &'a Daemon) -> Self {
        Self {
            workspace,
            ledger,
            daemon,
            actions: Vec::new(),
            container: Container::default(),
            ports: Vec::new(),
            old_volumes: Vec::new(),
            overlays: Vec::new(),
            is_inherited: false,
            lookups: Cell::default(),
        }
    }

    pub fn add(&mut self, mut action: Action) -> Result<(), Failure> {
        check_count(self.actions.len() + 1)?;
        if self.is_inherited && action.extent == Extent::Outside {
            action.extent = Extent::Inherited;
        }
        self.actions.push(action);
        Ok(())
    }

    /// Asks the daemon about an object.
    pub fn look_up(&self, path: &str) -> Result<Value, Failure> {
        check_count(self.lookups.replace(self.lookups.get() + 1))?;
        self.daemon.get(path, None)
    }

    pub fn note(&mut self, verb: Verb, object: impl Into<String>) -> Result<(), Failure> {
        self.add(Action::new(verb, object))
    }

    /// Notes each field that is set and is in none of the `known` lists.
    pub fn expect_only(&mut self, fields: &Fields, known: &[&str]) -> Result<(), Failure> {
        let mut unknown = fields.unknown(known).into_iter();
        unknown.try_for_each(|name| self.note(Verb::Unknown, name))
    }

    /// Notes `NAME=VALUE` unless the value is one of the `usual` words.
    pub fn expect_one_of(&mut self, name: &str, value: &str, usual: &str) -> Result<(), Failure> {
        if value.is_empty() || usual.split_ascii_whitespace().any(|it| it == value) {
            return Ok(());
        }
        self.note(Verb::Setting, format!("{name}={value}"))
    }

    fn add_on(
        &mut self,
        (verb, object): (Verb, String),
        is_own: bool,
        project: Option<String>,
    ) -> Result<(), Failure> {
        let extent = if is_own { Extent::Own } else { Extent::Outside };
        self.add(Action {
            project,
            ..Action::new(verb, object).with_extent(extent)
        })
    }

    /// The daemon says which container a name or the start of an id stands for. The request then
    /// goes on with the whole id, which no rename can lead elsewhere.
    pub fn find_container(&self, name: &str) -> Result<Named, Failure> {
        if let Some(own) = self.ledger.container(self.daemon, name) {
            return Ok(Named {
                id: name.to_owned(),
                name: own.name.clone(),
                own: Some(own),
                found: Value::Null,
            });
        }
        let path = format!("/containers/{}/json", check_name(name)?);
        let found = self.look_up(&path)?;
        let id = text_of(&found["Id"]);
        Ok(Named {
            own: self.ledger.container(self.daemon, &id),
            name: text_of(&found["Name"]).trim_start_matches('/').to_owned(),
            id,
            found,
        })
    }

    pub fn on_container(&mut self, verb: Verb, name: &str) -> Result<Named, Failure> {
        let named = self.find_container(name)?;
        let project = match &named.own {
            Some(own) => own.project.clone(),
            None => project_of(&named.found["Config"]["Labels"]),
        };
        self.add_on((verb, named.name.clone()), named.own.is_some(), project)?;
        Ok(named)
    }

    pub fn find_network(&self, name: &str) -> Result<Value, Failure> {
        let path = format!("/networks/{}", check_name(name)?);
        self.look_up(&path)
    }

    pub fn on_network(&mut self, verb: Verb, found: &Value) -> Result<(), Failure> {
        let name = text_of(&found["Name"]);
        let is_built_in = ["bridge", "host", "none", "podman"].contains(&&*name);
        let is_own = is_built_in && matches!(verb, Verb::Inspect | Verb::Use)
            || (self.ledger).has(Kind::Network, self.daemon, &text_of(&found["Id"]));
        let project = project_of(&found["Labels"]);
        self.add_on((verb, format!("network {name}")), is_own, project)
    }

    pub fn find_volume(&self, name: &str) -> Result<Value, Failure> {
        let path = format!("/volumes/{}", check_name(name)?);
        self.look_up(&path)
    }

    pub fn on_volume(&mut self, verb: Verb, found: &Value) -> Result<(), Failure> {
        let name = text_of(&found["Name"]);
        let is_own = self.ledger.has(Kind::Volume, self.daemon, &name);
        let project = project_of(&found["Labels"]);
        self.add_on((verb, format!("volume {name}")), is_own, project)
    }

    /// Notes the options that are not plain, and says whether they leave a mount writable.
    pub fn read_options(&mut self, options: &[String]) -> Result<bool, Failure> {
        for option in options {
            let key = option.split('=').next().unwrap_or_default();
            if !["size", "mode", "uid", "gid", "nr_inodes"].contains(&key) {
                self.expect_one_of("mount-option", option, PLAIN_OPTIONS)?;
            }
        }
        let has = |word: &str| options.iter().any(|it| it == word);
        Ok(has("rw") || !has("ro"))
    }

    /// Notes a mount of a path, and returns the path that is forwarded.
    pub fn bind(&mut self, source: &str, target: &str, writes: bool) -> Result<String, Failure> {
        let mount = self.resolve(source, target, writes)?;
        self.add(mount.action(self.workspace))?;
        self.overlays
            .extend(mount.overlays(self.workspace).into_iter().flatten());
        Ok(mount.source.to_string_lossy().into_owned())
    }

    /// The same for a mount to which guard can add nothing. The `others` are where its container
    /// has mounts, which may be guard's from an earlier run.
    pub fn bind_as_it_is(
        &mut self,
        (source, target, writes): (&str, &str, bool),
        others: &[String],
    ) -> Result<String, Failure> {
        let mount = self.resolve(source, target, writes)?;
        let mut action = mount.action(self.workspace);
        let overlays = mount.overlays(self.workspace).unwrap_or_default();
        let is_there = |it: &Overlay| others.iter().any(|other| in_container(other) == it.target);
        let missing: Vec<_> = overlays.iter().filter(|it| !is_there(it)).collect();
        if missing.iter().any(|it| it.source.is_none()) {
            action.extent = Extent::Guard;
        } else if !missing.is_empty() {
            action.extent = match self.is_inherited {
                true => Extent::Policy,
                false => Extent::Guard,
            };
        }
        self.add(action)?;
        Ok(mount.source.to_string_lossy().into_owned())
    }

    fn resolve(&mut self, source: &str, target: &str, writes: bool) -> Result<Mount, Failure> {
        if !source.starts_with('/') || source.len().max(target.len()) > LONGEST_PATH {
            let why = format!("the source of a mount must be an absolute path: {source}");
            return Err(Failure::malformed(why));
        }
        let mount = Mount::new(Path::new(source), target, writes);
        // Daemons join a mount's fields by these, and split them again.
        let is_plain = |path: &str| path == source || !path.contains([':', ',']);
        if !mount.source.to_str().is_some_and(is_plain) {
            let why = format!("{source} leads to a path that a mount cannot name");
            return Err(Failure::malformed(why));
        }
        if is_free_of_links(&mount.source) {
            self.container.mounts.push(mount.clone());
        } else {
            let detail = "guard cannot see where this path leads";
            self.add(Action::new(Verb::Setting, format!("source={source}")).with_detail(detail))?;
        }
        Ok(mount)
    }

    /// The overlays that the mounts need, except where the container has a mount of its own.
    pub fn take_overlays(&mut self, targets: &[String]) -> Vec<Overlay> {
        let mut taken: FxHashSet<_> = targets.iter().map(|it| in_container(it)).collect();
        let mut overlays = std::mem::take(&mut self.overlays);
        overlays.retain(|overlay| taken.insert(overlay.target.clone()));
        overlays
    }

    /// Notes the use of a volume by its name, and says whether it exists.
    pub fn use_volume(&mut self, name: &str, target: &str, writes: bool) -> Result<bool, Failure> {
        let found = match self.find_volume(name) {
            Err(failure) if failure.status == 404 => return Ok(false),
            found => found?,
        };
        self.old_volumes.push(text_of(&found["Name"]));
        if !self.is_inherited {
            self.on_volume(Verb::Use, &found)?;
        }
        let mut options = Node::of(&found["Options"]);
        if self.ledger.has(Kind::Volume, self.daemon, name) {
            // It was judged when it was made, but its source must still be what it was then.
            let device = text_of(&found["Options"]["device"]);
            let mount = Mount {
                source: device.into(),
                ..Mount::new("/".as_ref(), target, true)
            };
            if mount.source.is_absolute() {
                self.container.mounts.push(mount);
            }
        } else {
            let driver = text_of(&found["Driver"]);
            self.read_volume_driver(&driver, options.entries(), (target, writes))?;
        }
        Ok(true)
    }

    /// The local driver hands its options to `mount`, so a volume can be any path, disk or server.
    pub fn read_volume_driver(
        &mut self,
        driver: &str,
        options: &mut [(String, Node)],
        (target, writes): (&str, bool),
    ) -> Result<(), Failure> {
        self.expect_one_of("volume-driver", driver, "local")?;
        let values = |name: &str| -> Vec<String> {
            let named = options.iter().filter(|(key, _)| key == name);
            named.map(|(_, value)| value.text()).collect()
        };
        let flags = values("o").join(",");
        let flags: Vec<_> = flags.split(',').map(str::to_owned).collect();
        let is_bind = flags.iter().any(|it| it == "bind" || it == "rbind");
        self.read_options(&flags)?;
        for (key, value) in options {
            let text = value.text();
            match &**key {
                "o" | "size" => {}
                "type" => self.expect_one_of("volume-type", &text, "tmpfs none bind")?,
                "device" if is_bind || text.starts_with('/') => {
                    *value = Node::Text(self.bind_as_it_is((&text, target, writes), &[])?);
                }
                "device" => self.expect_one_of("volume-device", &text, "tmpfs")?,
                _ => self.note(Verb::Setting, format!("volume-option={key}"))?,
            }
        }
        Ok(())
    }
}
