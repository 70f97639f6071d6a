//! Puts one question to the configured model, within its time limit.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use ureq::http::HeaderMap;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use url::{Host, Url};

use super::Settings;
use super::api::{self, Refused, Reply};
use crate::debug::OrLog;
use crate::secrets;
use crate::text::clip;

/// As in both vendors' own clients.
const RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LARGEST_REPLY: u64 = 1 << 20;
const SYSTEM_CERTIFICATES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

pub struct Client {
    settings: Settings,
    endpoint: Url,
    key: Option<String>,
    /// Made by the first question, since many runs ask none.
    agent: OnceLock<ureq::Agent>,
    refused: Mutex<Refused>,
}

/// Why an attempt gave no reply.
enum AttemptError {
    Final(anyhow::Error),
    /// With the pause that the server asked for.
    Transient(anyhow::Error, Option<Duration>),
    /// The server turned down a parameter, which is left out from now on.
    Adapted,
}

impl Client {
    pub fn new(settings: &Settings) -> Self {
        let key = settings
            .api_key_env
            .as_ref()
            .and_then(|name| std::env::var(name).ok());
        Self {
            endpoint: settings.api.endpoint(&settings.base_url.0),
            key: key
                .map(|key| key.trim().to_owned())
                .filter(|key| !key.is_empty()),
            settings: settings.clone(),
            agent: OnceLock::new(),
            refused: Mutex::default(),
        }
    }

    /// Tells this model from any other.
    pub fn identity(&self) -> String {
        format!("{} at {}", self.settings.name, self.endpoint)
    }

    /// The error completes "the model failed: ".
    pub fn ask(&self, system: &str, user: &str) -> anyhow::Result<Reply> {
        if let Some(name) = &self.settings.api_key_env {
            ensure!(
                self.key.is_some(),
                "the variable {name}, which should hold its key, is not set"
            );
        }
        let (system, user) = (self.without_key(system), self.without_key(user));
        let (deadline, mut retries) = (Instant::now() + self.settings.timeout.duration(), 0);
        loop {
            let (error, pause) = match self.attempt(&system, &user, deadline) {
                Ok(reply) => return Ok(reply),
                Err(AttemptError::Adapted) => continue,
                Err(AttemptError::Final(error)) => return Err(error),
                Err(AttemptError::Transient(error, pause)) => {
                    (error, pause.unwrap_or_else(|| backoff(retries)))
                }
            };
            if retries == RETRIES || pause >= deadline.saturating_duration_since(Instant::now()) {
                return Err(error);
            }
            std::thread::sleep(pause);
            retries += 1;
        }
    }

    fn attempt(&self, system: &str, user: &str, deadline: Instant) -> Result<Reply, AttemptError> {
        let api = self.settings.api;
        let refused = *self.refused.lock();
        let mut request = self
            .agent
            .get_or_init(|| agent(&self.endpoint))
            .post(self.endpoint.as_str());
        for (name, value) in api.headers(self.key.as_deref()) {
            request = request.header(name, value);
        }
        let request = request
            .config()
            .timeout_global(Some(deadline.saturating_duration_since(Instant::now())))
            .build();
        let sent = request.send(
            api.body(&self.settings.name, system, user, refused)
                .to_string(),
        );
        let mut response = sent.map_err(|error| self.broken(error))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(LARGEST_REPLY)
            .read_to_vec();
        // Some servers quote a key that they reject.
        let body = self.without_key(&String::from_utf8_lossy(
            &body.map_err(|error| self.broken(error))?,
        ));
        if response.status().is_success() {
            return api.reply(&body).map_err(AttemptError::Final);
        }

        let (status, message) = (response.status().as_u16(), api::error_message(&body));
        if status == 400 && refused.and(&message) != refused {
            let mut known = self.refused.lock();
            *known = known.and(&message);
            return Err(AttemptError::Adapted);
        }
        let error = anyhow!("status {status} {}", clip(&secrets::mask(&message), 200));
        let should_retry =
            header(response.headers(), "x-should-retry").and_then(|value| value.parse().ok());
        Err(
            match should_retry.unwrap_or_else(|| api::is_transient(status, &body)) {
                true => AttemptError::Transient(error, requested_pause(response.headers())),
                false => AttemptError::Final(error),
            },
        )
    }

    fn broken(&self, error: ureq::Error) -> AttemptError {
        let server = self.endpoint.origin().ascii_serialization();
        match error {
            ureq::Error::Timeout(_) => {
                AttemptError::Final(anyhow!("no answer within {} s", self.settings.timeout.0))
            }
            ureq::Error::BodyExceedsLimit(_) => {
                AttemptError::Final(anyhow!("its reply is larger than 1 MB"))
            }
            // Nothing listens there, and each command would wait for the retries.
            ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => {
                AttemptError::Final(anyhow!("{server} refuses connections"))
            }
            ureq::Error::Io(error) => AttemptError::Transient(anyhow!("{server}: {error}"), None),
            error => AttemptError::Final(anyhow!("{server}: {error}")),
        }
    }

    /// Local servers take placeholders such as `x` or `ollama` as keys, and those are no secrets.
    fn without_key(&self, text: &str) -> String {
        self.key
            .as_ref()
            .filter(|key| key.len() >= 8)
            .map_or_else(|| text.into(), |key| text.replace(key, secrets::MASK))
    }
}

fn agent(endpoint: &Url) -> ureq::Agent {
    crate::sys::nss::use_only_built_in_sources();
    // A redirect would take the key and the commands to a server that the user did not name.
    let mut config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("guard/", env!("CARGO_PKG_VERSION")));
    let is_local = match endpoint.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    if is_local {
        config = config.proxy(None);
    }
    if endpoint.scheme() == "https"
        && let Some(roots) = system_roots()
    {
        config = config.tls_config(TlsConfig::builder().root_certs(roots).build());
    }
    config.build().new_agent()
}

/// The authorities that this machine trusts, a company's own among them. Without any, the built-in
/// ones serve.
fn system_roots() -> Option<RootCerts> {
    let mut files = std::env::var_os("SSL_CERT_FILE")
        .into_iter()
        .chain(SYSTEM_CERTIFICATES.map(Into::into));
    let bundle = files.find_map(|file| std::fs::read(file).or_log())?;
    let roots: Vec<_> = parse_pem(&bundle)
        .filter_map(|item| match item.or_log()? {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        })
        .collect();
    (!roots.is_empty()).then(|| RootCerts::new_with_certs(&roots))
}

/// Doubles each time, less up to a quarter, so that waiting requests do not come back together.
fn backoff(retries: u32) -> Duration {
    let jitter = f64::from(jiff::Timestamp::now().subsec_microsecond() % 250) / 1000.0;
    (FIRST_PAUSE * (1 << retries)).mul_f64(1.0 - jitter)
}

fn requested_pause(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header(headers, "retry-after")?).ok()?;
        Some(
            date.timestamp()
                .duration_since(jiff::Timestamp::now())
                .as_secs_f64(),
        )
    };
    let seconds = number("retry-after-ms")
        .map(|ms| ms / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)?;
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
