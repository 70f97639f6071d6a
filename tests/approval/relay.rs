//! Without a question, the agent's terminal behaves as the user's own.

use nix::sys::signal::Signal;

use super::terminal::Terminal;
use super::wait_for_file;
use crate::support::World;

#[test]
fn the_agent_has_a_terminal_of_its_own_with_the_same_size_and_modes() {
    let world = World::new();
    let look = "tty; stty size; stty -g </dev/tty";
    let mut terminal = Terminal::shell(
        &world,
        look,
        &format!("stty erase ^H; {look}; $RUN; stty erase ^?"),
    );
    assert_eq!(terminal.end(), 0);
    let lines = terminal.history();
    assert!(
        lines[0] != lines[3] && lines[1] == "24 80" && lines[1..3] == lines[4..6],
        "{lines:?}"
    );
}

#[test]
fn a_resize_and_an_interrupt_reach_the_agent() {
    let script =
        "trap 'stty size' WINCH; trap 'exit 5' INT; echo ready; while :; do sleep 0.1; done";
    let world = World::new();
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.expect("ready");
    terminal.resize(41, 123);
    terminal.expect("41 123");
    terminal.send("\x03");
    assert_eq!(terminal.end(), 5);
}

// nono#941
#[test]
fn a_lone_escape_a_large_paste_and_every_byte_arrive_unchanged() {
    let script = r"import os, tty
tty.setraw(0); os.write(1, b'ready')
os.write(1, repr(os.read(0, 9)).encode())
keys = b''
while not keys.endswith(b'the end'): keys += os.read(0, 65536)
open('keys', 'wb').write(keys)";
    let world = World::new();
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.expect("ready");
    terminal.send("\x1b");
    terminal.expect(r"b'\x1b'");
    let every_byte: Vec<u8> = (0..=255).collect();
    let keys = [
        b"\x1b[<35;2;3M\x1b[200~",
        &every_byte.repeat(1200)[..],
        b"\x1b[201~the end",
    ]
    .concat();
    terminal.send(&keys);
    assert_eq!(terminal.end(), 0);
    assert!(std::fs::read(world.project.join("keys")).unwrap() == keys);
}

// nono#877
#[test]
fn output_arrives_byte_for_byte_and_stays_in_the_scrollback() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "seq 30000", &[]);
    assert_eq!(terminal.end(), 0);
    assert!(
        terminal.seen()
            == (1..=30000)
                .map(|number| format!("{number}\r\n"))
                .collect::<String>()
    );
    assert!(terminal.history().contains(&"29100".to_owned()));
}

#[test]
fn what_was_typed_ahead_arrives_with_its_end_of_file_and_is_echoed_once() {
    let world = World::new();
    let argv = world.guarded(
        &world.program("tr a-z A-Z; read rest; echo \"[${rest^^}]\""),
        &[],
    );
    let mut terminal = Terminal::start(&world, &argv, "early\r\x04half");
    terminal.expect("EARLY");
    terminal.send("way\r");
    assert_eq!(terminal.end(), 0);
    assert!(
        terminal.text().contains("[HALFWAY]") && terminal.text().matches("early").count() == 1,
        "{}",
        terminal.text()
    );
}

#[test]
fn a_killed_agent_leaves_the_terminal_usable() {
    let world = World::new();
    let script = r"echo before; stty raw -echo; printf '\e[?1049h\e[?1003h\e[?2004h\e[?25l\e[>1u\e]0;cut'; kill -KILL $$";
    let mut terminal = Terminal::run(&world, script, &[]);
    assert_eq!(terminal.end(), -9);
    let screen = terminal.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    assert!(terminal.text() == "before" && terminal.seen().contains("\x1b[<1u"));
}

#[test]
fn a_signal_during_a_question_leaves_the_terminal_as_it_was() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, "echo before; rm -rf src", &["--quiet"]);
    terminal.expect_question();
    terminal.signal(Signal::SIGTERM);
    assert_eq!(terminal.end(), -15);
    assert!(
        terminal.text() == "before"
            && !terminal.screen().hide_cursor()
            && super::has_sources(&world)
    );
}

#[test]
fn a_hang_up_reaches_the_agent_and_refuses_its_questions() {
    let world = World::new();
    let script =
        "trap ': >hung-up' HUP; (trap '' HUP; rm -rf src; : >refused) & read; wait; wait; exit 6";
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.expect_question();
    terminal.hang_up();
    wait_for_file(&world, "hung-up");
    terminal.end();
    assert!(super::has_sources(&world));
    assert_eq!(super::asked(&world), ["deny by nobody"]);
}

#[test]
fn the_agent_has_no_way_to_the_terminal_that_questions_are_on() {
    let world = World::new();
    let script =
        "tty; tty <&7; tty <&8; echo forged >$REAL || echo refused; exec <$REAL || echo refused";
    let line = "export REAL=$(tty); echo $REAL; $RUN 7>&1 8</dev/tty 2>/dev/null";
    let mut terminal = Terminal::shell(&world, script, line);
    terminal.end();
    let lines = terminal.history();
    assert!(
        lines[0] != lines[1] && lines[2..4] == [&*lines[1]; 2] && lines[4..6] == ["refused"; 2],
        "{lines:?}"
    );
}

#[test]
fn a_message_does_not_wait_for_ever_for_a_full_stderr() {
    use nix::fcntl::{FcntlArg, fcntl};
    let world = World::new();
    let (_reader, mut writer) = std::io::pipe().unwrap();
    let size = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    std::io::Write::write_all(&mut writer, &vec![0; size as usize]).unwrap();
    let mut command = world.command(&world.guarded(&["no-such-program"], &[]));
    let mut child = command.stderr(writer).spawn().unwrap();
    let status = crate::support::wait_for(|| child.try_wait().unwrap());
    assert_eq!(status.code(), Some(127));
}
