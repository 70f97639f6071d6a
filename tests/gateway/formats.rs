//! The stored formats, and files as people save them.

use std::path::PathBuf;

use super::{assert_holds, assert_verdicts, user_policy};
use crate::support::World;

const POLICY: &str = include_str!("fixtures/policy-v1.toml");
const WORKSPACE: &str = include_str!("fixtures/workspace-v1.toml");

/// The file with the trust and the answers of the world's project.
fn workspace_file(world: &World) -> PathBuf {
    let digest = blake3::hash(world.project.as_os_str().as_encoded_bytes()).to_hex();
    world
        .config
        .join(format!("workspaces/{}.toml", &digest[..32]))
}

#[test]
fn a_policy_of_version_1_in_any_encoding() {
    let world = World::new();
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [POLICY.into(), windows.into_bytes(), utf16] {
        user_policy(&world, &bytes);
        assert_verdicts(
            &world,
            &[
                ("--edit ~/scratch/a", "allow"),
                ("--egress registry.npmjs.org:443", "allow"),
                ("--edit .github/workflows/a.yml", "ask"),
                ("--mode yolo 'psql prod'", "ask"),
                ("--read ~/notes/a", "deny"),
            ],
        );
    }
}

#[test]
fn trust_and_answers_of_version_1() {
    let world = World::new();
    let text = "[rules]\nallow = ['shell(git reset *)']\n";
    let path = world.put(".guard/policy.toml", text);
    // The policy as it was parsed, then each file of the directory.
    let entry = [
        path.as_bytes(),
        &[0],
        blake3::hash(text.as_bytes()).as_bytes(),
    ]
    .concat();
    world.put(
        workspace_file(&world),
        WORKSPACE.replace("DIGEST", &blake3::hash(&entry.repeat(2)).to_hex()),
    );
    assert_verdicts(
        &world,
        &[
            ("'git reset --hard'", "allow"),
            ("--edit ~/notes.txt", "allow"),
            ("--egress tracker.test:443", "deny"),
        ],
    );
    assert_holds(
        &world.guard(&["policy", "show"]).stdout,
        &["always, with egress(forge.test:22)"],
    );
}

#[test]
fn a_later_version_is_refused_and_kept() {
    let world = World::new();
    let path = world.put(workspace_file(&world), "version = 3\nfuture = true\n");
    assert_holds(
        &world.guard(&["check", "ls"]).stderr,
        &[&path, "update guard"],
    );
    assert_eq!(world.guard(&["policy", "trust", "--revoke"]).status, 1);
    assert_eq!(world.text(path), "version = 3\nfuture = true\n");
}

#[test]
fn the_published_schema_is_current() {
    let schema = World::new().guard(&["policy", "schema"]).stdout;
    assert!(
        schema == include_str!("../../docs/policy.schema.json"),
        "run: guard policy schema >docs/policy.schema.json"
    );
}
