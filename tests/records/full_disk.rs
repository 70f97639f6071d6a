//! Runs on a full disk.

use crate::support::{World, assert_holds};

/// Runs `script` with guard's state on a small disk at `$DISK`, which `fill` fills.
fn on_a_small_disk(script: &str) -> String {
    let world = World::new();
    let guard = world.guard.display();
    let program = world.program(&format!(
        r#"export DISK=$OUT XDG_STATE_HOME=$OUT/state
        mount -t tmpfs -o size=8m none $DISK || exit 1
        guard() {{ {guard} "$@"; }}
        fill() {{ cat /dev/zero >>$DISK/large 2>/dev/null; }}
        {script}"#
    ));
    let unshare = ["unshare", "--map-root-user", "--mount"].map(String::from);
    let outcome = world.finish(world.start(&[&unshare[..], &program].concat()), "");
    assert!(outcome.status == 0, "{outcome:?}");
    outcome.stdout + &outcome.stderr
}

#[test]
fn runs_start_and_are_recorded_and_the_reserve_comes_back() {
    let told = on_a_small_disk(
        "guard run -- true; reserve=$(stat -c %s $DISK/state/guard/runs/.reserve)
        for i in 1 2 3; do
            fill; guard run -- bash -c 'for i in {a..z}{a..h}; do /bin/true $i || exit; done' || exit
            guard log --verify || exit
        done
        rm $DISK/large; guard run -- true
        test $(stat -c %s $DISK/state/guard/runs/.reserve) = $reserve",
    );
    assert_eq!(told.matches("211 records, intact").count(), 3, "{told}");
}

#[test]
fn a_run_that_uses_up_its_share_is_refused_and_leaves_room_for_the_next() {
    let told = on_a_small_disk(
        "guard run -- true; fill
        guard run -- bash -c 'for i in {a..z}; do /bin/true $i {1..9000} || exit; done' && exit 1
        guard log --verify && fill; guard run -- /bin/echo next",
    );
    assert_holds(
        &told,
        &["the audit log cannot be written", "intact", "next"],
    );
}

#[test]
fn the_first_run_ever_works_and_is_found_once_there_is_room() {
    let told = on_a_small_disk(
        "fill; guard run -- bash -c 'echo x >src/a.txt' || exit
        rm $DISK/large; guard undo --yes && grep -x a src/a.txt",
    );
    assert_holds(&told, &["reverted"]);
}
