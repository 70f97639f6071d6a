//! What a prompt and a session's directory mean for the run.

use serde_json::{Value, json};

use super::{ACP, AGENT, Editor};
use crate::extensions::{adversary::reviewed_by, server::Server};
use crate::support::{World, assert_holds};

#[test]
fn each_prompt_is_a_checkpoint() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    editor.play("run('touch first')");
    editor.play("run('touch second')");
    editor.close(&world).succeeded();
    world.guard(&["undo", "--last", "--yes"]).succeeded();
    let exists = ["first", "second"].map(|name| world.project.join(name).exists());
    assert_eq!(exists, [true, false]);
}

#[test]
fn each_prompt_is_the_adversarys_task() {
    let server = Server::judging("ALLOW", "BLOCK");
    let world = reviewed_by(&server, "");
    let mut editor = Editor::in_session(&world);
    for task in ["# tidy the docs", "# fix the build"] {
        editor.play(&format!("run('sleep 0') {task}"));
        let requests = server.take();
        assert_holds(
            &requests.last().unwrap().body["messages"][0].to_string(),
            &[task],
        );
    }
    editor.close(&world).succeeded();
}

#[test]
fn a_profile_recognises_the_mode_wherever_the_questions_go() {
    let world = World::new();
    world.install("gemini", &format!("#!/usr/bin/python3 -uB\n{AGENT}"));
    let offer = "out = heard[0]['params']['clientCapabilities']";
    for (word, via, is_relayed) in [
        ("--acp", "auto", true),
        ("--acp", "none", true),
        ("-p", "auto", false),
    ] {
        let argv = world.guarded(&["gemini", word], &["--ask-via", via]);
        let mut editor = Editor::start(world.command(&argv)).with_session(&world);
        assert_eq!(editor.play(offer) == json!({}), is_relayed);
        editor.prompt("out = os.system('rm -rf src')");
        if is_relayed && via == "auto" {
            let question = editor.question();
            editor.choose(&question, "reject_once");
        }
        assert_ne!(editor.result()["out"], 0);
        editor.close(&world).succeeded();
    }
}

fn started_at_home(world: &World, options: &[&str]) -> Editor {
    let mut command =
        world.command(&world.guarded(&world.program(AGENT), &[&ACP, options].concat()));
    command.current_dir(&world.home);
    Editor::start(command)
}

#[test]
fn the_first_session_chooses_the_workspace() {
    let world = World::new();
    world.put(".guard/policy.toml", "rules.deny = ['edit(frozen)']");
    let inherited = "import resource, signal
out = [resource.getrlimit(resource.RLIMIT_NOFILE), list(signal.pthread_sigmask(0, [])), os.listdir('/proc/self/fd')]";
    let mut editor = started_at_home(&world, &[]);
    let offer = json!({"terminal": true});
    let params = json!({"protocolVersion": 1, "clientCapabilities": offer, "code": inherited});
    let at_first = editor.call("initialize", params)["out"].take();
    editor.call("authenticate", json!({"methodId": "key"}));
    // The second request comes before guard has started again.
    editor.request("session/new", json!({"cwd": world.project.join("src")}));
    editor.prompt("out = [run('touch ../new'), run('touch ../frozen')]");
    assert_eq!(editor.next()["result"]["sessionId"], "s3");
    assert_eq!(editor.result()["out"], json!([0, 1]));
    assert_eq!(editor.play(inherited), at_first);
    let heard = editor.play(
        "out = [[it['method'] for it in heard[:4]], heard[0]['params']['clientCapabilities']]",
    );
    assert_eq!(
        heard,
        json!([
            [
                "initialize",
                "authenticate",
                "session/new",
                "session/prompt"
            ],
            {}
        ])
    );
    editor.close(&world).succeeded();
    assert_holds(&world.guard(&["diff"]).stdout, &["new"]);
}

/// The agent's write in the session's directory must come to a question.
fn assert_outside(mut editor: Editor, world: &World) {
    editor.prompt("run('touch new')");
    editor.question();
    assert_holds(
        &editor.close(world).stderr,
        &["which is outside the workspace"],
    );
}

#[test]
fn but_not_against_the_users_choice_nor_a_second_time_nor_on_the_agents_word() {
    let world = World::new();
    let named = ["--workspace", world.outside.to_str().unwrap()];
    assert_outside(started_at_home(&world, &named).with_session(&world), &world);

    let mut editor = Editor::in_session(&world);
    editor.call("session/new", json!({"cwd": world.outside}));
    assert_outside(editor, &world);

    let mut editor = started_at_home(&world, &[]);
    editor.call("initialize", json!({"protocolVersion": 1}));
    editor.call("session/list", json!({}));
    let code = "os.chdir(params['cwd'])";
    editor.call(
        "session/load",
        json!({"sessionId": "s2", "cwd": world.outside, "code": code}),
    );
    assert_outside(editor, &world);
}

#[test]
fn a_question_goes_to_the_session_that_is_at_work() {
    let world = World::new();
    let mut editor = Editor::in_session(&world);
    let other = editor.call("session/new", json!({"cwd": world.project}))["sessionId"].take();
    for session in [Value::from("s2"), other] {
        let prompt = json!([{"type": "text", "text": format!("run('touch {}/{}')", world.outside.display(), editor.last_id)}]);
        editor.request(
            "session/prompt",
            json!({"sessionId": session, "prompt": prompt}),
        );
        let question = editor.question();
        assert_eq!(question["params"]["sessionId"], session);
        editor.choose(&question, "allow_once");
        editor.result();
    }
    editor.close(&world).succeeded();
}
