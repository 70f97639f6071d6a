//! A container's settings in Podman's own API. A field that is set and is not listed here needs
//! confirmation.

use serde_json::json;

use super::json::{Fields, Node};
use super::reader::Reader;
use super::settings::{RUNTIMES, host_namespace};
use crate::container::daemon::Failure;
use crate::container::image;
use crate::container::mounts::Overlay;
use crate::request::Verb;

/// The fields that stay within the container.
const PLAIN: &str = "name entrypoint command httpproxy env envmerge unsetenv unsetenvall terminal \
    stdin stop_signal stop_timeout timeout raw_image_name restart_tries systemd sdnotifyMode \
    hostname sysctl remove removeImage containerCreateCommand timezone personality manage_password \
    passwd_entry group_entry image_os image_arch image_variant image_volume_mode init shm_size \
    shm_size_systemd work_dir create_working_dir volatile user groups cap_drop no_new_privileges \
    idmappings read_only_filesystem read_write_tmpfs umask mask expose aliases static_ip static_ipv6 \
    static_mac use_image_resolve_conf dns_server dns_search dns_option use_image_hosts \
    use_image_hostname hostadd r_limits oom_score_adj weightDevice throttleReadBpsDevice \
    throttleWriteBpsDevice throttleReadIOPSDevice throttleWriteIOPSDevice cpu_period cpu_quota \
    healthconfig startupHealthConfig health_check_on_failure_action healthMaxLogCount \
    healthMaxLogSize image_volumes";

/// The fields that are read below.
const READ: &str = "image labels annotations privileged cap_add devices device_cgroup_rule pidns \
    ipcns utsns userns cgroupns netns networks cni_networks portmappings publish_image_ports mounts \
    volumes volumes_from restart_policy log_configuration oci_runtime seccomp_policy cgroups_mode \
    seccomp_profile_path apparmor_profile selinux_opts unmask resource_limits healthLogDestination";

/// Annotations go to the runtime, and some are commands to it. The client sends these by itself.
const PLAIN_ANNOTATIONS: &str = "io.kubernetes.cri-o.TTY io.podman.annotations.autoremove \
    io.podman.annotations.init io.podman.annotations.privileged io.podman.annotations.publish-all";

/// Each namespace with its field, and the modes that are the usual ones. Podman leaves a container
/// in the host's user namespace by default, and in its cgroup namespace under cgroups v1.
const NAMESPACES: [(&str, &str, &str); 5] = [
    ("pid", "pidns", "default private"),
    ("ipc", "ipcns", "default private shareable none"),
    ("uts", "utsns", "default private"),
    ("user", "userns", "default private host auto keep-id no-map"),
    ("cgroup", "cgroupns", "default private"),
];

impl Reader<'_> {
    pub fn read_podman_container(&mut self, body: &mut Node) -> Result<(), Failure> {
        let mut spec = body.fields();
        self.container.image = image::familiar(&spec.text("image"));
        self.read_project(spec.entries("labels"));
        self.expect_only(&spec, &[PLAIN, READ])?;
        self.read_podman_privileges(&mut spec)?;
        self.read_podman_namespaces(&mut spec)?;
        self.read_podman_network(&mut spec)?;
        self.read_podman_mounts(&mut spec)?;
        let mut logging = spec.inner("log_configuration");
        self.expect_only(&logging, &["driver size options"])?;
        self.read_logging(&logging.text("driver"), logging.entries("options"))?;
        self.read_restart_policy(&spec.text("restart_policy"))?;
        self.conclude_container()
    }

    fn read_podman_privileges(&mut self, spec: &mut Fields) -> Result<(), Failure> {
        if spec.is_set("privileged") {
            self.note(Verb::Privileged, self.container.image.clone())?;
        }
        self.read_capabilities(&spec.texts("cap_add"), &spec.texts("cap_drop"))?;
        self.read_devices(spec, "devices", "path")?;
        self.read_devices(spec, "device_cgroup_rule", "")?;
        let limits = "memory cpu pids blockIO hugepageLimits";
        self.expect_only(&spec.inner("resource_limits"), &[limits])?;
        for (key, _) in spec.entries("annotations") {
            self.expect_one_of("annotation", key, PLAIN_ANNOTATIONS)?;
        }
        for (field, usual) in [
            ("oci_runtime", RUNTIMES),
            ("seccomp_policy", "default"),
            ("seccomp_profile_path", ""),
            ("apparmor_profile", ""),
            ("selinux_opts", ""),
            ("unmask", ""),
            ("cgroups_mode", "enabled disabled no-conmon"),
            ("healthLogDestination", "local events_logger"),
        ] {
            for value in spec.texts(field) {
                self.expect_one_of(field, &value, usual)?;
            }
        }
        Ok(())
    }

    fn read_podman_namespaces(&mut self, spec: &mut Fields) -> Result<(), Failure> {
        for (namespace, field, usual) in NAMESPACES {
            self.read_podman_namespace(namespace, &mut spec.inner(field), usual)?;
        }
        Ok(())
    }

    fn read_podman_namespace(
        &mut self,
        namespace: &str,
        setting: &mut Fields,
        usual: &str,
    ) -> Result<(), Failure> {
        match &*setting.text("nsmode") {
            "container" => {
                let id = self.join(namespace, &setting.text("value"))?;
                setting.replace("value", id);
                Ok(())
            }
            "host" if !usual.contains("host") => self.add(host_namespace(namespace)),
            mode => self.expect_one_of(namespace, mode, usual),
        }
    }

    fn read_podman_network(&mut self, spec: &mut Fields) -> Result<(), Failure> {
        let mut setting = spec.inner("netns");
        let usual = "default private bridge none slirp4netns pasta";
        self.read_podman_namespace("network", &mut setting, usual)?;
        self.container.has_network |= !["none", "container"].contains(&&*setting.text("nsmode"));
        for (network, _) in spec.entries("networks") {
            *network = self.attach(network)?;
        }
        for network in spec.items("cni_networks") {
            *network = Node::Text(self.attach(&network.text())?);
        }
        if spec.is_set("publish_image_ports") {
            self.publish("", "", "each of the image's")?;
        }
        for mapping in spec.items("portmappings") {
            let mut mapping = mapping.fields();
            let private = match mapping.text("protocol") {
                protocol if protocol.is_empty() => mapping.text("container_port"),
                protocol => format!("{}/{protocol}", mapping.text("container_port")),
            };
            self.publish(
                &mapping.text("host_ip"),
                &mapping.text("host_port"),
                &private,
            )?;
        }
        Ok(())
    }

    fn read_podman_mounts(&mut self, spec: &mut Fields) -> Result<(), Failure> {
        let mut targets = Vec::new();
        for mount in spec.items("mounts") {
            let mut mount = mount.fields();
            self.expect_only(&mount, &["type source destination options"])?;
            let (kind, target) = (mount.text("type"), mount.text("destination"));
            let options = mount.texts("options");
            let writes = self.read_options(&options)?;
            // The runtime goes by the option, whatever the type says.
            if kind == "bind" || options.iter().any(|it| it == "bind" || it == "rbind") {
                let source = self.bind(&mount.text("source"), &target, writes)?;
                mount.replace("source", source);
            } else {
                self.expect_one_of("mount-type", &format!("[{kind}]"), "[tmpfs] [ramfs]")?;
            }
            targets.push(target);
        }
        for volume in spec.items("volumes") {
            let mut volume = volume.fields();
            self.expect_only(&volume, &["Name Dest Options IsAnonymous SubPath"])?;
            let (name, target) = (volume.text("Name"), volume.text("Dest"));
            let writes = self.read_options(&volume.texts("Options"))?;
            if !name.is_empty() {
                self.use_volume(&name, &target, writes)?;
            }
            targets.push(target);
        }
        for other in spec.items("volumes_from") {
            self.read_volumes_from(other)?;
        }
        let overlays = self.take_overlays(&targets);
        spec.extend("mounts", overlays.iter().map(mount_of).collect());
        Ok(())
    }
}

fn mount_of(overlay: &Overlay) -> Node {
    let target = overlay.target.to_string_lossy();
    Node::of(&match &overlay.source {
        Some(source) => json!({
            "type": "bind",
            "source": source.to_string_lossy(),
            "destination": target,
            "options": ["rbind", if overlay.is_writable { "rw" } else { "ro" }],
        }),
        // Podman would fill it with what it hides.
        None => json!({
            "type": "tmpfs",
            "source": "tmpfs",
            "destination": target,
            "options": ["notmpcopyup"],
        }),
    })
}
