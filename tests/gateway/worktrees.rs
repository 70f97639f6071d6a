//! A repository's worktrees share answers, rules and trust.

use super::{assert_verdicts, run_answering};
use crate::support::World;

const POLICY: &str = "[rules]\nallow = ['edit(~/trusted)']\n";

/// With a committed `.guard`, and the linked worktree `~/second`.
fn world() -> World {
    let world = World::new();
    world.put(".guard/policy.toml", POLICY);
    let script = "git add . && git commit -qm policy && git worktree add -q ~/second";
    world.native(script).succeeded();
    world
}

#[test]
fn answers_rules_and_trust_hold_in_each_worktree_and_in_no_copy() {
    let world = world();
    run_answering(&world, "echo >~/answered", &[], &["approve --scope always"]);
    world
        .guard(&["policy", "trust", "--workspace", "../second"])
        .succeeded();
    world
        .guard(&[
            "policy",
            "allow",
            "--workspace",
            "../second",
            "edit(~/ruled)",
        ])
        .succeeded();
    // The copy has a `.git` file that names the repository, which does not know it.
    world
        .native("cp -r ~/second ~/copy; git clone -q . ~/clone")
        .succeeded();
    for (place, verdict) in [
        ("project", "allow"),
        ("second", "allow"),
        ("copy", "ask"),
        ("clone", "ask"),
    ] {
        for file in ["answered", "trusted", "ruled"] {
            assert_verdicts(
                &world,
                &[(&format!("--workspace ../{place} --edit ~/{file}"), verdict)],
            );
        }
    }
}

#[test]
fn each_trusted_version_stays_trusted_until_trust_is_revoked() {
    let world = world();
    world.guard(&["policy", "trust"]).succeeded();
    world.put(".guard/policy.toml", format!("# another branch\n{POLICY}"));
    assert_verdicts(&world, &[("--edit ~/trusted", "ask")]);
    world.guard(&["policy", "trust"]).succeeded();
    let both = |verdict| {
        [
            ("--edit ~/trusted", verdict),
            ("--workspace ../second --edit ~/trusted", verdict),
        ]
    };
    assert_verdicts(&world, &both("allow"));
    world.guard(&["policy", "trust", "--revoke"]).succeeded();
    assert_verdicts(&world, &both("ask"));
}

#[test]
fn a_worktrees_own_file_of_version_1_is_read_and_then_moved() {
    let world = world();
    let second = world.home.join("second");
    let path = second.join(".guard/policy.toml");
    let digest = blake3::hash(POLICY.as_bytes());
    let entry = [path.as_os_str().as_encoded_bytes(), &[0], digest.as_bytes()].concat();
    let name = blake3::hash(second.as_os_str().as_encoded_bytes()).to_hex();
    let old = world
        .config
        .join(format!("workspaces/{}.toml", &name[..32]));
    let text = include_str!("fixtures/workspace-v1.toml");
    world.put(
        &old,
        text.replace("DIGEST", &blake3::hash(&entry.repeat(2)).to_hex()),
    );
    let kept = [
        ("--workspace ../second --edit ~/trusted", "allow"),
        ("--workspace ../second --edit ~/notes.txt", "allow"),
    ];
    assert_verdicts(&world, &kept);
    world
        .guard(&[
            "policy",
            "forget",
            "--workspace",
            "../second",
            "egress(tracker.test)",
        ])
        .succeeded();
    assert!(!old.exists());
    assert_verdicts(&world, &kept);
    assert_verdicts(
        &world,
        &[
            ("--edit ~/notes.txt", "allow"),
            ("--egress tracker.test:443", "ask"),
        ],
    );
}
