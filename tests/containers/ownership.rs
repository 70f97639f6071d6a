//! What the run made is the run's, and nothing else can pass for that.

use std::net::TcpListener;

use serde_json::json;

use super::stand_in::{self, THEIRS, headless, unattended};
use crate::support::assert_holds;

#[test]
fn the_runs_own_objects_are_free_and_are_forwarded_by_id() {
    let (world, daemon) = stand_in::world();
    let script = r#"print(create(), call("POST", "/containers/own/start"), call("POST", "/containers/aaaa/exec", {"Cmd": ["ls"]}),
      call("POST", "/exec/eeee/start", {"Detach": True}), call("GET", "/containers/own/logs"), call("DELETE", "/containers/own?force=1"),
      call("POST", "/volumes/create", {"Name": "mine"}), call("DELETE", "/volumes/mine"),
      call("POST", "/images/mini/tag?repo=copy"), call("DELETE", "/images/copy"), call("POST", "/containers/missing/stop"))"#;
    let statuses = "201 200 201 200 200 200 201 200 200 200 404\n";
    assert_eq!(unattended(&world, script, &[]).stdout, statuses);
    world.assert_quiet();
    assert_eq!(daemon.changes()[1].line, "POST /containers/aaaa0001/start");
}

#[test]
fn what_the_run_did_not_make_asks_under_any_name() {
    let (world, daemon) = stand_in::world();
    let script = r#"
create("ffff0"); call("POST", "/volumes/create", {"Name": "data"})
for method, path, body in [
    ("GET", "/containers/theirs/json", None), ("GET", "/containers/ff/logs", None), ("POST", "/containers/ffff0001/kill", None),
    ("DELETE", "/containers/theirs", None), ("POST", "/containers/theirs/exec", {}), ("GET", "/containers/theirs/archive?path=/", None),
    ("POST", "/commit?container=theirs", None), ("DELETE", "/volumes/data", None), ("DELETE", "/images/mini", None),
    ("POST", "/images/other/tag?repo=mini", None), ("POST", "/networks/bridge/connect", {"Container": "theirs"}),
    ("POST", "/libpod/containers/theirs/stop", None), ("POST", "/containers/create", {"HostConfig": {"NetworkMode": "none", "Binds": ["data:/d"]}}),
]:
    if call(method, path, body) != 403: print(path)
"#;
    assert_eq!(unattended(&world, script, &[]).succeeded().stdout, "");
    assert_eq!(daemon.changes().len(), 2);
    headless(&world, r#"call("DELETE", "/containers/theirs")"#);
    assert_eq!(
        daemon.changes()[2].line,
        format!("DELETE /containers/{THEIRS}")
    );
}

#[test]
fn giving_an_own_container_a_network_later_asks() {
    let (world, _daemon) = stand_in::world();
    let script =
        r#"print(create(), call("POST", "/networks/bridge/connect", {"Container": "own"}))"#;
    assert_eq!(unattended(&world, script, &[]).stdout, "201 403\n");
}

#[test]
fn a_port_is_free_while_an_own_container_publishes_it() {
    let (world, daemon) = stand_in::world();
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [published, other] = servers.each_ref().map(|it| it.local_addr().unwrap().port());
    daemon.state.lock().unwrap().ports = json!([
        {"IP": "0.0.0.0", "PublicPort": published, "Type": "tcp"},
        {"IP": "127.0.0.2", "PublicPort": other, "Type": "tcp"},
    ]);
    let script = format!(
        r#"reach = lambda port: socket.socket().connect_ex(("127.0.0.1", port))
print(reach({published}), create(NetworkMode="bridge", PortBindings={{"80/tcp": [{{}}]}}), reach({published}), reach({other}))
print(call("DELETE", "/containers/own"), reach({published}))"#
    );
    let outcome = unattended(&world, &script, &["--allow", "container(run mini)"]);
    assert_eq!(outcome.stdout, "13 201 0 13\n200 13\n");
}

#[test]
fn the_summary_names_the_runs_containers_that_are_left_running() {
    let (world, _daemon) = stand_in::world();
    let script = r#"create("db"); create("gone"); call("DELETE", "/containers/gone")"#;
    let outcome = unattended(&world, script, &[]);
    assert_holds(
        &outcome.stderr,
        &["guard: 1 container left running: db (mini)\n"],
    );
}
