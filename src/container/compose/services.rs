//! The actions that a project's services come down to.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

use super::project::Project;
use crate::container::api::settings::{
    capability_actions, describe_port, host_namespace, nesting_risk, restart_action, restarts,
    run_action, security_action,
};
use crate::container::image;
use crate::container::ledger::{Kind, Ledger};
use crate::container::mounts::Mount;
use crate::container::sources::can_replace;
use crate::request::{Action, Caller, Verb};
use crate::workspace::{Workspace, join_as_written};

/// What a question could not show anyway is left to its own request.
const MOST_SERVICES: usize = 64;
const MOST_ITEMS: usize = 64;

pub struct Foreseen {
    pub action: Action,
    /// It belongs to a service that this very command starts.
    pub is_selected: bool,
}

/// Empty unless `argv` has Compose make containers or remove volumes.
pub fn foresee(
    (argv, cwd): (&[OsString], &Path),
    caller: &dyn Caller,
    (workspace, ledger): (&Workspace, &Ledger),
) -> Vec<Foreseen> {
    let Some(project) = Project::of(argv, cwd, caller) else {
        return Vec::new();
    };
    if project.removes_volumes {
        return volume_removals(&project, ledger);
    }
    let services = project.services.iter().take(MOST_SERVICES);
    let services: Vec<_> = services
        .map(|(name, settings)| Service {
            name,
            settings,
            project: &project,
            workspace,
        })
        .collect();
    let selected = services
        .iter()
        .filter(|it| project.selected.contains(it.name));
    let all_mounts: Vec<_> = selected.flat_map(Service::mounts).collect();
    let mut foreseen = Vec::new();
    for service in &services {
        foreseen.extend(
            service
                .actions(&all_mounts)
                .into_iter()
                .map(|action| Foreseen {
                    action: Action {
                        project: Some(project.name.clone()),
                        ..action
                    },
                    is_selected: project.selected.contains(service.name),
                }),
        );
    }
    foreseen
}

/// Those of volumes that the run has not made.
fn volume_removals(project: &Project, ledger: &Ledger) -> Vec<Foreseen> {
    let volumes = project.volumes.iter().take(MOST_ITEMS);
    let names = volumes
        .filter(|(_, volume)| volume["external"].is_null() || volume["external"] == "false")
        .filter_map(|(key, volume)| match volume["name"].as_str() {
            Some(name) => project.variables.expand(name),
            None => Some(format!("{}_{key}", project.name)),
        });
    let others = names.filter(|name| !ledger.has_anywhere(Kind::Volume, name));
    others
        .map(|name| Foreseen {
            action: Action {
                project: Some(project.name.clone()),
                ..Action::new(Verb::Remove, format!("volume {name}"))
            },
            is_selected: true,
        })
        .collect()
}

struct Service<'a> {
    name: &'a str,
    settings: &'a Value,
    project: &'a Project,
    workspace: &'a Workspace,
}

impl Service<'_> {
    fn expand(&self, value: &Value) -> Option<String> {
        self.project.variables.expand(value.as_str()?)
    }

    fn text(&self, key: &str) -> String {
        self.expand(&self.settings[key]).unwrap_or_default()
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &Value> {
        let items = self.settings[key].as_array().into_iter().flatten();
        items.take(MOST_ITEMS)
    }

    fn texts(&self, key: &str) -> Vec<String> {
        self.items(key).filter_map(|it| self.expand(it)).collect()
    }

    fn actions(&self, all_mounts: &[Mount]) -> Vec<Action> {
        let image = image::familiar(&match self.settings["image"].as_str() {
            Some(image) => (self.project.variables.expand(image)).unwrap_or(image.into()),
            None => format!(
                "{}{}{}",
                self.project.name, self.project.separator, self.name
            ),
        });
        let has_network = !["none", "host"].contains(&&*self.text("network_mode"));
        let ports: Vec<_> = self.items("ports").filter_map(|it| self.port(it)).collect();
        let mut actions = vec![run_action(&image, has_network, &ports)];
        if !self.settings["build"].is_null() {
            actions.push(Action::new(Verb::Build, "").with_detail(&image));
        }
        let mounts = self.mounts();
        actions.extend(mounts.iter().map(|mount| mount.action(self.workspace)));
        let policy = self.text("restart");
        if let Some(policy) = policy.split(':').next().filter(|it| restarts(it)) {
            actions.push(restart_action(&image, policy));
            let exposed = mounts.iter().find(|it| can_replace(all_mounts, it));
            actions.extend(exposed.map(|mount| nesting_risk("restart", &mount.source)));
        }
        actions.extend(self.privileges(&image));
        actions
    }

    fn privileges(&self, image: &str) -> Vec<Action> {
        let mut actions = capability_actions(&self.texts("cap_add"), &self.texts("cap_drop"));
        if self.text("privileged") == "true" {
            actions.push(Action::new(Verb::Privileged, image));
        }
        for device in self.texts("devices") {
            actions.extend(
                device
                    .split(':')
                    .next()
                    .map(|it| Action::new(Verb::Device, it)),
            );
        }
        let options = self.texts("security_opt");
        actions.extend(options.iter().filter_map(|it| security_action(it)));
        for (namespace, key) in [
            ("network", "network_mode"),
            ("pid", "pid"),
            ("ipc", "ipc"),
            ("uts", "uts"),
            ("user", "userns_mode"),
            ("cgroup", "cgroup"),
        ] {
            actions.extend((self.text(key) == "host").then(|| host_namespace(namespace)));
        }
        actions
    }

    /// `[[ADDRESS:]PUBLIC:]PRIVATE[/PROTOCOL]`, or the same as a map.
    fn port(&self, port: &Value) -> Option<String> {
        if port.is_object() {
            let field = |key| self.expand(&port[key]).unwrap_or_default();
            return Some(describe_port(
                &field("host_ip"),
                &field("published"),
                &field("target"),
            ));
        }
        let text = self.expand(port).or(port.as_str().map(str::to_owned))?;
        let mut parts = text.rsplitn(3, ':');
        let (private, public) = (parts.next()?, parts.next().unwrap_or_default());
        Some(describe_port(
            parts.next().unwrap_or_default(),
            public,
            private,
        ))
    }

    fn mounts(&self) -> Vec<Mount> {
        self.items("volumes")
            .filter_map(|it| self.mount(it))
            .collect()
    }

    /// `SOURCE:TARGET[:OPTIONS]`, or the same as a map. `None` for a named volume.
    fn mount(&self, volume: &Value) -> Option<Mount> {
        let (source, target, is_writable) = if volume["type"] == "bind" {
            let (source, target) = (
                self.expand(&volume["source"])?,
                self.expand(&volume["target"])?,
            );
            (source, target, volume["read_only"] != "true")
        } else {
            let text = self.expand(volume)?;
            let mut parts = text.split(':');
            let source = parts.next().filter(|it| it.starts_with(['.', '/', '~']))?;
            let target = parts.next()?;
            let mut options = parts.flat_map(|options| options.split(','));
            (source.into(), target.into(), !options.any(|it| it == "ro"))
        };
        let source = self
            .workspace
            .locate(&self.project.directory, source.as_ref());
        Some(Mount::new(
            &join_as_written("/".as_ref(), &source),
            &target,
            is_writable,
        ))
    }
}
