//! A mount is judged where it leads, stays there, and holds none of guard's files.

use serde_json::json;

use super::stand_in::{self, headless, unattended};
use crate::support::assert_holds;

#[test]
fn a_mount_is_judged_and_forwarded_with_its_links_resolved() {
    let (world, daemon) = stand_in::world();
    world
        .native("ln -s src inner; ln -s $OUT outer; mkdir 'a:b'; ln -s a:b colon")
        .succeeded();
    let script = r#"print(*[create(Binds=[f"{here}/{name}:/m"]) for name in ["outer", "src/../../../outside", "colon", "inner"]])"#;
    assert_eq!(headless(&world, script).stdout, "403 403 400 201\n");
    let forwarded = format!("{}/src:/m", world.project.display());
    assert_eq!(
        daemon.last_json()["HostConfig"]["Binds"],
        json!([forwarded])
    );
}

#[test]
fn a_link_that_guard_cannot_read_is_not_taken_for_the_workspace() {
    let (world, _daemon) = stand_in::world();
    world
        .native("mkdir closed; ln -s $OUT closed/link; chmod 0 closed")
        .succeeded();
    let outcome = headless(&world, r#"print(create(Binds=[here + "/closed/link:/m"]))"#);
    world.native("chmod 700 closed").succeeded();
    assert_eq!(outcome.stdout, "403\n");
}

#[test]
fn a_source_cannot_be_replaced_before_the_start() {
    let (world, daemon) = stand_in::world();
    let script = r#"
os.makedirs("one/two"); os.makedirs("other"); os.symlink("/etc", "other/two")
print(create(Binds=[here + "/one/two:/m"]))
os.rmdir("one/two")
for swap in [lambda: os.symlink("/etc", "one/two"), lambda: os.rename("other/two", "one/two"), lambda: os.rename("other", "one")]:
    try: swap()
    except PermissionError: print("refused")
print(call("POST", "/containers/own/start"))
os.symlink("/etc", "one/two")
print(call("POST", "/containers/own/restart"), call("PUT", "/containers/own/archive?path=/m", b"x"),
      call("POST", "/containers/own/update", {"RestartPolicy": {"Name": "always"}}), last)
"#;
    let expected = [
        "201\nrefused\nrefused\nrefused\n200\n403 403 403",
        "has been replaced",
    ];
    assert_holds(&headless(&world, script).stdout, &expected);
    assert_eq!(daemon.changes().len(), 2);
}

#[test]
fn a_restarting_container_whose_source_a_container_could_replace_needs_confirmation() {
    let (world, _daemon) = stand_in::world();
    let script = r#"always = {"Name": "always"}
print(create(Binds=[here + ":/w", here + "/src:/s"], RestartPolicy=always), create(Binds=[here + "/src:/s"], RestartPolicy=always),
      create("second", Binds=[here + ":/w"]), create("third", Binds=[here + ":/w:ro"]))"#;
    assert_eq!(headless(&world, script).stdout, "403 201 403 201\n");
}

#[test]
fn no_rule_lets_a_container_write_guards_files() {
    let (world, daemon) = stand_in::world();
    world.put(".guard/policy.toml", "");
    let script = r#"home = os.environ["HOME"]
print(*[create(Binds=[path + ":/m"]) for path in ["/", home, home + "/.config", home + "/.local/state/guard/runs", here + "/.guard"]],
      create(Binds=[home + "/.local/state/guard:/m:ro"]),
      call("POST", "/volumes/create", {"DriverOpts": {"type": "none", "o": "bind", "device": here}}))"#;
    let options = [
        "--allow",
        "container(mount /**)",
        "--allow",
        "container(mount ~)",
        "--mode",
        "auto-run",
    ];
    assert_eq!(
        unattended(&world, script, &options).stdout,
        "403 403 403 403 403 403 403\n"
    );
    assert!(
        world
            .denied("container")
            .iter()
            .all(|it| it["asked"] == false)
    );
    assert!(daemon.changes().is_empty());
}

#[test]
fn a_mount_of_the_workspace_has_guards_files_read_only() {
    let (world, daemon) = stand_in::world();
    world.put(".guard/policy.toml", "");
    let policy = world.put("ci/policy.toml", "");
    // A field that the daemon ignores must not stand in for guard's own mount.
    let script = r#"print(call("POST", "/containers/create", {"Tmpfs": {"/w/.guard": ""}, "HostConfig": {"Binds": [here + ":/w"]}}))"#;
    let options = ["--mode", "headless", "--policy", &policy];
    assert_eq!(unattended(&world, script, &options).stdout, "201\n");
    let mounts = daemon.last_json()["HostConfig"]["Mounts"].clone();
    let mounts = mounts.as_array().unwrap().iter();
    let mut added: Vec<_> = mounts
        .map(|it| format!("{} {}", it["Target"], it["ReadOnly"]))
        .collect();
    added.sort();
    assert_eq!(
        added,
        [
            r#""/w/.guard" true"#,
            r#""/w/ci" false"#,
            r#""/w/ci/policy.toml" true"#
        ]
    );
}

#[test]
fn a_read_only_mount_of_home_hides_the_control_socket() {
    let (world, daemon) = stand_in::world();
    let script = r#"print(create(Binds=[os.environ["HOME"] + ":/h:ro"]))"#;
    assert_eq!(headless(&world, script).stdout, "403\n");
    let options = ["--allow", "container(mount-read-only ~)"];
    assert_eq!(unattended(&world, script, &options).stdout, "201\n");
    let hiding = json!([{"Type": "tmpfs", "Target": "/h/.local/state/guard"}]);
    assert_eq!(daemon.last_json()["HostConfig"]["Mounts"], hiding);
}

#[test]
fn others_containers_and_volumes_bring_their_mounts_along() {
    let (world, daemon) = stand_in::world();
    {
        let mut state = daemon.state.lock().unwrap();
        state.containers[0]["Mounts"] =
            json!([{"Type": "bind", "Source": "/etc", "Destination": "/h", "RW": true}]);
        state.volumes[0]["Options"] = json!({"type": "none", "o": "bind", "device": "/etc"});
    }
    let script = r#"print(create(VolumesFrom=["theirs"]), create(Binds=["data:/d"]), call("POST", "/containers/theirs/exec", {}),
      call("POST", "/containers/theirs/start"), call("POST", "/containers/theirs/stop"))"#;
    assert_eq!(headless(&world, script).stdout, "403 403 403 403 200\n");
}

#[test]
fn a_mount_of_a_hook_a_denied_file_or_the_daemons_socket_is_no_ordinary_one() {
    let (world, daemon) = stand_in::world();
    let script = format!(
        r#"print(*[create(Binds=[path + ":/m"]) for path in [here + "/.git/hooks", here + "/data", {:?}, here + "/src"]])"#,
        daemon.socket
    );
    let options = ["--mode", "headless", "--deny", "edit(./data)"];
    assert_eq!(
        unattended(&world, &script, &options).stdout,
        "403 403 403 201\n"
    );
}

#[test]
fn a_container_whose_source_another_moved_during_its_start_is_killed() {
    let (world, daemon) = stand_in::world();
    daemon.state.lock().unwrap().moved_at_start = Some(world.project.join("src"));
    let script = r#"create("outer", Binds=[here + ":/w"]); create(Binds=[here + "/src:/s"])
print(call("POST", "/containers/own/start"), call("PUT", "/containers/own/archive?path=/s", b"x"))"#;
    let outcome = headless(&world, script);
    assert_eq!(outcome.stdout, "403 403\n");
    assert_holds(&outcome.stderr, &["killed a container"]);
    assert_eq!(
        daemon.changes().pop().unwrap().line,
        "POST /containers/aaaa0002/kill"
    );
}
