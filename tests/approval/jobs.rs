//! Guard as part of a shell's job: stopped, in the background, redirected, or in a pipeline.

use super::terminal::Terminal;
use super::{asked, has_sources, questions, wait_for_file};
use crate::support::World;

const STOP_AND_GO: &str = "echo \"status $?\"; read; fg >/dev/null";

// nono#989
#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_fg_takes_it_again() {
    for redirection in ["", "| cat"] {
        let world = World::new();
        let line = format!("$RUN {redirection}; {STOP_AND_GO}");
        let mut terminal = Terminal::shell(
            &world,
            "trap 'echo again' CONT; echo ready; until read a; do :; done; echo got $a $(stty size)",
            &line,
        );
        terminal.expect("ready");
        terminal.send("\x1a");
        terminal.expect("status 148");
        assert!(terminal.has_its_first_modes());
        terminal.resize(30, 90);
        terminal.send("\rmore\r");
        terminal.expect("got more 30 90");
        assert_eq!(terminal.end(), 0);
    }
}

#[test]
fn a_question_outlasts_a_stop() {
    let world = World::new();
    let mut terminal = Terminal::shell(&world, "rm -rf src; :", &format!("$RUN; {STOP_AND_GO}"));
    terminal.expect_question();
    terminal.send("\x1a");
    terminal.expect("status 148");
    assert!(terminal.has_its_first_modes() && !terminal.screen().alternate_screen());
    terminal.send("\r");
    terminal.answer("y");
    assert!(terminal.end() == 0 && !has_sources(&world));
}

#[test]
fn a_background_run_leaves_the_keyboard_alone_until_fg() {
    let world = World::new();
    let mut terminal = Terminal::shell(
        &world,
        "echo working; rm -rf src",
        "$RUN & read a; echo shell got $a; fg",
    );
    terminal.expect("a question is waiting");
    assert!(terminal.text().contains("working") && terminal.has_its_first_modes());
    terminal.send("y\r");
    terminal.answer("n");
    terminal.end();
    assert!(terminal.text().contains("shell got y") && has_sources(&world));
}

#[test]
fn ctrl_c_also_ends_the_script_that_runs_guard() {
    let world = World::new();
    let mut terminal = Terminal::shell(
        &world,
        "echo ready; exec sleep 99",
        "bash -c '$RUN; echo went on'",
    );
    terminal.expect("ready");
    terminal.send("\x03");
    terminal.end();
    assert!(!terminal.text().contains("went on"));
}

#[test]
fn redirected_streams_stay_redirected_and_questions_still_come() {
    let world = World::new();
    let script = "cat; echo error >&2; rm -rf src; test -t 0 -o -t 1 -o -t 2 || echo none";
    let mut terminal = Terminal::shell(
        &world,
        script,
        "echo piped | $RUN >$TMPDIR/out 2>$TMPDIR/err",
    );
    terminal.answer("y");
    assert!(terminal.end() == 0 && !has_sources(&world));
    assert_eq!(world.text(world.root.join("tmp/out")), "piped\nnone\n");
    assert!(
        world
            .text(world.root.join("tmp/err"))
            .starts_with("error\n")
            && terminal.text().is_empty()
    );
}

#[test]
fn an_agent_in_a_pipeline_gets_lines_passwords_and_single_keys() {
    let world = World::new();
    let script = "echo line?; read a; echo secret?; read -s b; echo key?; read -sn1 c; echo \"${a^^} ${b^^} ${c^^}\"; cat";
    let mut terminal = Terminal::shell(&world, script, "$RUN | cat");
    terminal.expect("line?");
    assert!(terminal.has_its_first_modes());
    terminal.send("onx\x7fe\r");
    terminal.until(|terminal| !terminal.has_its_first_modes());
    terminal.send("two\rk");
    terminal.expect("ONE TWO K");
    terminal.until(|terminal| terminal.has_its_first_modes());
    terminal.send("\x04");
    assert_eq!(terminal.end(), 0);
    assert!(
        terminal.text().matches("one").count() == 1 && !terminal.text().contains("two"),
        "{}",
        terminal.text()
    );
}

#[test]
fn with_stdin_redirected_only_a_reader_of_the_terminal_takes_lines() {
    let world = World::new();
    let script = "read a </dev/tty; echo agent got $a; until test -e go; do sleep 0.05; done";
    let mut terminal =
        Terminal::shell(&world, script, "$RUN </dev/null; read b; echo shell got $b");
    terminal.send("one\r");
    terminal.expect("agent got one");
    terminal.send("two\r");
    terminal.pause();
    world.put("go", "");
    terminal.expect("shell got two");
}

#[test]
fn a_pager_keeps_its_keys_but_not_those_of_a_question() {
    let pager = r"import os, termios, tty
terminal = os.open('/dev/tty', os.O_RDWR); modes = termios.tcgetattr(terminal); tty.setcbreak(terminal)
os.write(1, b'\x1b[?1049hpage one')
keys = os.read(terminal, 1); open('go', 'w')
while not keys.endswith(b'q'): keys += os.read(terminal, 1)
termios.tcsetattr(terminal, termios.TCSANOW, modes); os.write(1, b'\x1b[?1049lpager got ' + keys)";
    let world = World::new();
    let script = "until test -e go; do sleep 0.05; done; rm -rf src; : >done; until test -e end; do sleep 0.05; done";
    let mut terminal = Terminal::shell(
        &world,
        script,
        &format!("$RUN | {}", world.program(pager).join(" ")),
    );
    terminal.expect("page one");
    terminal.send("j");
    terminal.answer("y");
    wait_for_file(&world, "done");
    terminal.until(|terminal| {
        terminal.text().trim_end() == "page one" && terminal.screen().alternate_screen()
    });
    terminal.send("q");
    terminal.expect("pager got jq");
    world.put("end", "");
    assert!(terminal.end() == 0 && !has_sources(&world));
}

#[test]
fn output_through_a_pipe_does_not_draw_over_a_question() {
    let world = World::new();
    let script = r"rm -rf src & until test -e go; do sleep 0.05; done; printf '\e[2J\e[Hlater\n'; : >written; wait";
    let mut terminal = Terminal::shell(&world, script, "$RUN | cat | cat");
    terminal.expect_question();
    world.put("go", "");
    wait_for_file(&world, "written");
    terminal.pause();
    assert!(terminal.text().contains("rm -rf src") && !terminal.text().contains("later"));
    terminal.answer("n");
    terminal.expect("later");
    terminal.end();
    assert_eq!(asked(&world), ["deny by user"]);
}

#[test]
fn two_runs_on_one_terminal_take_turns() {
    let world = World::new();
    let run = format!("{} run --quiet -- rm -rf", world.guard.display());
    let mut terminal = Terminal::shell(
        &world,
        "",
        &format!("sh -c '{run} src & {run} data & wait'"),
    );
    questions::<2>(&world);
    terminal.expect_question();
    let asks_for_sources = terminal.text().contains("rm -rf src");
    terminal.answer("y");
    terminal.expect(if asks_for_sources {
        "rm -rf data"
    } else {
        "rm -rf src"
    });
    terminal.answer("n");
    terminal.end();
    assert_eq!(
        (has_sources(&world), world.project.join("data").exists()),
        (!asks_for_sources, asks_for_sources)
    );
}
