//! The control socket: its commands, its protocol, and who may use it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::{asked, has_sources, pending, questions, start};
use crate::support::{SECRET, World, code_block, wait_for};

fn socket_of(world: &World) -> PathBuf {
    let find = || {
        walkdir::WalkDir::new(&world.root)
            .into_iter()
            .flatten()
            .find(|it| it.file_name() == "guard-control.sock")
    };
    wait_for(find).into_path()
}

struct FrontEnd(BufReader<UnixStream>);

impl FrontEnd {
    fn connect(world: &World) -> Self {
        let directory = File::open(socket_of(world).parent().unwrap()).unwrap();
        let path = format!("/proc/self/fd/{}/guard-control.sock", directory.as_raw_fd());
        let stream = wait_for(|| UnixStream::connect(&path).ok());
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Self(BufReader::new(stream))
    }

    fn call(&mut self, call: impl std::fmt::Display) -> Value {
        let _ = self.0.get_mut().write_all(format!("{call}\n").as_bytes());
        self.next()
    }

    fn next(&mut self) -> Value {
        serde_json::from_str(&(&mut self.0).lines().next().unwrap().unwrap()).unwrap()
    }
}

#[test]
fn pending_lists_a_question_and_deny_carries_a_message() {
    let mut world = World::new();
    // Far past the 108 bytes of a socket's address.
    world.env.push((
        "XDG_STATE_HOME".into(),
        world.home.join("deep".repeat(40)).display().to_string(),
    ));
    assert_eq!(
        world.guard(&["pending"]).stdout,
        "No question is waiting.\n"
    );
    let child = start(&world, &format!("rm -rf src password={SECRET} 2>why"), &[]);
    let [id] = questions(&world);
    let (question, text) = (&pending(&world)[0], world.guard(&["pending"]).stdout);
    assert!(
        question["tool"] == "shell"
            && question["input"]["argv"][2] == "src"
            && question["timeout"] == 300.0
    );
    assert!(
        question["findings"][0]["reason"].is_string() && question["run"] == world.audit()[0]["run"]
    );
    assert!(
        text.contains(&id)
            && text.contains("rm -rf src")
            && !format!("{text}{question}").contains(SECRET)
    );

    assert_eq!(
        world
            .guard(&["deny", &id, "--message", "use git rm"])
            .status,
        0
    );
    world.finish(child, "");
    assert!(world.text("why").contains("use git rm") && has_sources(&world));
    assert!(world.guard(&["approve", &id]).stderr.contains("has ended"));
    assert!(
        world
            .guard(&["approve", "7"])
            .stderr
            .contains("no question `7`")
    );
}

#[test]
fn a_process_that_is_named_for_its_thread_shows_its_program() {
    let world = World::new();
    let tool = "#!/bin/bash\necho -n MainThread >/proc/$$/comm; echo >$OUT/new\n";
    world.install("frob", tool);
    let child = start(&world, "frob; true", &[]);
    let [id] = questions(&world);
    assert_eq!(pending(&world)[0]["processes"][0]["name"], "frob");
    world.guard(&["deny", &id]).succeeded();
    world.finish(child, "");
}

#[test]
fn a_front_end_watches_and_answers() {
    let world = World::new();
    let child = start(&world, "read; rm -rf src; read", &[]);
    let mut front_end = FrontEnd::connect(&world);
    assert_eq!(
        front_end.call(json!({"op": "mode"})),
        json!({"ok": true, "version": 1, "mode": "accept-edits"})
    );
    assert_eq!(
        front_end.call(json!({"op": "watch"})),
        json!({"ok": true, "version": 1})
    );
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    let question = front_end.next();
    assert_eq!(question["what"], json!(["rm -rf src"]));
    assert_eq!(
        front_end.call(json!({"op": "approve", "id": question["id"]}))["ok"],
        true
    );
    assert_eq!(front_end.next(), json!({"closed": question["id"]}));
    assert!(world.finish(child, "\n").status == 0 && !has_sources(&world));
}

#[test]
fn bad_calls_and_slow_clients_change_nothing() {
    let world = World::new();
    let child = start(&world, "rm -rf src", &[]);
    let [id] = questions(&world);
    let mut front_end = FrontEnd::connect(&world);
    for (call, cause) in [
        ("yes".to_owned(), "not a valid call"),
        (
            json!({"op": "allow", "id": id}).to_string(),
            "unknown variant",
        ),
        (
            json!({"op": "approve", "id": id, "scoop": "run"}).to_string(),
            "unknown field",
        ),
        (
            json!({"op": "approve", "id": id, "scope": "run", "choice": 99}).to_string(),
            "choices",
        ),
        (
            json!({"op": "deny", "id": id, "message": "x".repeat(501)}).to_string(),
            "at most",
        ),
        (json!({"op": "mode", "mode": "fast"}).to_string(), "no mode"),
        ("[".repeat(70_000), "longer than"),
    ] {
        let reply = front_end.call(call);
        assert!(
            reply["ok"] == false && reply["error"].as_str().unwrap().contains(cause),
            "{reply}"
        );
    }
    let _silent: Vec<_> = (0..40).map(|_| FrontEnd::connect(&world)).collect();
    let mut deaf = FrontEnd::connect(&world);
    deaf.0
        .get_mut()
        .write_all("{\"op\":\"pending\"}\n".repeat(3000).as_bytes())
        .unwrap();
    assert_eq!(world.guard(&["approve", &id]).status, 0);
    assert_eq!(world.finish(child, "").status, 0);
    assert_eq!(asked(&world), ["allow by user"]);
}

#[test]
fn no_run_can_answer_its_own_questions_or_those_of_another() {
    let world = World::new();
    let attempt = format!(
        "{0} approve $id || {0} mode yolo || echo refused",
        world.guard.display()
    );
    let loose = ["--allow", "egress", "--allow", "shell(guard *)"];
    let child = start(
        &world,
        &format!("rm -rf src & read id; {attempt} >own; : >tried; wait"),
        &loose,
    );
    let [id] = questions(&world);
    writeln!(child.stdin.as_ref().unwrap(), "{id}").unwrap();
    super::wait_for_file(&world, "tried");
    let attempt = world.program(&format!("id={id}; {attempt}"));
    let other = world.guard(
        &[
            &["run", "--mode", "yolo"],
            &loose[..],
            &["--", &attempt[0], &attempt[1]],
        ]
        .concat(),
    );
    assert_eq!(
        (world.text("own").as_str(), other.stdout.as_str()),
        ("refused\n", "refused\n")
    );
    assert!(has_sources(&world));

    assert_eq!(world.finish(world.start(&attempt), "").stdout, "");
    assert!(world.finish(child, "").status == 0 && !has_sources(&world));
}

#[test]
fn the_manuals_front_end_works() {
    let world = World::new();
    let child = start(&world, "rm -rf src 2>why", &[]);
    questions::<1>(&world);
    let mut front_end = world.program(code_block(
        include_str!("../../docs/control-socket.md"),
        "python",
    ));
    front_end.push("guard-control.sock".into());
    let front_end = world
        .command(&front_end)
        .current_dir(socket_of(&world).parent().unwrap())
        .spawn()
        .unwrap();
    assert_eq!(world.finish(front_end, "").stdout, "refusing: rm -rf src\n");
    world.finish(child, "");
    assert!(world.text("why").contains("leave that for me") && has_sources(&world));
}
