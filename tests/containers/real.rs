//! Docker, Podman, Compose and the SDK for Python themselves. The daemons need root, so these run by
//! `scripts/with-daemons cargo test --test guard containers::real -- --ignored`.

use crate::gateway::run_answering;
use crate::support::{World, assert_holds};

/// The tests must never reach a daemon that has the user's own containers.
fn docker_world() -> World {
    assert!(
        std::env::var_os("WITH_DAEMONS").is_some(),
        "use scripts/with-daemons"
    );
    World::new()
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn docker_streams_as_without_guard() {
    let world = docker_world();
    let script = r#"set -e
echo one | docker run -i --rm --network none mini cat
id=$(docker run -d --network none mini sh -c 'echo two; exec sleep 600')
echo three | docker exec -i $id cat
docker logs $id
head -c 3000000 /dev/zero >big; docker cp big $id:/tmp; docker cp $id:/tmp/big - | tar -xO | wc -c
docker exec $id sh -c 'exit 7' || echo $?
docker events --since 0 --until $(($(date +%s) + 1)) --filter container=$id --format '{{.Action}}' | head -n 1
docker stop -t 0 $id >/dev/null; docker rm $id >/dev/null"#;
    let expected = "one\nthree\ntwo\n3000000\n7\ncreate\n";
    assert_eq!(world.native(script).succeeded().stdout, expected);
    assert_eq!(world.run(script, &[]).succeeded().stdout, expected);
    world.assert_quiet();
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn a_container_writes_the_workspace_but_not_guards_policy() {
    let world = docker_world();
    world.put(".guard/policy.toml", "# mine\n");
    let script = "docker run --rm -v $PWD:/w mini sh -c 'echo x >>/w/src/a.txt; echo x >>/w/.guard/policy.toml'
        docker run --rm -v $HOME:/h mini true";
    let outcome = run_answering(&world, script, &[], &["approve"]);
    assert_holds(
        &outcome.stderr,
        &[
            "Read-only file system",
            "Error response from daemon: guard: denied: container mount",
        ],
    );
    assert_eq!(
        (world.text("src/a.txt"), world.text(".guard/policy.toml")),
        ("a\nx\n".into(), "# mine\n".into())
    );
    world.native(script).succeeded();
    assert_eq!(world.text(".guard/policy.toml"), "# mine\nx\n");
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn a_compose_project_and_its_test_ask_once() {
    let world = docker_world();
    world.put(".env", "PORT=8081\n");
    world.put("site/index.html", "hello\n");
    world.put("web/Dockerfile", "FROM mini\nRUN touch /built\n");
    let project = r#"version: "3"
services:
  web: {build: web, command: "httpd -f -h /site", volumes: ["./site:/site:ro", "data:/data"], ports: ["127.0.0.1:${PORT}:80"]}
volumes: {data: {}}
"#;
    world.put("docker-compose.yml", project);
    let script = "set -e; docker-compose up -d >&2
        curl -s --retry 30 --retry-all-errors --retry-delay 1 localhost:8081
        docker-compose down -t 0 -v --rmi local >&2";
    let outcome = run_answering(&world, script, &[], &["approve"]).succeeded();
    assert_eq!(outcome.stdout, "hello\n");
    assert!(!outcome.stderr.contains("left running"), "{outcome:?}");
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn a_build_with_a_buildkit_session_asks_once_and_its_image_is_the_runs() {
    let world = docker_world();
    world.put("image/Dockerfile", "FROM mini\nCOPY note /\n");
    world.put("image/note", "copied\n");
    let script = "set -e; DOCKER_BUILDKIT=1 docker build -q -t built image >&2; docker run --rm --network none built cat /note";
    let outcome = run_answering(&world, script, &[], &["approve"]).succeeded();
    assert_eq!(outcome.stdout, "copied\n");
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn the_sdk_for_python_gets_a_denial_as_an_api_error() {
    let world = docker_world();
    let script = r#"import docker
containers = docker.from_env().containers
print(containers.run("mini", "echo hi", network_mode="none", remove=True))
try: containers.run("mini", "true", network_mode="none", pid_mode="host", remove=True)
except docker.errors.APIError as error: print(error.status_code, error.explanation)
"#;
    assert_eq!(world.native(script).succeeded().stdout, "b'hi\\n'\n");
    let outcome = world.run(script, &["--mode", "headless"]);
    assert_holds(
        &outcome.stdout,
        &["b'hi\\n'\n403 guard: denied: container namespace pid"],
    );
}

#[test]
#[ignore = "needs scripts/with-daemons"]
fn podmans_remote_client_is_judged_in_its_own_api() {
    let mut world = docker_world();
    let runtime = world.root.join("tmp").display().to_string();
    world.env.push(("XDG_RUNTIME_DIR".into(), runtime));
    world.env.push((
        "CONTAINER_HOST".into(),
        "unix:///run/podman/podman.sock".into(),
    ));
    let script = "id=$(podman run -d --network none mini sleep 600)
        echo one | podman exec -i $id cat
        podman rm -f -t 0 $id >/dev/null
        podman run --rm --network none -v /etc:/h mini true";
    assert_eq!(world.native(script).succeeded().stdout, "one\n");
    let outcome = world.run(script, &[]);
    assert_eq!(outcome.stdout, "one\n");
    assert_holds(
        &outcome.stderr,
        &["guard: denied: container mount /etc (at /h)"],
    );
    assert_eq!(world.denied("container").len(), 1);
}
