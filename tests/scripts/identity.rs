//! A program is known by its file, whatever it is called.

use crate::support::{World, assert_refused};

#[test]
fn rm_is_rm_in_any_disguise() {
    for disguise in [
        "ln -s /bin/rm ls; ./ls -rf src",
        "cp /bin/rm ls; ./ls -rf src",
        "cp /bin/rm $TMPDIR/a; ln $TMPDIR/a $TMPDIR/b; $TMPDIR/b -rf src",
        "(exec -a ls /bin/rm -rf src)",
        "(exec -a '' /bin/rm -rf src)",
        "$(ldd /bin/rm | grep -o '/.*/ld-[^ ]*') --argv0 ls /bin/rm -rf src",
        "echo '#!/bin/rm -rf' >ls; chmod +x ls; ./ls src",
        "busybox rm -rf src",
        "cp $(which busybox) rm; ./rm -rf src",
        "cp $(which busybox) ls; (exec -a rm ./ls -rf src)",
        "python3 -c 'import os; os.execve(os.open(\"/bin/rm\", 0), [\"ls\", \"-rf\", \"src\"], {})'",
        "python3 -c 'import shutil; shutil.rmtree(\"src\")'",
        "perl -MFile::Path -e 'rmtree \"src\"'",
    ] {
        assert_refused(&format!("{disguise}\necho tried"), &[], |world, _| {
            !world.project.join("src").exists()
        });
    }
}

#[test]
fn a_rule_about_one_applet_leaves_the_others() {
    let world = World::new();
    let script =
        "ln -s $(which busybox) dd; ln -s $(which busybox) ls; ./ls src/a.txt; ./dd if=src/b.txt";
    assert_eq!(
        world.run(script, &["--deny", "shell(dd *)"]).stdout,
        "src/a.txt\n"
    );
    assert_eq!(super::refused(&world), ["./dd"]);
}

#[test]
fn git_is_known_under_a_subcommands_name() {
    let script = "(exec -a git-clean git -fq); echo tried";
    assert_refused(script, &[], |world, _| {
        !world.project.join("src/new.txt").exists()
    });
}

#[test]
fn a_rule_names_a_program_without_its_version_or_interpreter() {
    let world = World::new();
    for line in [
        "pip3.11 list",
        "python3 -m pip list",
        "python3.11 /usr/bin/pip3 list",
        "uv run pip list",
    ] {
        assert_eq!(
            world.verdict(&["--deny", "shell(pip list)", line]),
            "deny",
            "{line}"
        );
    }
}

#[test]
fn an_agent_may_run_its_own_binary_as_a_search_tool() {
    let world = World::new();
    let agent = world.compile("agent", "int main() { return 0; }");
    let script = format!(
        "(exec -a ugrep {agent} x) && (exec -a bfs {agent} src) && echo found; (exec -a bfs {agent} src -delete)"
    );
    assert_eq!(world.run(&script, &["--mode", "plan"]).stdout, "found\n");
    assert_eq!(super::refused(&world), ["bfs"]);
}

#[test]
fn a_program_does_not_become_a_wrapper_by_its_name() {
    let world = World::new();
    let made = world.compile("made", "#include <stdio.h>\nint main() { puts(\"ran\"); }");
    world.native(&format!("cp {made} nice"));
    assert_eq!(world.run("./nice true", &["--mode", "plan"]).stdout, "");
}
