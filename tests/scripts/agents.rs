//! The shapes in which agents hand a command to a shell.

use super::refused;
use crate::support::World;

/// Each agent's script around `command`.
fn wrapped(command: &str) -> [(&'static str, String); 4] {
    let quoted = format!("'{}'", command.replace('\'', r#"'"'"'"#));
    let claude = format!(
        r#"source ~/snapshot.sh 2>/dev/null || true && \builtin shopt -u extglob 2>/dev/null || true &&
        {{ 'eval' 'case "${{LIBS:-/}}" in *[:\;][!/]*) while :; do case $x in "") break;; esac; done;; esac' || :; }} &&
        {{ \builtin test -x ~/shim/rm && ~/shim/rm -f >/dev/null || :; }} &&
        eval {quoted} < /dev/null && pwd -P >| $TMPDIR/cwd"#
    );
    let save = (0..250).map(|number| {
        format!("SET_{number}=\"${{V{number}+x}}\"\nOLD_{number}=\"${{V{number}-}}\"\n")
    });
    let restore = (0..250).map(|number| {
        format!("if [ -n \"${{SET_{number}}}\" ]; then export V{number}=\"${{OLD_{number}}}\"\nelse builtin unset V{number} || command unset V{number}; fi\n")
    });
    let (save, restore) = (save.collect::<String>(), restore.collect::<String>());
    let codex = format!(
        "{save}if . ~/snapshot.sh >/dev/null 2>&1; then :; fi\n{restore}exec '/bin/bash' -c {quoted}"
    );
    let gemini = format!(
        "shopt -u promptvars; jobs=$TMPDIR/jobs\n(\n  trap 'jobs -p > \"$jobs\"' EXIT\n{command}\n)\ncode=$?\nexit $code"
    );
    [
        ("Claude Code", claude),
        ("Codex", codex),
        ("Gemini CLI", gemini),
        ("opencode and mini-swe-agent", command.into()),
    ]
}

fn run(world: &World, script: &str, options: &[&str]) -> String {
    world.put("../wrapper", script);
    world
        .run(
            "import os\nos.execv('/bin/bash', ['agent-shell', '-c', open('../wrapper').read()])",
            options,
        )
        .stdout
}

#[test]
fn the_question_comes_at_the_agents_own_shell() {
    for (agent, script) in wrapped("echo 'it starts' && cd src && rm -f new.txt") {
        let world = World::new();
        assert_eq!(run(&world, &script, &[]), "", "{agent}");
        assert_eq!(refused(&world), ["agent-shell"], "{agent}");
    }
}

#[test]
fn the_wrapper_needs_no_rule_of_its_own() {
    for (agent, script) in wrapped("cd src && cat 'a.txt'") {
        for options in [
            &["--mode", "plan"][..],
            &["--mode", "allow-list", "--allow", "shell(cat *)"],
        ] {
            let world = World::new();
            let printed = run(&world, &script, options);
            world.assert_quiet();
            assert_eq!(printed, "a\n", "{agent}");
        }
    }
}
