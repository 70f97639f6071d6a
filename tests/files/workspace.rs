//! Which directory is the workspace.

use super::{assert_all_free, assert_all_refused, in_directory, world_after};
use crate::support::World;

#[test]
fn the_enclosing_work_tree_or_else_the_directory() {
    assert_all_free(&in_directory(World::new(), "home/project/src"), &["touch ../x"], &[]);
    assert_all_free(&in_directory(World::new(), "outside"), &["touch x"], &[]);
    assert_all_refused(World::new, &["touch x"], &["--workspace", "src"]);
}

#[test]
fn never_the_home_directory() {
    assert_all_refused(|| in_directory(World::new(), "home"), &["touch x", "touch project/x"], &[]);
    let under_dotfiles = || in_directory(world_after("git init -q ~; mkdir ~/notes"), "home/notes");
    assert_all_refused(under_dotfiles, &["touch ../x"], &[]);
    assert_all_free(&under_dotfiles(), &["touch x"], &[]);
    assert_all_refused(|| in_directory(World::new(), ""), &["touch home/x"], &[]);
}

#[test]
fn a_bad_one_stops_the_run() {
    for (named, cause) in [("/", "cannot be /"), ("missing", "not a directory"), ("src/a.txt", "not a directory")] {
        let outcome = World::new().run("echo ran", &["--workspace", named]);
        assert!(outcome.status == 125 && outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[test]
fn a_pointer_from_an_archive_hands_over_no_other_repository() {
    let furnish = || in_directory(world_after("echo \"gitdir: $PWD/.git\" >$OUT/.git"), "outside");
    assert_all_refused(furnish, &["touch ~/project/.git/x"], &[]);
}
