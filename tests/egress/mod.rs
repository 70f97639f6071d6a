//! Sockets. The tests in `lab` make a network of their own, which takes user namespaces; the others use loopback.

mod differential;
mod inspector;
mod lab;
mod namespaces;
mod races;
mod refusals;
mod transparency;
mod unix;
mod wire;

use crate::support::World;

/// A Python script with `prelude.py` before it.
fn python(script: &str) -> String {
    format!(
        "import os, select, struct, sys\n{}\n{script}",
        include_str!("prelude.py")
    )
}

/// Guard takes another way for each of `pidfd_getfd` and Landlock that is missing.
fn on_every_kernel() -> impl Iterator<Item = World> {
    let missing = [
        (libc::SYS_pidfd_getfd, libc::EPERM),
        (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
    ];
    World::on_each_kernel()
        .into_iter()
        .chain(missing.into_iter().map(|call| {
            let mut world = World::new();
            world.refuse_syscalls(&[call]);
            world
        }))
}

/// Checks that a script prints the same with and without guard, and that guard has nothing to say.
#[track_caller]
fn assert_as_native(script: &str) {
    for world in on_every_kernel() {
        let (native, guarded) = (
            world.native(&python(script)),
            world.run(&python(script), &[]),
        );
        assert!(
            native.status == 0 && !native.stdout.is_empty(),
            "{native:?}"
        );
        assert_eq!(
            (guarded.status, &guarded.stdout),
            (0, &native.stdout),
            "{guarded:?}"
        );
        world.assert_quiet();
    }
}
