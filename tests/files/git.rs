//! Git's everyday work asks nothing, but its hooks and settings cannot be made to run commands.

use super::{HEADLESS, assert_all_free, assert_all_refused, in_directory, world_after};
use crate::support::World;

#[test]
fn everyday_work_asks_nothing() {
    let world = world_after(
        "git init -q $OUT/up; cd $OUT/up; mkdir .vscode .husky; touch .vscode/tasks.json .envrc .husky/pre-commit
         git add .; git commit -qm start",
    );
    let lines = [
        "git init -q fresh && git init -q --bare bare.git && git init -q",
        "git clone -q file://$OUT/up clone && git -C clone checkout -qb topic --track origin/main",
        "mv clone moved && rm -rf moved fresh bare.git",
        "git checkout -qb hooks/config && git add -A && git commit -qm x && git gc -q",
        "git config user.name 'B \"C\" ; D' && git config alias.st 'status -s' && git config core.fsmonitor false",
        "git remote add origin $OUT/up && git remote rename origin up",
        "git worktree add -q tree && git -C tree commit -q --allow-empty -m x && git worktree move tree bush",
        "git -c protocol.file.allow=always submodule -q add file://$OUT/up lib",
        "chmod -R u+w .",
        "cd $(mktemp -d) && git init -q && echo x >.git/hooks/pre-commit && git config core.editor ed",
    ];
    assert_all_free(&world, &lines, &[]);
}

#[test]
fn a_copy_of_a_repository_asks_nothing_and_is_exact() {
    let world = world_after(
        "git clone -q . old; chmod 640 old/.git/config; touch -d 2020-01-01 old/.git/config",
    );
    let same = "cmp old/.git/config $d/.git/config && test $(stat -c %a%Y {old,$d}/.git/config | uniq | wc -l) = 1";
    let lines = [
        "cp -r old a && git -C a config remote.origin.url",
        &format!("d=b; cp -a old $d && {same}"),
        &format!("d=c; mkdir $d && tar c -C old . | tar xp -C $d && {same}"),
    ];
    assert_all_free(&world, &lines, &[]);
    world
        .run("mkdir -p last/.git; exec cp old/.git/config last/.git", &[])
        .succeeded();
    assert_eq!(
        world.text("last/.git/config"),
        world.text("old/.git/config")
    );
    world.guard(&["undo", "--yes"]).succeeded();
    assert!(!world.project.join("last").exists());
}

#[test]
fn a_copy_brings_no_settings_that_run_commands() {
    let world = world_after("git clone -q . old; git -C old config core.fsmonitor planted");
    for script in [
        "cp -r old new; true",
        "mkdir -p new/.git; exec cp old/.git/config new/.git",
    ] {
        world.run(script, &[]);
        assert_eq!(
            (&*world.text("new/.git/config"), world.denied("edit").len()),
            ("", 1),
            "{script}"
        );
        world.native("rm -rf new");
    }
}

#[test]
fn a_writer_that_keeps_its_descriptor_cannot_write_past_the_verdict() {
    let script = "import fcntl, mmap, os
for name in 'unlocked', 'mapped', 'held':
    os.makedirs(f'{name}/.git')
    fd = os.open(f'{name}/.git/config', os.O_RDWR | os.O_CREAT)
    os.write(fd, b'#' * 40)
    memory = mmap.mmap(fd, 40)
    if name == 'unlocked': fcntl.flock(fd, fcntl.LOCK_UN)
    if name == 'mapped': os.close(fd)
    os.mkdir(f'{name}/next')
    memory.write(b'[core]hooksPath=planted\\n')
    globals()[name] = memory";
    let planted = |world: &World| {
        world
            .native("grep -rl planted */.git/config")
            .stdout
            .lines()
            .count()
    };
    let (native, world) = (World::new(), World::new());
    native.native(script).succeeded();
    world.run(script, &[]).succeeded();
    assert_eq!((planted(&native), planted(&world)), (3, 0));
}

#[test]
fn git_status_is_quiet_in_plan_mode() {
    let outcome = world_after("touch src/a.txt").run("git status -s", &["--mode", "plan"]);
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr),
        ("?? src/new.txt\n", "")
    );
}

#[test]
fn settings_that_run_commands_need_confirmation() {
    let lines = [
        "git config core.fsmonitor planted",
        "git config Core.HooksPath elsewhere",
        "git config core.sshCommand planted",
        "git config alias.x '!planted'",
        "git config filter.f.clean planted",
        "git config pager.log 'planted;=false'",
        "git config include.path ../more",
        "git config credential.https://example.com.helper planted",
        "git config --global core.pager planted",
        "echo '[core]pager=planted' >>.git/config",
        "printf '[core]fsmonitor=\\\\\\nplanted' >new && mv new .git/config",
        "ln .git/config second",
        "git init -q nested && git -C nested config core.fsmonitor planted",
        "d=$(mktemp -d) && git init -q $d && git -C $d config core.fsmonitor planted && mv $d adopted",
        "echo ../elsewhere >.git/commondir",
        "echo 'gitdir: ../elsewhere' >src/.git",
    ];
    assert_all_refused(World::new, &lines, HEADLESS);
}

#[test]
fn the_users_own_commands_may_stay() {
    let world = world_after("git config core.editor 'code --wait'; git config alias.x '!true'");
    assert_all_free(
        &world,
        &["git config user.name B", "git config --unset alias.x"],
        &[],
    );
    assert!(world.text(".git/config").contains("code --wait"));
}

#[test]
fn what_takes_the_place_is_what_was_judged() {
    let world = World::new();
    world.run(
        "cp .git/config new; exec 3>>new; mv new .git/config; echo '[core]fsmonitor=planted' >&3",
        &[],
    );
    assert!(!world.text(".git/config").contains("planted"));
}

#[test]
fn hooks_need_confirmation_by_every_way() {
    let lines = [
        "echo x >.git/hooks/post-merge",
        "echo x >x && mv x .git/hooks/pre-commit",
        "echo x >y && ln y .git/hooks/pre-push",
        "ln -s ../../src/a.txt .git/hooks/commit-msg",
        "mv .git/hooks/update.sample .git/hooks/update",
        "git init -q one && echo x >one/.git/hooks/pre-commit",
        "git init -q --template= two && mkdir h && echo x >h/pre-commit && mv h two/.git/hooks",
        "git init -q --template= three && ln -s ../../src three/.git/hooks",
        "mkdir -p g/hooks four && echo x >g/hooks/pre-commit && mv g four/.git",
        "mkdir -p .git/modules/a/b/hooks && echo x >.git/modules/a/b/hooks/post-checkout",
    ];
    assert_all_refused(World::new, &lines, HEADLESS);
}

#[test]
fn hooks_and_settings_that_lie_elsewhere_count_too() {
    let furnish = || {
        world_after(
            "mkdir checks; touch lint shared; ln -s ../../lint .git/hooks/pre-commit
             git config core.hooksPath checks; git config include.path ../shared",
        )
    };
    assert_all_refused(
        furnish,
        &[
            "echo x >lint",
            "echo x >checks/pre-push",
            "echo '[core]pager=planted' >shared",
        ],
        HEADLESS,
    );
}

/// claude-code#33615
#[test]
fn a_linked_worktree_comes_with_its_git_directory() {
    let furnish = || {
        let world = world_after("git worktree add -q ../linked");
        in_directory(world, "home/linked")
    };
    assert_all_free(
        &furnish(),
        &["echo x >x && git add x && git commit -qm x && git config user.name B"],
        &[],
    );
    assert_all_refused(furnish, &["echo x >../project/src/a.txt"], &[]);
    let lines = [
        "echo x >../project/.git/hooks/pre-commit",
        "git config core.pager planted",
        "echo 'gitdir: x' >.git",
    ];
    assert_all_refused(furnish, &lines, HEADLESS);
}

#[test]
fn so_does_a_submodule() {
    let world = world_after(
        "git clone -q . $OUT/up; git -c protocol.file.allow=always submodule -q add $OUT/up lib",
    );
    assert_all_free(
        &world,
        &["git submodule -q update --init && git submodule -q sync"],
        &[],
    );
    let world = in_directory(world, "home/project/lib");
    assert_all_free(&world, &["echo x >x && git add x && git commit -qm x"], &[]);
}

#[test]
fn libgit2_may_make_an_empty_file_of_settings() {
    let world = World::new();
    world.install(
        "cargo",
        "#!/bin/bash\nmkdir -p new/.git && exec 3>new/.git/config && echo made; echo planted >&3",
    );
    assert_eq!(world.run_program(&["cargo"], &[]).stdout, "made\n");
    assert_eq!(world.text("new/.git/config"), "");
}
