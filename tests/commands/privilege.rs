//! Programs that need their setuid bit, and commands that hand out rights.

use std::os::unix::fs::PermissionsExt;

use crate::support::World;

#[test]
fn guard_says_that_sudo_cannot_work_instead_of_asking() {
    let world = World::new();
    let mark = world.stub("sudo");
    world.run("sudo id", &[]);
    assert_eq!(world.denied("shell")[0]["asked"], true);

    std::fs::set_permissions(
        world.root.join("bin/sudo"),
        PermissionsExt::from_mode(0o4755),
    )
    .unwrap();
    let outcome = world.run("sudo id", &[]);
    // Root needs no setuid bit, so for root sudo works and stays a question.
    let is_root = world.native("id -u").stdout == "0\n";
    assert_eq!(
        outcome.stderr.contains("no_new_privs"),
        !is_root,
        "{outcome:?}"
    );
    assert_eq!(world.denied("shell")[0]["asked"] == true, is_root);
    assert!(!mark.exists());
}

#[test]
fn wide_permissions_are_free_only_on_the_runs_own_files() {
    let world = World::new();
    assert_eq!(
        world
            .run("mkdir t && chmod -R 777 t && chown -R $(id -u) t", &[])
            .status,
        0
    );
    world.assert_quiet();
    world.run("ln -s src link; chmod 777 link", &[]);
    assert_eq!(world.denied("shell")[0]["findings"][0]["id"], "chmod.open");
}
