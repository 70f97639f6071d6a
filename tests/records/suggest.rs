//! `guard policy suggest`.

use super::output;
use crate::support::World;

/// The rules that are suggested for a run of `script`, after checking that the same run passes under them.
fn suggest(world: &World, script: &str, options: &[&str]) -> Vec<String> {
    let first = world.run(script, &[options, &["--fail-on-deny"]].concat());
    assert_eq!(first.status, 0, "{first:?}");
    let policy = output(world, &["policy", "suggest"]);
    output(world, &["undo", "--yes"]);
    let second = world.run(
        script,
        &[
            "--fail-on-deny",
            "--policy",
            &world.put(world.root.join("learned.toml"), &policy),
        ],
    );
    assert_eq!(second.status, 0, "{policy}\n{second:?}");
    let rules = policy.parse::<toml::Table>().unwrap()["rules"]["allow"]
        .as_array()
        .unwrap()
        .clone();
    rules
        .iter()
        .map(|rule| {
            rule.as_str()
                .unwrap()
                .replace(world.outside.to_str().unwrap(), "$OUT")
        })
        .collect()
}

#[test]
fn a_run_gets_what_it_needed_and_no_more() {
    for (script, wanted) in [
        (
            "ls; echo x >src/a.txt; mkdir t; touch t/x; rm -rf t",
            &[][..],
        ),
        (
            "echo 1 >$OUT/keep; git clean -qf",
            &["edit($OUT/keep)", "shell(git clean -qf)"],
        ),
        (
            "bash -c 'mkdir t; rm -rf t; rm -rf src'",
            &["shell(rm -rf src)"],
        ),
        (
            "mkdir -p $OUT/a/b/{1..3}; for i in {1..90}; do echo >$OUT/a/b/$((i % 3 + 1))/$i; done",
            &["edit($OUT/a)", "edit($OUT/a/b/**)"],
        ),
        (
            "for i in {1..50}; do echo >$OUT/part$i.csv; done",
            &["edit($OUT/part*.csv)"],
        ),
        (
            "sed -i s/k/K/ $OUT/keep",
            &["edit($OUT/keep)", "edit($OUT/sed*)"],
        ),
        (
            "mv src/a.txt $OUT/a; mv data $OUT/d",
            &["edit($OUT/a)", "edit($OUT/d/**)"],
        ),
        (
            "echo >\"$OUT/[x]*\"$'\\e\"'",
            &["edit($OUT/\\[x]\\*\\x1b\")"],
        ),
    ] {
        let rules = suggest(&World::new(), script, &["--mode", "auto-run"]);
        assert_eq!(rules, wanted, "{script}");
    }
}

#[test]
fn home_is_never_allowed_as_a_whole() {
    let world = World::new();
    let rules = suggest(
        &world,
        "for name in {a..m}; do echo >~/$name; done",
        &["--mode", "auto-run"],
    );
    assert!(
        rules.len() == 13 && rules.iter().all(|rule| !rule.contains('*')),
        "{rules:?}"
    );
}

#[test]
fn wide_rules_become_narrow_ones() {
    let world = World::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let script = format!("cat ~/.aws/credentials; echo >/dev/tcp/127.0.0.1/{port}; echo >$OUT/new");
    let options = [
        "--allow",
        "read(~/.aws/**)",
        "--allow",
        "egress",
        "--allow",
        "edit",
    ];
    let wanted = [
        "edit($OUT/new)",
        &format!("egress(127.0.0.1:{port})"),
        "read(~/.aws/credentials) by cat",
    ];
    assert_eq!(suggest(&world, &script, &options), wanted);
}

#[test]
fn a_strict_mode_is_kept_with_a_rule_for_each_command() {
    let options = [
        "--mode",
        "allow-list",
        "--allow",
        "shell",
        "--allow",
        "edit",
    ];
    assert_eq!(
        suggest(&World::new(), "ls src; echo x >new", &options),
        ["edit(./new)", "shell(ls src)"]
    );
}

#[test]
fn a_secret_in_a_command_becomes_a_wildcard() {
    let world = World::new();
    world.stub("npm");
    let rules = suggest(
        &world,
        "npm install left-pad --token=abc123DEF456ghi",
        &["--mode", "auto-run"],
    );
    assert!(
        rules.contains(&"shell(npm install left-pad --token=*)".to_owned()),
        "{rules:?}"
    );
}

#[test]
fn what_was_denied_is_left_out_unless_asked_for_and_what_is_forbidden_always() {
    let world = World::new();
    world.run(
        "echo x >$OUT/keep; git reset --hard; echo x >~/.config/guard/policy.toml",
        &["--deny", "shell(git reset *)"],
    );
    let plain = world.guard(&["policy", "suggest"]);
    assert!(
        !plain.stdout.contains("keep") && plain.stderr.contains("--denied"),
        "{plain:?}"
    );
    let policy = output(
        &world,
        &[
            "policy",
            "suggest",
            world.audit_file.to_str().unwrap(),
            "--denied",
        ],
    );
    assert!(
        policy.contains("keep") && !policy.contains("git") && !policy.contains("policy.toml"),
        "{policy}"
    );
}
