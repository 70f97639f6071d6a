//! Undo data, `guard diff` and `guard undo`.

mod property;

use crate::support::World;

/// Runs `scramble.py` without guard.
fn scramble(world: &World, args: &[&str]) -> String {
    let script = world.put(world.root.join("scramble.py"), include_str!("scramble.py"));
    let outcome = world.finish(world.start(&[&["/usr/bin/python3", "-B", &script], args].concat()), "");
    assert_eq!(outcome.status, 0, "{}\n{}", outcome.stdout, outcome.stderr);
    outcome.stdout
}
