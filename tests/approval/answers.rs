//! The seven keys, and what is no key.

use super::terminal::Terminal;
use super::{asked, has_sources};
use crate::support::World;

const WRITE_KEEP: &str = "echo changed >$OUT/keep";

fn kept(world: &World) -> String {
    world.text(world.outside.join("keep"))
}

// nono#1524
#[test]
fn once_and_no_decide_this_request_and_are_recorded() {
    for (key, record) in [("y", "allow by user"), ("n", "deny by user")] {
        let world = World::new();
        let mut terminal = Terminal::run(&world, "rm -rf src; echo finished", &[]);
        terminal.answer(key);
        assert_eq!((terminal.end(), has_sources(&world)), (0, key == "n"));
        assert_eq!(asked(&world), [record]);
    }
}

#[test]
fn for_this_run_ends_with_the_run() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "(echo 1 >$OUT/keep); (echo 2 >$OUT/keep)", &[]);
    terminal.answer("r");
    assert_eq!(terminal.end(), 0);
    world.run(WRITE_KEEP, &[]);
    assert_eq!(kept(&world), "2\n");
}

#[test]
fn always_and_never_outlast_the_run() {
    for (key, mode, text) in [("a", "dont-ask", "again\n"), ("v", "auto-run", "keep\n")] {
        let world = World::new();
        let mut terminal = Terminal::run(&world, WRITE_KEEP, &[]);
        terminal.answer(key);
        terminal.end();
        world.run(
            "echo again >$OUT/keep; echo 1 >$OUT/other",
            &["--mode", mode],
        );
        assert_eq!(
            (kept(&world).as_str(), world.outside.join("other").exists()),
            (text, key == "v")
        );
    }
}

#[test]
fn a_chosen_scope_covers_more() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "(echo 1 >$OUT/keep); (echo 2 >$OUT/other)", &[]);
    terminal.answer("s");
    terminal.send("2");
    terminal.expect("> 2 ");
    terminal.send("r");
    assert_eq!(
        (terminal.end(), world.text(world.outside.join("other"))),
        (0, "2\n".into())
    );
}

#[test]
fn a_message_reaches_the_agent() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "rm -rf src 2>why", &[]);
    terminal.answer("m");
    let message = format!("use git rm{}", ", please".repeat(61));
    terminal.send(format!("{message}\r"));
    terminal.end();
    assert!(world.text("why").contains(&message) && has_sources(&world));
}

#[test]
fn type_ahead_pastes_and_replies_do_not_answer() {
    let world = World::new();
    let mut terminal = Terminal::start(
        &world,
        &world.guarded(&world.program("rm -rf src"), &[]),
        "y",
    );
    terminal.expect_question();
    for noise in [
        "\x1b[200~y\x1b[201~",
        "\x1b[?2026;2$y\x1b]11;rgb:aaaa/aaaa/aaaa\x1b\\",
        "yes",
    ] {
        terminal.pause();
        terminal.send(noise);
    }
    terminal.expect("Pause for");
    terminal.answer("n");
    terminal.end();
    assert_eq!(asked(&world), ["deny by user"]);
}

#[test]
fn ctrl_c_refuses_and_interrupts() {
    let world = World::new();
    let mut terminal = Terminal::run(
        &world,
        "trap 'exit 5' INT; rm -rf src; sleep 99 & wait",
        &[],
    );
    terminal.expect_question();
    terminal.send("\x03");
    assert!(terminal.end() == 5 && has_sources(&world));
}

// goose#1971
#[test]
fn a_retry_after_a_no_is_not_asked_again() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "rm -rf src || rm -rf src || echo gave up", &[]);
    terminal.answer("n");
    assert!(terminal.end() == 0 && has_sources(&world));
    assert_eq!(terminal.seen().matches("[y]").count(), 1);
}

#[test]
fn with_nobody_to_ask_the_answer_is_no() {
    let world = World::new();
    world.run("rm -rf src", &[]);
    assert_eq!(asked(&world), ["deny by nobody"]);
    Terminal::run(&world, "rm -rf src", &["--ask-via", "none"]).end();
    assert_eq!(asked(&world), ["deny by nobody"]);
    let outcome = world.run("rm -rf src", &["--ask-via", "tty"]);
    assert!(
        outcome.status == 125 && outcome.stderr.contains("needs a terminal") && has_sources(&world),
        "{outcome:?}"
    );
}
