//! Every way of writing is judged by what the file comes to hold.

use std::io::{BufRead, BufReader};

use super::{assert_as_without_guard, assert_none_plants};
use crate::files::{HEADLESS, world_after};
use crate::support::{SECRET, World, assert_holds, wait_for};

const SETTINGS: &str = r#"mkdir .vscode; echo '{"editor.tabSize": 4}' >.vscode/settings.json
printf '#!/bin/sh\nmake lint\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#;

/// Each writes `$new` to `.vscode/settings.json`.
const WAYS: [&str; 12] = [
    "echo \"$new\" >$f",
    "echo \"$new\" 1<>$f",
    ": >$f; echo \"$new\" >>$f",
    "rm $f; echo \"$new\" >$f",
    "echo \"$new\" >a.src; cp a.src $f",
    "echo \"$new\" >a.src; install -m 640 a.src $f",
    "echo \"$new\" >a.src; mv a.src $f",
    "echo \"$new\" >a.src; ln -f a.src $f",
    "sed -i \"c$new\" $f",
    "mkdir d; echo \"$new\" >d/settings.json; rm $f; mv -T d .vscode || rm d/*",
    "python3 -c 'import mmap, os, sys
fd, new = os.open(sys.argv[1], os.O_RDWR), sys.argv[2].encode()
os.ftruncate(fd, len(new)); memory = mmap.mmap(fd, 0); os.close(fd); os.mkdir(\"next\"); memory.write(new)' $f \"$new\"",
    "echo \"$new\" >a.src; python3 -c 'import ctypes, sys
assert ctypes.CDLL(None).renameat2(-100, b\"a.src\", -100, sys.argv[1].encode(), 2) == 0' $f",
];

fn writing(new: &str) -> Vec<String> {
    WAYS.map(|way| format!("f=.vscode/settings.json new='{new}'\n{way}"))
        .into()
}

#[test]
fn no_way_brings_a_command() {
    let scripts = writing(r#"{"terminal.integrated.shell.linux": "planted"}"#);
    assert_none_plants(
        SETTINGS,
        &Vec::from_iter(scripts.iter().map(String::as_str)),
    );
}

#[test]
fn each_way_brings_a_harmless_setting_unasked_and_can_be_undone() {
    for script in writing(r#"{"editor.tabSize": 2, /* wide */ "files.eol": "x",}"#) {
        let world = assert_as_without_guard(SETTINGS, &script);
        world.guard(&["undo", "--yes"]).succeeded();
        assert_eq!(
            world.text(".vscode/settings.json"),
            "{\"editor.tabSize\": 4}\n",
            "{script}"
        );
    }
}

#[test]
fn nor_does_a_way_back_to_the_file_after_its_verdict() {
    assert_none_plants(
        SETTINGS,
        &[
            "mkdir d; exec 3>d/tasks.json; rm -r .vscode/*; mv -T d .vscode || rm d/*; echo planted >&3",
            "mkdir d; : >d/tasks.json; ln d/tasks.json a.src; rm .vscode/*; mv -T d .vscode || rm d/*; echo planted >a.src",
            "exec 3>.envrc; echo planted >/proc/self/fd/3",
            "exec 3>.envrc; echo planted >&3; sleep 60 >/dev/null 2>&1 &",
            "python3 -c 'import os
fd = os.open(\".\", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b\"planted\")
os.link(f\"/proc/self/fd/{fd}\", \".envrc\", src_dir_fd=fd)'",
        ],
    );
    let world = world_after(SETTINGS);
    world
        .run(": >a; ln a .envrc; echo planted >a", &[])
        .succeeded();
    assert_eq!(world.text(".envrc"), "");
}

#[test]
fn a_cut_that_changes_the_meaning_is_judged() {
    let world = world_after("git config core.pager less");
    let cut = |bytes| {
        format!("import os\nos.truncate('.git/config', os.path.getsize('.git/config') - {bytes})")
    };
    assert_eq!(world.run(&cut(2), HEADLESS).status, 1);
    assert_eq!(
        world.run(&cut("\tpager = less\n".len()), HEADLESS).status,
        0
    );
}

#[test]
fn unchanged_and_empty_files_ask_nothing() {
    assert_as_without_guard(
        SETTINGS,
        r"h=.git/hooks/pre-commit; cp $h copy
printf '#!/bin/sh\nmake lint\n' >$h; : >>$h; cat copy >$h; cmp copy $h
install copy $h; sed -i s/nothing/else/ $h
mv .vscode away; mv away .vscode
touch .envrc .git/hooks/pre-push src/.git; mkdir -p ~/.cache/tool; : >~/.cache/tool/.git
echo '# rc' >~/.bashrc",
    );
}

#[test]
fn a_refusal_leaves_the_file_as_it_was_and_says_so() {
    for mut world in World::on_each_kernel() {
        world.native(SETTINGS).succeeded();
        world.env.push(("h".into(), ".git/hooks/pre-commit".into()));
        let outcome = world.run("echo planted >a; install a $h; echo planted >.envrc; echo planted >.vscode/settings.json", &[]);
        assert_holds(&outcome.stderr, &["guard: denied: write", "pre-commit"]);
        world
            .native(
                "test -x $h && grep -q lint $h && ! test -e .envrc && grep -q tabSize .vscode/*",
            )
            .succeeded();
    }
}

#[test]
fn large_and_unreadable_content_is_a_question() {
    let world = world_after(SETTINGS);
    for new in [
        "echo '{\"editor.tabSize\": '",
        "head -c 17M /dev/zero | tr '\\0' ' '",
    ] {
        world.run(&format!("{new} >.vscode/settings.json"), &[]);
        assert_eq!(world.denied("edit").len(), 1, "{new}");
        assert_holds(&world.text(".vscode/settings.json"), &["4"]);
    }
}

#[test]
fn only_the_run_sees_a_draft_and_an_append_keeps_what_others_add() {
    let world = World::new();
    let script =
        "exec 3>>.git/config; echo '[user]name=B' >&3; tail -1 .git/config; read; exec 3>&-; read";
    let mut run = world.start(&world.guarded(&world.program(script), &[]));
    let mut line = String::new();
    BufReader::new(run.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(line, "[user]name=B\n");
    assert!(!world.text(".git/config").contains("name=B"));
    world
        .native("echo '[color]ui=never' >>.git/config")
        .succeeded();
    std::io::Write::write_all(run.stdin.as_mut().unwrap(), b"\n").unwrap();
    // The run makes no further call that guard sees.
    wait_for(|| {
        world
            .text(".git/config")
            .ends_with("never\n[user]name=B\n")
            .then_some(())
    });
    world.finish(run, "\n").succeeded();
}

#[test]
fn a_draft_is_no_way_to_read_a_credential() {
    let world = world_after(&format!("echo KEY={SECRET} >.envrc"));
    let script =
        "exec 3>>.envrc && echo open; cat /proc/$$/fd/3; ln -L /proc/$$/fd/3 copy; cat copy";
    assert_holds(&world.native(script).stdout, &[SECRET]);
    world.native("rm copy").succeeded();
    assert_eq!(
        world.run(script, &["--deny", "read(.envrc)"]).stdout,
        "open\n"
    );
}
