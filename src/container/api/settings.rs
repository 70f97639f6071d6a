//! The settings of a container that both APIs have, whatever each calls them.

use std::path::Path;

use super::json::{Fields, Node};
use super::reader::{PROJECT_LABEL, Reader, check_count, text_of};
use crate::container::daemon::Failure;
use crate::container::sources::{is_replaceable, replaceable_before_restart};
use crate::request::{Action, Extent, Verb};

/// What a container has unless it drops them.
const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const LOG_DRIVERS: &str = "json-file local none journald k8s-file passthrough";
const LOG_OPTIONS: &str =
    "max-size max-file compress tag labels labels-regex env env-regex mode max-buffer-size";
pub const RUNTIMES: &str = "runc crun runsc io.containerd.runc.v2";

/// The action of making a container. `ports` come from [`describe_port`].
pub fn run_action(image: &str, has_network: bool, ports: &[String]) -> Action {
    let action = Action::new(Verb::Run, image);
    match ports {
        _ if !has_network => action.with_extent(Extent::Own),
        [] => action.with_detail("with a network"),
        ports => {
            let mut ports = ports.to_vec();
            ports.sort();
            action.with_detail(format!("with a network; ports {}", ports.join(", ")))
        }
    }
}

/// As `docker ps` shows it. The daemon chooses a port that is `*`.
pub fn describe_port(address: &str, public: &str, private: &str) -> String {
    let address = if address.is_empty() {
        "0.0.0.0"
    } else {
        address
    };
    let public = if ["", "0"].contains(&public) {
        "*"
    } else {
        public
    };
    format!("{address}:{public}->{}", private.trim_end_matches("/tcp"))
}

/// The actions for the capabilities that a container gets beyond the usual ones.
pub fn capability_actions(added: &[String], dropped: &[String]) -> Vec<Action> {
    let drops_all = dropped.iter().any(|it| it.eq_ignore_ascii_case("all"));
    let names = added.iter().map(|name| name.to_ascii_uppercase());
    names
        .map(|name| name.trim_start_matches("CAP_").to_owned())
        .filter(|name| {
            let mut usual = DEFAULT_CAPABILITIES.split_ascii_whitespace();
            !(drops_all && usual.any(|it| it == name))
        })
        .map(|name| Action::new(Verb::Capability, name))
        .collect()
}

/// The action for a security option, unless that only takes rights away.
pub fn security_action(option: &str) -> Option<Action> {
    // A profile comes whole, as JSON.
    let short = option.split('{').next().unwrap_or_default();
    (!option.starts_with("no-new-privileges")).then(|| Action::new(Verb::Setting, short))
}

/// Whether the daemon starts a container with this policy again by itself.
pub fn restarts(policy: &str) -> bool {
    !["", "no", "never"].contains(&policy)
}

pub fn restart_action(image: &str, policy: &str) -> Action {
    // `on-failure` ends with the daemon, and the others outlast a reboot.
    let extent = match policy {
        "on-failure" => Extent::Own,
        _ => Extent::Outside,
    };
    let action = Action::new(Verb::Restart, image);
    action.with_detail(policy).with_extent(extent)
}

pub fn host_namespace(namespace: &str) -> Action {
    Action::new(Verb::Namespace, namespace).with_detail("the host's")
}

/// The action for a `step` in which the daemon mounts a source that a container could have replaced.
pub fn nesting_risk(step: &str, mount: &Path) -> Action {
    let detail = format!(
        "a container could replace {} with a link before the daemon mounts it again",
        mount.display()
    );
    Action::new(Verb::Setting, format!("{step}-with-nested-mounts")).with_detail(detail)
}

impl Reader<'_> {
    pub fn read_project(&mut self, labels: &[(String, Node)]) {
        let label = labels.iter().rfind(|(key, _)| key == PROJECT_LABEL);
        self.container.project = label.map(|(_, value)| value.text());
    }

    pub fn read_capabilities(
        &mut self,
        added: &[String],
        dropped: &[String],
    ) -> Result<(), Failure> {
        let mut actions = capability_actions(added, dropped).into_iter();
        actions.try_for_each(|action| self.add(action))
    }

    pub fn read_logging(
        &mut self,
        driver: &str,
        options: &[(String, Node)],
    ) -> Result<(), Failure> {
        self.expect_one_of("log-driver", driver, LOG_DRIVERS)?;
        let mut keys = options.iter().map(|(key, _)| key);
        keys.try_for_each(|key| self.expect_one_of("log-option", key, LOG_OPTIONS))
    }

    pub fn read_restart_policy(&mut self, policy: &str) -> Result<(), Failure> {
        if !restarts(policy) {
            return Ok(());
        }
        self.container.restarts = true;
        self.add(restart_action(&self.container.image, policy))
    }

    pub fn publish(&mut self, address: &str, public: &str, private: &str) -> Result<(), Failure> {
        self.container.publishes = true;
        let port = describe_port(address, public, private);
        let shown = port.split("->").next().unwrap_or_default();
        self.add(Action::new(Verb::Publish, shown).with_extent(Extent::Own))?;
        self.ports.push(port);
        Ok(())
    }

    /// Notes that the container shares the `namespace` of another, and returns the other's id.
    pub fn join(&mut self, namespace: &str, other: &str) -> Result<String, Failure> {
        let other = self.find_container(other)?;
        match &other.own {
            // The run could as well exec in that one.
            Some(own) => self.container.has_network |= namespace == "network" && own.has_network,
            None => {
                let detail = format!("that of the container {}", other.name);
                self.add(Action::new(Verb::Namespace, namespace).with_detail(detail))?;
            }
        }
        Ok(other.id)
    }

    /// Notes that the container joins a network. Returns the name to forward, which is the id if
    /// the name could come to stand for the start of another network's id.
    pub fn attach(&mut self, name: &str) -> Result<String, Failure> {
        match name {
            "none" => {}
            "" | "default" | "bridge" | "private" => self.container.has_network = true,
            "host" => self.add(host_namespace("network"))?,
            _ if name.contains([':', ',']) => {
                self.note(Verb::Setting, format!("network={name}"))?
            }
            _ => return self.attach_named(name),
        }
        Ok(name.to_owned())
    }

    fn attach_named(&mut self, name: &str) -> Result<String, Failure> {
        self.container.has_network = true;
        let found = match self.find_network(name) {
            Err(failure) if failure.status == 404 => return Ok(name.to_owned()),
            found => found?,
        };
        if found["Driver"] == "host" {
            return self.attach("host");
        }
        self.on_network(Verb::Use, &found)?;
        let could_be_an_id = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(match could_be_an_id {
            true => text_of(&found["Id"]),
            false => name.to_owned(),
        })
    }

    /// `item` is `CONTAINER[:OPTIONS]`.
    pub fn read_volumes_from(&mut self, item: &mut Node) -> Result<(), Failure> {
        let text = item.text();
        let (name, options) = text.split_at(text.find(':').unwrap_or(text.len()));
        let other = self.on_container(Verb::Use, name)?;
        *item = Node::Text(format!("{}{options}", other.id));
        let found = match other.found.is_null() {
            true => self.look_up(&format!("/containers/{}/json", other.id))?,
            false => other.found,
        };
        let Some(own) = other.own else {
            return self.read_existing_mounts(&found);
        };
        self.container.mounts.extend(own.mounts.iter().cloned());
        check_count(self.container.mounts.len())?;
        let mounts = found["Mounts"].as_array().into_iter().flatten();
        self.old_volumes
            .extend(mounts.map(|mount| text_of(&mount["Name"])));
        Ok(())
    }

    /// The mounts of a container that the daemon has described.
    pub fn read_existing_mounts(&mut self, found: &serde_json::Value) -> Result<(), Failure> {
        let mounts = found["Mounts"].as_array().map_or(&[][..], Vec::as_slice);
        let targets: Vec<_> = mounts
            .iter()
            .map(|it| text_of(&it["Destination"]))
            .collect();
        for (mount, target) in mounts.iter().zip(&targets) {
            let (source, writes) = (text_of(&mount["Source"]), mount["RW"] != false);
            if mount["Type"] == "volume" {
                self.use_volume(&text_of(&mount["Name"]), target, writes)?;
            } else if mount["Type"] == "bind" {
                let resolved = self.bind_as_it_is((&source, target, writes), &targets)?;
                // The daemon will follow the links in it, and the run can change those in its reach.
                let (_, links) = crate::workspace::trace("/".as_ref(), source.as_ref());
                if links.iter().any(|link| self.workspace.contains(link)) {
                    let action = Action::new(Verb::Setting, format!("source={source}"));
                    self.add(action.with_detail(format!("a link, now to {resolved}")))?;
                }
            }
        }
        Ok(())
    }

    pub fn read_devices(
        &mut self,
        fields: &mut Fields,
        list: &str,
        key: &str,
    ) -> Result<(), Failure> {
        for device in fields.items(list) {
            let name = match device.fields().text(key) {
                name if name.is_empty() => device.text(),
                name => name,
            };
            self.note(Verb::Device, name)?;
        }
        Ok(())
    }

    /// Ends the reading of a new container, with the action that stands for it first.
    pub fn conclude_container(&mut self) -> Result<(), Failure> {
        self.check_restart()?;
        let container = &self.container;
        let run = run_action(&container.image, container.has_network, &self.ports);
        self.actions.insert(0, run);
        for action in &mut self.actions {
            if !action.verb.is_on_existing() {
                action.project.clone_from(&container.project);
            }
        }
        Ok(())
    }

    /// Files that went through a replaced source could not be taken back.
    pub fn check_copy(&mut self) -> Result<(), Failure> {
        let mut mounts = self.container.mounts.iter();
        match mounts.find(|it| it.is_writable && is_replaceable(it, self.ledger)) {
            Some(mount) => self.add(nesting_risk("copy", &mount.source)),
            None => Ok(()),
        }
    }

    pub fn check_restart(&mut self) -> Result<(), Failure> {
        match replaceable_before_restart(&self.container, self.ledger) {
            Some(mount) => self.add(nesting_risk("restart", &mount.source)),
            None => Ok(()),
        }
    }
}
