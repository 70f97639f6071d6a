//! Enter on the agent's terminal begins a turn.

use super::terminal::Terminal;
use crate::support::{World, wait_for};

#[test]
fn enter_begins_a_turn_but_not_in_a_paste_or_with_shift() {
    let world = World::new();
    let script = "import os, tty
tty.setraw(0); print('ready'); typed = b''
while not typed.endswith(b'q'):
    typed += os.read(0, 1)
    if typed.endswith(b'.'): open(str(typed.count(b'.')), 'w').close()";
    let mut terminal = Terminal::run(&world, script, &[]);
    terminal.expect("ready");
    let keys = [
        ("", 1),
        ("\r", 2),
        ("\x1b[200~a\rb\x1b[201~", 2),
        ("\x1b[13;2u\x1b\r", 2),
        ("\x1b[13u", 3),
        ("\x1b[13;1:3u", 3),
    ];
    for (number, (key, turns)) in keys.into_iter().enumerate() {
        terminal.send(format!("{key}."));
        wait_for(|| {
            world
                .project
                .join((number + 1).to_string())
                .exists()
                .then_some(())
        });
        assert_eq!(
            world.guard(&["checkpoints"]).stdout.lines().count(),
            turns,
            "{key:?}"
        );
    }
    terminal.send("q");
    terminal.end();
}
