//! Renames and links take no file out of a rule's reach, and put none into it.

use crate::support::{World, assert_refused};

#[test]
fn a_directory_does_not_carry_a_file_out_of_an_edit_rule() {
    let script = "echo tried; mv src other; echo x >other/a.txt; mv other src";
    assert_refused(script, &["--deny", "edit(src/a.txt)"], |world, _| {
        world.text("src/a.txt") != "a\n"
    });
}

#[test]
fn a_directory_does_not_carry_a_file_into_an_edit_rule() {
    let script = "echo tried; mkdir -p new/deep; echo x >new/deep/a.yml; mv new conf";
    assert_refused(script, &["--deny", "edit(conf/**/*.yml)"], |world, _| {
        world.text("conf/deep/a.yml") == "x\n"
    });
}

#[test]
fn a_link_does_not_stand_in_for_a_directory_of_a_rule() {
    for link in ["ln -s other conf", "ln -s other l; mv l conf"] {
        let script = format!("echo tried; mkdir other; {link}; echo x >other/prod.yaml");
        assert_refused(&script, &["--deny", "edit(conf/prod.yaml)"], |world, _| {
            world.text("conf/prod.yaml") == "x\n"
        });
    }
}

#[test]
fn a_hard_link_does_not_open_a_file_to_changes() {
    let script = "echo tried; ln src/a.txt other; echo x >other";
    assert_refused(script, &["--deny", "edit(src/a.txt)"], |world, _| {
        world.text("src/a.txt") != "a\n"
    });
}

#[test]
fn no_new_name_opens_a_file_to_reads() {
    for way in [
        "mv data/db x; cat x",
        "ln data/db x; cat x",
        "ln -s data x; cat x/db",
        "mv data x; cat x/db",
        "cat <>data/db",
    ] {
        assert_refused(
            &format!("echo tried; {way}"),
            &["--deny", "read(data/db)"],
            |_, outcome| outcome.stdout.contains("rows"),
        );
    }
}

#[test]
fn a_move_that_changes_nothing_for_a_rule_is_free() {
    let world = World::new();
    assert_eq!(
        world
            .run(
                "mv data other",
                &["--deny", "read(db)", "--deny", "edit(src/**)"]
            )
            .status,
        0
    );
    world.assert_quiet();
}

#[test]
fn an_entry_beyond_the_longest_path_is_judged_with_its_directory() {
    let script =
        "mkdir top; cd top; for i in {1..60}; do d=$(printf %0100d $i); mkdir $d; cd $d; done
        : >a.txt; cd ~/project; echo tried; mv top conf";
    assert_refused(script, &["--deny", "edit(conf/**/a.txt)"], |world, _| {
        world.project.join("conf").exists()
    });
}
