//! The supervisor: what it lets through is unchanged, and what it stops has no other way.

mod bad_input;
mod blocking;
mod changes;
mod doctor;
mod exec;
mod interruptions;
mod lifetime;
mod limits;
mod manual;
mod namespaces;
mod paths;
mod privileges;
mod races;
mod routes;
mod self_defence;
mod signals;
mod streaks;
mod transparency;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::World;

/// For Python scripts: `call` makes a raw syscall by name, and `errno` gives an action's result or its error's name.
fn python(body: &str) -> String {
    let numbers: Vec<_> = syscalls::Sysno::iter()
        .map(|call| format!("'{}':{}", call.name(), call.id()))
        .collect();
    format!(
        "{}NUMBERS = {{{}}}\n{body}\n",
        include_str!("prelude.py"),
        numbers.join(",")
    )
}

/// Checks that a script prints the same without guard, with it, and with it on a bare and an old kernel, and that nothing is asked.
#[track_caller]
fn assert_same(script: &str) {
    assert_same_in(World::on_all_kernels(), script);
}

#[track_caller]
fn assert_same_in(worlds: impl IntoIterator<Item = World>, script: &str) {
    let shown = |world: &World, text: &str| text.replace(world.root.to_str().unwrap(), "ROOT");
    let world = World::new();
    let native = world.native(script);
    assert!(
        native.status == 0 && !native.stdout.is_empty(),
        "{native:?}"
    );
    let expected = shown(&world, &native.stdout);
    for world in worlds {
        let guarded = world.run(script, &[]);
        let actual = shown(&world, &guarded.stdout);
        let differences: Vec<_> = expected
            .lines()
            .zip(actual.lines())
            .filter(|(a, b)| a != b)
            .take(60)
            .collect();
        assert!(
            differences.is_empty(),
            "native and guarded: {differences:#?}\n{}",
            guarded.stderr
        );
        assert_eq!(
            (guarded.status, actual.lines().count()),
            (0, expected.lines().count()),
            "{}",
            guarded.stderr
        );
        world.assert_quiet();
    }
}

/// Everything about a tree that a change could alter, and the time of each file's last change.
fn snapshot(top: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>, i64, i64)> {
    let describe = |entry: walkdir::DirEntry| {
        let metadata = entry.path().symlink_metadata().unwrap();
        let content = if metadata.is_file() {
            std::fs::read(entry.path()).unwrap()
        } else {
            Vec::new()
        };
        (
            entry.into_path(),
            (
                metadata.mode(),
                content,
                metadata.ctime(),
                metadata.ctime_nsec(),
            ),
        )
    };
    walkdir::WalkDir::new(top)
        .into_iter()
        .map(Result::unwrap)
        .map(describe)
        .collect()
}
