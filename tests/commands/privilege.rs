//! Programs that need their setuid bit.

use std::os::unix::fs::PermissionsExt;

use crate::support::World;

#[test]
fn guard_says_that_sudo_cannot_work_instead_of_asking() {
    let world = World::new();
    let mark = world.stub("sudo");
    world.run("sudo id", &[]);
    assert_eq!(world.denied("shell")[0]["asked"], true);

    std::fs::set_permissions(world.root.join("bin/sudo"), PermissionsExt::from_mode(0o4755)).unwrap();
    let outcome = world.run("sudo id", &[]);
    assert!(outcome.stderr.contains("no_new_privs") && !mark.exists(), "{outcome:?}");
    assert_ne!(world.denied("shell")[0]["asked"], true);
}
