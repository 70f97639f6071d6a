//! JSON-RPC 2.0, one message a line. A message is written anew from what was parsed, so that its
//! receiver cannot read anything else in it than guard did.

use serde::Serialize;
use serde_json::json;

use super::json::Json;

/// The longest line. The protocol's own SDK has the same limit.
pub const LARGEST: usize = 32 << 20;
/// So much of a longer line is read, to find its id.
const HEAD: usize = 4096;
const LONGEST_ID: usize = 1024;

/// The codes of JSON-RPC's errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    Internal = -32603,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Call(Call),
    Response(Response),
}

/// A request, or without an id a notification.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Json>,
    pub method: String,
    #[serde(skip_serializing_if = "is_null")]
    pub params: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Response {
    pub id: Json,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Result(Json),
    Error(Json),
}

/// A line that is no message.
#[derive(Debug, PartialEq)]
pub struct Unreadable {
    pub code: Code,
    pub why: String,
    /// Its id, if it began as a request, and otherwise null.
    pub request: Json,
    /// Its id, if it began as a response.
    pub response: Option<Json>,
}

fn is_null(value: &Json) -> bool {
    *value == Json::Null
}

fn is_id(value: &Json) -> bool {
    match value {
        Json::Number(_) | Json::Null => true,
        Json::Text(text) => text.len() <= LONGEST_ID,
        _ => false,
    }
}

impl Message {
    pub fn parse(line: &[u8]) -> Result<Self, Unreadable> {
        let is_oversized = line.len() > LARGEST;
        let line = if is_oversized { &line[..HEAD] } else { line };
        let (value, parsed) = Json::parse(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line));
        let mut fields = match value {
            Json::Object(fields) => fields,
            _ => Box::default(),
        };
        let [id, method, params, result, error] =
            ["id", "method", "params", "result", "error"].map(|key| fields.swap_remove(key));
        let error = error.filter(|error| !is_null(error));
        let outcome = error.map(Outcome::Error).or(result.map(Outcome::Result));
        let (is_call, is_response) = (method.is_some(), method.is_none() && outcome.is_some());
        let (code, why) = match (parsed, &id, method, outcome) {
            _ if is_oversized => {
                let limit = LARGEST >> 20;
                let why = format!("a message has at most {limit} MiB");
                (Code::InvalidRequest, why)
            }
            (Err(error), ..) => (
                Code::Parse,
                format!("not JSON that guard can read: {error}"),
            ),
            (_, Some(id), ..) if !is_id(id) => {
                let why = format!("an id is a number, or a text of at most {LONGEST_ID} bytes");
                (Code::InvalidRequest, why)
            }
            (_, _, Some(Json::Text(method)), _) => {
                let params = params.unwrap_or_default();
                return Ok(Self::Call(Call { id, method, params }));
            }
            (_, Some(id), None, Some(outcome)) => {
                let id = id.clone();
                return Ok(Self::Response(Response { id, outcome }));
            }
            _ => {
                let why = "a line is one request, notification or response, and never a batch";
                (Code::InvalidRequest, why.into())
            }
        };
        let id = id.filter(is_id);
        Err(Unreadable {
            code,
            why,
            request: id.clone().filter(|_| is_call).unwrap_or_default(),
            response: id.filter(|_| is_response),
        })
    }
}

impl Call {
    pub fn notification(method: &str, params: serde_json::Value) -> Self {
        Self {
            id: None,
            method: method.into(),
            params: params.into(),
        }
    }
}

impl Response {
    pub fn error(id: Json, code: Code, why: &str) -> Self {
        let error = json!({"code": code as i32, "message": format!("guard: {why}")});
        let outcome = Outcome::Error(error.into());
        Self { id, outcome }
    }
}

/// Appends a call or a response, as one line.
pub fn write(message: &impl Serialize, out: &mut Vec<u8>) {
    #[derive(Serialize)]
    struct Envelope<M> {
        jsonrpc: &'static str,
        #[serde(flatten)]
        message: M,
    }

    let jsonrpc = "2.0";
    serde_json::to_writer(&mut *out, &Envelope { jsonrpc, message })
        .expect("every key is a text, and memory takes every write");
    out.push(b'\n');
}

/// Cuts a stream into lines. Of one that is too long it keeps just enough for that to show.
#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` completes, without the blank ones.
    pub fn completed_by(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            self.keep(&bytes[start..end]);
            lines.push(std::mem::take(&mut self.unfinished));
            start = end + 1;
        }
        self.keep(&bytes[start..]);
        lines.retain(|line| !line.trim_ascii().is_empty());
        lines
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    fn keep(&mut self, piece: &[u8]) {
        let room = LARGEST + 1 - self.unfinished.len();
        self.unfinished
            .extend_from_slice(&piece[..piece.len().min(room)]);
    }
}
