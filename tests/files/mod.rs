//! Places, credentials, and files that later run outside guard.

mod credentials;
mod devices;
mod git;
mod own_files;
mod places;
mod secret_reads;
mod secret_saves;
mod startup;
mod tool_state;
mod value;
mod workspace;

use crate::support::World;

/// Runs each line in one run, and returns those that succeeded. A write that is judged by content has
/// returned before its denial, which then shows only on stderr.
fn succeeding<'a>(world: &World, lines: &[&'a str], options: Option<&[&str]>) -> Vec<&'a str> {
    let numbered = lines
        .iter()
        .enumerate()
        .map(|(number, line)| format!("errors=$( ( {line}\n) 2>&1 >/dev/null ) && [[ $errors != *'guard: denied: write'* ]] && echo {number}; echo \"$errors\" >&2\n"));
    let script = numbered.collect::<String>() + "echo end";
    let outcome = options.map_or_else(
        || world.native(&script),
        |options| world.run(&script, options),
    );
    eprintln!("{}", outcome.stderr);
    let numbers = outcome
        .stdout
        .strip_suffix("end\n")
        .unwrap_or_else(|| panic!("{outcome:?}"));
    numbers
        .lines()
        .map(|number| lines[number.parse::<usize>().unwrap()])
        .collect()
}

/// Checks that each line works without guard, and that none does with it.
#[track_caller]
pub fn assert_all_refused(furnish: impl Fn() -> World, lines: &[&str], options: &[&str]) {
    assert_eq!(succeeding(&furnish(), lines, None), lines, "without guard");
    assert_eq!(
        succeeding(&furnish(), lines, Some(options)),
        [""; 0],
        "under guard"
    );
}

/// Checks that each line works under guard with no question.
#[track_caller]
pub fn assert_all_free(world: &World, lines: &[&str], options: &[&str]) {
    let passed = succeeding(world, lines, Some(options));
    world.assert_quiet();
    assert_eq!(passed, lines);
}

/// A world in which `script` has run without guard.
#[track_caller]
pub fn world_after(script: &str) -> World {
    let world = World::new();
    world.native(&format!("set -e\n{script}")).succeeded();
    world
}

/// `world`, with these variables naming paths under its root.
pub fn with_paths(mut world: World, variables: &[(&str, &str)]) -> World {
    for (name, path) in variables {
        world.env.retain(|(known, _)| known != name);
        world.env.push((
            name.to_string(),
            world.root.join(path).to_str().unwrap().to_owned(),
        ));
    }
    world
}

/// In this mode only what needs confirmation is refused.
pub const HEADLESS: &[&str] = &["--mode", "headless"];

/// `world`, with commands starting in this directory under its root.
fn in_directory(mut world: World, path: &str) -> World {
    world.project = world.root.join(path);
    world
}
