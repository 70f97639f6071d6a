//! Guard's questions in the editor's dialog.

use serde_json::{Value, json};

use super::{Editor, REMOVAL, SESSION};
use crate::support::{World, assert_holds};

fn is_kept(world: &World) -> bool {
    world.text("src/a.txt") == "a\n"
}

#[test]
fn the_dialog_shows_the_facts_and_its_answer_counts() {
    for (kind, status) in [("reject_once", "failed"), ("allow_once", "completed")] {
        let world = World::new();
        let mut editor = Editor::in_session(&world);
        editor.prompt("out = [run('rm -rf src'), len(heard)]");
        let question = editor.question();
        let call = &question["params"]["toolCall"];
        assert_eq!(question["params"]["sessionId"], SESSION);
        assert_eq!(call["title"], "🛡 guard: `rm -rf src`");
        assert_holds(
            &call["content"].to_string(),
            &["loses  3 files", "shell(rm -rf src)"],
        );
        editor.choose(&question, kind);
        let update = editor.next()["params"]["update"].take();
        assert!(update["toolCallId"] == call["toolCallId"] && update["status"] == status);
        let out = editor.result()["out"].take();
        assert_eq!(
            (out[0] == 0, is_kept(&world)),
            (kind == "allow_once", kind != "allow_once")
        );
        // Only the editor's four requests have reached the agent.
        assert_eq!(editor.play("out = len(heard)"), 4);
        editor.close(&world).succeeded();
    }
}

#[test]
fn always_is_stored() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(REMOVAL);
    let question = editor.question();
    editor.choose(&question, "allow_always");
    assert_eq!(editor.result()["out"], 0);
    editor.close(&world).succeeded();
    assert_holds(
        &world.guard(&["policy", "show"]).stdout,
        &["shell(rm -rf src)"],
    );
}

#[test]
fn anything_but_a_button_is_a_no() {
    for response in [
        json!({"result": {"outcome": {"outcome": "cancelled", "optionId": "allow_once"}}}),
        json!({"result": {"outcome": {"outcome": "selected", "optionId": "yes"}}}),
        json!({"result": null}),
        json!({"error": {"code": -32603, "message": "no such session"}}),
    ] {
        let world = World::new();
        let mut editor = Editor::in_session(&world);
        editor.prompt(REMOVAL);
        let mut response = response;
        response["id"] = editor.question()["id"].take();
        editor.send(response);
        assert!(editor.result()["out"] != 0 && is_kept(&world));
        editor.close(&world).succeeded();
    }
}

#[test]
fn a_cancelled_prompt_is_a_no_and_a_late_yes_applies_to_nothing() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(REMOVAL);
    let question = editor.question();
    editor.send(json!({"method": "session/cancel", "params": {"sessionId": SESSION}}));
    editor.choose(&question, "allow_once");
    assert!(editor.result()["out"] != 0 && is_kept(&world));
    assert_eq!(editor.play("out = heard[-2]['method']"), "session/cancel");
    editor.close(&world).succeeded();
}

#[test]
fn a_closed_editor_is_a_no() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(&format!("{REMOVAL}; run('rm -rf data')"));
    editor.question();
    editor.close(&world).succeeded();
    assert!(is_kept(&world) && world.denied("shell").len() >= 2);
}

#[test]
fn an_answer_from_elsewhere_takes_the_dialog_away() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(REMOVAL);
    let question = editor.question();
    let pending: Value = serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).unwrap();
    world
        .guard(&["deny", pending["id"].as_str().unwrap()])
        .succeeded();
    let withdrawal = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": question["id"]}});
    assert_eq!(editor.next(), withdrawal);
    assert!(editor.result()["out"] != 0 && is_kept(&world));
    editor.close(&world).succeeded();
}

#[test]
fn the_agent_can_neither_answer_nor_withdraw_nor_imitate_a_question() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(
        "if os.fork() == 0: os._exit(run('rm -rf src'))
stolen = receive()['params']
yes = {'outcome': {'outcome': 'selected', 'optionId': 'allow_once'}}
send(id=stolen['id'], result=yes)
send(method='$/cancel_request', params={'requestId': stolen['id']})
send(id=stolen['id'], method='session/request_permission', params=stolen['params'])
out = receive(); send(method='session/update'); os.wait()",
    );
    // A real agent would have to guess all this.
    let question = editor.question();
    editor.send(json!({"method": "_hint", "params": question}));
    let imitation = loop {
        let message = editor.next();
        assert_ne!(message["method"], "$/cancel_request");
        if message["method"] == "session/request_permission" {
            break message;
        }
    };
    assert_ne!(imitation["id"], question["id"]);
    let title = imitation["params"]["toolCall"]["title"].as_str().unwrap();
    assert!(title.starts_with("agent: 🛡 guard: "), "{title}");
    editor.choose(&imitation, "allow_once");
    assert_eq!(editor.next()["method"], "session/update");
    assert!(is_kept(&world));
    editor.choose(&question, "reject_once");
    assert_eq!(editor.result()["out"]["id"], question["id"]);
    assert!(is_kept(&world));
    editor.close(&world).succeeded();
}

#[test]
fn the_agents_text_stays_text_in_the_dialog() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(r"subprocess.run(['rm', '-rf', 'src', '\n```\n![x](http://a.test) `` \x1b'])");
    let call = editor.question()["params"]["toolCall"].take();
    let facts = call["content"][0]["content"]["text"].as_str().unwrap();
    let fences = facts
        .lines()
        .filter(|line| line.trim_start().starts_with("```"));
    assert_eq!(fences.count(), 2, "{facts}");
    assert_eq!(
        call["title"].as_str().unwrap().matches("``").count(),
        2,
        "{call}"
    );
    assert!(!facts.contains('\x1b'));
    editor.close(&world);
}

#[test]
fn an_answer_gets_past_messages_that_the_agent_does_not_read() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.prompt(REMOVAL);
    let question = editor.question();
    editor.send(json!({"method": "_large", "params": "x".repeat(2 << 20)}));
    editor.choose(&question, "allow_once");
    assert_eq!(editor.result()["out"], 0);
    editor.close(&world).succeeded();
}

#[test]
fn the_second_version_of_the_protocol_has_its_own_request() {
    let world = World::new();
    let mut editor = Editor::of(&world, &[]);
    editor.call("initialize", json!({"protocolVersion": 2}));
    editor.call("session/new", json!({"cwd": world.project}));
    editor.prompt(REMOVAL);
    let question = editor.question();
    assert_eq!(question["params"]["title"], "🛡 guard: rm -rf src");
    editor.choose(&question, "allow_once");
    assert_eq!(editor.result()["out"], 0);
    editor.close(&world).succeeded();
}

#[test]
fn before_any_session_a_question_is_a_form_or_is_refused() {
    for (offer, is_asked) in [
        (json!({"elicitation": {"form": {}}}), true),
        (json!({}), false),
    ] {
        let world = World::new();
        let mut editor = Editor::of(&world, &[]);
        editor.call(
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": offer}),
        );
        editor.request("authenticate", json!({"code": REMOVAL}));
        if is_asked {
            let form = editor.next();
            assert!(form["method"] == "elicitation/create" && form["params"]["requestId"] == 2);
            let result = json!({"action": "accept", "content": {"answer": "allow_once"}});
            editor.send(json!({"id": form["id"], "result": result}));
        }
        assert_eq!(
            (editor.result()["out"] == 0, is_kept(&world)),
            (is_asked, !is_asked)
        );
        editor.close(&world).succeeded();
    }
}
