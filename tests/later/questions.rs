//! One question shows how all such files of a command would change.

use serde_json::Value;

use crate::files::world_after;
use crate::support::{Outcome, World, wait_for};

/// Runs `script` and gives each question this answer. Returns what they showed of differences.
fn answering(world: &World, script: &str, answer: &str) -> (Outcome, Vec<Vec<String>>) {
    let mut run = world.start(&world.guarded(&world.program(script), &["--ask-via", "socket"]));
    let mut shown = Vec::new();
    wait_for(|| {
        if let Some(line) = world.guard(&["pending", "--json"]).stdout.lines().next() {
            let question: Value = serde_json::from_str(line).unwrap();
            let lines = question["difference"].as_array().into_iter().flatten();
            let root = world.home.to_str().unwrap();
            shown.push(
                lines
                    .map(|line| line.as_str().unwrap().replace(root, "~"))
                    .collect(),
            );
            world
                .guard(&[answer, question["id"].as_str().unwrap()])
                .succeeded();
        }
        run.try_wait().unwrap()
    });
    (world.finish(run, ""), shown)
}

const THREE_FILES: &str = "echo new >.git/hooks/pre-push; chmod +x .git/hooks/pre-push; echo 'use nix' | cat >.envrc; echo more >>~/.bashrc";

#[test]
fn a_yes_writes_them_all_and_undo_takes_them_back() {
    let world = world_after("echo old >.envrc");
    let (_, shown) = answering(
        &world,
        &format!("{THREE_FILES}; grep -q new .git/hooks/pre-push"),
        "approve",
    );
    let expected = [
        "in ~/project/.git/hooks/pre-push:",
        "+ new",
        "in ~/project/.envrc:",
        "- old",
        "+ use nix",
        "in ~/.bashrc:",
        "+ more",
    ];
    assert_eq!(shown, [expected]);
    let state = "ls -l .git/hooks/pre-push | cut -c4; cat .git/hooks/pre-push .envrc ~/.bashrc";
    assert_eq!(world.native(state).stdout, "x\nnew\nuse nix\n# rc\nmore\n");
    world.guard(&["undo", "--yes"]).succeeded();
    assert_eq!(world.native(state).stdout, "old\n# rc\n");
}

#[test]
fn a_no_writes_none_even_after_the_run_has_ended() {
    let world = World::new();
    let (outcome, shown) = answering(&world, &format!("{THREE_FILES}; echo x >~/.zshrc"), "deny");
    assert_eq!(
        (
            shown.len(),
            outcome.stderr.matches("guard: denied: write").count()
        ),
        (1, 4)
    );
    assert_eq!(
        world
            .native("ls .envrc .git/hooks/pre-push ~/.zshrc; cat ~/.bashrc")
            .stdout,
        "# rc\n"
    );
}

#[test]
fn a_yes_holds_only_for_what_it_showed() {
    let world = World::new();
    let (_, shown) = answering(
        &world,
        "echo a >.envrc; cat .envrc; echo a >.envrc; cat .envrc; echo b >.envrc",
        "approve",
    );
    assert_eq!(
        shown,
        [
            &["in ~/project/.envrc:", "+ a"][..],
            &["in ~/project/.envrc:", "- a", "+ b"]
        ]
    );
}

#[test]
fn a_pull_asks_once_and_before_it_changes_anything() {
    let world = world_after(
        "git clone -q . $OUT/up; cd $OUT/up; mkdir .husky; echo lint >.husky/pre-commit; echo nix >.envrc; git add .; git commit -qm x",
    );
    let (outcome, shown) = answering(
        &world,
        "git pull -q $OUT/up && git diff-files --quiet",
        "approve",
    );
    outcome.succeeded();
    assert_eq!(
        shown,
        [[
            "in ~/project/.envrc:",
            "+ nix",
            "in ~/project/.husky/pre-commit:",
            "+ lint"
        ]]
    );
}

#[test]
fn files_that_are_moved_into_place_share_the_question() {
    let world = world_after("echo old | tee .envrc >.git/hooks/pre-push; chmod 750 .envrc");
    let script = "echo new >a; chmod 700 a; mv a .git/hooks/commit-msg; sed -i s/old/new/ .envrc .git/hooks/pre-push";
    let (_, shown) = answering(&world, script, "approve");
    assert_eq!(Vec::from_iter(shown.iter().map(Vec::len)), [8]);
    let state = "f='.envrc .git/hooks/commit-msg'; cat $f .git/hooks/pre-push; stat -c %a $f; ls a .git/hooks/sed*";
    assert_eq!(world.native(state).stdout, "new\nnew\nnew\n750\n700\n");
}

#[test]
fn a_rebase_with_commands_asks_before_it_begins() {
    for (answer, stdout) in [("approve", "ran\nran\n"), ("deny", "")] {
        let world = world_after("for m in a b; do git commit -qm $m --allow-empty; done");
        let (outcome, shown) = answering(&world, "git rebase -q --exec 'echo ran' HEAD~2", answer);
        assert_eq!((&*outcome.stdout, shown.len()), (stdout, 1), "{outcome:?}");
        assert!(!world.project.join(".git/rebase-merge").exists());
    }
}
