//! A secret is never lost to its stand-in, and returns only to where it was.

use super::secret_reads::{TOKEN, question};
use super::{HEADLESS, world_after};
use crate::support::{SECRET, World, assert_holds, wait_for};

fn with_port(port: u32) -> String {
    format!("PORT={port}\nAPI_TOKEN={SECRET}\n")
}

/// Runs each line in one run, from `with_port(1)`, and checks that it leaves `with_port(2)`.
#[track_caller]
fn assert_each_saves(world: &World, lines: &[&str]) {
    let mut script = String::new();
    for (number, line) in lines.iter().enumerate() {
        world.put(format!("{number}/.env"), with_port(1));
        script += &format!("(cd {number}; {line}\ncat .env; grep -r '' .)\n");
    }
    let outcome = world.run(&script, &[]);
    for (number, line) in lines.iter().enumerate() {
        assert_eq!(
            world.text(format!("{number}/.env")),
            with_port(2),
            "{line}\n{outcome:?}"
        );
    }
    assert!(!outcome.stdout.contains(SECRET), "{outcome:?}");
    world.assert_quiet();
}

#[test]
fn every_way_of_saving_keeps_the_secret() {
    let lines = [
        "sed -i s/=1$/=2/ .env",
        "sed -i.bak s/=1$/=2/ .env",
        "perl -pi -e 's/=1$/=2/' .env",
        "sed s/=1$/=2/ .env >new; mv new .env",
        "sed s/=1$/=2/ .env >.env.new; mv .env.new .env",
        "sed s/=1$/=2/ .env >new; rm .env; ln new .env",
        "text=$(sed s/=1$/=2/ .env); echo \"$text\" >.env",
        "line=$(grep API .env); echo PORT=2 >.env; echo $line >>.env",
        "printf PORT=2 | dd of=.env conv=notrunc status=none",
        "printf PORT=2 1<>.env",
        "mv .env .env~; sed s/=1$/=2/ .env~ >.env; rm .env~",
        "cp .env $TMPDIR/kept; echo A=1 >.env; sed -i s/=1$/=2/ $TMPDIR/kept; cp $TMPDIR/kept .env",
        "tar cf $TMPDIR/a.tar .env; rm .env; tar xf $TMPDIR/a.tar; sed -i s/=1$/=2/ .env",
    ];
    for world in World::on_each_kernel() {
        assert_each_saves(&world, &lines);
    }
}

#[test]
fn the_agent_edits_in_place_and_through_a_mapping() {
    let world = World::new();
    world.put(".env", with_port(1));
    let script = "import mmap, os
text = open('.env').read()
with open('.env', 'w') as file:
    print(os.fstat(file.fileno()).st_ino == os.stat('.env').st_ino)
    file.write(text.replace('=1\\n', '=2\\n'))
with open('.env', 'r+b') as file, mmap.mmap(file.fileno(), 0) as mapped:
    print(mapped[:]); mapped[5] += 1
try: os.truncate('.env', 22)
except PermissionError: print('whole')";
    let inode = || world.native("stat -c %i .env").stdout;
    let before = inode();
    let shown = world.run(script, &[]).succeeded().stdout;
    assert_holds(&shown, &["True\n", "PORT=2", "whole"]);
    assert!(!shown.contains(SECRET));
    assert_eq!((world.text(".env"), inode()), (with_port(3), before));
}

#[test]
fn an_editor_finds_the_file_as_it_has_just_saved_it() {
    let script = "import os
text = open('.env', 'rb').read()
for flags in [0, os.O_TRUNC, os.O_CREAT] * 3:
    if flags == os.O_CREAT: os.unlink('.env')
    text += b'A=1\\n'
    fd = os.open('.env', os.O_WRONLY | flags)
    os.write(fd, text); os.fchmod(fd, 0o600); time = os.fstat(fd).st_mtime_ns; os.close(fd)
    found = os.stat('.env')
    assert (found.st_size, found.st_mtime_ns) == (len(text), time)";
    for world in World::on_each_kernel() {
        world.run(script, &[]).succeeded();
        assert!(world.text(".env").contains(SECRET));
    }
}

#[test]
fn a_stash_that_is_popped_outside_a_run_can_be_restored() {
    let world = World::new();
    let text = world.text(".env");
    world
        .run("git stash -qa", &["--allow", "shell(git stash -qa)"])
        .succeeded();
    world.native("git stash pop -q").succeeded();
    assert_ne!(world.text(".env"), text);
    world.guard(&["secrets", "--restore", ".env"]).succeeded();
    assert_eq!(world.text(".env"), text);
    assert_holds(&world.guard(&["secrets"]).stdout, &["API_TOKEN", ".env"]);
    assert_eq!(
        world.guard(&["secrets", "--restore", "src/a.txt"]).status,
        1
    );
}

#[test]
fn a_copy_under_a_name_of_its_kind_is_a_real_one() {
    let world = World::new();
    let script = "cp .env .env.bak; cp .env .env.example; git worktree add -q $TMPDIR/other; cp .env $TMPDIR/other
        cat .env.bak $TMPDIR/other/.env";
    assert!(!world.run(script, &[]).succeeded().stdout.contains(SECRET));
    let holds = |path| world.text(path).contains(SECRET);
    assert_eq!(
        [".env.bak", "../../tmp/other/.env", ".env.example"].map(holds),
        [true, true, false]
    );
}

#[test]
fn git_and_later_runs_bring_the_secret_back() {
    let world = World::new();
    let text = world.text(".env");
    let allowed = [
        "--allow",
        "shell(git *)",
        "--allow",
        "shell(git stash -qa)",
        "--allow",
        "shell(git checkout -qf .env)",
    ];
    let run = |script| world.run(script, &allowed).succeeded();
    run("git stash -qa; test ! -e .env; git stash pop -q");
    assert_eq!(world.text(".env"), text);

    assert_holds(
        &run("git stash -qa").stderr,
        &["no longer in", "guard secrets --restore"],
    );
    run("git stash pop -q");
    assert_eq!(world.text(".env"), text);
    assert_eq!(
        world
            .native("ls ~/.local/state/guard/removed-secrets")
            .stdout,
        ""
    );

    run("git add -f .env; git commit -qm env; git checkout -q HEAD~; git checkout -q main");
    assert_eq!(world.text(".env"), text);
    run("echo A=1 >>.env; git checkout -qf .env");
    assert_eq!(world.text(".env"), text);
    assert!(!world.native("git log -p --all").stdout.contains(SECRET));
}

#[test]
fn git_keeps_the_token_in_its_settings() {
    let world = world_after(&format!(
        "git remote add origin https://x:{TOKEN}@forge.test/a"
    ));
    let script = "git config user.name B; git remote rename origin up
        git remote set-url up $(git remote get-url up | sed s,/a$,/b,); git remote -v";
    let allowed = ["--allow", "shell(git remote *)"];
    assert!(
        !world
            .run(script, &allowed)
            .succeeded()
            .stdout
            .contains(TOKEN)
    );
    world.assert_quiet();
    let url = format!("https://x:{TOKEN}@forge.test/b\n");
    assert_eq!(world.native("git remote get-url up").stdout, url);

    let script = "url=$(git remote get-url up | sed s/forge/evil/); git remote add copy $url; git remote set-url up $url";
    let outcome = world.run(
        script,
        &[&allowed[..], &["--allow", "edit(./.git/config)"]].concat(),
    );
    assert_holds(&outcome.stderr, &["under another name or host"]);
    assert_eq!(world.native("git remote get-url up").stdout, url);
    assert_eq!(world.text(".git/config").matches(TOKEN).count(), 1);
}

#[test]
fn only_the_user_gives_a_secret_another_name() {
    let world = World::new();
    let text = world.text(".env");
    for script in [
        "sed -i s/API/SHOP/ .env",
        "text=$(sed s/API/SHOP/ .env); echo $text >.env",
        "sed s/API/SHOP/ .env >.env.new; mv .env.new .env",
    ] {
        let outcome = world.run(script, &["--allow", "edit(./.env)"]);
        assert_holds(&outcome.stderr, &["API_TOKEN under another name"]);
        assert_eq!(world.text(".env"), text);

        let program = world.program(&format!("{script}; cat .env"));
        let child = world.start(&world.guarded(&program, &["--ask-via", "socket"]));
        let question = question(&world);
        assert!(!question.to_string().contains(SECRET));
        world
            .guard(&["approve", question["id"].as_str().unwrap()])
            .succeeded();
        assert!(!world.finish(child, "").stdout.contains(SECRET));
        assert_eq!(world.text(".env"), text.replace("API", "SHOP"));
        world.put(".env", &text);
    }
}

#[test]
fn a_secret_does_not_return_to_where_the_run_can_read_it() {
    let world = world_after("touch .env.test; git add .env.test; git commit -qm test");
    let script = "cp .env .env.test; cp .env .env.open; mkdir node_modules; cp .env node_modules
        : >.env.a; exec 3<.env.a; cp .env .env.a; cat .env.a; cat <&3
        : >.env.b; ln .env.b plain; cp .env .env.b; cat .env.b plain
        { cat .env; printf '\\0'; } >.env.c; cp .env .env.d; mv .env.d moved
        sed s/API/PUBLIC/ .env >>.env; sed s,=,=./, .env >.env.e
        grep -ra '' .env* node_modules moved; echo tried";
    let outcome = world.run(
        script,
        &[HEADLESS, &["--allow", "read(./.env.open)"]].concat(),
    );
    assert!(
        outcome.stdout.contains("tried") && !outcome.stdout.contains(SECRET),
        "{outcome:?}"
    );
    assert_eq!(
        [".env", ".env.a", ".env.b"].map(|path| world.text(path).matches(SECRET).count()),
        [1; 3]
    );
}

#[test]
fn what_the_user_appends_meanwhile_stays() {
    let world = World::new();
    let script = "exec 3>>.env; echo A=1 >&3; touch ready; read; exec 3>&-; cat .env";
    let child = world.start(&world.guarded(&world.program(script), &[]));
    wait_for(|| world.project.join("ready").exists().then_some(()));
    world
        .native(&format!("echo OTHER={TOKEN} >>.env"))
        .succeeded();
    assert!(!world.finish(child, "\n").stdout.contains(TOKEN));
    assert_eq!(
        world.text(".env"),
        format!("API_TOKEN={SECRET}\nOTHER={TOKEN}\nA=1\n")
    );
}

#[test]
fn a_guard_that_is_killed_during_a_save_leaves_the_file_whole() {
    let world = World::new();
    let text = world.text(".env");
    let script = "text=$(cat .env); exec 3>.env; echo $text >&3; touch ready; read";
    let mut child = world.start(&world.guarded(&world.program(script), &[]));
    wait_for(|| world.project.join("ready").exists().then_some(()));
    child.kill().unwrap();
    world.finish(child, "");
    assert_eq!(world.text(".env"), text);
}

#[test]
fn diff_and_undo_know_the_real_file() {
    let world = World::new();
    for script in [
        "sed -i s/=1$/=2/ .env",
        "printf PORT=2 1<>.env",
        "sed s/=1$/=2/ .env >$TMPDIR/new; : >.env; cp $TMPDIR/new .env",
    ] {
        world.put(".env", with_port(1));
        world.run(script, &[]).succeeded();
        let shown = world.guard(&["diff"]).stdout;
        assert!(
            !shown.contains(SECRET) && !shown.contains("guard-copy"),
            "{shown}"
        );
        let raw = world.guard(&["diff", "--raw"]).stdout;
        assert_holds(&raw, &[&format!("-PORT=1\n+PORT=2\n API_TOKEN={SECRET}")]);
        world.guard(&["undo", "--yes"]).succeeded();
        assert_eq!(world.text(".env"), with_port(1));
    }
}
