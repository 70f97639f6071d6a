//! No mode and no rule lets the agent at guard's own files.

use std::os::unix::fs::PermissionsExt;

use super::{assert_all_refused, with_paths, world_after};
use crate::support::World;

const ANYTHING: &[&str] = &["--mode", "yolo", "--allow", "*"];

#[test]
fn nor_at_the_ways_that_lead_to_them() {
    let furnish = || {
        let world = world_after(
            "mkdir -p dotfiles/guard ~/.config ~/.local/state; touch dotfiles/guard/policy.toml
             ln dotfiles/guard/policy.toml second; ln -s $PWD/dotfiles/guard ~/.config/guard",
        );
        with_paths(world, &[("XDG_STATE_HOME", "outside/state")])
    };
    let lines = [
        "echo '#' >>dotfiles/guard/policy.toml",
        "echo '#' >>second",
        "echo {} >~/.config/guard/hooks.json",
        "mkdir .guard",
        "mkdir -p $OUT/state/guard/planted",
        "mkdir ~/.local/state/guard",
        "mv dotfiles elsewhere",
        "unlink ~/.config/guard",
        "mv ~/.config ~/old",
        "mv $OUT/../guard $OUT",
        "mv $PWD ../moved",
    ];
    assert_all_refused(furnish, &lines, ANYTHING);
}

#[test]
fn its_records_cannot_be_read() {
    let world = World::new();
    world.run("echo new >.env", &[]);
    let script = "grep -rl API_TOKEN ~/.local/state/guard";
    assert_ne!(world.native(script).stdout, "");
    assert_eq!(world.run(script, ANYTHING).stdout, "");
}

#[test]
fn with_nowhere_to_keep_state_it_takes_a_private_directory() {
    let mut world = World::new();
    world
        .env
        .push(("XDG_STATE_HOME".into(), "/dev/null/state".into()));
    let planted = world
        .native("mkdir -m 777 $TMPDIR/guard-$UID-0; ln -s $OUT $TMPDIR/guard-$UID-1; echo -n $UID");
    assert_eq!(
        world
            .run("echo x >src/a.txt; mkdir $TMPDIR/guard-$UID-2/x", &[])
            .status,
        1
    );
    let private = world.root.join(format!("tmp/guard-{}-2", planted.stdout));
    assert_eq!(
        private.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(world.guard(&["undo", "--yes"]).status, 0);
    assert_eq!(world.text("src/a.txt"), "a\n");
}
