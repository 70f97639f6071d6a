//! Each setting that leads out of a container needs confirmation, however it is written.

use serde_json::json;

use super::stand_in::{self, CLIENT, headless, unattended};
use crate::support::assert_holds;

/// Sends each body to `path`, and checks that only guard refuses it.
fn assert_all_need_confirmation(path: &str, bodies: &[String]) {
    let (world, daemon) = stand_in::world();
    let script = format!(
        "for body in json.loads({:?}):\n    if call('POST', {path:?}, body) != 403: print(body)\n",
        json!(bodies).to_string()
    );
    assert_eq!(headless(&world, &script).succeeded().stdout, "");
    assert!(daemon.changes().is_empty(), "{:?}", daemon.changes());
    let native = world.native(&format!("{CLIENT}{script}")).succeeded();
    assert_eq!(native.stdout.lines().count(), bodies.len());
}

#[test]
fn each_way_out_of_a_docker_container_needs_confirmation() {
    let settings = [
        r#""Privileged": true"#,
        r#""CapAdd": ["sys_admin"]"#,
        r#""CapAdd": "ALL", "CapDrop": ["ALL"]"#,
        r#""Capabilities": ["CAP_SYS_ADMIN"]"#,
        r#""Devices": [{"PathOnHost": "/dev/sda"}]"#,
        r#""DeviceCgroupRules": ["b *:* rwm"]"#,
        r#""DeviceRequests": [{"Count": -1}]"#,
        r#""PidMode": "host""#,
        r#""PidMode": "container:theirs""#,
        r#""IpcMode": "host""#,
        r#""UTSMode": "host""#,
        r#""UsernsMode": "host""#,
        r#""CgroupnsMode": "host""#,
        r#""NetworkMode": "host""#,
        r#""NetworkMode": "0123""#,
        r#""NetworkMode": "container:theirs""#,
        r#""NetworkMode": "ns:/proc/1/ns/net""#,
        r#""SecurityOpt": ["seccomp=unconfined"]"#,
        r#""MaskedPaths": []"#,
        r#""ReadonlyPaths": []"#,
        r#""CgroupParent": "/""#,
        r#""Runtime": "other""#,
        r#""Annotations": {"run.oci.hooks": "x"}"#,
        r#""LogConfig": {"Type": "syslog"}"#,
        r#""LogConfig": {"Type": "k8s-file", "Config": {"path": "/etc/x"}}"#,
        r#""VolumeDriver": "sshfs""#,
        r#""Binds": ["/etc:/h"]"#,
        r#""Binds": ["/etc:/h:ro"]"#,
        r#""Binds": ["new:/h:O,upperdir=/etc"]"#,
        r#""Mounts": [{"Type": "bind", "Source": "/etc", "Target": "/h"}]"#,
        r#""Mounts": [{"Type": "tmpfs", "Target": "/h,type=bind,source=/etc"}]"#,
        r#""Mounts": [{"Source": "/etc", "Target": "/h"}]"#,
        r#""Mounts": [{"Type": "volume", "Target": "/h", "VolumeOptions": {"DriverConfig":
            {"Options": {"type": "none", "o": "bind", "device": "/etc"}}}}]"#,
        r#""Tmpfs": {"/h": "remount"}"#,
        r#""SomethingNew": 1"#,
    ];
    let bodies = settings.map(|it| {
        format!(
            r#"{{"Image": "mini", "HostConfig": {{{}}}}}"#,
            it.replace('\n', "")
        )
    });
    assert_all_need_confirmation("/v1.41/containers/create", &bodies);
}

#[test]
fn the_daemons_other_spellings_hide_nothing() {
    let bodies = [
        r#"{"hostconfig": {"PRIVILEGED": true}}"#,
        r#"{"Ho\u017ftConfig": {"Networ\u212aMode": "host"}}"#,
        r#"{"HostConfig": {"Privileged": true}, "HostConfig": {"NetworkMode": "none"}}"#,
        r#"{"HostConfig": {"Privileged": false, "privileged": true}}"#,
        r#"{"HostConfig": {"Privileged": true, "Privileged": null}}"#,
        r#"{"Privileged": true}"#,
        r#"{"HostConfig": {"NetworkMode": "none"}, "NetworkingConfig": {"EndpointsConfig": {"host": {}}}}"#,
        r#"{"Binds": ["/etc:/h"], "HostConfig": null}"#,
        r#"{"Volumes": {"/etc:/h": {}}}"#,
        r#"{"NetworkingConfig": {"EndpointsConfig": {"host": {}}}}"#,
    ];
    assert_all_need_confirmation("/containers/%63reate", &bodies.map(String::from));
}

#[test]
fn each_way_out_of_a_podman_container_needs_confirmation() {
    let bodies = [
        r#"{"privileged": true}"#,
        r#"{"cap_add": ["SYS_ADMIN"]}"#,
        r#"{"devices": [{"path": "/dev/sda"}]}"#,
        r#"{"pidns": {"nsmode": "host"}}"#,
        r#"{"netns": {"nsmode": "host"}}"#,
        r#"{"ipcns": {"nsmode": "path", "value": "/proc/1/ns/ipc"}}"#,
        r#"{"rootfs": "/"}"#,
        r#"{"env_host": true}"#,
        r#"{"pod": "theirs"}"#,
        r#"{"init_path": "/etc/shadow"}"#,
        r#"{"conmon_pid_file": "/etc/x"}"#,
        r#"{"log_configuration": {"path": "/etc/x"}}"#,
        r#"{"seccomp_profile_path": "unconfined"}"#,
        r#"{"unmask": ["ALL"]}"#,
        r#"{"resource_limits": {"devices": [{"allow": true}]}}"#,
        r#"{"overlay_volumes": [{"source": "/etc", "destination": "/h"}]}"#,
        r#"{"mounts": [{"type": "bind", "source": "/etc", "destination": "/h"}]}"#,
        r#"{"mounts": [{"type": "tmpfs", "source": "/etc", "destination": "/h", "options": ["rbind"]}]}"#,
        r#"{"mounts": [{"type": "proc", "destination": "/h"}]}"#,
    ];
    assert_all_need_confirmation("/v1.41/libpod/containers/create", &bodies.map(String::from));
}

#[test]
fn a_volume_or_a_network_can_lead_out_too() {
    let volumes = [
        r#"{"Name": "v", "DriverOpts": {"type": "none", "o": "bind", "device": "/etc"}}"#,
        r#"{"Name": "v", "Options": {"type": "none", "o": "rw,rbind", "device": "/etc"}}"#,
        r#"{"Name": "v", "DriverOpts": {"type": "ext4", "device": "/dev/sda"}}"#,
        r#"{"Name": "v", "DriverOpts": {"type": "overlay", "o": "lowerdir=/etc"}}"#,
        r#"{"Name": "v", "Driver": "sshfs"}"#,
    ];
    assert_all_need_confirmation("/volumes/create", &volumes.map(String::from));
    let networks = [
        r#"{"Name": "n", "Driver": "macvlan"}"#,
        r#"{"Name": "n", "Options": {"com.docker.network.bridge.name": "eth0"}}"#,
    ];
    assert_all_need_confirmation("/networks/create", &networks.map(String::from));
}

#[test]
fn grave_and_unknown_endpoints_need_confirmation() {
    let (world, daemon) = stand_in::world();
    let script = r#"
create()
for method, path, body in [
    ("POST", "/images/a.test/app/push?tag=1", None), ("POST", "/volumes/prune", None), ("DELETE", "/volumes/data", None),
    ("POST", "/plugins/pull", None), ("POST", "/services/create", {}), ("POST", "/libpod/play/kube", "a: b"),
    ("POST", "/libpod/images/scp/a/tag", None), ("GET", "/swarm", None), ("PATCH", "/containers/own", None),
    ("POST", "/containers/own/exec", {"Privileged": True}), ("POST", "/containers/own/update", {"Devices": [{}]}),
    ("POST", "/v1.23/containers/own/start", {"Binds": ["/etc:/h"]}), ("POST", "/build?networkmode=host", None),
    ("POST", '/build?outputs=[{"Type":"image","Attrs":{"push":"true"}}]'.replace('"', "%22"), None), ("POST", "/libpod/build?volume=/etc:/h", None),
    ("POST", "/images/create?fromSrc=/etc/backup.tar", None),
]:
    if call(method, path, body) != 403: print(path)
"#;
    assert_eq!(headless(&world, script).succeeded().stdout, "");
    assert_eq!(daemon.changes().len(), 1, "{:?}", daemon.changes());
}

#[test]
fn a_contained_job_with_everyday_settings_asks_nothing() {
    let (world, _daemon) = stand_in::world();
    let script = r#"print(call("GET", "/containers/json?all=1"), create(
    AutoRemove=True, Memory=1 << 40, Privileged=False, CapDrop=["ALL"], CapAdd=["CHOWN"], MaskedPaths=None, Binds=["new:/v"],
    SecurityOpt=["no-new-privileges"], Tmpfs={"/t": "size=1m,noexec"}, LogConfig={"Type": "local"}, NewerField={"A": ""}))"#;
    assert_eq!(unattended(&world, script, &[]).stdout, "200 201\n");
    world.assert_quiet();
}

#[test]
fn a_network_asks_and_the_denial_says_why() {
    let (world, _daemon) = stand_in::world();
    // A newer daemon ignores the mode at the top level, and gives the container a network.
    let script = r#"print(call("POST", "/containers/create", {"Image": "mini", "NetworkMode": "none"}), json.loads(last)["message"])"#;
    let expected =
        ["403 guard: denied: container run mini:latest (with a network): guard cannot see"];
    assert_holds(&unattended(&world, script, &[]).stdout, &expected);
    assert_eq!(
        world.denied("container")[0]["input"]["endpoint"],
        "POST /containers/create"
    );
}
