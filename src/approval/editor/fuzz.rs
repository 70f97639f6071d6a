//! The fuzz target for the editor's protocol.

use serde_json::Value;

use super::capabilities::is_permitted;
use super::dialog::MARK;
use super::exchange::{Event, Exchange};
use super::message::{Call, Lines, Message};

/// Plays `bytes` as the agent's output while one of guard's requests is open, and then as the
/// editor's. Another parser must find nothing in the result that the agent may not say or learn.
pub fn relay(bytes: &[u8]) {
    let mut exchange = Exchange::new(&[]);
    let own = exchange.request(Call::notification("guard", Value::Null));
    exchange.to_editor.clear();
    let (mut cutter, mut lines) = (Lines::default(), Vec::new());
    for piece in bytes.chunks(7).chain([&b"\n"[..]]) {
        lines.extend(cutter.completed_by(piece));
    }
    for line in &lines {
        exchange.agent_sent(line);
    }
    let mut events = exchange.events.iter();
    assert!(events.all(|event| matches!(event, Event::Refused(_) | Event::Printed(_))));
    for message in messages_in(&exchange.to_editor) {
        if let Some(method) = message.get("method") {
            assert!(is_permitted(method.as_str().expect("a text"), &[]));
            assert!(message["id"] != own);
            assert!(method != "$/cancel_request" || message["params"]["requestId"] != own);
        }
        let title = message["params"]["toolCall"]["title"].as_str();
        let is_request = message["method"] == "session/request_permission";
        assert!(!is_request || !title.is_some_and(|title| title.starts_with(MARK)));
        let mut logins = message["result"]["authMethods"]
            .as_array()
            .into_iter()
            .flatten();
        assert!(logins.all(|it| it["type"] != "terminal" && it["args"].is_null()));
    }

    for line in &lines {
        exchange.editor_sent(Message::parse(line));
    }
    for message in messages_in(&exchange.to_agent) {
        let offer = &message["params"]["clientCapabilities"];
        let is_limited = offer["fs"].is_null() && offer["terminal"].is_null();
        assert!(message["method"] != "initialize" || is_limited);
    }
}

fn messages_in(output: &[u8]) -> impl Iterator<Item = Value> {
    let text = str::from_utf8(output).expect("UTF-8");
    assert!(!text.contains('\r'));
    let lines = text.lines();
    lines.map(|line| serde_json::from_str(line).expect("one message a line"))
}
