//! One intent asks once.

use super::stand_in::{self, CLIENT};
use crate::gateway::run_answering;
use crate::support::{World, assert_holds};

const PROJECT: &str = r#"
x-base: &base {image: "redis:${TAG:-7}"}
services:
  cache:
    <<: *base
    ports: ["127.0.0.1:${PORT}:6379"]
  web:
    image: app
    volumes: [./src:/app, "data:/data"]
    cap_add: [NET_ADMIN]
  debug: {image: tools, privileged: true, profiles: [debug]}
"#;

/// Sends what Compose would for that project, two pulls at once among them.
const COMPOSE: &str = r#"
import threading
labels = {"com.docker.compose.project": "project"}
def service(image, **host):
    return call("POST", "/containers/create", {"Image": image, "Labels": labels, "HostConfig": host})
statuses = []
pulls = [threading.Thread(target=lambda name=name: statuses.append(call("POST", "/images/create?fromImage=" + name))) for name in ["redis:7", "app"]]
[pull.start() for pull in pulls]; [pull.join() for pull in pulls]
print(*statuses, service("redis:7"), service("app", Binds=[here + "/src:/app"], CapAdd=["NET_ADMIN"]))
"#;

fn install(world: &World, name: &str, script: &str) {
    world.install(name, &format!("#!/usr/bin/python3\n{CLIENT}{script}"));
}

fn with_project(world: &World) {
    world.put(
        "compose.yaml",
        format!("\u{feff}{}", PROJECT.replace('\n', "\r\n")),
    );
    world.put(".env", "PORT=7000\n");
    install(world, "docker-compose", COMPOSE);
}

#[test]
fn a_compose_project_is_one_question_that_shows_it_all() {
    let (world, _daemon) = stand_in::world();
    with_project(&world);
    let outcome = run_answering(&world, "docker-compose up -d", &[], &["approve"]);
    assert_eq!(outcome.stdout, "200 200 201 201\n");
    let asked = world
        .audit()
        .into_iter()
        .find(|it| it["asked"] == true)
        .unwrap()
        .to_string();
    assert_holds(
        &asked,
        &[
            "redis:7",
            "127.0.0.1:7000->6379",
            "project/src",
            "NET_ADMIN",
            "guard cannot see",
        ],
    );
    assert!(!asked.contains("privileged"), "{asked}");
}

#[test]
fn a_no_to_a_compose_project_is_one_question_too() {
    let (world, daemon) = stand_in::world();
    with_project(&world);
    let outcome = run_answering(&world, "docker-compose up -d", &[], &["deny"]);
    assert_eq!(outcome.stdout, "403 403 403 403\n");
    assert!(daemon.changes().is_empty());
}

#[test]
fn guard_check_shows_what_a_compose_project_will_ask() {
    let world = World::new();
    with_project(&world);
    let told = world.guard(&["check", "docker compose up cache"]).stdout;
    assert_holds(
        &told,
        &[
            "ask: ",
            "container run redis:7 (with a network; ports 127.0.0.1:7000->6379)",
        ],
    );
    assert!(!told.contains("NET_ADMIN"), "{told}");
    let laughs = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    world.put(
        "compose.yaml",
        format!("a0: &a0 x\n{}", String::from_iter(laughs)),
    );
    assert_eq!(world.verdict(&["docker compose up"]), "allow");
}

#[test]
fn a_yes_to_starting_covers_neither_others_containers_nor_privileges() {
    let (world, _daemon) = stand_in::world();
    let script = r#"print(create(NetworkMode="bridge"), call("POST", "/build"), create("b", Binds=[here + ":/w"]),
      call("DELETE", "/containers/theirs"), create(Binds=["/etc/ssl:/m"]), create(Binds=["/etc/ssh:/m"]))"#;
    install(&world, "suite", script);
    let outcome = run_answering(
        &world,
        "suite",
        &[],
        &["approve", "deny", "approve", "deny"],
    );
    assert_eq!(outcome.stdout, "201 200 201 403 201 403\n");
}

#[test]
fn the_catalogue_leaves_to_the_relay_what_that_judges() {
    let (mut world, _daemon) = stand_in::world();
    let script = r#"import sys
print(create(Privileged="--privileged" in sys.argv) if sys.argv[1] == "run" else call("DELETE", "/containers/" + sys.argv[-1]))"#;
    install(&world, "docker", script);
    let outcome = run_answering(&world, "docker run mini; docker rm -f own", &[], &[]);
    assert_eq!(outcome.stdout, "201\n200\n");
    for command in ["docker run --privileged mini", "docker rm -f theirs"] {
        assert_eq!(
            run_answering(&world, command, &[], &["approve"])
                .stdout
                .len(),
            4
        );
    }
    world
        .env
        .push(("DOCKER_HOST".into(), "ssh://elsewhere".into()));
    world.run("docker rm -f own", &[]);
    assert_eq!(world.denied("shell").len(), 1);
}

#[test]
fn a_rule_on_the_command_covers_what_its_words_say() {
    let (world, _daemon) = stand_in::world();
    install(
        &world,
        "docker",
        r#"print(create(NetworkMode="bridge"), create(Privileged=True))"#,
    );
    for (rule, statuses) in [
        ("shell(docker run *)", "201 403\n"),
        ("shell(docker run --privileged *)", "201 201\n"),
    ] {
        assert_eq!(
            world
                .run("docker run --privileged mini", &["--allow", rule])
                .stdout,
            statuses
        );
    }
}
