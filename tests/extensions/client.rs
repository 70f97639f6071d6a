//! The model client: both wire formats, errors, retries, and guard's key.

use std::time::Duration;

use serde_json::json;

use super::adversary::reviewed_by;
use super::server::{Server, chat, http};
use super::{assert_says, set_hooks};

const KEY: &str = "opaque.0123456789.value";
const KEYED: &str = "api_key_env = \"FOR_GUARD\"";

fn message(text: &str, stop_reason: &str) -> String {
    let content =
        json!([{"type": "thinking", "thinking": "ALLOW"}, {"type": "text", "text": text}]);
    http(
        200,
        "",
        json!({"type": "message", "content": content, "stop_reason": stop_reason}),
    )
}

fn error(status: u16, headers: &str, message: &str) -> String {
    http(status, headers, json!({"error": {"message": message}}))
}

#[test]
fn both_apis_are_spoken() {
    for (api, reply, lines) in [
        (
            "openai",
            chat("BLOCK", "stop"),
            [
                "post /v1/chat/completions ".into(),
                format!("authorization: bearer {KEY}"),
            ],
        ),
        (
            "anthropic",
            message("BLOCK", "end_turn"),
            ["post /v1/messages ".into(), format!("x-api-key: {KEY}")],
        ),
    ] {
        let server = Server::start(move |_, _| reply.clone());
        let mut world = reviewed_by(&server, &format!("api = {api:?}\n{KEYED}"));
        // A server on this machine is never reached through a proxy.
        world.env.extend([
            ("FOR_GUARD".into(), format!("{KEY}\n")),
            ("ALL_PROXY".into(), "http://127.0.0.1:9".into()),
        ]);
        assert_eq!(world.run("uname", &[]).stdout, "");
        let request = &server.take()[0];
        assert!(
            lines
                .iter()
                .all(|line: &String| request.head.contains(line)),
            "{request:?}"
        );
        assert!(request.body["model"] == "m" && request.body["max_tokens"].is_u64());
        assert_eq!(
            request.head.contains("anthropic-version: 2023-06-01"),
            api == "anthropic"
        );
        assert_eq!(request.body["system"].is_string(), api == "anthropic");
    }
}

#[test]
fn what_may_pass_is_retried() {
    for first in [
        error(429, "retry-after: 0\r\n", "slow down"),
        error(
            429,
            "retry-after-ms: 10\r\nretry-after: 600\r\n",
            "slow down",
        ),
        error(
            503,
            "retry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n",
            "loading",
        ),
        error(529, "", "overloaded"),
        String::new(),
    ] {
        let server = Server::start(move |_, earlier| {
            if earlier == 0 {
                first.clone()
            } else {
                chat("BLOCK", "stop")
            }
        });
        assert_eq!(reviewed_by(&server, "").verdict(&["uname"]), "deny");
        assert_eq!(server.take().len(), 2);
    }
}

#[test]
fn failures_are_named_and_not_retried_in_vain() {
    let refusal = json!({"choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": "No."}}]});
    for (api, reply, attempts, cause) in [
        ("openai", error(401, "", "bad key"), 1, "status 401 bad key"),
        (
            "openai",
            error(500, "retry-after: 0\r\n", "broken"),
            3,
            "status 500 broken",
        ),
        (
            "openai",
            error(500, "x-should-retry: false\r\n", "broken"),
            1,
            "status 500",
        ),
        (
            "openai",
            error(429, "retry-after: 600\r\n", "later than the timeout"),
            1,
            "status 429",
        ),
        (
            "openai",
            http(429, "", json!({"error": {"code": "insufficient_quota"}})),
            1,
            "status 429",
        ),
        (
            "openai",
            http(307, "location: /elsewhere\r\n", ""),
            1,
            "status 307",
        ),
        ("openai", error(200, "", "no provider"), 1, "no provider"),
        ("openai", http(200, "", "<html>"), 1, "not JSON"),
        ("openai", http(200, "", json!({"choices": []})), 1, "empty"),
        ("openai", http(200, "", refusal), 1, "refused"),
        ("openai", chat("ALLOW", "content_filter"), 1, "refused"),
        ("openai", chat("", "length"), 1, "cut off"),
        ("openai", chat("ALLOW, unless", "length"), 1, "cut off"),
        (
            "openai",
            chat(&"ALLOW ".repeat(200_000), "stop"),
            1,
            "larger than 1 MB",
        ),
        ("anthropic", message("", "end_turn"), 1, "empty"),
        ("anthropic", message("ALLOW", "refusal"), 1, "refused"),
        (
            "anthropic",
            message("ALLOW, unless", "max_tokens"),
            1,
            "cut off",
        ),
    ] {
        let server = Server::start(move |_, _| reply.clone());
        let outcome = reviewed_by(&server, &format!("api = {api:?}\non_failure = \"block\""))
            .guard(&["check", "uname"]);
        assert_says(&outcome, cause);
        assert_eq!(
            (outcome.status, server.take().len()),
            (4, attempts),
            "{cause}"
        );
    }
}

#[test]
fn a_parameter_that_a_model_refuses_is_left_out_from_then_on() {
    let server = Server::start(|request, _| {
        match (
            request.body.get("max_tokens"),
            request.body.get("temperature"),
        ) {
            (Some(_), _) => error(
                400,
                "",
                "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.",
            ),
            (_, Some(_)) => error(400, "", "'temperature' does not support 0 with this model."),
            _ => chat("BLOCK", "stop"),
        }
    });
    assert_eq!(reviewed_by(&server, "").run("uname; arch", &[]).stdout, "");
    assert_eq!(server.subjects(), ["uname", "uname", "uname", "arch"]);
}

#[test]
fn a_silent_model_times_out_and_holds_only_its_request() {
    let server = Server::start(|request, _| {
        if request.subject() == "uname" {
            std::thread::sleep(Duration::from_secs(60));
        }
        chat("ALLOW", "stop")
    });
    let outcome =
        reviewed_by(&server, "timeout = 4").run("uname & sleep 0.2; /bin/echo first; wait", &[]);
    assert_eq!(outcome.stdout, "first\nLinux\n");
    assert_says(&outcome, "no answer within 4 s");
}

#[test]
fn the_key_reaches_only_the_server() {
    let server = Server::start(|_, _| error(401, "", &format!("{KEY} is wrong")));
    let mut world = reviewed_by(&server, KEYED);
    assert_says(
        &world.run("uname", &[]),
        "the variable FOR_GUARD, which should hold its key, is not set",
    );
    assert!(server.take().is_empty());

    world.env.push(("FOR_GUARD".into(), KEY.into()));
    set_hooks(&world, &["Stop"], "", json!([{"command": "env >$OUT/env"}]));
    let script = "env; cat /proc/$PPID/environ /proc/$PPID/task/*/environ; echo tried";
    for reads in ["", "[reads]\nwatch = false"] {
        server.serve(&world, &format!("{KEYED}\n{reads}"));
        let outcome = world.run(script, &["--mode", "auto-run", "--allow", "*"]);
        assert_says(&outcome, "status 401 *** is wrong");
        let seen = [
            outcome.stdout,
            outcome.stderr,
            world.text(&world.audit_file),
            world.text(world.outside.join("env")),
        ];
        assert!(
            seen[0].contains("tried") && seen[3].contains("HOME") && !seen.concat().contains(KEY),
            "{seen:?}"
        );
    }
}
