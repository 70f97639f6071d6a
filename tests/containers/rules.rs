//! Rules, `guard check`, hooks and suggestions about container requests.

use super::stand_in::{self, CLIENT, headless, unattended};
use crate::support::{World, assert_holds};

#[test]
fn guard_check_judges_an_action_by_the_rules() {
    let world = World::new();
    for (action, options, expected) in [
        ("list containers", "", "allow"),
        ("run postgres:16", "", "ask"),
        ("run postgres:16", "--mode headless", "allow"),
        (
            "run docker.io/library/postgres:16",
            "--allow 'container(run postgres)'",
            "allow",
        ),
        (
            "pull postgres:16",
            "--allow 'container(run postgres:1*)'",
            "allow",
        ),
        (
            "run postgres-evil",
            "--allow 'container(run postgres)'",
            "ask",
        ),
        (
            "pull a.test/app",
            "--allow container --deny 'egress(a.test)'",
            "deny",
        ),
        ("inspect db", "--allow 'container(exec db)'", "allow"),
        ("remove db", "--allow 'container(exec db)'", "ask"),
        ("remove volume data", "--allow 'container(remove *)'", "ask"),
        (
            "remove volume data",
            "--allow 'container(remove volume d*)'",
            "allow",
        ),
        ("privileged mini", "--allow container", "ask"),
        ("privileged mini", "--allow 'container(*)'", "ask"),
        (
            "privileged mini",
            "--allow 'container(privileged)'",
            "allow",
        ),
        (
            "push a.test/app:1",
            "--allow 'container(push a.test/*)'",
            "allow",
        ),
        ("mount src", "--allow 'container(mount)'", "allow"),
        ("mount /etc/ssl", "--allow 'container(mount)'", "ask"),
        (
            "mount /etc/ssl",
            "--allow 'container(mount-read-only /etc/ssl)'",
            "ask",
        ),
        (
            "mount-read-only /etc/ssl",
            "--allow 'container(mount /etc/**)'",
            "allow",
        ),
        (
            "mount .",
            "--mode headless --deny 'container(mount ./data)'",
            "deny",
        ),
        ("mount ~", "--allow 'container(mount ~)'", "deny"),
        ("create network n", "--mode plan", "deny"),
    ] {
        let options = shlex::split(options).unwrap();
        let mut arguments = vec!["--container", action];
        arguments.extend(options.iter().map(String::as_str));
        assert_eq!(world.verdict(&arguments), expected, "{arguments:?}");
    }
    let outcome = world.guard(&["check", "--allow", "container(pul x)", "true"]);
    assert_holds(&outcome.stderr, &["unknown action `pul`", "`pull`"]);
}

#[test]
fn only_a_rule_that_names_the_socket_allows_all_of_it() {
    let (world, daemon) = stand_in::world();
    let script = "print(create(Privileged=True))";
    let exact = format!("egress(unix:{})", daemon.socket);
    assert_eq!(
        unattended(&world, script, &["--allow", &exact]).stdout,
        "201\n"
    );
    assert_eq!(
        unattended(&world, script, &["--allow", "egress"]).stdout,
        "403\n"
    );
    assert_holds(
        &unattended(&world, script, &["--deny", &exact]).stderr,
        &["PermissionError"],
    );
}

#[test]
fn a_suggested_policy_allows_the_same_run() {
    let (world, _daemon) = stand_in::world();
    let script = r#"print(call("POST", "/images/create?fromImage=redis&tag=7"),
      create(image="redis:7", NetworkMode="bridge", Binds=[here + "/src:/s"]), call("POST", "/containers/theirs/stop"))"#;
    assert_eq!(headless(&world, script).stdout, "200 201 200\n");
    assert_holds(
        &world.guard(&["log", "--tool", "container"]).stdout,
        &["container pull redis:7"],
    );
    let policy = world.guard(&["policy", "suggest"]).succeeded().stdout;
    assert_holds(
        &policy,
        &[
            "container(run redis:7)",
            "container(mount ./src)",
            "container(change theirs)",
        ],
    );
    let file = world.put(world.outside.join("policy.toml"), policy);
    assert_eq!(
        unattended(&world, script, &["--policy", &file]).stdout,
        "200 201 200\n"
    );
}

#[test]
fn a_hook_sees_each_request_and_can_refuse_it() {
    let (world, _daemon) = stand_in::world();
    let seen = world.root.join("tmp/seen");
    let command = format!(
        "tee -a {} | grep -q forbidden && {{ echo not that >&2; exit 2; }}; exit 0",
        seen.display()
    );
    let hooks = serde_json::json!({"hooks": {"PreToolUse": [{"matcher": "container", "hooks": [{"type": "command", "command": command}]}]}});
    world.put(world.config.join("hooks.json"), hooks.to_string());
    let outcome = world.run(
        &format!("{CLIENT}print(create(), create(image='forbidden'), last)"),
        &[],
    );
    assert_holds(&outcome.stdout, &["201 403", "not that"]);
    assert_holds(
        &world.text(seen),
        &[r#""endpoint":"POST /containers/create""#, r#""verb":"run""#],
    );
}
