//! What passes between the editor and the agent, and what does not.

use serde_json::{Value, json};

use super::{AGENT, Editor, SESSION};
use crate::support::{World, assert_holds};

#[test]
fn the_agent_is_offered_nothing_that_acts_for_it() {
    let world = World::new();
    let offer = json!({
        "fs": {"readTextFile": true}, "terminal": true, "auth": {"terminal": true}, "future": true,
        "elicitation": {"form": {}}, "_meta": {"terminal-auth": true, "terminal_output": true},
    });
    let left = json!({"auth": {}, "elicitation": {"form": {}}, "_meta": {"terminal_output": true}});
    let servers = json!([{"type": "acp", "serverId": "ide"}, {"command": "server"}]);
    let unguarded = Editor::start(world.command(&world.program(AGENT)));
    for (mut editor, expected, count) in
        [(unguarded, &offer, 2), (Editor::of(&world, &[]), &left, 1)]
    {
        for (version, key) in [(1, "clientCapabilities"), (2, "capabilities")] {
            let params = json!({"protocolVersion": version, key: offer, "code": "out = params"});
            assert_eq!(editor.call("initialize", params)["out"][key], *expected);
        }
        let code = "out = len(params['mcpServers'])";
        let params = json!({"cwd": world.project, "mcpServers": servers, "code": code});
        assert_eq!(editor.call("session/new", params)["out"], count);
        editor.close(&world).succeeded();
    }
}

#[test]
fn no_login_has_the_editor_start_a_program() {
    let world = World::new();
    let mut editor = Editor::of(&world, &[]);
    let methods = json!([
        {"id": "a", "type": "terminal", "args": ["login"], "env": {"LD_PRELOAD": "x"}},
        {"id": "b", "_meta": {"terminal-auth": {"command": "sh", "label": "Log in"}}},
        {"id": "c", "name": "Browser", "command": "sh", "_meta": {"api-key": {}, "args": []}},
    ]);
    let code = format!(
        "reply = {}",
        json!({"protocolVersion": 1, "authMethods": methods})
    );
    let result = editor.call("initialize", json!({"protocolVersion": 1, "code": code}));
    let kept = json!([{"id": "c", "name": "Browser", "_meta": {"api-key": {}}}]);
    assert_eq!(result["authMethods"], kept);
    editor.close(&world).succeeded();
}

#[test]
fn a_method_that_acts_is_refused_however_it_is_spelled() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    for (line, id, code) in [
        (
            r#"{"id":7,"method":"fs/write_text_file"}"#,
            json!(7),
            -32601,
        ),
        (
            r#"{"id":"x","method":"terminal/create"}"#,
            json!("x"),
            -32601,
        ),
        (r#"{"id":7,"method":"mcp/message"}"#, json!(7), -32601),
        (r#"{"id":7,"method":"_vendor/fs/run"}"#, json!(7), -32601),
        (
            r#"{"id":7,"\u006dethod":"\u0066s\/read_text_file"}"#,
            json!(7),
            -32601,
        ),
        (
            r#"{"id":7,"method":"session/update","method":"fs/x"}"#,
            json!(7),
            -32601,
        ),
        (r#"{"id":7,"method":"fs/x","result":{}}"#, json!(7), -32601),
        (r#"{"id":7,"method":["fs/x"]}"#, json!(7), -32600),
        (r#"[{"id":7,"method":"fs/x"}]"#, Value::Null, -32600),
        (
            r#"{"method":"session/update"} {"id":7,"method":"fs/x"}"#,
            Value::Null,
            -32700,
        ),
        (
            "{\"method\":\"session/update\"}\r{\"id\":7,\"method\":\"fs/x\"}",
            Value::Null,
            -32700,
        ),
    ] {
        let response = editor.play(&format!("emit({}); out = receive()", json!(line)));
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&id, &json!(code)),
            "{line}"
        );
    }
    for line in [
        r#"{"method":"fs/write_text_file"}"#,
        r#"{"method":"fs/x","method":"session/update"}"#,
        r#"{"method":"session/update","Method":"fs/x"}"#,
    ] {
        editor.play(&format!("emit({})", json!(line)));
    }
    let calls: Vec<_> = editor
        .seen
        .iter()
        .filter(|it| it.contains("ethod\":"))
        .collect();
    assert_eq!(calls, [r#"{"jsonrpc":"2.0","method":"session/update"}"#; 2]);
    assert_holds(
        &editor.close(&world).stderr,
        &["kept from the editor: `terminal/create`"],
    );
}

#[test]
fn the_agents_own_messages_arrive_as_they_were() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    let params =
        r#"{"z":[1,-2.5,null,"é\n"],"toolCall":{"title":"git status"},"a":18446744073709551615}"#;
    let line =
        format!(r#"{{"id":"mine","method":"session/request_permission","params":{params}}}"#);
    editor.prompt(&format!("emit({}); out = receive()", json!(line + "\r\n")));
    let request = editor.question();
    assert_holds(editor.seen.last().unwrap(), &[params]);
    editor.send(json!({"id": request["id"], "result": {"fine": true}}));
    let response = json!({"jsonrpc": "2.0", "id": "mine", "result": {"fine": true}});
    assert_eq!(editor.result()["out"], response);

    editor.prompt("send(id=5, method='elicitation/create'); send(method='$/cancel_request', params={'requestId': 5})");
    let id = editor.next()["id"].take();
    assert_eq!(editor.next()["params"], json!({"requestId": id}));
    editor.result();
    assert_eq!(editor.play(r"out = 'cut \ud83d'"), "cut \u{fffd}");
    editor.close(&world).succeeded();
}

#[test]
fn a_malformed_or_oversized_line_gets_an_error_and_ends_nothing() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    let large = "x".repeat(33 << 20);
    for (line, id, code) in [
        ("{".into(), Value::Null, -32700),
        ("[".repeat(100_000), Value::Null, -32700),
        ("7".into(), Value::Null, -32600),
        (
            format!(r#"{{"id":99,"method":"session/prompt","params":"{large}"}}"#),
            json!(99),
            -32600,
        ),
    ] {
        editor.send(line);
        let response = editor.next();
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&id, &json!(code))
        );
    }
    let code = r"os.write(1, b'Loading\xff\x1b[2J\n'); out = receive()['error']['code']";
    assert_eq!(editor.play(code), -32700);
    // The editor must not wait for ever for a response that is too large.
    editor.prompt("out = 'x' * (33 << 20)");
    let response = editor.next();
    assert_eq!(response["id"], editor.last_id);
    assert_holds(&response["error"].to_string(), &["at most 32 MiB"]);
    assert_eq!(
        editor.play("out = 'x' * (1 << 20)").as_str().unwrap().len(),
        1 << 20
    );
    let outcome = editor.close(&world).succeeded();
    assert_holds(
        &outcome.stderr,
        &["the agent printed: Loading\u{fffd}\\u{1b}[2J"],
    );
}

#[test]
fn the_last_messages_and_the_status_outlive_the_agent() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(&format!(
        "for n in range(3000): send(method='session/update', params={{'sessionId': '{SESSION}', 'n': n}})\n\
         os.write(1, b'{{\"method\":\"session/update\",\"params\":{{\"n\":3000}}}}'); os._exit(3)"
    ));
    for number in 0..=3000 {
        assert_eq!(editor.next()["params"]["n"], number);
    }
    assert_eq!(editor.close(&world).status, 3);
}
