//! Undo leaves no git repository broken.

use super::{damage, undo};
use crate::support::World;

/// Undoes a run that committed, after `later`. Returns the status, and the subjects of the commits that are left.
fn undo_after(later: &str, options: &[&str]) -> (i32, String) {
    let world = World::new();
    damage(&world, "echo x >src/a.txt; git commit -qam theirs");
    world.native(&format!("sleep 0.05; {later}")).succeeded();
    let status = undo(&world, options).status;
    world
        .native("git fsck --no-dangling && git diff --cached")
        .succeeded();
    assert_eq!(world.text("src/a.txt"), "a\n");
    (
        status,
        world
            .native("git log --all --format=%s | sort | xargs")
            .stdout,
    )
}

#[test]
fn looking_at_it_is_no_later_work() {
    assert_eq!(
        undo_after("touch src/b.txt; git status; git diff", &[]),
        (0, "start\n".into())
    );
}

#[test]
fn later_commits_and_branches_keep_what_they_build_on() {
    assert_eq!(
        undo_after("git add src/new.txt; git commit -qm mine", &[]),
        (1, "mine start theirs\n".into())
    );
    assert_eq!(
        undo_after("git branch saved", &[]),
        (1, "start theirs\n".into())
    );
    assert_eq!(
        undo_after("git branch saved", &["--force"]),
        (0, "start theirs\n".into())
    );
}

#[test]
fn what_was_staged_later_keeps_its_objects() {
    assert_eq!(
        undo_after("git add src/new.txt", &[]),
        (1, "start\n".into())
    );
}

#[test]
fn a_run_that_is_undone_after_a_later_one_takes_its_commit_along() {
    let world = World::new();
    let first = damage(
        &world,
        "echo x >src/a.txt; git commit -qam one; echo >main.o",
    )
    .stderr;
    damage(
        &world,
        "echo y >src/a.txt; git commit -qam two; echo >main.o",
    );
    undo(&world, &[]).succeeded();
    undo(&world, &[first.split_whitespace().last().unwrap()]).succeeded();
    assert_eq!(
        world.native("git log --format=%s; git status -s").stdout,
        "start\n?? src/new.txt\n"
    );
}
