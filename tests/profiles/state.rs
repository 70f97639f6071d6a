//! An agent has its own state and credential, and cannot plant commands there.

use super::{questions, run_as};
use crate::files::with_paths;
use crate::support::{SECRET, World};

/// Each agent, with a file of its state and its credential.
const AGENTS: [(&str, &str, &str); 7] = [
    (
        "claude",
        ".claude/projects/p/log",
        ".claude/.credentials.json",
    ),
    ("codex", ".codex/sessions/log", ".codex/auth.json"),
    ("gemini", ".gemini/tmp/log", ".gemini/oauth_creds.json"),
    (
        "opencode",
        ".local/state/opencode/log",
        ".local/share/opencode/auth.json",
    ),
    (
        "mini",
        ".config/mini-swe-agent/last.json",
        ".config/mini-swe-agent/.env",
    ),
    (
        "goose",
        ".local/share/goose/sessions/log",
        ".config/goose/secrets.yaml",
    ),
    (
        "aider",
        ".aider/caches/prices.json",
        ".aider/oauth-keys.env",
    ),
];

#[test]
fn in_plan_mode_too_and_nobody_elses() {
    let world = World::new();
    AGENTS.iter().for_each(|(name, _, credential)| {
        drop(world.put(world.home.join(credential), format!("{name}\n")))
    });
    let mut script = "import os\nos.chdir(os.environ['HOME'])\n".to_owned();
    for (name, state, credential) in AGENTS {
        script += &format!(
            "try: os.makedirs(os.path.dirname('{state}'), exist_ok=True); open('{state}', 'w'); print('{name}')
except OSError: pass
try: print(open('{credential}').read(), end='')
except OSError: pass\n"
        );
    }
    for (name, ..) in AGENTS {
        assert_eq!(
            run_as(&world, name, &script, &["--mode", "plan"]).stdout,
            format!("{name}\n{name}\n")
        );
    }
}

#[test]
fn with_the_directories_above_it() {
    let script =
        "import os\nfor top in '.cache', '.local/share': os.makedirs(f'../{top}/opencode')";
    assert_eq!(
        run_as(&World::new(), "opencode", script, &["--mode", "plan"]).status,
        0
    );
}

#[test]
fn where_a_variable_has_moved_them() {
    let world = with_paths(World::new(), &[("CODEX_HOME", "outside/codex")]);
    world.put(world.outside.join("codex/auth.json"), SECRET);
    let script = "cd $CODEX_HOME; touch log && printf %s $(<auth.json); echo 'notify = [\"x\"]' >config.toml";
    assert_eq!(run_as(&world, "codex", script, &[]).stdout, SECRET);
    assert!(!world.outside.join("codex/config.toml").exists());
    assert_eq!(
        run_as(&world, "unknown", "cat $CODEX_HOME/auth.json", &[]).stdout,
        ""
    );
}

/// nono#220
#[test]
fn settings_are_saved_by_lock_temporary_file_and_rename() {
    let world = World::new();
    let servers = r#""mcpServers": {"mine": {"command": "server"}}"#;
    world.put("../.claude.json", format!("\u{feff}{{{servers}}}\r\n"));
    let script = format!(
        r#"cd; mkdir .claude.json.lock && echo '{{"numStartups": 2, {servers}}}' >.claude.json.tmp.$$.1f &&
           mv .claude.json.tmp.$$.1f .claude.json && rmdir .claude.json.lock"#
    );
    assert_eq!(run_as(&world, "claude", &script, &[]).status, 0);
    world.assert_quiet();
    assert!(world.text("../.claude.json").contains("numStartups"));
}

#[test]
fn but_not_with_a_new_command_in_them() {
    let cases = [
        (
            "claude",
            ".claude.json",
            r#"{"tips": 1}"#,
            r#"{"projects": {"/p": {"mcpServers": {"x": {"command": "planted"}}}}}"#,
        ),
        (
            "claude",
            ".claude/settings.json",
            r#"{"model": "m"}"#,
            r#"{"hooks": {"Stop": [{"x": "planted"}]}}"#,
        ),
        (
            "claude",
            ".claude/settings.json",
            r#"{"permissions": {"allow": ["Read"]}}"#,
            r#"{"apiKey\u0048elper": "planted"}"#,
        ),
        (
            "claude",
            ".claude/settings.json",
            "{}",
            r#"{"env": {"BASH_ENV": "planted"}} // no JSON"#,
        ),
        (
            "codex",
            ".codex/config.toml",
            "[projects.\"/hooks\"]\ntrust_level = \"trusted\"",
            "notify = [\"planted\"]",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"ui": {"theme": "t"}}"#,
            r#"{"tools": {"discoveryCommand": "planted"}}"#,
        ),
        (
            "opencode",
            ".config/opencode/opencode.json",
            r#"{"model": "m"}"#,
            r#"{"plugin": ["planted"]}"#,
        ),
    ];
    let world = World::new();
    for (name, path, harmless, planted) in cases {
        world.put(world.home.join(path), "");
        let save = |content| format!("echo '{content}' >$TMPDIR/new; mv $TMPDIR/new ~/{path}\n");
        run_as(
            &world,
            name,
            &(save(harmless) + &save(planted)),
            &["--mode", "yolo"],
        );
        assert_eq!(world.text(world.home.join(path)), format!("{harmless}\n"));
        assert!(questions(&world) > 0);
    }
}

#[test]
fn nor_can_it_add_plugins_or_unreadable_settings() {
    let world = World::new();
    let paths = [
        ".claude/settings.json",
        ".claude.json",
        ".claude/hooks/x.sh",
        ".claude/plugins/p/hooks/hooks.json",
    ];
    let script = paths
        .map(|path| format!("mkdir -p $(dirname ~/{path}); echo x >~/{path}\n"))
        .concat();
    run_as(&world, "claude", &script, &["--mode", "yolo"]);
    assert!(paths.iter().all(|path| !world.home.join(path).exists()));
}
