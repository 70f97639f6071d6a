//! Whatever prints the agent's or a repository's text masks its secrets, and leaves nothing in it that acts.

use crate::support::{Outcome, World};

const ACTIVE: [&str; 4] = ["\u{9b}", "\u{202e}", "##[", "\n::error"];

#[track_caller]
fn assert_free_of(outcome: &Outcome, parts: &[&str]) {
    let printed = outcome.stdout.clone() + &outcome.stderr;
    assert!(
        printed.contains("mark") && parts.iter().all(|part| !printed.contains(part)),
        "{printed:?}"
    );
}

#[test]
fn a_command_line_in_json() {
    let world = World::new();
    world.run_program(&["/bin/true", &format!("mark{}", ACTIVE.concat())], &[]);
    assert_free_of(&world.guard(&["runs", "--json"]), &ACTIVE);
    let edited = world.put(
        "edited.jsonl",
        world.text(&world.audit_file).replace(r"\u009b", "\u{9b}"),
    );
    assert_free_of(&world.guard(&["log", "--json", &edited]), &ACTIVE);
}

#[test]
fn a_repositorys_policy() {
    let (world, text) = (World::new(), r"mark\u009b\u202e##[x]\n::error|");
    let resolver = format!(
        "[[resolver]]\nid = \"{text}\"\ntool = 'shell'\nthen = 'ask'\nwhen = {{ args = \"{text}\" }}"
    );
    for policy in [resolver, format!("\"{text}\" = 1")] {
        world.put(".guard/policy.toml", policy);
        for args in [
            &["policy", "show"][..],
            &["check", "ls"],
            &["check", "--json", "ls"],
        ] {
            assert_free_of(&world.guard(args), &ACTIVE);
        }
    }
}

#[test]
fn a_secret_with_a_quote_or_a_backslash_in_it() {
    let world = World::new();
    for secret in ["it'stail42", r"back\slash tail42"] {
        let command = ["git", "push", "mark", "--password", secret];
        assert_free_of(&world.run_program(&command, &[]), &["tail42"]);
        assert_free_of(
            &world.guard(&[&["check", "--"], &command[..]].concat()),
            &["tail42"],
        );
        assert!(!world.text(&world.audit_file).contains("tail42"));
    }
}
