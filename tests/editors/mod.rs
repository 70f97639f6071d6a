//! Runs under an editor that speaks the Agent Client Protocol. The tests are the editor.
//! scripts/agents/try-editor uses the protocol's own client and real agents.

mod messages;
mod questions;
mod sessions;
mod streams;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Outcome, World};

const AGENT: &str = include_str!("agent.py");
const ACP: [&str; 2] = ["--ask-via", "acp"];
/// The agent names a session after the request that opened it.
const SESSION: &str = "s2";
const REMOVAL: &str = "out = run('rm -rf src')";

struct Editor {
    child: Child,
    lines: mpsc::Receiver<String>,
    last_id: u64,
    /// Every line that has come, as it came.
    seen: Vec<String>,
}

impl Editor {
    fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (output, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            lines,
            last_id: 0,
            seen: Vec::new(),
        }
    }

    /// The test's agent under guard, before any message.
    fn of(world: &World, options: &[&str]) -> Self {
        let argv = world.guarded(&world.program(AGENT), &[&ACP, options].concat());
        Self::start(world.command(&argv))
    }

    /// The same, with a session in the project.
    fn in_session(world: &World) -> Self {
        Self::of(world, &[]).with_session(world)
    }

    fn with_session(mut self, world: &World) -> Self {
        let offer = json!({"fs": {"writeTextFile": true}, "terminal": true});
        self.call(
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": offer}),
        );
        self.call(
            "session/new",
            json!({"cwd": world.project, "mcpServers": []}),
        );
        self
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
    }

    fn prompt(&mut self, code: &str) {
        let prompt = json!([{"type": "text", "text": code}]);
        self.request(
            "session/prompt",
            json!({"sessionId": SESSION, "prompt": prompt}),
        );
    }

    #[track_caller]
    fn next(&mut self) -> Value {
        let line = self.lines.recv_timeout(Duration::from_secs(120)).unwrap();
        self.seen.push(line.clone());
        serde_json::from_str(&line).unwrap()
    }

    /// The next request or response.
    #[track_caller]
    fn next_with_id(&mut self) -> Value {
        loop {
            let message = self.next();
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    /// The result of the latest request. Nothing may be asked before it.
    #[track_caller]
    fn result(&mut self) -> Value {
        let mut response = self.next_with_id();
        assert!(
            response["id"] == self.last_id && response["result"].is_object(),
            "{response}"
        );
        response["result"].take()
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.result()
    }

    /// Has the agent run `code`, and returns its `out`.
    #[track_caller]
    fn play(&mut self, code: &str) -> Value {
        self.prompt(code);
        self.result()["out"].take()
    }

    #[track_caller]
    fn question(&mut self) -> Value {
        let request = self.next_with_id();
        assert_eq!(request["method"], "session/request_permission", "{request}");
        request
    }

    /// Chooses the first option of that kind, as an editor's keys do.
    fn choose(&mut self, question: &Value, kind: &str) {
        let mut options = question["params"]["options"].as_array().unwrap().iter();
        let option = &options.find(|option| option["kind"] == kind).unwrap()["optionId"];
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}));
    }

    fn close(self, world: &World) -> Outcome {
        world.finish(self.child, "")
    }
}
