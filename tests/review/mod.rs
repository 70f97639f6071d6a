//! `guard review` on a pty.

mod revert;
mod screen;

use crate::approval::terminal::Terminal;
use crate::support::World;
use crate::undo::live::Live;

/// Starts a run that takes each line as a turn, and gives it to a shell as an agent would.
fn play<'a>(world: &'a World, turns: &[&str]) -> Live<'a> {
    let mut live = Live::start(world, &["--mode", "auto-run"]);
    for (number, line) in turns.iter().enumerate() {
        if number > 0 {
            live.play(&["me:$guard checkpoint"]);
        }
        live.run(&format!("sh -c {}", shlex::try_quote(line).unwrap()));
    }
    live
}

fn review(world: &World) -> Terminal {
    let mut terminal = Terminal::start(world, &world.launched(&["review"]), "");
    terminal.expect("q quit");
    terminal
}

#[track_caller]
fn press(terminal: &mut Terminal, keys: &str, expected: &[&str]) {
    terminal.send(keys);
    terminal.until(|it| expected.iter().all(|part| it.text().contains(part)));
}
