//! What a question looks like, and what it leaves behind.

use super::terminal::Terminal;
use super::{has_sources, questions, wait_for_file};
use crate::support::{SECRET, World};

/// Draws, asks at the key `1`, writes `later` at the file `go`, and reports its keys at `q`.
fn user_interface(drawing: &str, later: &str) -> String {
    format!(
        r"import os, threading, time, tty
def go_on():
    while not os.path.exists('go'): time.sleep(0.02)
    os.write(1, {later}); open('written', 'w')
threading.Thread(target=go_on, daemon=True).start()
tty.setraw(0); os.write(1, {drawing}); os.read(0, 1)
os.system('rm -rf src </dev/null 2>&1')
keys = b''
while not keys.endswith(b'q'): keys += os.read(0, 99)
open('keys', 'wb').write(keys)"
    )
}

const MODES: &str =
    r"b'\x1b[?2004h\x1b[?1003h\x1b[?1006h\x1b[?1004h\x1b[>5u\x1b[>4;2m\x1b[?1h\x1b='";

// nono#1198
#[test]
fn a_raw_interface_comes_back_intact_with_the_alternate_screen_or_without() {
    for screen in [r"b'\x1b[?1049h'", "b''"] {
        let world = World::new();
        let lines =
            r"b''.join(b'\r\n\x1b[3%d;1mline %d \xe6\xbc\xa2' % (n % 8, n) for n in range(60))";
        let drawing = format!(r"{screen} + {MODES} + {lines} + b'\x1b[5;9H\x1b[0;4;44mready'");
        let mut terminal = Terminal::run(&world, &user_interface(&drawing, "b''"), &[]);
        terminal.expect("ready");
        let state = |it: &Terminal| {
            (
                it.screen().state_formatted(),
                it.screen().alternate_screen(),
                it.history(),
            )
        };
        let (before, drawn) = (state(&terminal), terminal.seen().len());

        terminal.send("1");
        terminal.expect_question();
        assert!(terminal.text().contains("rm -rf src") && terminal.text().contains("line 59"));
        assert_eq!(
            terminal.screen().mouse_protocol_mode(),
            vt100::MouseProtocolMode::None
        );
        terminal.until(|terminal| terminal.seen().contains('\x07'));
        let taken = terminal.seen().split_off(drawn);
        assert!(
            ["\x1b[>0u", "\x1b[>4;0m", "\x1b[?1004l"]
                .iter()
                .all(|it| taken.contains(it)),
            "{taken:?}"
        );
        terminal.send("\x1b[?62;4c\x1b[<35;1;1M");

        terminal.answer("y");
        terminal.until(|terminal| state(terminal) == before);
        let given = terminal.seen().split_off(drawn + taken.len());
        assert!(
            ["\x1b[<u", "\x1b[>4;2m", "\x1b[?1004h"]
                .iter()
                .all(|it| given.contains(it)),
            "{given:?}"
        );
        terminal.send("q");
        assert!(terminal.end() == 0 && !has_sources(&world));
        assert_eq!(world.text("keys"), "\x1b[?62;4cq");
    }
}

#[test]
fn output_that_stopped_within_a_sequence_goes_on_after_the_question() {
    let world = World::new();
    let script = user_interface(r"b'ready\x1b[8m\x1b[?2026h\x1b[0;3'", r"b'1mred'");
    let mut terminal = Terminal::run(&world, &script, &[]);
    terminal.expect("ready");
    terminal.send("1");
    terminal.expect_question();
    world.put("go", "");
    terminal.answer("n");
    terminal.expect("readyred");
    assert_eq!(
        terminal.screen().cell(0, 5).unwrap().fgcolor(),
        vt100::Color::Idx(1)
    );
}

#[test]
fn output_during_a_question_waits_unseen_and_holds_nobody_up() {
    let world = World::new();
    let later = r"b'\x1b[2J\x1b[Hsomething else' + b'\r' * 1000000 + b'\nlast'";
    let mut terminal = Terminal::run(&world, &user_interface("b'ready'", later), &[]);
    terminal.expect("ready");
    terminal.send("1");
    terminal.expect_question();
    world.put("go", "");
    wait_for_file(&world, "written");
    terminal.pause();
    assert!(terminal.text().contains("rm -rf src") && !terminal.seen().contains("something else"));
    terminal.answer("n");
    terminal.expect("something else\nlast");
}

#[test]
fn a_question_says_what_why_who_and_what_would_be_lost() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "rm -rf src; :", &[]);
    terminal.expect_question();
    terminal.resize(12, 60);
    terminal.until(|terminal| {
        terminal
            .text()
            .lines()
            .next()
            .is_some_and(|title| title.chars().count() == 59)
    });
    terminal.expect_question();
    let text = terminal.text();
    for part in [
        "rm -rf src",
        " why ",
        "3 files",
        "bash (pid ",
        "in ~/project",
        "shell(rm ",
        "[y] once",
        "[v] never",
    ] {
        assert!(text.contains(part), "{part} in\n{text}");
    }
    assert_ne!(
        terminal.screen().cell(0, 3).unwrap().fgcolor(),
        vt100::Color::Default
    );
}

#[test]
fn the_agents_text_is_escaped_masked_and_shown_to_its_end() {
    let mut world = World::new();
    world.env.push(("NO_COLOR".into(), "1".into()));
    let script = format!(r"rm -rf $'\e]0;title\a\u202e' password={SECRET} $(seq 3000) src");
    let mut terminal = Terminal::run(&world, &script, &[]);
    terminal.expect_question();
    let (text, seen) = (terminal.text(), terminal.seen());
    assert!(
        text.contains(r"\u{1b}]0;title") && text.contains(" src\n") && text.contains("more lines"),
        "{text}"
    );
    assert!(!seen.contains("\x1b]0;") && !seen.contains('\u{202e}') && !seen.contains(SECRET));
    assert!(!seen.contains("\x1b[33m") && !seen.contains("\x1b[31m"));
}

#[test]
fn a_terminal_without_an_alternate_screen_keeps_its_text() {
    for term in ["linux", "dumb"] {
        let mut world = World::new();
        world.env.push(("TERM".into(), term.into()));
        let mut terminal = Terminal::run(
            &world,
            "seq 40; printf 'half '; rm -rf src; echo way",
            &["--quiet"],
        );
        terminal.answer("y");
        assert_eq!(terminal.end(), 0);
        assert!(
            terminal.history()[..40]
                .iter()
                .cloned()
                .eq((1..=40).map(|number| number.to_string()))
        );
        match term {
            "dumb" => {
                assert!(!terminal.seen().contains('\x1b') && terminal.text().ends_with("way"))
            }
            _ => assert!(
                !terminal.seen().contains("1049")
                    && terminal.text().trim_end().ends_with("40\nhalf way")
            ),
        }
    }
}

#[test]
fn an_interface_repaints_what_guard_cannot() {
    let script = r"import os, signal, subprocess
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b'\x1b[Hwidth %d' % os.get_terminal_size().columns))
os.write(1, b'\x1b[?1049h\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\')
subprocess.run(['rm', '-rf', 'src']); input()";
    let world = World::new();
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.answer("y");
    terminal.expect("width 80");
}

#[test]
fn a_question_leaves_the_screen_when_it_is_answered_elsewhere_or_its_caller_dies() {
    let world = World::new();
    let script = "echo before; rm -rf data; rm -rf src & until test -e go; do sleep 0.05; done; kill -9 $!; read";
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.expect("rm -rf data");
    let [id] = questions(&world);
    assert_eq!(world.guard(&["approve", &id]).status, 0);
    terminal.expect("rm -rf src");
    world.put("go", "");
    terminal.until(|terminal| !terminal.screen().alternate_screen());
    terminal.pause();
    terminal.send("y\r");
    assert!(terminal.end() == 0 && has_sources(&world) && !world.project.join("data").exists());
}

#[test]
fn only_a_path_in_the_home_directory_is_shortened() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "echo >~/new; echo >$HOME-sibling", &[]);
    terminal.expect("create ~/new");
    terminal.answer("n");
    terminal.expect("-sibling");
    assert!(
        !terminal.text().contains("~-sibling"),
        "{}",
        terminal.text()
    );
}
