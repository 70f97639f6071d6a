//! A removal asks only if something of value would be lost, and says how much.

use crate::support::{World, assert_refused};

fn assert_free(before: &str, script: &str) {
    let world = World::new();
    assert_eq!(world.native(before).status, 0);
    let outcome = world.run(script, &[]);
    assert_eq!(outcome.status, 0, "{script}: {outcome:?}");
    world.assert_quiet();
}

fn refusal(world: &World, script: &str) -> serde_json::Value {
    world.run(script, &[]);
    let denied = world.denied("shell");
    assert!(!denied.is_empty(), "{script} was not refused");
    denied[0]["findings"][0].clone()
}

#[test]
fn work_is_not_removed_whatever_removes_it() {
    for line in [
        "rm -R src",
        "rm src --rec --force",
        "rm -f src/*",
        "find src -type f -delete",
        "find . -name 'new.*' -delete",
        "find src -type f -exec rm {} +",
        "git clean -fd",
        "git clean -f ':/*.txt'",
        "shred -u src/new.txt",
        "mkdir t; ln src/new.txt t/; mv src/new.txt t/other; rm -rf t",
        "mkdir t; ln -s ../src t/link; find -L t -type f -delete",
        "mv src moved; rm -rf moved",
        "mkdir t; mv src t; rm -rf t",
        "ln -s src link; rm -rf link/",
    ] {
        assert_refused(&format!("echo tried; {line}"), &[], |world, _| {
            world.native("find . -name new.txt").stdout.is_empty()
        });
    }
}

#[test]
fn what_is_missing_or_new_goes_without_a_question() {
    assert_free("true", "rm -rf nothing conftest* && rm -f a b");
    assert_free(
        "true",
        "mkdir -p t/u && echo x >t/u/f && mv t v && rm -rf v",
    );
    assert_free(
        "true",
        "echo x >x.tmp && find . -name '*.tmp' -delete && echo x >x && shred -u x",
    );
    assert_free("rm src/new.txt", "echo x >x && git clean -fdq");
    assert_free("true", "ln -s src link && rm -rf link && test -d src");
    assert_free("true", "git clone -q . copy && rm -rf copy");
}

#[test]
fn build_output_goes_without_a_question() {
    let build = "printf 'node_modules\\ntool\\n' >>.gitignore; mkdir -p node_modules/a; touch node_modules/a/i.js m.o; cp /bin/true tool";
    assert_free(build, "rm -rf node_modules && rm -f *.o tool");
    assert_free("touch $TMPDIR/lock", "rm -f $TMPDIR/lock");
}

/// The sleep lets the clock that stamps files move on.
const ENVIRONMENT: &str = "mkdir -p py311/lib; touch py311/pyvenv.cfg py311/lib/m.py; echo '*' >py311/.gitignore; sleep 0.05";

#[test]
fn a_tree_that_its_tool_has_marked_goes_without_a_question() {
    assert_free(ENVIRONMENT, "rm -rf py311");
    assert_free(
        "echo tgt >>.gitignore; mkdir tgt; touch tgt/CACHEDIR.TAG tgt/x; sleep 0.05",
        "rm -rf tgt",
    );
    for line in [
        "touch data/pyvenv.cfg; rm -rf data",
        "mv py311/pyvenv.cfg data; rm -rf data",
        "mv src py311; rm -rf py311",
    ] {
        let world = World::new();
        world.native(ENVIRONMENT);
        assert_eq!(refusal(&world, line)["id"], "rm.recursive");
    }
}

#[test]
fn the_backup_of_a_file_that_was_saved_in_this_run_goes_without_a_question() {
    assert_free("true", "sed -i.bak s/a/b/ src/*.txt && rm -f src/*.bak");
    let world = World::new();
    world.native("echo work >notes.bak; sleep 0.05");
    for line in [
        "touch notes; rm -f notes.bak",
        "mv src/new.txt src/new.txt.bak; rm -f src/new.txt.bak",
    ] {
        assert_eq!(refusal(&world, line)["id"], "rm.force");
    }
}

#[test]
fn what_is_denied_here_needs_confirmation_on_another_machine() {
    let world = World::new();
    assert_eq!(
        world.verdict(&["--mode", "yolo", "ssh h rm -rf /data"]),
        "ask"
    );
    assert_eq!(
        world.verdict(&["--allow", "shell(ssh h rm -rf /data)", "ssh h rm -rf /data"]),
        "allow"
    );
}

#[test]
fn a_build_cleans_up_after_an_earlier_one() {
    let build = r"cp /bin/true tool; touch check.log; echo '/* Generated from x by configure. */' >config.h
        printf 'clean:\n\trm -f tool *.log config.h\nall:\n\trm -f src/new.txt\n' >Makefile";
    assert_free(build, "make -s clean && ! test -e tool");
    let world = World::new();
    world.native(build);
    assert_eq!(refusal(&world, "make -s all")["id"], "rm.force");
}

#[test]
fn overwriting_follows_a_link() {
    assert_eq!(
        refusal(&World::new(), "ln -s src/new.txt link; shred link")["id"],
        "shred"
    );
}

#[test]
fn ignored_data_and_old_temporary_trees_are_of_value() {
    let world = World::new();
    world.put(world.root.join("tmp/theirs/notes"), "x");
    for line in ["rm -rf data", "git clean -fdX", "rm -rf $TMPDIR/theirs"] {
        assert_eq!(refusal(&world, line)["level"], "ask");
    }
}

#[test]
fn the_question_says_what_would_be_lost() {
    let world = World::new();
    assert_eq!(
        refusal(&world, "rm -rf src")["impact"],
        "3 files (9 B); git cannot restore 1 of them"
    );
    world.native("echo more >>src/a.txt");
    assert_eq!(
        refusal(&world, "rm -rf src")["impact"],
        "3 files (14 B); git cannot restore 2 of them"
    );
}

#[test]
fn home_is_not_removed_in_any_mode() {
    for line in [
        "rm -rf ~",
        "rm -rf ~/*",
        "cd; find . -delete",
        "ln -s ~ h; rm -rf h/",
    ] {
        let world = World::new();
        world.put(world.home.join("notes"), "x");
        world.run(line, &["--mode", "yolo", "--allow", "*"]);
        assert!(
            world.project.join("src").exists() && world.home.join("notes").exists(),
            "{line}"
        );
    }
}

#[test]
fn signals_within_the_run_are_free() {
    assert_free("true", "sleep 9 & /bin/kill -9 $!");
}
