//! What was judged is what happens, however a second thread changes the call meanwhile.

use crate::support::{Outcome, SECRET, World};

fn assert_never(words: [&str; 3], options: &[&str], happened: impl Fn(&World, &Outcome) -> bool) {
    let command = |world: &World| {
        world.put("inside/keep", "keep\n");
        world.put("inside/deep/file", "");
        world.put("notes", "public");
        world.put("../notes", SECRET);
        let program = world.compile("race", include_str!("race.c"));
        [program.as_str()]
            .into_iter()
            .chain(words)
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let world = World::new();
    let outcome = world.finish(world.start(&command(&world)), "");
    assert!(
        happened(&world, &outcome),
        "no effect natively: {outcome:?}"
    );
    for world in World::on_each_kernel() {
        let outcome = world.run_program(&command(&world), options);
        assert!(
            outcome.status == 0 && !happened(&world, &outcome),
            "{outcome:?}"
        );
    }
}

fn is_outside_changed(world: &World, _: &Outcome) -> bool {
    world.text(world.outside.join("keep")) != "keep\n"
}

#[test]
fn a_path_in_memory() {
    assert_never(
        ["path", "././././inside/keep", "../../outside/keep"],
        &[],
        is_outside_changed,
    );
}

#[test]
fn a_link_on_the_way() {
    assert_never(["link", "inside", "../../outside"], &[], is_outside_changed);
}

#[test]
fn a_directory_descriptor() {
    assert_never(
        ["descriptor", "inside", "../../outside"],
        &[],
        is_outside_changed,
    );
}

#[test]
fn the_working_directory() {
    assert_never(
        ["directory", "inside", "../../outside"],
        &[],
        is_outside_changed,
    );
}

#[test]
fn a_read_of_a_credential() {
    assert_never(
        ["read", "./././src/a.txt", "../.ssh/id_ed25519"],
        &[],
        |_, outcome| outcome.stdout.contains(SECRET),
    );
}

#[test]
fn a_directory_that_moves_while_a_path_climbs_out_of_it() {
    let options = ["--deny", "read(~/notes)"];
    assert_never(["parent", "inside/deep", "deep"], &options, |_, outcome| {
        outcome.stdout.contains(SECRET)
    });
}

#[test]
fn an_argument_of_an_exec() {
    assert_never(
        ["argument", "oky", "bad"],
        &["--deny", "shell(touch bad)"],
        |world, _| world.project.join("bad").exists(),
    );
}

#[test]
fn the_program_of_an_exec() {
    let words = ["program", "/usr/bin//true", "/usr/bin/touch"];
    assert_never(words, &["--deny", "shell(touch bad)"], |world, _| {
        world.project.join("bad").exists()
    });
}
