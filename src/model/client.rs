//! Puts one question to the configured model, within its time limit.

use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use hyper::HeaderMap;
use parking_lot::Mutex;
use url::Url;

use super::Settings;
use super::api::{self, Refused, Reply};
use crate::secrets;
use crate::text::clip;
use crate::wire::client::{self, Error};

/// As in both vendors' own clients.
const RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LARGEST_REPLY: usize = 1 << 20;

pub struct Client {
    settings: Settings,
    endpoint: Url,
    key: Option<String>,
    http: client::Client,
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
        let endpoint = settings.api.endpoint(&settings.base_url.0);
        Self {
            http: client::Client::new(endpoint.clone()),
            endpoint,
            key: key
                .map(|key| key.trim().to_owned())
                .filter(|key| !key.is_empty()),
            settings: settings.clone(),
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
        let body = api.body(&self.settings.name, system, user, refused);
        let headers = api.headers(self.key.as_deref());
        let left = deadline.saturating_duration_since(Instant::now());
        let sent = self
            .http
            .post(&headers, body.to_string(), left, LARGEST_REPLY);
        let response = sent.map_err(|error| self.broken(error))?;
        // Some servers quote a key that they reject.
        let body = self.without_key(&String::from_utf8_lossy(response.body()));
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

    fn broken(&self, error: Error) -> AttemptError {
        let server = self.endpoint.origin().ascii_serialization();
        AttemptError::Final(match error {
            Error::Timeout => anyhow!("no answer within {} s", self.settings.timeout.0),
            Error::ReplyTooLarge => anyhow!("its reply is larger than 1 MB"),
            Error::Lasting(error) if error.raw_os_error() == Some(libc::ECONNREFUSED) => {
                anyhow!("{server} refuses connections")
            }
            Error::Lasting(error) => anyhow!("{server}: {error}"),
            Error::Transient(error) => {
                return AttemptError::Transient(anyhow!("{server}: {error}"), None);
            }
        })
    }

    /// Local servers take placeholders such as `x` or `ollama` as keys, and those are no secrets.
    fn without_key(&self, text: &str) -> String {
        self.key
            .as_ref()
            .filter(|key| key.len() >= 8)
            .map_or_else(|| text.into(), |key| text.replace(key, secrets::MASK))
    }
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
