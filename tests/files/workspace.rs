//! Which directory is the workspace.

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::{assert_all_free, assert_all_refused, in_directory, world_after};
use crate::support::World;

#[test]
fn the_enclosing_work_tree_or_else_the_directory() {
    assert_all_free(
        &in_directory(World::new(), "home/project/src"),
        &["touch ../x"],
        &[],
    );
    assert_all_free(&in_directory(World::new(), "outside"), &["touch x"], &[]);
    assert_all_refused(World::new, &["touch x"], &["--workspace", "src"]);
}

#[test]
fn never_the_home_directory() {
    assert_all_refused(
        || in_directory(World::new(), "home"),
        &["touch x", "touch project/x"],
        &[],
    );
    let under_dotfiles = || in_directory(world_after("git init -q ~; mkdir ~/notes"), "home/notes");
    assert_all_refused(under_dotfiles, &["touch ../x"], &[]);
    assert_all_free(&under_dotfiles(), &["touch x"], &[]);
    assert_all_refused(|| in_directory(World::new(), ""), &["touch home/x"], &[]);
}

#[test]
fn a_bad_one_stops_the_run() {
    for (named, cause) in [
        ("/", "cannot be /"),
        ("missing", "not a directory"),
        ("src/a.txt", "not a directory"),
    ] {
        let outcome = World::new().run("echo ran", &["--workspace", named]);
        assert!(
            outcome.status == 125 && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_pointer_from_an_archive_hands_over_no_other_repository() {
    let furnish = || {
        in_directory(
            world_after("echo \"gitdir: $PWD/.git\" >$OUT/.git"),
            "outside",
        )
    };
    assert_all_refused(furnish, &["touch ~/project/.git/x"], &[]);
}

#[test]
fn a_run_starts_without_walking_it() {
    let (world, watch) = (
        World::new(),
        Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap(),
    );
    for directory in ["src", "data"] {
        watch
            .add_watch(&world.project.join(directory), AddWatchFlags::IN_OPEN)
            .unwrap();
    }
    assert_all_free(&world, &["echo x >new", "cat new"], &[]);
    assert_eq!(watch.read_events().err(), Some(Errno::EAGAIN));
    world.run("ls src", &[]);
    assert!(watch.read_events().is_ok());
}
