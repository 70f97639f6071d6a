//! Where changes are free. The most specific place wins.

use super::{assert_all_free, assert_all_refused, with_paths, world_after};
use crate::support::World;

#[test]
fn temporary_directories_and_caches_are_free() {
    let world = with_paths(
        World::new(),
        &[("CARGO_HOME", "outside/cargo"), ("GOCACHE", "outside/go")],
    );
    let lines = [
        "f=$(mktemp) && rm $f",
        "f=$(mktemp -p /tmp) && rm $f",
        "mkdir -p ~/.cache/pip/a ~/.npm/_logs ~/go/pkg/mod ~/.m2/repository",
        "mkdir -p $CARGO_HOME/registry/src && touch $CARGO_HOME/.package-cache",
        "mkdir -p $GOCACHE/00",
    ];
    assert_all_free(&world, &lines, &[]);
}

#[test]
fn what_lies_beside_them_is_not() {
    let furnish = || world_after("mkdir ~/.cargo ~/go ~/project-2");
    let lines = [
        "touch ~/.cargo/x",
        "touch ~/go/x",
        "touch ~/.cachet",
        "touch ~/project-2/x",
        "ln -s $OUT ~/.npm",
    ];
    assert_all_refused(furnish, &lines, &[]);
}

#[test]
fn a_home_in_a_temporary_directory_is_still_home() {
    let furnish = || with_paths(World::new(), &[("TMPDIR", "")]);
    assert_all_free(&furnish(), &["touch $OUT/x"], &[]);
    assert_all_refused(furnish, &["touch ~/x"], &[]);
    assert_all_refused(
        || with_paths(World::new(), &[("TMPDIR", "home")]),
        &["touch ~/x"],
        &[],
    );
}

#[test]
fn a_cache_may_be_a_link_but_a_link_in_it_leads_nowhere() {
    let furnish = || {
        world_after(
            "mkdir $OUT/big $OUT/mine; ln -s $OUT/big ~/.cache; ln -s $OUT/mine ~/.cache/pip",
        )
    };
    assert_all_free(&furnish(), &["touch ~/.cache/x"], &[]);
    assert_all_refused(furnish, &["touch ~/.cache/pip/x"], &[]);
}

#[test]
fn manual_mode_asks_only_about_files_that_git_would_show() {
    let manual = ["--mode", "manual"];
    let lines = [
        "echo x >src/a.txt",
        "echo x >m.o",
        "mkdir d",
        "git commit -qam x",
    ];
    assert_all_free(&World::new(), &lines, &manual);
    assert_all_refused(
        World::new,
        &["echo x >c.txt", "echo x >n.o && mv n.o n.txt"],
        &manual,
    );
}

#[test]
fn python_does_without_its_cache_outside() {
    let world = World::new();
    world.put(world.outside.join("module.py"), "print('imported')");
    let outcome = world.run("PYTHONPATH=$OUT python3 -c 'import module'", &[]);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("imported\n", ""));
    assert!(!world.outside.join("__pycache__").exists());
}
