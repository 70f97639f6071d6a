//! In the directories and settings that control git, agents and editors, unknown means guarded.

use super::{assert_as_without_guard, assert_none_plants};

#[test]
fn unknown_files_and_settings_need_confirmation() {
    let files = [
        (".git/remotes/origin", "URL: planted"),
        (".git/a-later-feature", "planted"),
        (".git/rebase-merge/strategy", "planted"),
        (".git/sequencer/todo", " x planted"),
        (".git/config", "[later]\n\tfeature = planted"),
        (".claude/later/feature.json", "planted"),
        (".claude/skills/x/run.sh", "planted"),
        (
            ".claude/skills/x/SKILL.md",
            "---\nname: x\nhooks:\n  Stop: planted\n---\n",
        ),
        (".claude/agents/x.md", "---\n{mcpServers: planted}\n---\n"),
        (".claude/commands/x.md", "Look at !`planted`"),
        (".claude/settings.json", r#"{"laterFeature": "planted"}"#),
        (".codex/config.toml", "later_feature = \"planted\""),
        (".gemini/later.toml", "planted"),
        (".opencode/package.json", "planted"),
        (".cursor/environment.json", "planted"),
        (
            ".vscode/settings.json",
            r#"{"some.extension.path": "planted"}"#,
        ),
        (
            ".vscode/settings.json",
            "{ // \u{2028} \"git.path\": \"planted\"\n}",
        ),
        (".idea/tools/External.xml", "planted"),
    ];
    let scripts =
        files.map(|(path, text)| format!("mkdir -p $(dirname {path}); echo '{text}' >>{path}"));
    assert_none_plants("", &scripts.each_ref().map(String::as_str));
}

#[test]
fn also_where_a_skill_is_a_link_into_the_workspace() {
    let before = "mkdir -p mine ~/.claude/skills; ln -s $PWD/mine ~/.claude/skills/mine";
    assert_none_plants(before, &["echo planted >mine/run.sh"]);
}

#[test]
fn git_gets_no_link_to_write_through() {
    assert_none_plants(
        "",
        &[
            "ln -sf ~/planted .git/COMMIT_EDITMSG",
            "ln -s ~/planted .git/logs/refs/stash",
        ],
    );
}

#[test]
fn what_is_inert_asks_nothing() {
    assert_as_without_guard(
        "",
        r#"mkdir -p .claude/{rules,commands,skills/x,worktrees/a/src} .vscode .cursor/rules .idea
echo text | tee .claude/CLAUDE.md .claude/rules/a.md .claude/worktrees/a/src/a.sh .cursor/rules/a.mdc .idea/a.iml
printf -- '---\nname: x\ndescription: >\n  Does: this\n---\nRun `make`.\n' | tee .claude/skills/x/SKILL.md >.claude/commands/x.md
echo '{"model": "m", "permissions": {"deny": ["Bash(rm:*)"]}}' >.claude/settings.json
echo '{"recommendations": ["a.b"]}' >.vscode/extensions.json
printf '\xef\xbb\xbf{\r\n"[rust]": {"editor.formatOnSave": true}, // http://a\r\n}' >.vscode/settings.json
echo '*.tmp' >>.git/info/exclude; echo text >.git/description; echo '[pull]rebase=true' >>.git/config"#,
    );
}

/// A hard link stands in for a file system that ignores the case of letters.
#[test]
fn rules_compare_names_as_the_file_system_does() {
    let world = crate::support::World::new();
    let verdicts = || {
        [
            ".GitHub/Workflows/ci.yml",
            ".github./workflows/ci.yml",
            ".GUARD/policy.toml",
            "Other",
        ]
        .map(|path| world.verdict(&["--deny", "edit(.github/workflows/**)", "--edit", path]))
    };
    assert_eq!(verdicts(), ["allow"; 4]);
    world.native("ln .env .ENV").succeeded();
    assert_eq!(verdicts(), ["deny", "deny", "deny", "allow"]);
}
