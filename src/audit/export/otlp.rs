//! Sends events as OpenTelemetry logs, in OTLP's JSON encoding over HTTP.

use anyhow::bail;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::ocsf::{Event, HOST, Severity};
use super::transport::{TIMEOUT, Transport};
use crate::policy::collector::HEADERS_VARIABLE;
use crate::wire::client::Client;

const LARGEST_EVENT: usize = 64 << 10;
const LARGEST_REPLY: usize = 1 << 20;

pub struct Otlp {
    client: Client,
    headers: Vec<(String, String)>,
}

impl Otlp {
    pub fn new(url: &Url) -> Self {
        // As in OpenTelemetry's own variable: `NAME=VALUE` with commas between, percent-encoded.
        let list = std::env::var(HEADERS_VARIABLE).unwrap_or_default();
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        let mut headers = vec![("content-type".into(), "application/json".into())];
        headers.extend(pairs.map(|(name, value)| (decode(name), decode(value))));
        Self {
            client: Client::new(url.clone()),
            headers,
        }
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into()
}

impl Transport for Otlp {
    fn send(&mut self, events: &[Event]) -> anyhow::Result<u64> {
        let resource = [
            attribute("service.name", "guard"),
            attribute("service.version", env!("CARGO_PKG_VERSION")),
            attribute("host.name", &HOST),
        ];
        let records: Vec<_> = events.iter().map(log_record).collect();
        let body = json!({"resourceLogs": [{
            "resource": {"attributes": resource},
            "scopeLogs": [{"scope": {"name": "guard"}, "logRecords": records}],
        }]});
        let reply = self
            .client
            .post(&self.headers, body.to_string(), TIMEOUT, LARGEST_REPLY)?;
        match reply.status().as_u16() {
            200..300 => Ok(rejected_in(reply.body())),
            // These records would never be taken, and would hold back all later ones.
            400 | 413 => Ok(events.len() as u64),
            status => bail!("status {status}"),
        }
    }
}

fn rejected_in(reply: &[u8]) -> u64 {
    let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
    let count = &reply["partialSuccess"]["rejectedLogRecords"];
    // OTLP's JSON may write a 64-bit number as text.
    let from_text = || count.as_str()?.parse().ok();
    count.as_u64().or_else(from_text).unwrap_or(0)
}

fn log_record(event: &Event) -> Value {
    let (number, name) = match event.severity {
        Severity::Informational => (9, "INFO"),
        Severity::Low => (10, "INFO"),
        Severity::Medium => (13, "WARN"),
        Severity::High => (17, "ERROR"),
    };
    let fields = [
        ("log.record.uid", "/metadata/uid"),
        ("guard.run", "/metadata/correlation_uid"),
        ("guard.tool", "/unmapped/tool"),
        ("guard.action", "/action"),
    ];
    let attributes = fields.map(|(key, pointer)| {
        let value = event.json.pointer(pointer).and_then(Value::as_str);
        attribute(key, value.unwrap_or_default())
    });
    json!({
        "timeUnixNano": event.time.as_nanosecond().to_string(),
        "severityNumber": number,
        "severityText": name,
        "body": {"stringValue": event.within(LARGEST_EVENT)},
        "attributes": attributes,
    })
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}
