//! The `[model]` table of a policy.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// The model that the adversary inspector and smart mode ask.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The protocol that the server speaks.
    #[serde(default)]
    pub api: Api,
    /// Where the server is, such as `http://127.0.0.1:8080/v1`. It has no default: commands are sent there.
    pub base_url: BaseUrl,
    /// The model's name on that server.
    pub name: String,
    /// The environment variable that holds the key. The agent does not inherit it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// Seconds for one answer, retries included.
    #[serde(default = "default_timeout")]
    pub timeout: Seconds,
    /// What becomes of a request that the adversary inspector could not get reviewed.
    #[serde(default)]
    pub on_failure: OnFailure,
}

fn default_timeout() -> Seconds {
    Seconds(20.0)
}

/// The protocol that a model server speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// Chat Completions, as served by OpenAI, Ollama, llama.cpp and others.
    #[default]
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

/// What becomes of a request when the hook or model that should judge it fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// The other inspectors decide.
    #[default]
    Allow,
    /// It becomes a question.
    Ask,
    /// It is denied.
    Block,
}

/// An `http` or `https` URL.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct BaseUrl(pub(super) Url);

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err(format!(
                "`{text}` is no http or https URL; write it like \"http://127.0.0.1:8080/v1\""
            )),
        }
    }
}

impl From<BaseUrl> for String {
    fn from(url: BaseUrl) -> Self {
        url.0.into()
    }
}

/// A time limit in seconds: more than 0, and at most a day.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        if seconds > 0.0 && seconds <= 86_400.0 {
            return Ok(Self(seconds));
        }
        Err(format!(
            "a timeout of {seconds} is out of range; give seconds, more than 0 and at most 86400"
        ))
    }
}
