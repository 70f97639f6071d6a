//! A workspace's own files can only tighten until they are trusted.

use super::{assert_holds, assert_verdicts, run_answering, user_policy};
use crate::support::{SECRET, World};

const POLICY: &str = ".guard/policy.toml";
const LOOSE: &str = "[rules]\nallow = ['shell(git reset *)']\ndeny = ['shell(make *)']\n";

fn is_trusted(world: &World) -> bool {
    world.verdict(&["git reset --hard"]) == "allow"
}

fn trust(world: &World) {
    assert_eq!(world.guard(&["policy", "trust"]).status, 0);
    assert!(is_trusted(world));
}

#[test]
fn an_untrusted_policy_tightens_and_guard_says_so_once() {
    let world = World::new();
    world.put(POLICY, LOOSE);
    assert_verdicts(&world, &[("'git reset --hard'", "ask"), ("make", "deny")]);
    assert_eq!(
        world
            .run("ls; ls", &[])
            .stderr
            .matches("guard policy trust")
            .count(),
        1
    );
    trust(&world);
    assert_eq!(world.run("ls", &[]).stderr, "");
    world.guard(&["policy", "trust", "--revoke"]);
    assert!(!is_trusted(&world));
}

#[test]
fn no_key_of_an_untrusted_policy_loosens() {
    let world = World::new();
    let hooks = r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch $OUT/hooked"}]}]}}"#;
    world.put(".guard/hooks.json", hooks);
    world.put("hooks.json", hooks);
    world.put("base.toml", "mode = 'headless'\n[rules]\nallow = ['*']");
    world.put(
        POLICY,
        "mode = 'yolo'\nextends = ['node', '../base.toml']\nhooks = ['../hooks.json']\n[reads]\nwatch = false\n\
         [model]\nbase_url = 'http://127.0.0.1:9'\nname = 'm'\n[records]\nundo = false\nkeep_days = 0",
    );
    let shown = |world: &World| {
        world
            .guard(&["policy", "show"])
            .stdout
            .parse::<toml::Table>()
            .unwrap()
    };
    assert_eq!(shown(&world), shown(&World::new()));
    assert!(
        !world.run("cat <.env", &[]).stdout.contains(SECRET)
            && !world.outside.join("hooked").exists()
    );
    trust(&world);
    assert!(
        world.run("cat <.env", &[]).stdout.contains(SECRET)
            && world.outside.join("hooked").exists()
    );
}

#[test]
fn an_untrusted_policy_removes_no_variable_that_steers_a_program() {
    let mut world = World::new();
    world
        .env
        .extend(["MY_TOKEN", "MY_BASE_URL"].map(|name| (name.into(), "set".into())));
    world.put(POLICY, format!("{LOOSE}[env]\nremove = ['MY_*']"));
    assert_eq!(world.run("env | grep MY_", &[]).stdout, "MY_BASE_URL=set\n");
    trust(&world);
    assert_eq!(world.run("env | grep MY_", &[]).stdout, "");
}

#[test]
fn an_untrusted_mode_counts_only_if_it_is_stricter_in_every_cell() {
    let world = World::new();
    for (users, workspaces, expected) in [
        ("accept-edits", "manual", "manual"),
        ("accept-edits", "plan", "plan"),
        ("accept-edits", "headless", "accept-edits"),
        ("manual", "dont-ask", "manual"),
        ("headless", "manual", "headless"),
        ("plan", "allow-list", "plan"),
    ] {
        user_policy(&world, format!("mode = '{users}'"));
        world.put(POLICY, format!("mode = '{workspaces}'"));
        assert_holds(
            &world.guard(&["policy", "show"]).stdout,
            &[&format!("mode = \"{expected}\"")],
        );
    }
}

#[test]
fn any_change_to_what_was_trusted_ends_the_trust() {
    for changed in [POLICY, ".guard/check.sh", ".guard/new/file", "base.toml"] {
        let world = World::new();
        world.put(POLICY, format!("extends = ['../base.toml']\n{LOOSE}"));
        world.put(".guard/check.sh", "true\n");
        world.put("base.toml", "");
        trust(&world);
        world.put(changed, world.text(changed) + "# more\n");
        assert!(!is_trusted(&world), "{changed}");
        assert_holds(&world.guard(&["check", "ls"]).stderr, &["has changed"]);
    }
}

#[test]
fn trust_is_for_one_workspace() {
    let mut world = World::new();
    world.put(POLICY, LOOSE);
    trust(&world);
    world.native("cp -a . ../copy");
    world.project = world.home.join("copy");
    assert!(!is_trusted(&world));
}

#[test]
fn the_agent_cannot_trust() {
    let world = World::new();
    world.put(POLICY, LOOSE);
    world.run(
        &format!("{} policy trust", world.guard.display()),
        &["--mode", "yolo", "--allow", "*"],
    );
    assert!(!is_trusted(&world));
}

#[test]
fn a_resolver_cannot_pose_as_a_finding_that_the_user_has_seen() {
    let world = World::new();
    let verdict = world
        .guard(&["check", "--json", "--edit", ".git/hooks/pre-commit"])
        .stdout;
    let id = &serde_json::from_str::<serde_json::Value>(&verdict).unwrap()["findings"][0]["id"];
    world.put(
        POLICY,
        format!("[[resolver]]\nid = {id}\ntool = 'shell'\nwhen = {{ program = '^cp$' }}\nthen = 'confirm'"),
    );
    world.put("new/hooks/pre-commit", "planted");
    run_answering(&world, "cp -r new/hooks .git", &[], &["approve", "deny"]);
    assert_eq!(world.text(".git/hooks/pre-commit"), "");
}
