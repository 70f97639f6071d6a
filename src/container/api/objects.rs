//! Requests about containers, networks and volumes.

use serde_json::Value;

use super::json::Node;
use super::reader::{Named, Reader, text_of};
use super::reading::Outcome;
use super::routes::Head;
use crate::container::daemon::Failure;
use crate::container::image;
use crate::container::ledger::Kind;
use crate::request::{Action, Extent, Verb};

/// The fields of both APIs that make a network no more than a private bridge.
const PLAIN_NETWORK: &str = "Name CheckDuplicate Internal Attachable EnableIPv4 EnableIPv6 Scope \
    created ipv6_enabled dns_enabled network_dns_servers ipam_options";
const PLAIN_NETWORK_OPTIONS: &str = "com.docker.network.driver.mtu \
    com.docker.network.bridge.enable_icc com.docker.network.bridge.enable_ip_masquerade \
    com.docker.network.bridge.host_binding_ipv4 mtu isolate";

impl Reader<'_> {
    /// Notes `verb` on the container in the path, and goes on with that container's settings.
    pub fn enter(&mut self, verb: Verb, head: &mut Head) -> Result<Named, Failure> {
        let named = self.on_container(verb, &head.name)?;
        head.name.clone_from(&named.id);
        self.take_settings(&named);
        Ok(named)
    }

    /// The same, where the request gives the run whatever the container has.
    pub fn take_over(&mut self, verb: Verb, head: &mut Head) -> Result<Named, Failure> {
        let named = self.enter(verb, head)?;
        if named.own.is_none() {
            self.read_existing_container(&named.found)?;
        }
        Ok(named)
    }

    fn take_settings(&mut self, named: &Named) {
        match &named.own {
            Some(own) => self.container = (**own).clone(),
            None => {
                self.container.image = image::familiar(&text_of(&named.found["Config"]["Image"]))
            }
        }
    }

    /// The outcome of a request that has changed what `self.container` holds.
    pub fn changed(&self, named: Named) -> Outcome {
        match named.own {
            Some(_) => Outcome::Changed(named.id, self.container.clone().into()),
            None => Outcome::Nothing,
        }
    }

    pub fn read_on_container(&mut self, verb: Verb, head: &mut Head) -> Result<Outcome, Failure> {
        let named = match verb {
            Verb::Exec => self.take_over(verb, head)?,
            _ => self.enter(verb, head)?,
        };
        if head.path().ends_with("/rename") {
            self.container.name = head.value("name");
            return Ok(self.changed(named));
        }
        if verb != Verb::Remove {
            return Ok(Outcome::Nothing);
        }
        if named.own.is_none() && (head.is_on("v") || head.is_on("volumes")) {
            self.remove_anonymous_volumes(&named.found)?;
        }
        Ok(Outcome::Removed(Kind::Container, vec![named.id]))
    }

    /// The daemon names a volume by 64 hex digits if nobody else does.
    fn remove_anonymous_volumes(&mut self, container: &Value) -> Result<(), Failure> {
        for mount in container["Mounts"].as_array().into_iter().flatten() {
            let name = text_of(&mount["Name"]);
            if name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                self.on_volume(Verb::Remove, &self.find_volume(&name)?)?;
            }
        }
        Ok(())
    }

    /// An exec that the run has made was judged then.
    pub fn read_on_exec(&mut self, verb: Verb, id: &str) -> Result<(), Failure> {
        if self.ledger.has(Kind::Exec, self.daemon, id) {
            return self.add(Action::new(verb, "").with_extent(Extent::Own));
        }
        let found = self.look_up(&format!("/exec/{id}/json"))?;
        let named = self.on_container(verb, &text_of(&found["ContainerID"]))?;
        if named.own.is_none() && verb == Verb::Exec {
            self.take_settings(&named);
            self.read_existing_container(&named.found)?;
        }
        Ok(())
    }

    pub fn read_on_network(&mut self, verb: Verb, head: &mut Head) -> Result<Outcome, Failure> {
        let found = self.find_network(&head.name)?;
        self.on_network(verb, &found)?;
        let id = text_of(&found["Id"]);
        if verb != Verb::Remove {
            return Ok(Outcome::Nothing);
        }
        head.name.clone_from(&id);
        Ok(Outcome::Removed(Kind::Network, vec![id]))
    }

    pub fn read_on_volume(&mut self, verb: Verb, head: &mut Head) -> Result<Outcome, Failure> {
        let found = match self.find_volume(&head.name) {
            // With `force` that is no error.
            Err(failure) if failure.status == 404 && head.is_on("force") => {
                return Err(Failure::no_content());
            }
            found => found?,
        };
        self.on_volume(verb, &found)?;
        head.name = text_of(&found["Name"]);
        Ok(match verb {
            Verb::Remove => Outcome::Removed(Kind::Volume, vec![head.name.clone()]),
            _ => Outcome::Nothing,
        })
    }

    pub fn read_connect(
        &mut self,
        head: &mut Head,
        body: &mut Node,
        connects: bool,
    ) -> Result<Outcome, Failure> {
        let mut fields = body.fields();
        let named = self.on_container(Verb::Change, &fields.text("Container"))?;
        fields.replace("Container", &named.id);
        self.take_settings(&named);
        if !connects {
            return Ok(Outcome::Nothing);
        }
        let known = "Container EndpointConfig aliases static_ips static_mac interface_name";
        self.expect_only(&fields, &[known])?;
        let had_network = self.container.has_network;
        head.name = self.attach(&head.name)?;
        self.read_endpoint(&mut fields.inner("EndpointConfig"))?;
        if named.own.is_some() && !had_network {
            self.conclude_container()?;
        }
        Ok(self.changed(named))
    }

    pub fn read_new_network(&mut self, body: &mut Node) -> Result<Outcome, Failure> {
        let mut fields = body.fields();
        self.read_project(fields.entries("Labels"));
        let name = fields.text("Name");
        let mut addresses = fields.inner("IPAM");
        self.expect_one_of("ipam-driver", &addresses.text("Driver"), "default")?;
        let has_subnet = addresses.is_set("Config") || fields.is_set("subnets");
        self.add_creation(&format!("network {name}"), has_subnet)?;
        self.expect_only(
            &fields,
            &[PLAIN_NETWORK, "Driver Options Labels IPAM subnets"],
        )?;
        self.expect_one_of("network-driver", &fields.text("Driver"), "bridge")?;
        for (key, _) in fields.entries("Options") {
            self.expect_one_of("network-option", key, PLAIN_NETWORK_OPTIONS)?;
        }
        // Podman can answer with a network that exists.
        Ok(match self.find_network(&name) {
            Ok(found) if found["Name"] == name => Outcome::Nothing,
            _ => Outcome::New(Kind::Network),
        })
    }

    pub fn read_new_volume(&mut self, body: &mut Node) -> Result<Outcome, Failure> {
        let mut fields = body.fields();
        self.read_project(fields.entries("Labels"));
        let name = fields.text("Name");
        self.add_creation(&format!("volume {name}"), false)?;
        let known = "Name Driver DriverOpts Options Labels Label IgnoreIfExists";
        self.expect_only(&fields, &[known])?;
        let driver = fields.text("Driver");
        for field in ["DriverOpts", "Options"] {
            self.read_volume_driver(&driver, fields.entries(field), ("/", true))?;
        }
        // The daemon answers with a volume that exists as it does with a new one.
        match self.find_volume(&name) {
            Err(failure) if name.is_empty() || failure.status == 404 => {
                Ok(Outcome::New(Kind::Volume))
            }
            found => found.map(|_| Outcome::Nothing),
        }
    }

    fn add_creation(&mut self, object: &str, has_subnet: bool) -> Result<(), Failure> {
        let action = Action {
            project: self.container.project.clone(),
            ..Action::new(Verb::Create, object.trim_end())
        };
        self.add(match has_subnet {
            true => action.with_detail("with addresses of its own choosing"),
            false => action.with_extent(Extent::Own),
        })
    }
}
