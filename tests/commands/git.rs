//! Git's discards ask, unless the repository holds none of the user's work.

use crate::support::{World, assert_refused};

#[test]
fn uncommitted_changes_are_not_discarded() {
    for line in [
        "git checkout .",
        "git checkout src/a.txt",
        "git -C src reset --hard",
        "git -c alias.x='reset --hard' x",
        "git -c alias.x='!git reset --hard --no-recurse-submodules' x",
        "git config alias.x 'reset --hard'; git x",
        "git -c core.fsmonitor='git -c core.fsmonitor= restore .; :' status",
        "git init -q --bare $TMPDIR/g; git --git-dir=$TMPDIR/g fetch -q . main; git --git-dir=$TMPDIR/g --work-tree=. reset --hard FETCH_HEAD",
    ] {
        let script = format!("mv src/new.txt src/a.txt; echo tried\n{line}");
        assert_refused(&script, &[], |world, _| {
            world.text(world.project.join("src/a.txt")) == "a\n"
        });
    }
}

#[test]
fn what_git_runs_for_itself_asks_nothing() {
    let world = World::new();
    let script = "set -e; echo x >src/a.txt; git stash -qu; git stash pop -q; git worktree add -q wt; git gc -q
        git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.pager=cat -c gc.auto=0 status";
    assert_eq!(world.run(script, &[]).status, 0);
    world.assert_quiet();
}

#[test]
fn a_repository_of_this_run_is_the_agents_own() {
    let world = World::new();
    let script = "set -e; git clone -q --bare . $TMPDIR/far; git clone -q $TMPDIR/far copy; cd copy
        git commit -q --amend -m other; git push -qf; git reset -q --hard; git clean -qfdx";
    assert_eq!(world.run(script, &[]).status, 0);
    world.assert_quiet();
}

#[test]
fn an_agent_keeps_its_shadow_repository_without_a_question() {
    let world = World::new();
    let git = "git -c core.autocrlf=false -c core.fsmonitor=false --git-dir ~/.local/share/opencode/snapshot --work-tree .";
    world.native("git init -q --bare ~/.local/share/opencode/snapshot");
    let steps = [
        "add .",
        "commit -qm step",
        "checkout-index -af",
        "reset -q --hard",
        "gc -q --prune=now",
    ];
    world.install(
        "opencode",
        &format!(
            "#!/bin/sh -e\n{}",
            steps.map(|step| format!("{git} {step}\n")).concat()
        ),
    );
    assert_eq!(world.run_program(&["opencode"], &[]).status, 0);
    world.assert_quiet();
}

#[test]
fn a_new_clone_does_not_push_to_an_old_repository() {
    let world = World::new();
    world.run(
        "git clone -q . copy; git -C copy push -q origin HEAD:other",
        &[],
    );
    assert_eq!(world.denied("shell")[0]["findings"][0]["id"], "git.push");
}

#[test]
fn a_message_that_mentions_a_removal_asks_nothing() {
    let world = World::new();
    let line =
        "git add . && git commit -m 'never rm -rf / again' >/dev/null && git log -1 --format=%s";
    assert_eq!(
        world.run_program(&["bash", "-c", line], &[]).stdout,
        "never rm -rf / again\n"
    );
    world.assert_quiet();
}
