//! Finds out before a run whether the model can be asked at all, without spending a request.

use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::{OnFailure, Settings};
use crate::sys::nss::first_that_works;
use crate::wire::client::proxy::{Proxy, host_of};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Fails if the model's key is missing, or its server or proxy takes no connection.
pub fn probe(settings: &Settings) -> anyhow::Result<()> {
    if let Some(name) = &settings.api_key_env {
        let is_set = std::env::var(name).is_ok_and(|key| !key.trim().is_empty());
        ensure!(
            is_set,
            "the variable {name}, which should hold its key, is not set"
        );
    }
    let url = &settings.base_url.0;
    let (host, port) = match Proxy::for_url(url, |name| std::env::var(name).ok())? {
        Some(proxy) => (proxy.host.clone(), proxy.port_or_default()),
        None => (
            host_of(url),
            url.port_or_known_default().unwrap_or_default(),
        ),
    };
    first_that_works(&host, port, |address| {
        TcpStream::connect_timeout(&address, TIMEOUT)
    })
    .map(drop)
    .with_context(|| format!("{host}:{port}"))
}

impl OnFailure {
    /// What becomes of a request that could not be reviewed.
    pub fn outcome(self) -> &'static str {
        match self {
            Self::Allow => "let through unreviewed",
            Self::Ask => "asked about",
            Self::Block => "denied",
        }
    }
}
