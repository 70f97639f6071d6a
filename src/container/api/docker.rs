//! A container's settings in the Engine API. A field that is set and is not listed here needs
//! confirmation.

use serde_json::{Value, json};

use super::json::{Fields, Node};
use super::reader::Reader;
use super::settings::{RUNTIMES, host_namespace, security_action};
use crate::container::daemon::Failure;
use crate::container::image;
use crate::container::mounts::Overlay;
use crate::request::{Action, Verb};

/// The fields that stay within the container.
const PLAIN_CONFIG: &str = "Hostname Domainname User AttachStdin AttachStdout AttachStderr \
    ExposedPorts Tty OpenStdin StdinOnce Env Cmd Healthcheck ArgsEscaped WorkingDir Entrypoint \
    NetworkDisabled MacAddress OnBuild StopSignal StopTimeout Shell Name Platform Cpuset";
const PLAIN_HOST_CONFIG: &str = "AutoRemove ConsoleSize CapDrop Dns DnsOptions DnsSearch ExtraHosts \
    GroupAdd OomScoreAdj ReadonlyRootfs StorageOpt ShmSize Sysctls Isolation Init CpuShares Memory \
    NanoCpus BlkioWeight BlkioWeightDevice BlkioDeviceReadBps BlkioDeviceWriteBps \
    BlkioDeviceReadIOps BlkioDeviceWriteIOps CpuPeriod CpuQuota CpuRealtimePeriod \
    CpuRealtimeRuntime CpusetCpus CpusetMems KernelMemory KernelMemoryTCP MemoryReservation \
    MemorySwap MemorySwappiness OomKillDisable PidsLimit Ulimits DiskQuota CpuCount CpuPercent \
    IOMaximumIOps IOMaximumBandwidth";
const PLAIN_EXEC: &str = "AttachStdin AttachStdout AttachStderr ConsoleSize DetachKeys Detach Tty \
    Env Cmd User WorkingDir Container";
const PLAIN_ENDPOINT: &str = "IPAMConfig Aliases MacAddress GwPriority DNSNames EndpointID Gateway \
    IPAddress IPPrefixLen IPv6Gateway GlobalIPv6Address GlobalIPv6PrefixLen";

/// The fields that are read below.
const READ_CONFIG: &str = "Image Labels Volumes HostConfig NetworkingConfig";
const READ_HOST_CONFIG: &str = "Binds Mounts Tmpfs VolumesFrom VolumeDriver NetworkMode \
    PortBindings PublishAllPorts Links RestartPolicy LogConfig Privileged CapAdd Devices \
    DeviceRequests DeviceCgroupRules SecurityOpt MaskedPaths ReadonlyPaths PidMode IpcMode UTSMode \
    UsernsMode CgroupnsMode Cgroup CgroupParent Runtime ContainerIDFile";

/// Each namespace with its field, and the values that keep it private.
const NAMESPACES: [(&str, &str, &str); 6] = [
    ("pid", "PidMode", "private"),
    ("ipc", "IpcMode", "private shareable none"),
    ("uts", "UTSMode", "private"),
    ("user", "UsernsMode", "private auto keep-id nomap"),
    ("cgroup", "CgroupnsMode", "private"),
    ("cgroup", "Cgroup", ""),
];

impl Reader<'_> {
    pub fn read_docker_container(&mut self, body: &mut Node) -> Result<(), Failure> {
        let mut config = body.fields();
        self.container.image = image::familiar(&config.text("Image"));
        self.read_project(config.entries("Labels"));
        for (target, _) in config.entries("Volumes") {
            // Podman reads each key as it does the value of `--volume`.
            if target.contains(':') {
                self.note(Verb::Unknown, format!("Volumes={target}"))?;
            }
        }
        let known = [
            PLAIN_CONFIG,
            READ_CONFIG,
            PLAIN_HOST_CONFIG,
            READ_HOST_CONFIG,
        ];
        self.expect_only(&config, &known)?;
        // Older daemons take the fields of `HostConfig` from the top level too, and newer ones
        // ignore them there. So they can add to what is judged, and take nothing away.
        if config.is_set("NetworkMode") {
            self.read_network_mode(&mut config)?;
        }
        self.read_host_config(&mut config)?;
        let mut host = config.inner("HostConfig");
        self.expect_only(&host, &[PLAIN_HOST_CONFIG, READ_HOST_CONFIG])?;
        self.read_network_mode(&mut host)?;
        self.read_host_config(&mut host)?;
        let mode = host.text("NetworkMode");
        let mut networking = config.inner("NetworkingConfig");
        self.expect_only(&networking, &["EndpointsConfig"])?;
        for (network, endpoint) in networking.entries("EndpointsConfig") {
            // Clients list the network mode here once more.
            *network = match [&mode, &*network]
                .iter()
                .all(|it| it.starts_with("container:"))
            {
                true => mode.clone(),
                false => self.attach(network)?,
            };
            self.read_endpoint(&mut endpoint.fields())?;
        }
        self.conclude_container()
    }

    pub fn read_endpoint(&mut self, endpoint: &mut Fields) -> Result<(), Failure> {
        self.expect_only(endpoint, &[PLAIN_ENDPOINT, "NetworkID Links"])?;
        if endpoint.is_set("NetworkID") {
            let network = self.attach(&endpoint.text("NetworkID"))?;
            endpoint.replace("NetworkID", network);
        }
        Ok(())
    }

    pub fn read_update(&mut self, body: &mut Node) -> Result<(), Failure> {
        let mut fields = body.fields();
        self.expect_only(&fields, &[PLAIN_HOST_CONFIG, "RestartPolicy"])?;
        self.read_restart_policy(&fields.inner("RestartPolicy").text("Name"))?;
        self.check_restart()
    }

    pub fn read_exec(&mut self, body: &mut Node) -> Result<(), Failure> {
        let mut fields = body.fields();
        self.expect_only(&fields, &[PLAIN_EXEC, "Privileged"])?;
        if fields.is_set("Privileged") {
            self.note(Verb::Privileged, self.container.image.clone())?;
        }
        Ok(())
    }

    /// Whoever enters or starts a container gets what that container has.
    pub fn read_existing_container(&mut self, found: &Value) -> Result<(), Failure> {
        self.is_inherited = true;
        let mut host = Node::of(&found["HostConfig"]);
        let mut host = host.fields();
        self.read_privileges(&mut host)?;
        for (namespace, field) in [("pid", "PidMode"), ("network", "NetworkMode")] {
            if host.text(field) == "host" {
                self.add(host_namespace(namespace))?;
            }
        }
        self.read_existing_mounts(found)?;
        self.is_inherited = false;
        Ok(())
    }

    fn read_network_mode(&mut self, host: &mut Fields) -> Result<(), Failure> {
        let mode = host.text("NetworkMode");
        let mode = match mode.strip_prefix("container:") {
            Some(other) => format!("container:{}", self.join("network", other)?),
            None => self.attach(&mode)?,
        };
        host.replace("NetworkMode", mode);
        Ok(())
    }

    fn read_host_config(&mut self, host: &mut Fields) -> Result<(), Failure> {
        self.read_privileges(host)?;
        self.read_namespaces(host)?;
        self.read_mounts(host)?;
        self.read_ports(host)?;
        for name in ["MaskedPaths", "ReadonlyPaths"] {
            // Even an empty list replaces the paths that the daemon hides or protects.
            if host.get(name).is_some_and(|paths| !paths.is_null()) {
                self.note(Verb::Setting, name)?;
            }
        }
        self.expect_one_of("cgroup-parent", &host.text("CgroupParent"), "")?;
        self.expect_one_of("runtime", &host.text("Runtime"), RUNTIMES)?;
        // The client writes this file. Podman's daemon would remove whatever file it names.
        host.replace("ContainerIDFile", "");
        for link in host.texts("Links") {
            self.on_container(Verb::Use, link.split(':').next().unwrap_or_default())?;
        }
        let mut logging = host.inner("LogConfig");
        self.read_logging(&logging.text("Type"), logging.entries("Config"))?;
        self.read_restart_policy(&host.inner("RestartPolicy").text("Name"))
    }

    fn read_privileges(&mut self, host: &mut Fields) -> Result<(), Failure> {
        if host.is_set("Privileged") {
            self.note(Verb::Privileged, self.container.image.clone())?;
        }
        self.read_capabilities(&host.texts("CapAdd"), &host.texts("CapDrop"))?;
        self.read_devices(host, "Devices", "PathOnHost")?;
        self.read_devices(host, "DeviceCgroupRules", "")?;
        for request in host.items("DeviceRequests") {
            let mut request = request.fields();
            let is_gpu = request.text("Capabilities").contains("gpu");
            let name = if is_gpu { "gpu" } else { "request" };
            self.add(
                Action::new(Verb::Device, name).with_detail(request.texts("DeviceIDs").join(", ")),
            )?;
        }
        let options = host.texts("SecurityOpt");
        let mut actions = options.iter().filter_map(|it| security_action(it));
        actions.try_for_each(|action| self.add(action))
    }

    fn read_namespaces(&mut self, host: &mut Fields) -> Result<(), Failure> {
        for (namespace, field, private) in NAMESPACES {
            let mode = host.text(field);
            if let Some(other) = mode.strip_prefix("container:") {
                host.replace(field, format!("container:{}", self.join(namespace, other)?));
            } else if mode == "host" {
                self.add(host_namespace(namespace))?;
            } else {
                self.expect_one_of(namespace, &mode, private)?;
            }
        }
        Ok(())
    }

    fn read_ports(&mut self, host: &mut Fields) -> Result<(), Failure> {
        if host.is_set("PublishAllPorts") {
            self.publish("", "", "each of the image's")?;
        }
        for (private, bindings) in host.entries("PortBindings") {
            self.container.publishes = true;
            for binding in bindings.items() {
                let mut binding = binding.fields();
                self.publish(&binding.text("HostIp"), &binding.text("HostPort"), private)?;
            }
        }
        Ok(())
    }

    fn read_mounts(&mut self, host: &mut Fields) -> Result<(), Failure> {
        self.expect_one_of("volume-driver", &host.text("VolumeDriver"), "local")?;
        let mut targets = Vec::new();
        for bind in host.items("Binds") {
            targets.push(self.read_bind(bind)?);
        }
        for mount in host.items("Mounts") {
            targets.push(self.read_mount(&mut mount.fields())?);
        }
        for (target, options) in host.entries("Tmpfs") {
            self.read_options(&split_options(&options.text()))?;
            // Podman joins each target to its options by a colon.
            if target.contains(':') {
                self.note(Verb::Unknown, format!("Tmpfs={target}"))?;
            }
            targets.push(target.clone());
        }
        for other in host.items("VolumesFrom") {
            self.read_volumes_from(other)?;
        }
        let overlays = self.take_overlays(&targets);
        host.extend("Mounts", overlays.iter().map(mount_of).collect());
        Ok(())
    }

    /// Reads `[SOURCE:]TARGET[:OPTIONS]`, and returns the target.
    fn read_bind(&mut self, bind: &mut Node) -> Result<String, Failure> {
        let text = bind.text();
        let Some((source, rest)) = text.split_once(':') else {
            return Ok(text);
        };
        let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
        let writes = self.read_options(&split_options(options))?;
        // Podman takes a source that starts with a dot for a path in its own directory.
        if source.contains('/') || source.starts_with('.') {
            let source = self.bind(source, target, writes)?;
            *bind = Node::Text(format!("{source}:{rest}"));
        } else if !source.is_empty() {
            self.use_volume(source, target, writes)?;
        }
        Ok(target.to_owned())
    }

    /// Returns the target.
    fn read_mount(&mut self, mount: &mut Fields) -> Result<String, Failure> {
        let known = "Type Source Target ReadOnly Consistency BindOptions VolumeOptions TmpfsOptions \
            ImageOptions";
        self.expect_only(mount, &[known])?;
        let (kind, source) = (mount.text("Type"), mount.text("Source"));
        let (target, writes) = (mount.text("Target"), mount.text("ReadOnly") != "true");
        // Podman joins the fields by commas, and splits them again.
        for text in [&source, &target, &mount.text("Consistency")] {
            if text.contains(',') {
                self.note(Verb::Unknown, format!("Mounts={text}"))?;
            }
        }
        let mut options = mount.inner("BindOptions");
        let known = "Propagation NonRecursive CreateMountpoint ReadOnlyForceRecursive \
            ReadOnlyNonRecursive";
        self.expect_only(&options, &[known])?;
        self.read_options(&[options.text("Propagation")])?;
        self.expect_only(&mount.inner("TmpfsOptions"), &["SizeBytes Mode Options"])?;
        match &*kind {
            "bind" => mount.replace("Source", self.bind(&source, &target, writes)?),
            "volume" => self.read_volume_mount(mount, (&source, &target, writes))?,
            kind => self.expect_one_of("mount-type", &format!("[{kind}]"), "[tmpfs] [image]")?,
        }
        Ok(target)
    }

    fn read_volume_mount(
        &mut self,
        mount: &mut Fields,
        (name, target, writes): (&str, &str, bool),
    ) -> Result<(), Failure> {
        if !name.is_empty() {
            self.use_volume(name, target, writes)?;
        }
        let mut options = mount.inner("VolumeOptions");
        self.expect_only(&options, &["NoCopy Labels DriverConfig Subpath"])?;
        if options.text("Subpath").contains(',') {
            self.note(Verb::Unknown, "Subpath")?;
        }
        let mut driver = options.inner("DriverConfig");
        self.expect_only(&driver, &["Name Options"])?;
        // The volume outlasts this container, and the next one may write to it.
        self.read_volume_driver(
            &driver.text("Name"),
            driver.entries("Options"),
            (target, true),
        )
    }
}

fn split_options(options: &str) -> Vec<String> {
    options.split(',').map(str::to_owned).collect()
}

fn mount_of(overlay: &Overlay) -> Node {
    let target = overlay.target.to_string_lossy();
    Node::of(&match &overlay.source {
        Some(source) => json!({
            "Type": "bind",
            "Source": source.to_string_lossy(),
            "Target": target,
            "ReadOnly": !overlay.is_writable,
        }),
        None => json!({"Type": "tmpfs", "Target": target}),
    })
}
