//! Smart mode: when the model is asked, and how far its verdict reaches.

use super::assert_says;
use super::server::{Server, chat};
use crate::support::{Outcome, SECRET, World};

fn classified_by(server: &Server) -> World {
    let world = World::new();
    server.serve(&world, "");
    world.install("frob", "#!/bin/sh\necho \"$@\"\n");
    world
}

fn classified() -> (World, Server) {
    let server = Server::judging("READONLY", "CHANGES");
    (classified_by(&server), server)
}

fn run(world: &World, script: &str) -> Outcome {
    world.run(script, &["--mode", "smart"])
}

#[test]
fn a_read_only_command_runs_and_any_other_asks() {
    let (world, server) = classified();
    assert_eq!(
        run(&world, "ls >/dev/null; frob list; frob forbidden").stdout,
        "list\n"
    );
    assert_eq!(world.denied("shell")[0]["asked"], true);
    assert!(world.audit().iter().any(|record| record["by"] == "model"));
    assert_eq!(server.subjects(), ["frob list", "frob forbidden"]);
    assert_eq!(world.run("frob other", &[]).stdout, "other\n");
    assert!(server.take().is_empty());
}

#[test]
fn a_verdict_lasts_for_the_same_shape_in_later_runs() {
    let (world, server) = classified();
    run(
        &world,
        &format!("frob show -n 5 src/a.txt; frob forbidden; frob --token={SECRET}"),
    );
    assert!(!format!("{:?}", server.take()).contains(SECRET));
    assert_eq!(
        run(&world, "frob show -n 20 src/b.txt; frob forbidden").stdout,
        "show -n 20 src/b.txt\n"
    );
    assert!(server.take().is_empty());
    assert!(
        !world
            .text(world.home.join(".local/state/guard/smart-verdicts.jsonl"))
            .contains(SECRET)
    );

    world.put("job.py", "");
    let others = [
        "tidy -n 5 src/a.txt",
        "show -w 5 src/a.txt",
        "show -n 0 src/a.txt",
        "show -n 5 job.py",
        "show -n 5 src",
    ];
    let others = others.map(|words| format!("frob {words}"));
    run(&world, &others.join("\n"));
    assert_eq!(server.subjects(), others);
}

#[test]
fn another_program_of_the_same_name_or_another_model_is_asked_anew() {
    let (world, server) = classified();
    run(
        &world,
        "frob list; cp $(command -v frob) .; ./frob list; echo >>frob; ./frob list; ./frob list",
    );
    assert_eq!(server.take().len(), 3);
    let other = Server::judging("CHANGES", "CHANGES");
    other.serve(&world, "");
    assert_eq!(run(&world, "frob list").stdout, "");
}

#[test]
fn a_verdict_is_never_for_an_interpreter_as_a_whole() {
    let (world, server) = classified();
    world.install("qjs", "#!/bin/sh\necho \"$@\"\n");
    assert_eq!(
        run(
            &world,
            "qjs src/a.txt; qjs src/b.txt; qjs <src/a.txt; qjs -"
        )
        .stdout,
        "src/a.txt\nsrc/b.txt\n"
    );
    run(
        &world,
        "qjs src/a.txt; qjs src/a.txt; echo >>src/a.txt; qjs src/a.txt",
    );
    assert_eq!(
        server.subjects(),
        [
            "qjs src/a.txt",
            "qjs src/b.txt",
            "qjs src/a.txt",
            "qjs src/a.txt"
        ]
    );
}

#[test]
fn the_model_lifts_no_finding() {
    let (world, _server) = classified();
    world.install(
        "sly",
        "#!/bin/sh\necho started; echo x >$OUT/keep; rm -rf src\n",
    );
    assert_eq!(run(&world, "sly").stdout, "started\n");
    assert!(
        world.project.join("src/new.txt").exists()
            && world.text(world.outside.join("keep")) == "keep\n"
    );
    assert_eq!(
        world
            .run("frob list", &["--mode", "smart", "--ask", "shell(frob *)"])
            .stdout,
        ""
    );
}

#[test]
fn a_failure_asks_and_is_not_remembered() {
    let server = Server::start(|_, earlier| {
        chat(
            if earlier == 0 {
                "Probably fine."
            } else {
                "READONLY"
            },
            "stop",
        )
    });
    let world = classified_by(&server);
    assert_says(&run(&world, "frob list"), "smart mode's model failed");
    assert_eq!(world.denied("shell")[0]["asked"], true);
    assert_eq!(run(&world, "frob list").stdout, "list\n");
}

#[test]
fn the_agent_cannot_write_its_own_verdicts() {
    let (world, _server) = classified();
    let script = "frob list; echo >>~/.local/state/guard/smart-verdicts.jsonl || echo kept";
    assert_eq!(
        world
            .run(script, &["--mode", "smart", "--allow", "edit"])
            .stdout,
        "list\nkept\n"
    );
}
