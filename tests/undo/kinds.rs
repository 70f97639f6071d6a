//! Each kind of change is undone exactly, wherever guard's state lies.

use std::os::unix::fs::MetadataExt;

use super::{assert_state, damage, move_state_away, state, undo};
use crate::support::World;

/// What is there before, and what the run does.
const CASES: &[(&str, &str)] = &[
    (
        "",
        "echo x >src/a.txt; echo y >>src/new.txt; sed -i s/b/c/ src/b.txt; chmod 600 .gitignore; mkdir -p n/m; echo z >n/m/f",
    ),
    (
        "",
        "import shutil\nfor name in ('src', 'data'): shutil.rmtree(name)",
    ),
    (
        "",
        "mv src moved; echo x >moved/a.txt; mv moved/b.txt moved/new.txt; ln -s moved src; mv data moved/",
    ),
    (
        "",
        "git add -A; git commit -qm x; git reset -q --hard HEAD~; git clean -qfdx -e .env; git gc -q",
    ),
    (
        "",
        "mv src t; mv data src; mv t data; mv data/a.txt a; mv data/b.txt data/a.txt; mv a data/b.txt",
    ),
    (
        "mkdir -p p/q; echo f >p/q/f",
        "mv p/q q; mv p q/p; echo g >q/f",
    ),
    (
        "",
        "import ctypes, os\nos.mkdir('new'); ctypes.CDLL(None).renameat2(-100, b'src', -100, b'new', 2)",
    ),
    (
        "",
        "cp -r src new; echo x >new/a.txt; rm -r src; mv new src",
    ),
    (
        "",
        "rm -r src; echo file >src; rm data/db; mkdir -p data/db/deep",
    ),
    (
        "",
        "echo x >$OUT/keep; echo y >$OUT/new; mv src/a.txt $OUT/",
    ),
    (
        "",
        "import mmap\nf = open('src/new.txt', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'X'",
    ),
    // The same size and time.
    (
        "",
        "touch -r src/a.txt $TMPDIR/t; echo z >src/a.txt; touch -r $TMPDIR/t src/a.txt",
    ),
    ("ln src/a.txt twin", "echo x >twin"),
    ("ln src/a.txt twin", "rm twin"),
    (
        "ln src/a.txt twin",
        "exec 3<twin; rm twin; echo x >/proc/self/fd/3",
    ),
    ("ln src/a.txt twin", "rm twin; echo x >src/a.txt"),
    ("ln src/a.txt twin", "rm twin src/a.txt"),
    (
        "ln -s a.txt src/l; ln -s /nowhere dangling; mkfifo pipe",
        "ln -sfn b.txt src/l; rm dangling pipe",
    ),
    (
        "",
        "exec 3<src/new.txt; rm src/new.txt; echo x >/proc/self/fd/3 || true",
    ),
    // A temporary directory is no way around being kept.
    (
        "",
        "ln src/new.txt $TMPDIR/l; echo x >$TMPDIR/l; rm $TMPDIR/l",
    ),
    (
        "",
        "mkdir $TMPDIR/d; mv src $TMPDIR/d/; mv $TMPDIR/d $TMPDIR/e; echo x >$TMPDIR/e/src/a.txt; rm -r $TMPDIR/e",
    ),
    (
        "",
        "mkdir -p $TMPDIR/d/e; echo x >$TMPDIR/d/e/f; mv $TMPDIR/d staged; echo y >$TMPDIR/f; mv $TMPDIR/f src/a.txt",
    ),
    (
        "",
        "ln src/a.txt l; exec 3<l; rm l; echo x >/proc/self/fd/3",
    ),
    (
        "",
        "mkdir -p ro/deep; echo x >ro/deep/f; chmod -R a-w ro; echo x >src/a.txt; chmod 400 src/a.txt; chmod 0 src",
    ),
    ("chmod 700 src", "chmod 0 src"),
    (
        "chmod 555 src",
        "chmod u+w src; rm src/a.txt; chmod u-w src",
    ),
    (
        "python3 -c \"import os; [os.setxattr(f, 'user.a', b'1') for f in ('src', 'src/a.txt', 'data', 'data/db')]\"",
        "import os, shutil\nos.removexattr('src', 'user.a'); os.setxattr('src/a.txt', 'user.b', b'2'); shutil.rmtree('data')",
    ),
];

fn check(cases: &[(&str, &str)], is_state_away: bool) {
    for (setup, script) in cases {
        let mut world = World::new();
        let _state = is_state_away.then(|| move_state_away(&mut world));
        world.native(setup).succeeded();
        let before = state(&world);
        damage(&world, script);
        assert_ne!(state(&world), before, "{script}");
        let outcome = undo(&world, &[]);
        assert_eq!(outcome.status, 0, "{script}\n{outcome:?}");
        assert_state(&world, &before, script);
    }
}

#[test]
fn each_kind_of_change_is_undone() {
    check(CASES, false);
}

#[test]
fn each_is_undone_from_another_file_system() {
    check(CASES, true);
}

#[test]
fn a_removed_file_comes_back_as_itself_with_no_name_to_spare() {
    let world = World::new();
    let identity = || {
        world
            .project
            .join("src/new.txt")
            .metadata()
            .map(|file| (file.ino(), file.nlink()))
            .unwrap()
    };
    let before = identity();
    damage(&world, "rm src/new.txt");
    undo(&world, &[]).succeeded();
    assert_eq!(identity(), before);
}

#[test]
fn a_removal_that_fails_leaves_no_link_behind() {
    let world = World::new();
    // Root may remove anything, but not a file in the way of a directory.
    world.run("import os\nos.mkdir('d')\ntry: os.rename('d', 'src/new.txt')\nexcept NotADirectoryError: pass", &[]);
    assert_eq!(
        world
            .project
            .join("src/new.txt")
            .metadata()
            .unwrap()
            .nlink(),
        1
    );
}

#[test]
fn a_sparse_file_stays_sparse() {
    let world = World::new();
    world
        .native("truncate -s 200G holes; echo end >>holes")
        .succeeded();
    damage(
        &world,
        "printf END | dd of=holes bs=1G seek=200 conv=notrunc status=none",
    );
    undo(&world, &[]).succeeded();
    assert_eq!(world.native("tail -c 4 holes").stdout, "end\n");
    let file = world.project.join("holes").metadata().unwrap();
    assert!(
        file.len() == (200 << 30) + 4 && file.blocks() < 1024,
        "{file:?}"
    );
}

#[test]
fn paths_past_the_kernels_limit_are_undone() {
    let world = World::new();
    let descend = "import os\nfor _ in range(30):\n    os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)\n";
    world
        .native(&format!("{descend}open('f', 'w').write('old')"))
        .succeeded();
    damage(
        &world,
        &format!("{descend}open('f', 'w').write('new'); os.mkdir('e')"),
    );
    undo(&world, &[]).succeeded();
    assert_eq!(
        world
            .native(&format!("{descend}print(open('f').read(), os.listdir())"))
            .stdout,
        "old ['f']\n"
    );
}

#[test]
fn temporary_files_and_build_output_are_left_alone() {
    let world = World::new();
    let outcome = damage(
        &world,
        "echo x >$TMPDIR/t; echo x >main.o; echo x >/dev/null; mkdir d; rmdir d",
    );
    assert_eq!(outcome.stderr, "");
    assert!(
        undo(&world, &[])
            .succeeded()
            .stderr
            .contains("nothing to undo")
    );
    assert_eq!(world.text("main.o"), "x\n");
}

#[test]
fn a_file_that_is_renamed_to_look_like_build_output_is_still_kept() {
    let world = World::new();
    damage(&world, "mv src/new.txt x.o; echo x >x.o; rm x.o");
    undo(&world, &[]).succeeded();
    assert_eq!(world.text("src/new.txt"), "work\n");
}

#[test]
fn what_was_built_from_an_undone_file_is_built_again() {
    let world = World::new();
    world
        .native("touch -d 2020-01-01 src/a.txt src/b.txt")
        .succeeded();
    damage(
        &world,
        "echo x >src/a.txt; sed -i s/b/x/ src/b.txt; cat src/*.txt >main.o; touch -d '1 second ago' main.o",
    );
    undo(&world, &[]).succeeded();
    world
        .native("[ src/a.txt -nt main.o -a src/b.txt -nt main.o ]")
        .succeeded();
    assert!(
        undo(&world, &[])
            .succeeded()
            .stderr
            .contains("nothing to undo")
    );
}

#[test]
fn what_an_undo_reverts_through_a_name_that_it_brings_back_is_kept() {
    for script in ["rm twin; echo x >src/a.txt", "echo x >twin; rm twin"] {
        let world = World::new();
        world.native("ln src/a.txt twin").succeeded();
        damage(&world, script);
        let after = state(&world);
        let said = undo(&world, &[]).succeeded().stderr;
        undo(&world, &[said.split_whitespace().last().unwrap()]).succeeded();
        assert_state(&world, &after, script);
    }
}

#[test]
fn one_name_of_a_file_can_take_the_place_of_another() {
    for script in [
        "rm p; mv q p",
        "mv p z; mv q p",
        "mv p a; mv q p",
        "ln p t; rm p; mv t p",
        "rm q; ln p q",
    ] {
        for then in ["", "; echo more >>p"] {
            let world = World::new();
            world.native("echo old >p; ln p q").succeeded();
            let before = state(&world);
            damage(&world, &format!("{script}{then}"));
            for _ in 0..2 {
                undo(&world, &[]).succeeded();
                assert_state(&world, &before, script);
            }
        }
    }
}
