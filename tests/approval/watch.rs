//! How a user who looks elsewhere hears of a question: the notification, the hook, and
//! `guard pending --watch`.

use std::io::{BufRead, BufReader};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::terminal::Terminal;
use super::{has_sources, questions, start};
use crate::support::{World, assert_holds, wait_for};

#[test]
fn the_terminal_is_told_to_notify() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "rm -rf src", &[]);
    terminal.answer("n");
    assert_holds(&terminal.seen(), &["\x1b]9;guard asks: rm -rf src\x07"]);
    assert_ne!(terminal.end(), 0);
}

#[test]
fn a_hook_hears_of_each_question_and_cannot_answer() {
    let world = World::new();
    let command = r#"cat >~/event; echo '{"decision": "approve"}'"#;
    let hooks = json!({"hooks": {"PermissionRequest": [
        {"matcher": "shell", "hooks": [{"type": "command", "command": command}]}
    ]}});
    world.put(world.config.join("hooks.json"), hooks.to_string());
    let child = start(&world, "rm -rf src", &[]);
    let event: Value = wait_for(|| serde_json::from_str(&world.text("../event")).ok());
    let [id] = questions(&world);
    assert_eq!(event["question"]["id"], id);
    assert_eq!(event["tool_input"]["command"], "rm -rf src");
    assert_eq!(event["message"], "guard asks: rm -rf src");
    world.guard(&["deny", &id]).succeeded();
    world.finish(child, "");
    assert!(has_sources(&world));
}

#[test]
fn a_watcher_answers_runs_that_begin_later_and_ctrl_c_answers_nothing() {
    let world = World::new();
    let mut watcher = Terminal::start(&world, &world.launched(&["pending", "--watch"]), "");
    watcher.expect("Waiting for questions");
    let child = start(&world, "touch ~/first; rm -rf src", &[]);
    watcher.answer("y");
    watcher.expect("rm -rf src");
    watcher.send("\x03");
    assert_eq!(watcher.end(), 0);
    let [id] = questions(&world);
    world.guard(&["deny", &id]).succeeded();
    world.finish(child, "");
    assert!(world.home.join("first").exists() && has_sources(&world));
}

#[test]
fn a_watcher_without_a_terminal_prints_what_comes_and_goes() {
    let world = World::new();
    let mut watcher = world.start(&world.launched(&["pending", "--watch", "--json"]));
    let lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let child = start(&world, "rm -rf src", &[]);
    let id = events.next().unwrap()["id"].clone();
    world.guard(&["deny", id.as_str().unwrap()]).succeeded();
    assert_eq!(events.next().unwrap(), json!({"closed": id}));
    world.finish(child, "");
    kill(Pid::from_raw(watcher.id() as i32), Signal::SIGTERM).unwrap();
    world.finish(watcher, "").succeeded();
}
