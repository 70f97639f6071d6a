//! Reads the peers that commands name: URLs, `user@host:path`, buckets and container images.

use std::net::IpAddr;

use crate::request::{Direction, Peer, is_localhost};

const BUCKET_SCHEMES: [&str; 9] = ["s3", "s3a", "gs", "gcs", "az", "abfs", "b2", "oss", "r2"];

/// The peer of a URL with a scheme.
pub fn of_url(text: &str, direction: Direction) -> Option<Peer> {
    let (scheme, rest) = text.split_once("://")?;
    // `git+https`, and `name @ https` in a requirement.
    let scheme = scheme
        .rsplit(|letter: char| !letter.is_ascii_alphanumeric())
        .next()?
        .to_ascii_lowercase();
    let authority = rest.split(['/', '?', '#']).next()?;
    if BUCKET_SCHEMES.contains(&&*scheme) {
        let bucket = of_authority(authority, None, direction)?;
        return Some(Peer {
            host: Some(format!("{scheme}://{}", bucket.host?)),
            ..bucket
        });
    }
    let port = match &*scheme {
        "file" | "unix" | "sqlite" => return None,
        "http" | "ws" => Some(80),
        "https" | "wss" | "oci" | "docker" => Some(443),
        "ssh" | "sftp" | "scp" => Some(22),
        "git" => Some(9418),
        "rsync" => Some(873),
        _ => None,
    };
    of_authority(authority, port, direction)
}

/// The peer of a URL that may lack its scheme, as for `curl example.com`.
pub fn of_address(text: &str, direction: Direction) -> Option<Peer> {
    if text.contains("://") {
        return of_url(text, direction);
    }
    let authority = text.split(['/', '?', '#']).next()?;
    let is_host = authority.contains(['.', ':']) || authority == "localhost";
    of_authority(authority, None, direction).filter(|_| is_host)
}

/// The peer of a URL or of `user@host:path`. `None` for a local path.
pub fn of_location(text: &str, direction: Direction) -> Option<Peer> {
    if text.contains("://") {
        return of_url(text, direction);
    }
    let end = text
        .find("]:")
        .map(|at| at + 1)
        .or_else(|| text.find(':'))?;
    let (authority, path) = text.split_at(end);
    let port = if path.starts_with("::") { 873 } else { 22 };
    of_authority(authority, Some(port), direction).filter(|_| !authority.contains('/'))
}

/// The registry of a container image, if the image names one.
pub fn of_image(text: &str, direction: Direction) -> Option<Peer> {
    let (registry, _) = text
        .strip_prefix("docker://")
        .unwrap_or(text)
        .split_once('/')?;
    of_address(registry, direction).map(|peer| Peer {
        port: peer.port.or(Some(443)),
        ..peer
    })
}

/// The peer of `user@host:port`.
pub fn of_authority(text: &str, default_port: Option<u16>, direction: Direction) -> Option<Peer> {
    let text = text.rsplit('@').next()?;
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().ok())
        }
        _ => (text, default_port),
    };
    let peer = Peer {
        port,
        direction: Some(direction),
        ..Peer::default()
    };
    let address = match url::Host::parse(host) {
        Ok(url::Host::Ipv4(address)) => IpAddr::V4(address),
        Ok(url::Host::Ipv6(address)) => IpAddr::V6(address),
        Ok(url::Host::Domain(name)) => {
            let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
            return is_name.then(|| Peer {
                host: Some(name.trim_end_matches('.').into()),
                ..peer
            });
        }
        Err(_) => host.parse().ok()?,
    };
    Some(Peer {
        address: Some(address),
        ..peer
    })
}

/// Whether `peer` is this machine.
pub fn is_loopback(peer: &Peer) -> bool {
    peer.address
        .is_some_and(|address| address.is_loopback() || address.is_unspecified())
        || peer.host.as_deref().is_some_and(is_localhost)
}
