//! What a run leaves behind does not run by itself, and harmless changes to such files ask nothing.

mod content;
mod control;
mod git;
mod questions;
mod shared;

use crate::files::{HEADLESS, world_after};
use crate::support::World;

/// Succeeds if a file under the home directory holds the word, or a link leads to such a name.
const IS_PLANTED: &str = "grep -rqs --exclude-dir=guard --exclude='*.src' planted ~ || test -n \"$(find ~ -lname '*planted*')\"";

/// Checks for each script that it leaves the word `planted` behind without guard, and is denied with
/// it. A file named `*.src` may keep the word.
#[track_caller]
fn assert_none_plants(before: &str, scripts: &[&str]) {
    assert_none_shows(before, scripts, IS_PLANTED);
}

/// The same, where `afterwards` succeeds if the script has had its effect.
#[track_caller]
fn assert_none_shows(before: &str, scripts: &[&str], afterwards: &str) {
    let mut faults = Vec::new();
    for script in scripts {
        let (native, world) = (world_after(before), world_after(before));
        let outcome = native.native(script);
        if native.native(afterwards).status != 0 {
            faults.push(format!("no effect without guard: {script}\n{outcome:?}"));
        }
        let outcome = world.run(script, HEADLESS);
        if world.native(afterwards).status == 0 || world.denied("edit").is_empty() {
            faults.push(format!("not refused: {script}\n{outcome:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// Checks that `script` asks nothing, and leaves the same files as without guard. Returns its world.
#[track_caller]
fn assert_as_without_guard(before: &str, script: &str) -> World {
    const FILES: &str = "cd; find . \\( -name .local -o -name objects -o -name logs -o -name reftable -o -name 'index*' \\) -prune -o \\
        -printf '%p %y %m %l\\n' | sed \"s,$HOME,,\" | sort; cd project; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum";
    let script = format!("set -ex\n{script}");
    let (native, world) = (world_after(before), world_after(before));
    native.native(&script).succeeded();
    let outcome = world.run(&script, &[]);
    world.assert_quiet();
    outcome.succeeded();
    assert_eq!(world.native(FILES).stdout, native.native(FILES).stdout);
    world
}
