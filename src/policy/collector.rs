//! The places that `[records] export` can name.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

/// The variable with the headers for OTLP collectors. The agent does not inherit it.
pub const HEADERS_VARIABLE: &str = "GUARD_EXPORT_HEADERS";

const FORMS: &str = "write \"https://HOST:4318\" for OTLP over HTTP, or \"syslog://HOST\", \
    \"syslog+tcp://HOST\", \"syslog+tls://HOST\" or \"syslog:/dev/log\"";

/// A receiver of audit records.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Collector {
    text: String,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// The whole URL that logs are posted to.
    Otlp(Url),
    SyslogUdp(String, u16),
    SyslogTcp(String, u16),
    SyslogTls(String, u16),
    SyslogUnix(PathBuf),
}

impl TryFrom<String> for Collector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_owned();
        match address_of(&text) {
            Some(address) => Ok(Self { text, address }),
            None => Err(format!("`{text}` is no collector; {FORMS}")),
        }
    }
}

fn address_of(text: &str) -> Option<Address> {
    let mut url = Url::parse(text).ok()?;
    let host = url.host_str().filter(|host| !host.is_empty());
    let Some(host) = host.map(|host| host.trim_matches(['[', ']']).to_owned()) else {
        let is_socket = url.scheme() == "syslog" && url.path().starts_with('/');
        return is_socket.then(|| Address::SyslogUnix(url.path().into()));
    };
    Some(match url.scheme() {
        "http" | "https" => {
            let base = url.path().trim_end_matches('/');
            url.set_path(&format!("{}/v1/logs", base.trim_end_matches("/v1/logs")));
            Address::Otlp(url)
        }
        "syslog" | "syslog+udp" => Address::SyslogUdp(host, url.port().unwrap_or(514)),
        "syslog+tcp" => Address::SyslogTcp(host, url.port().unwrap_or(514)),
        "syslog+tls" => Address::SyslogTls(host, url.port().unwrap_or(6514)),
        _ => return None,
    })
}

impl From<Collector> for String {
    fn from(collector: Collector) -> Self {
        collector.to_string()
    }
}

impl Display for Collector {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        crate::secrets::mask(&self.text).fmt(out)
    }
}

/// Reads a list of collectors, or a single one.
pub fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Collector>, D::Error> {
    let value = match toml::Value::deserialize(from)? {
        one @ toml::Value::String(_) => vec![one].into(),
        other => other,
    };
    Vec::deserialize(value).map_err(|error| serde::de::Error::custom(error.message()))
}
