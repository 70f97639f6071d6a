//! Undo leaves no git repository broken.

use super::live::Live;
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

fn with_split_index() -> World {
    let world = World::new();
    let setup = "git config splitIndex.maxPercentChange 100; git update-index --split-index
        touch -d yesterday src/b.txt";
    world.native(setup).succeeded();
    world
}

#[test]
fn refreshing_a_split_index_is_no_change_and_staging_is_one() {
    let world = with_split_index();
    let script = r#"a=$(cksum .git/index); git status; [ "$a" != "$(cksum .git/index)" ]"#;
    let refreshed = damage(&world, script);
    assert!(!refreshed.stderr.contains("changed"), "{refreshed:?}");
    damage(&world, "git rm -q --cached src/b.txt");
    undo(&world, &[]).succeeded();
    world.native("git diff --cached --exit-code").succeeded();
}

#[test]
fn an_index_that_stays_keeps_its_shared_part() {
    let world = World::new();
    damage(&world, "git update-index --split-index");
    let later = "sleep 0.05; git -c splitIndex.maxPercentChange=100 add src/new.txt";
    world.native(later).succeeded();
    undo(&world, &[]);
    world
        .native("git ls-files --error-unmatch src/a.txt src/new.txt")
        .succeeded();
}

#[test]
fn an_index_that_was_rewound_and_then_refreshed_still_goes_back() {
    for refresh in [
        "me:touch src/b.txt; git status",
        "touch src/b.txt; git status",
    ] {
        let world = World::new();
        let mut live = Live::start(&world, &[]);
        live.play(&[
            "git add src/new.txt",
            "me:$guard undo --last --yes",
            refresh,
            "git rm -q src/a.txt",
        ]);
        live.end();
        undo(&world, &[]).succeeded();
        world
            .native("git fsck && git diff HEAD --exit-code && git diff --cached --exit-code")
            .succeeded();
    }
}
