//! The two wire formats: Chat Completions and Anthropic's Messages.

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use url::Url;

use super::settings::Api;

/// Room for a reasoning model's thoughts, which count towards the limit.
const MOST_TOKENS: u32 = 8192;
/// For a server that has no room for so many.
const FEWER_TOKENS: u32 = 1024;

/// What a model said.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub text: String,
    /// It ran into a token limit.
    pub is_cut: bool,
}

/// The parameters that a server has turned down. Local servers need the ones that hosted reasoning
/// models refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Refused {
    max_tokens: bool,
    many_tokens: bool,
    temperature: bool,
}

impl Refused {
    /// With what the message of a "bad request" complains about.
    pub fn and(self, message: &str) -> Self {
        const TOO_MANY: [&str; 6] = ["8192", "too large", "maximum", "context", "exceed", "range"];
        Self {
            max_tokens: self.max_tokens || message.contains("max_completion_tokens"),
            many_tokens: self.many_tokens
                || message.contains("token")
                    && TOO_MANY.iter().any(|words| message.contains(words)),
            temperature: self.temperature || message.contains("temperature"),
        }
    }
}

impl Api {
    /// Takes a base with or without `/v1`, or the whole endpoint.
    pub(super) fn endpoint(self, base: &Url) -> Url {
        let path = base.path().trim_end_matches('/');
        let (tail, has_version) = match self {
            Self::OpenAi => ("/chat/completions", !path.is_empty()),
            Self::Anthropic => ("/messages", path.ends_with("/v1")),
        };
        let mut url = base.clone();
        match (path.ends_with(tail), has_version) {
            (true, _) => url.set_path(path),
            (false, true) => url.set_path(&format!("{path}{tail}")),
            (false, false) => url.set_path(&format!("{path}/v1{tail}")),
        }
        url
    }

    pub(super) fn headers(self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("content-type", "application/json".to_owned())];
        match self {
            Self::OpenAi => {
                headers.extend(key.map(|key| ("authorization", format!("Bearer {key}"))))
            }
            Self::Anthropic => {
                headers.push(("anthropic-version", "2023-06-01".to_owned()));
                headers.extend(key.map(|key| ("x-api-key", key.to_owned())));
            }
        }
        headers
    }

    pub(super) fn body(self, model: &str, system: &str, user: &str, refused: Refused) -> Value {
        let user = json!({"role": "user", "content": user});
        let mut body = match self {
            Self::OpenAi => {
                json!({"model": model, "messages": [{"role": "system", "content": system}, user]})
            }
            Self::Anthropic => json!({"model": model, "system": system, "messages": [user]}),
        };
        let limit = if self == Self::OpenAi && refused.max_tokens {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        body[limit] = match refused.many_tokens {
            true => FEWER_TOKENS.into(),
            false => MOST_TOKENS.into(),
        };
        if !refused.temperature {
            body["temperature"] = 0.into();
        }
        body
    }

    pub(super) fn reply(self, body: &str) -> anyhow::Result<Reply> {
        let body: Value = serde_json::from_str(body)
            .ok()
            .context("its reply is not JSON")?;
        // Gateways report a provider's error with status 200.
        ensure!(
            body["error"].is_null(),
            "{}",
            error_message(&body.to_string())
        );
        let (content, stop, refusal) = match self {
            Self::OpenAi => {
                let choice = &body["choices"][0];
                (
                    &choice["message"]["content"],
                    &choice["finish_reason"],
                    choice["message"]["refusal"].as_str(),
                )
            }
            Self::Anthropic => (&body["content"], &body["stop_reason"], None),
        };
        let stop = stop.as_str().unwrap_or_default();
        if matches!(stop, "refusal" | "content_filter")
            || refusal.is_some_and(|text| !text.is_empty())
        {
            bail!("it refused to answer");
        }
        let text: String = match content {
            Value::Array(blocks) => blocks
                .iter()
                .filter(|block| block["type"] == "text")
                .filter_map(|block| block["text"].as_str())
                .collect(),
            other => other.as_str().unwrap_or_default().to_owned(),
        };
        let is_cut = matches!(
            stop,
            "length" | "max_tokens" | "model_context_window_exceeded"
        );
        ensure!(
            !text.trim().is_empty(),
            "its reply {}",
            if is_cut {
                "was cut off before any text"
            } else {
                "is empty"
            }
        );
        Ok(Reply { text, is_cut })
    }
}

/// The message in an error's body, or else the body.
pub fn error_message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let message = [&json["error"]["message"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    message
        .unwrap_or(body)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether the same request may succeed later. Both APIs also use 429 for money that has run out,
/// which will not.
pub fn is_transient(status: u16, body: &str) -> bool {
    let is_spent = || {
        ["insufficient_quota", "spend_limit", "credit_balance"]
            .iter()
            .any(|code| body.contains(code))
    };
    matches!(status, 408 | 409 | 429 | 500 | 502..) && !is_spent()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_is_taken_as_people_write_it() {
        for (api, base, endpoint) in [
            (Api::OpenAi, "http://h:1", "http://h:1/v1/chat/completions"),
            (Api::OpenAi, "http://h/v1/", "http://h/v1/chat/completions"),
            (
                Api::OpenAi,
                "http://h/openai?api-version=2",
                "http://h/openai/chat/completions?api-version=2",
            ),
            (
                Api::OpenAi,
                "http://h/v1/chat/completions",
                "http://h/v1/chat/completions",
            ),
            (Api::Anthropic, "https://h", "https://h/v1/messages"),
            (Api::Anthropic, "https://h/v1", "https://h/v1/messages"),
            (
                Api::Anthropic,
                "https://h/anthropic/",
                "https://h/anthropic/v1/messages",
            ),
        ] {
            assert_eq!(api.endpoint(&base.parse().unwrap()).as_str(), endpoint);
        }
    }
}
