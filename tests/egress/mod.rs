//! Sockets. The tests in `lab` make a network of their own, which takes user namespaces; the others use loopback.

mod inspector;
mod lab;
mod races;
mod refusals;
mod transparency;
mod unix;

use crate::support::World;

/// A Python script with `prelude.py` before it.
fn python(script: &str) -> String {
    format!("import os, select, struct, sys\n{}\n{script}", include_str!("prelude.py"))
}

/// Checks that a script prints the same with and without guard, and that guard has nothing to say.
#[track_caller]
fn assert_as_native(script: &str) {
    for world in World::on_each_kernel() {
        let (native, guarded) = (world.native(&python(script)), world.run(&python(script), &[]));
        assert!(native.status == 0 && !native.stdout.is_empty(), "{native:?}");
        assert_eq!((guarded.status, &guarded.stdout), (0, &native.stdout), "{guarded:?}");
        world.assert_quiet();
    }
}
