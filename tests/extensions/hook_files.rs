//! Finding and reading `hooks.json`.

use serde_json::json;

use super::{RECORD, assert_says, hook_file, recorded, with_hook};
use crate::support::World;

#[test]
fn a_malformed_file_stops_the_run_with_file_and_cause() {
    let world = World::new();
    let action =
        |action: &str| format!("{{\"hooks\": {{\"Stop\": [\n{{\"hooks\": [{action}]}}]}}}}");
    for (text, cause) in [
        (String::new(), ":1: not valid JSON"),
        (
            "{\"hooks\": {},\n}".into(),
            ":2: not valid JSON: trailing comma",
        ),
        (r#"{"PreToolUse": []}"#.into(), "unknown field `PreToolUse`"),
        (
            r#"{"hooks": {"PreToolUsee": []}}"#.into(),
            "unknown event `PreToolUsee`",
        ),
        (
            r#"{"hooks": {"Stop": [{"command": "true"}]}}"#.into(),
            "unknown field `command`",
        ),
        (
            hook_file(&["PreToolUse"], "*.rs", json!([])),
            "the matcher `*.rs` is no regular expression",
        ),
        (action("{}"), ":2: missing field `command`"),
        (action(r#"{"command": " "}"#), "the command is empty"),
        (action(r#"{"type": "prompt", "command": "x"}"#), "`prompt`"),
        (action(r#"{"command": "x", "timeout": 0}"#), "out of range"),
        (
            action(r#"{"command": "x", "on_failure": "blok"}"#),
            "`blok`",
        ),
        (
            action(r#"{"command": "x", "on_failur": "block"}"#),
            "`on_failur`",
        ),
        (" ".repeat(2 << 20), "larger than"),
    ] {
        let path = world.put(world.config.join("hooks.json"), text);
        let outcome = world.run("echo ran", &[]);
        assert_eq!(
            (outcome.status, outcome.stdout.as_str()),
            (125, ""),
            "{cause}"
        );
        assert_says(&outcome, &path);
        assert_says(&outcome, cause);
    }
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let (world, text) = (
        World::new(),
        hook_file(&["Stop"], "", json!([{"command": RECORD}])).replace(',', ",\r\n"),
    );
    let utf16: Vec<_> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        world.put(world.config.join("hooks.json"), bytes);
        world.run("true", &[]);
    }
    assert_eq!(recorded(&world).len(), 2);
}

#[test]
fn an_event_that_is_named_twice_keeps_both_hooks() {
    let (world, groups) = (World::new(), json!([{"hooks": [{"command": RECORD}]}]));
    let text =
        format!(r#"{{"hooks": {{"Stop": {groups}, "Notification": {groups}, "Stop": {groups}}}}}"#);
    world.put(world.config.join("hooks.json"), text);
    assert_says(&world.run("true", &[]), "guard has no event Notification");
    assert_eq!(recorded(&world).len(), 2);
}

#[test]
fn a_policy_adds_a_plugins_hooks() {
    let world = World::new();
    let plugin = world.home.join("my plugins/it's");
    world.put(
        plugin.join("scripts/note"),
        "echo \"$PLUGIN_ROOT\" >>$OUT/roots",
    );
    let commands = [
        "sh ${PLUGIN_ROOT}/scripts/note",
        "sh '${PLUGIN_ROOT}/scripts/note'",
        "sh scripts/note",
    ];
    let hooks = json!(commands.map(|command| json!({"command": command})));
    let file = world.put(
        plugin.join("hooks/hooks.json"),
        hook_file(&["Stop"], "", hooks),
    );
    world.put(
        world.config.join("policy.toml"),
        format!("hooks = [{file:?}]"),
    );
    assert_eq!(world.run("true", &[]).stderr, "");
    assert_eq!(
        world.text(world.outside.join("roots")),
        format!("{}\n", plugin.display()).repeat(3)
    );
}

#[test]
fn a_read_hook_needs_reads_to_be_watched() {
    let world = with_hook(&["BeforeReadFile"], "", "exit 2");
    world.put(world.config.join("policy.toml"), "[reads]\nwatch = false");
    assert_says(
        &world.run("true", &[]),
        "BeforeReadFile needs reads to be watched",
    );
}
