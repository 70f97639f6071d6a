//! What shows, and how the terminal is left.

use nix::sys::signal::Signal;

use super::{play, press, review};
use crate::support::{SECRET, World, assert_holds};

#[test]
fn each_turn_has_its_own_commands_files_and_diffs() {
    let world = World::new();
    let second = "echo second >src/a.txt; rm src/b.txt";
    play(&world, &["echo first >src/a.txt", second]).end();
    let mut terminal = review(&world);
    press(
        &mut terminal,
        "",
        &[&format!("$ {second}"), "D src/b.txt", "-first", "1 +second"],
    );
    assert!(!terminal.text().contains("$ rm") && !terminal.text().contains("$ echo first"));
    press(&mut terminal, "\x1b[B", &["$ echo first", "1 +first"]);
    assert!(!terminal.text().contains("second"));
    press(
        &mut terminal,
        "\x1b[H",
        &["$ echo first", "$ echo second", "+second"],
    );
    press(&mut terminal, "?", &["the earlier or the later turn"]);
    press(&mut terminal, "\x1b", &["q quit"]);
    for (rows, columns, part) in [
        (5, 20, "Too small"),
        (12, 40, "Turns"),
        (50, 200, "+second"),
    ] {
        terminal.resize(rows, columns);
        press(&mut terminal, "\x0c", &[part]);
    }
}

#[test]
fn what_runs_later_comes_first_and_denials_and_effects_are_marked() {
    let world = World::new();
    world.stub("npm");
    let line = "echo x >.a; echo x >.git/hooks/pre-commit; npm publish";
    let allowed = ["edit(.git/hooks/pre-commit)", "shell(npm publish)"];
    let options = ["--allow", allowed[0], "--allow", allowed[1]];
    world.run(&format!("{line}; echo x >$OUT/new"), &options);
    let mut terminal = review(&world);
    press(
        &mut terminal,
        "",
        &["▸ A ! .git/hooks/pre-commit", "Runs later", "A .a"],
    );
    press(
        &mut terminal,
        "c",
        &["cannot be undone: npm publish", "✗ denied: create"],
    );
}

#[test]
fn the_agents_text_stays_text_and_secrets_are_masked() {
    let mut world = World::new();
    world.env.push(("NO_COLOR".into(), "1".into()));
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let line = format!("printf '\x1b]0;x\x07 漢字\n{token}\n' >'0\x1b[5m'; echo X=1 >>.env");
    let options = ["--mode", "auto-run"];
    world.run(
        &format!("sh -c {}", shlex::try_quote(&line).unwrap()),
        &options,
    );
    let mut terminal = review(&world);
    press(&mut terminal, "", &["$ printf", "credentials"]);
    press(&mut terminal, "n", &["漢字", "2 +"]);
    press(&mut terminal, "c", &[">>.env"]);
    for part in [
        "\x1b]", "\x07", "\x1b[5m", "\x1b[32m", "\x1b[36m", &token, SECRET,
    ] {
        assert!(!terminal.seen().contains(part), "{part:?}");
    }
}

#[test]
fn a_known_agents_commands_show_as_its_model_wrote_them() {
    let world = World::new();
    let agent = r#"#!/bin/bash
git status
bash -c "source /none/shell-snapshots/s.sh || true && eval 'echo 1 | tee one' < /dev/null && pwd -P >| $TMPDIR/claude-7d4d-cwd"
exit"#;
    world.install("claude", agent);
    world.run_program(&["claude"], &[]).succeeded();
    let mut terminal = review(&world);
    press(&mut terminal, "", &["$ echo 1 | tee one", "A one"]);
    for part in ["git status", "eval", "$ tee"] {
        assert!(!terminal.text().contains(part), "{}", terminal.text());
    }
}

#[test]
fn long_lines_wrap_and_a_long_diff_is_cut_with_a_note() {
    let world = World::new();
    play(&world, &["printf '%0300dEND\\n' 0 >long; seq 30000 >>long"]).end();
    let mut terminal = review(&world);
    press(
        &mut terminal,
        "ll",
        &["+30001", "0END", "longer than review shows"],
    );
    press(&mut terminal, "G", &["+19990", "longer than review shows"]);
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let world = World::new();
    play(&world, &["echo 1 >one"]).end();
    let endings = [
        ("q", None, 0),
        ("\x03", None, -libc::SIGINT),
        ("", Some(Signal::SIGTERM), -libc::SIGTERM),
        ("", Some(Signal::SIGHUP), -libc::SIGHUP),
    ];
    for (key, signal, status) in endings {
        let mut terminal = review(&world);
        assert!(terminal.screen().alternate_screen() && !terminal.has_its_first_modes());
        terminal.send(key);
        signal
            .into_iter()
            .for_each(|signal| terminal.signal(signal));
        assert_eq!(terminal.end(), status);
        assert!(!terminal.screen().alternate_screen() && !terminal.screen().hide_cursor());
    }
}

#[test]
fn without_a_terminal_or_changes_it_says_so() {
    let world = World::new();
    world.run("true", &[]).succeeded();
    let piped = world.guard(&["review"]);
    assert_eq!(piped.status, 1);
    assert_holds(&piped.stderr, &["needs a terminal", "guard diff"]);
    let mut terminal = super::Terminal::start(&world, &world.launched(&["review"]), "");
    assert_eq!(terminal.end(), 0);
    assert_holds(&terminal.text(), &["nothing to review"]);
}
