//! Reverting a file or a turn.

use super::{play, press, review};
use crate::support::{World, assert_holds};

#[test]
fn a_file_and_an_earlier_turn_are_reverted_only_after_a_yes() {
    let world = World::new();
    play(
        &world,
        &["echo 1 >one", "echo 2 >src/a.txt; echo 2 >src/b.txt"],
    )
    .end();
    let mut terminal = review(&world);
    press(&mut terminal, "", &["M src/b.txt"]);
    press(&mut terminal, "lju", &["revert  src/b.txt", "[y]"]);
    press(&mut terminal, "\x1b[200~y\x1b[201~n", &["q quit"]);
    assert_eq!(world.text("src/b.txt"), "2\n");
    press(&mut terminal, "u", &["[y]"]);
    press(&mut terminal, "y", &["reverted 1 file"]);
    assert_eq!(world.text("src/a.txt") + &world.text("src/b.txt"), "2\nb\n");
    press(&mut terminal, "\r[U", &["Revert turn 1?", "remove  one"]);
    press(&mut terminal, "y", &["reverted 1 file"]);
    assert!(!world.project.join("one").exists());
    assert_eq!(world.text("src/a.txt"), "2\n");
    terminal.send("\rq");
    assert_eq!(terminal.end(), 0);
    let said = terminal.text();
    assert_holds(&said, &["to take that back: guard undo"]);
    let id = said.split_whitespace().last().unwrap();
    world.guard(&["undo", id, "--yes"]).succeeded();
    assert_eq!(world.text("one"), "1\n");
}

#[test]
fn the_users_work_is_named_and_left_alone() {
    let world = World::new();
    play(&world, &["echo agent >src/a.txt; echo agent >src/b.txt"]).end();
    world.put("src/a.txt", "mine\n");
    let mut terminal = review(&world);
    press(
        &mut terminal,
        "u",
        &["Will be left alone", "src/a.txt: ", "revert  src/b.txt"],
    );
    press(&mut terminal, "y", &["Partly reverted", "src/a.txt: "]);
    assert_eq!(
        world.text("src/a.txt") + &world.text("src/b.txt"),
        "mine\nb\n"
    );
}

#[test]
fn a_live_run_goes_on_during_the_question_and_its_new_work_is_not_taken() {
    let world = World::new();
    let mut live = play(&world, &["echo 1 >one"]);
    let mut terminal = review(&world);
    press(&mut terminal, "u", &["live", "remove  one"]);
    live.run("echo 1 >two");
    press(&mut terminal, "y", &["have changed since"]);
    press(&mut terminal, "\r", &["A two"]);
    press(&mut terminal, "u", &["remove  two"]);
    live.play(&["me:$guard checkpoint later", "echo 2 >three"]);
    press(&mut terminal, "y", &["reverted 2 files"]);
    assert_eq!(
        ["one", "two", "three"].map(|name| world.text(name)),
        ["", "", "2\n"]
    );
    live.end();
    press(&mut terminal, "\r", &["later", "ended"]);
}
