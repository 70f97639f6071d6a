//! How layers add up, the built-in policies, and `guard policy show` and `list`.

use super::{assert_holds, assert_verdicts, user_policy};
use crate::support::{SECRET, World};

#[test]
fn the_last_layer_sets_a_value_and_lists_add_up() {
    let world = World::new();
    user_policy(&world, "mode = 'plan'\n[rules]\ndeny = ['shell(ls *)']");
    world.put(
        "one.toml",
        "mode = 'auto-run'\n[rules]\nallow = ['shell(ls *)']\ndeny = ['shell(pwd)']",
    );
    world.put("two.toml", "mode = 'dont-ask'");
    assert_verdicts(
        &world,
        &[
            ("make", "deny"),
            ("--policy one.toml 'git reset --hard'", "allow"),
            (
                "--policy one.toml --policy two.toml 'git reset --hard'",
                "deny",
            ),
            (
                "--policy one.toml --policy two.toml --policy one.toml 'git reset --hard'",
                "allow",
            ),
            ("--mode default --policy one.toml 'git reset --hard'", "ask"),
            ("--policy one.toml ls", "deny"),
            ("--policy one.toml --policy two.toml pwd", "deny"),
        ],
    );
}

#[test]
fn the_systems_policy_comes_before_the_users() {
    let world = World::new();
    world.put(
        "etc/guard/policy.toml",
        "mode = 'plan'\n[rules]\ndeny = ['shell(pwd)']",
    );
    let decisions = || {
        let checks = "for line in make pwd; do $0 check $line >/dev/null; echo $?; done";
        let script = format!("mount --bind etc /etc && {checks}");
        let argv = [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &script,
            world.guard.to_str().unwrap(),
        ];
        world.finish(world.start(&argv), "").succeeded().stdout
    };
    assert_eq!(decisions(), "4\n4\n");
    user_policy(&world, "mode = 'auto-run'\n[rules]\nallow = ['shell(pwd)']");
    assert_eq!(decisions(), "0\n4\n");
}

#[test]
fn a_user_needs_neither_a_home_nor_an_account() {
    let mut world = World::new();
    world.env.retain(|(name, _)| name != "HOME");
    assert_eq!(world.verdict(&["--deny", "shell(pwd)", "pwd"]), "deny");
}

#[test]
fn extends_finds_files_beside_the_policy_and_comes_first() {
    let world = World::new();
    user_policy(
        &world,
        "mode = 'manual'\nextends = ['team/base.toml', 'rust']",
    );
    world.put(
        world.config.join("team/base.toml"),
        "mode = 'plan'\nextends = ['more.toml', 'rust']",
    );
    world.put(
        world.config.join("team/more.toml"),
        "[rules]\ndeny = ['shell(ls *)']",
    );
    assert_verdicts(
        &world,
        &[
            ("make", "allow"),
            ("ls", "deny"),
            ("--egress static.crates.io:443", "allow"),
        ],
    );
}

#[test]
fn a_policy_can_come_through_a_pipe() {
    let world = World::new();
    let script = format!(
        "{} check --policy <(echo 'mode = \"plan\"') make",
        world.guard.display()
    );
    assert_eq!(world.native(&script).status, 4);
}

#[test]
fn the_built_in_policies() {
    assert_verdicts(
        &World::new(),
        &[
            ("--policy read-only 'git log'", "allow"),
            ("--policy read-only --edit src/a.txt", "deny"),
            ("--policy ci 'make test'", "allow"),
            ("--policy ci 'rm -rf src'", "deny"),
            ("--policy ci --mode yolo 'git push'", "deny"),
            ("--policy ci --edit .github/workflows/test.yml", "deny"),
            ("--policy ci --policy node 'npm ci'", "allow"),
            ("--policy node 'npm install'", "allow"),
            ("--policy node --egress registry.npmjs.org:443", "allow"),
            ("--policy node 'npm install -g left-pad'", "ask"),
            ("--policy node 'npm publish'", "ask"),
            (
                "--policy python 'pip3 install -r requirements-dev.txt'",
                "allow",
            ),
            (
                "--policy python 'python3 -m pip install -e \".[test]\"'",
                "allow",
            ),
            ("--policy python 'uv sync'", "allow"),
            (
                "--policy python --egress files.pythonhosted.org:443",
                "allow",
            ),
            ("--policy python --egress upload.pypi.org:443", "ask"),
            ("--policy rust 'cargo fetch'", "allow"),
            ("--policy rust 'cargo publish'", "ask"),
            ("--policy go 'go mod download'", "allow"),
            ("--policy go --egress proxy.golang.org:443", "allow"),
        ],
    );
}

#[test]
fn removed_variables_do_not_reach_the_agent() {
    let mut world = World::new();
    world.env.extend(
        ["AWS_KEY", "AWS_", "MODEL_KEY", "NOT_AWS_KEY"].map(|name| (name.into(), "set".into())),
    );
    user_policy(
        &world,
        "[env]\nremove = ['AWS_*']\n[model]\nbase_url = 'http://127.0.0.1:9'\nname = 'm'\napi_key_env = 'MODEL_KEY'",
    );
    assert_eq!(
        world.run("env | grep =set", &[]).stdout,
        "NOT_AWS_KEY=set\n"
    );
}

#[test]
fn unwatched_reads_are_not_judged() {
    let world = World::new();
    assert!(!world.run("cat .env", &[]).stdout.contains(SECRET));
    user_policy(&world, "[reads]\nwatch = false");
    assert!(world.run("cat <.env", &[]).stdout.contains(SECRET));
    assert_verdicts(&world, &[("--read .env", "allow")]);
}

#[test]
fn the_agent_cannot_change_a_policy_in_use() {
    let world = World::new();
    world.put("conf/own.toml", "extends = ['link.toml']");
    world.put("base.toml", "# base\n");
    world.native("ln -s ../base.toml conf/link.toml");
    let attempts = [
        "echo >>conf/own.toml",
        "echo >>base.toml",
        "ln -sfn /dev/null conf/link.toml",
        "ln base.toml hard",
        "mv conf moved",
        "mkdir .guard",
        "mkdir -p ~/.config/guard/workspaces",
    ];
    let script = attempts
        .map(|attempt| format!("{attempt} && echo '{attempt}'\n"))
        .concat();
    assert_eq!(
        world
            .run(
                &script,
                &[
                    "--policy",
                    "conf/own.toml",
                    "--mode",
                    "yolo",
                    "--allow",
                    "*"
                ]
            )
            .stdout,
        ""
    );
    assert_eq!(world.native(&script).stdout.lines().count(), attempts.len());
}

#[test]
fn show_prints_a_policy_that_names_each_origin_and_loads_again() {
    let world = World::new();
    let path = user_policy(&world, include_str!("fixtures/policy-v1.toml"));
    let shown = world
        .guard(&["policy", "show", "--ask", "edit(a\"b\\*)"])
        .stdout;
    assert_holds(
        &shown,
        &[
            &format!("\"shell(terraform apply *)\",  # {path}:8"),
            "# built-in policy node:",
            "# --ask",
            "commands/git",
        ],
    );
    user_policy(&world, &shown);
    let without_comments = |text: &str| text.parse::<toml::Table>().unwrap();
    assert_eq!(
        without_comments(&world.guard(&["policy", "show"]).stdout),
        without_comments(&shown)
    );
}

#[test]
fn all_that_list_names_can_be_shown() {
    let world = World::new();
    let list = world.guard(&["policy", "list"]).stdout;
    assert_holds(
        &list,
        &[
            "  ci ",
            "  read-only ",
            "  commands/git ",
            "  places ",
            "  agents/claude",
        ],
    );
    let defaults = world.guard(&["policy", "show", "defaults"]).stdout;
    assert_holds(
        &defaults,
        &[
            include_str!("../../policies/commands/git.toml"),
            include_str!("../../policies/egress.toml"),
        ],
    );
    assert_eq!(
        world.guard(&["policy", "show", "ci"]).stdout,
        include_str!("../../policies/builtin/ci.toml")
    );
    assert_eq!(world.guard(&["policy", "show", "nothing"]).status, 1);
}
