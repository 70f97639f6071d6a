//! Which sockets and ports belong to a container daemon, and which one a client will use.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use super::daemon::Daemon;
use crate::request::{Caller, is_localhost};
use crate::text::fits;
use crate::workspace::{read_regular, resolve};

/// The names of sockets that serve the API, those of Docker Desktop and `podman machine` included.
const SOCKET_NAMES: [&str; 4] = [
    "docker.sock",
    "docker.*.sock",
    "podman.sock",
    "podman*-api.sock",
];
const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";
/// The API's port without TLS.
const PLAIN_PORT: u16 = 2375;
const LARGEST_SETTINGS: u64 = 1 << 20;

/// From guard's own environment, since the run chooses that of its commands.
static NAMED: LazyLock<Vec<Daemon>> = LazyLock::new(|| {
    let has_tls = ["DOCKER_TLS", "DOCKER_TLS_VERIFY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
    ["DOCKER_HOST", "CONTAINER_HOST"]
        .iter()
        .filter_map(|name| parse_host(&std::env::var(name).ok()?))
        .filter(|daemon| !has_tls || matches!(daemon, Daemon::Unix(_)))
        .collect()
});

/// Whether guard can read what is said there. The caller must know that it is on this machine: a
/// daemon on another is an ordinary peer, since its mounts are not this machine's paths.
pub fn is_relayed(daemon: &Daemon) -> bool {
    match daemon {
        Daemon::Unix(path) => {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            SOCKET_NAMES.iter().any(|pattern| fits(pattern, name)) || NAMED.contains(daemon)
        }
        Daemon::Tcp(address) => {
            let port = address.port();
            let has_port = |named: &Daemon| matches!(named, Daemon::Tcp(it) if it.port() == port);
            port == PLAIN_PORT || NAMED.iter().any(has_port)
        }
    }
}

/// `unix:///x`, or `tcp://HOST:PORT` on this machine.
fn parse_host(host: &str) -> Option<Daemon> {
    if let Some(path) = host.strip_prefix("unix:") {
        let path = Path::new(path.strip_prefix("//").unwrap_or(path));
        return path.is_absolute().then(|| Daemon::Unix(resolve(path)));
    }
    let rest = ["tcp://", "http://"]
        .iter()
        .find_map(|scheme| host.strip_prefix(scheme));
    let url = url::Url::parse(&format!("tcp://{}", rest.unwrap_or(host))).ok()?;
    let address = match url.host_str()?.trim_matches(['[', ']']) {
        name if is_localhost(name) => IpAddr::from(Ipv4Addr::LOCALHOST),
        address => address.parse().ok()?,
    };
    let address = SocketAddr::new(address, url.port().unwrap_or(PLAIN_PORT));
    address.ip().is_loopback().then_some(Daemon::Tcp(address))
}

/// What a client's options say about its daemon.
#[derive(Default)]
pub struct Choice {
    pub host: Option<String>,
    pub context: Option<String>,
    pub is_remote: bool,
}

/// The daemon on this machine that `program` will use, as far as that is evident.
pub fn daemon_of(program: &str, choice: Choice, caller: &dyn Caller) -> Option<Daemon> {
    let variable = |name| set_variable(caller, name)?.into_string().ok();
    let host = match program {
        "docker" | "docker-compose" => match choice.host.or_else(|| variable("DOCKER_HOST")) {
            Some(host) if choice.context.is_none() => host,
            _ => host_of_context(
                choice.context.or_else(|| variable("DOCKER_CONTEXT")),
                caller,
            )?,
        },
        "podman" | "podman-remote" if choice.context.is_none() => {
            let is_remote = choice.is_remote || program == "podman-remote";
            let named = choice.host.or_else(|| variable("CONTAINER_HOST"));
            named.or_else(|| is_remote.then(|| podman_default(caller)))?
        }
        _ => return None,
    };
    parse_host(&host)
}

fn set_variable(caller: &dyn Caller, name: &str) -> Option<OsString> {
    caller.variable(name).filter(|value| !value.is_empty())
}

fn podman_default(caller: &dyn Caller) -> String {
    match set_variable(caller, "XDG_RUNTIME_DIR").filter(|_| !nix::unistd::geteuid().is_root()) {
        Some(directory) => format!("unix://{}/podman/podman.sock", directory.display()),
        None => format!("unix://{PODMAN_SOCKET}"),
    }
}

/// Docker keeps each context in a directory that is named after the digest of its name.
fn host_of_context(named: Option<String>, caller: &dyn Caller) -> Option<String> {
    let directory = set_variable(caller, "DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&set_variable(caller, "HOME")?).join(".docker")))
        .unwrap_or_default();
    let context = named.or_else(|| text_in(&directory.join("config.json"), "/currentContext"));
    let Some(context) = context.filter(|name| !["", "default"].contains(&&**name)) else {
        return Some(format!("unix://{DOCKER_SOCKET}"));
    };
    let digest = ring::digest::digest(&ring::digest::SHA256, context.as_bytes());
    let digest: String = digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let file = directory.join(format!("contexts/meta/{digest}/meta.json"));
    text_in(&file, "/Endpoints/docker/Host")
}

fn text_in(file: &Path, pointer: &str) -> Option<String> {
    let content = read_regular(file, LARGEST_SETTINGS).ok()?;
    let settings: Value = serde_json::from_slice(&content).ok()?;
    Some(settings.pointer(pointer)?.as_str()?.to_owned())
}
