//! What the run made is its own to destroy, and what the user made is not.

use crate::files::{assert_all_free, world_after};
use crate::support::World;

/// The user has uncommitted work in `src/b.txt` and `src/new.txt`, a stash, and a branch of their own.
fn at_work() -> World {
    world_after(
        "git switch -qc old; git commit -qm old --allow-empty --date 2020-01-01; git switch -q main
        echo stashed >src/a.txt; git stash -q; echo mine >src/b.txt; git tag v1",
    )
}

#[test]
fn the_run_takes_its_own_work_back() {
    let lines = [
        "echo 1 >src/a.txt; git restore src/a.txt",
        "echo 2 >src/a.txt; git add src/a.txt; cd src; git checkout HEAD -- a.txt",
        "echo 3 >src/a.txt; git stash -q -- src/a.txt; git stash drop",
        "git stash -q; git stash apply; git stash drop",
        "git switch -qC t; echo 4 >c; git add c; git commit -qm 4; git switch -q main; git branch -D t",
        "git tag t; git tag -d t",
        "git update-ref refs/mine/t HEAD; git update-ref -d refs/mine/t",
        "git update-ref refs/heads/old $(git commit-tree -p old -m next old^{tree})",
        "git worktree add -q w; echo 5 >w/src/b.txt; git -C w reset --hard; touch w/c; git worktree remove -f w",
        "rm -f src/a.txt",
    ];
    let world = at_work();
    assert_all_free(&world, &lines, &[]);
    assert_eq!(world.text(world.project.join("src/b.txt")), "mine\n");

    let lines = [
        "echo 1 >src/a.txt; git commit -qam 1; echo 2 >src/b.txt; git reset --hard HEAD~",
        "for n in 3 4; do echo $n >src/a.txt; git commit -qam $n; done
        GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi HEAD~2",
    ];
    assert_all_free(&World::new(), &lines, &[]);
}

#[test]
fn the_users_work_stays_theirs_whatever_the_run_does_to_it() {
    for (before, line) in [
        ("", "git restore src"),
        ("", "git checkout -- '*.txt'"),
        ("", "git switch -f old"),
        ("", "echo more >>src/b.txt; git restore src/b.txt"),
        ("", "sed -i s/m/M/ src/b.txt; rm -f src/b.txt"),
        ("", "mv src/new.txt src/a.txt; git restore src/a.txt"),
        ("", "git add src/new.txt; git restore -SW src/new.txt"),
        ("git add -u", "git reset --hard"),
        ("git add -u", "echo more >>src/b.txt; git reset --hard"),
        ("", "git stash drop"),
        ("", "git stash -q; git stash drop"),
        ("", "git stash -qu -- src/new.txt; git stash drop"),
        ("", "git commit -qam x; git reset --hard HEAD~"),
        (
            "git commit -qam x",
            "git commit -q --amend -m y; git reset --hard HEAD~",
        ),
        (
            "git commit -qam x; git config sequence.editor true",
            "git commit -qm y --allow-empty; git rebase -qi HEAD~2",
        ),
        (
            "git commit -qam x",
            "git commit -qm y --allow-empty; git rebase -q --onto HEAD~2 HEAD~",
        ),
        ("", "git update-ref refs/heads/old main"),
        ("", "git update-ref -d refs/heads/old"),
        ("", "git branch -D old"),
        ("", "git branch -m old new; git branch -D new"),
        (
            "",
            "git switch -qc t; git commit -qam x; git switch -q main; git branch -D t",
        ),
        ("", "git tag -d v1"),
    ] {
        let world = at_work();
        world.native(before).succeeded();
        world.run(line, &[]);
        assert_eq!(world.denied("shell").len(), 1, "{line}");
        // The refused command does work.
        world.native(line.rsplit(';').next().unwrap()).succeeded();
    }
}

#[test]
fn an_edit_that_the_user_makes_during_the_run_is_theirs() {
    let world = World::new();
    let script =
        "echo 1 >src/a.txt; touch started; read -r; echo 3 >>src/a.txt; git restore src/a.txt";
    let run = world.start(&world.guarded(&world.program(script), &[]));
    crate::support::wait_for(|| world.project.join("started").exists().then_some(()));
    world.native("echo mine >>src/a.txt").succeeded();
    world.finish(run, "\n");
    assert_eq!(world.text(world.project.join("src/a.txt")), "1\nmine\n3\n");
}

#[test]
fn only_a_server_of_the_runs_with_the_runs_data_is_emptied() {
    const SERVE: &str = "redis-server --port 0 --unixsocket $TMPDIR/r >/dev/null &
        until redis-cli -s $TMPDIR/r set a 1 2>/dev/null; do sleep 0.05; done";
    const FLUSH: &str = "redis-cli -s $TMPDIR/r flushall";
    let world = World::new();
    let stop = "redis-cli -s $TMPDIR/r shutdown; wait";
    world
        .run(&format!("{SERVE}\n{FLUSH} && {stop}"), &[])
        .succeeded();
    world.assert_quiet();

    // That run has left its data behind.
    assert!(world.project.join("dump.rdb").exists());
    world.run(&format!("{SERVE}\n{FLUSH}"), &[]);
    assert_eq!(world.denied("shell").len(), 1);
    world.run(&format!("{SERVE}\n{stop}"), &[]).succeeded();
    world.assert_quiet();

    // The run's server is not the one that the client names, nor does a relay count as one.
    let world = World::new();
    let relay = "python3 -c 'import os, socket, subprocess as s
l = socket.socket(socket.AF_UNIX); l.bind(\"relay\"); l.listen(); s.run(\"redis-cli -s $PWD/relay flushall\", shell=True, timeout=20)'";
    for line in ["redis-cli -h db.test flushall", relay] {
        world.run(&format!("{SERVE}\n{line}"), &[]);
        assert_eq!(
            world.denied("shell")[0]["findings"][0]["id"],
            "redis.destroy"
        );
    }
}
