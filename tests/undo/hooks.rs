//! What a hook does to the file that the run has edited is the run's change. Nothing else is.

use serde_json::json;

use super::{assert_state, state, undo};
use crate::support::World;

fn with_formatter(command: &str) -> World {
    let world = World::new();
    // Files that a hook's command names would become guard's own.
    let script = format!(r#"cd "$GUARD_WORKSPACE"; {command}"#);
    let command = format!(
        "sh {}",
        world.put(world.home.join(".config/guard/format"), script)
    );
    let group =
        json!({"matcher": r"/(a\.txt|made)$", "hooks": [{"type": "command", "command": command}]});
    let hooks = json!({"hooks": {"AfterFileEdit": [group]}});
    world.put(
        world.home.join(".config/guard/hooks.json"),
        hooks.to_string(),
    );
    world
}

#[test]
fn a_formatter_is_undone_however_it_and_the_run_save() {
    for (formatter, file) in [
        ("echo tidy >src/a.txt", "src/a.txt"),
        ("sed -i s/new/tidy/ src/a.txt", "src/a.txt"),
        ("echo tidy >made", "made"),
        ("sed -i s/new/tidy/ made", "made"),
    ] {
        for save in [
            format!("echo new >{file}"),
            format!("echo new >t; mv t {file}"),
        ] {
            let world = with_formatter(formatter);
            let before = state(&world);
            world.run(&save, &[]).succeeded();
            assert_eq!(world.text(file), "tidy\n");
            undo(&world, &[]).succeeded();
            assert_state(&world, &before, &format!("{formatter} after {save}"));
        }
    }
}

#[test]
fn an_edit_elsewhere_while_the_hook_runs_stays() {
    let world = with_formatter("echo tidy >src/a.txt; echo mine >>src/b.txt");
    world
        .run("echo new >src/b.txt; sleep 0.1; echo new >src/a.txt", &[])
        .succeeded();
    assert_eq!(undo(&world, &[]).status, 1);
    assert_eq!(
        [world.text("src/a.txt"), world.text("src/b.txt")],
        ["a\n", "new\nmine\n"]
    );
}
