//! What an approval, a refusal or a rule on a command extends to.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::run_answering;
use crate::support::{SECRET, World};

/// A remote on loopback that counts its connections, and closes each.
fn remote() -> (String, Arc<AtomicUsize>) {
    let (listener, count) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let result = (
        format!("git://{}/a.git", listener.local_addr().unwrap()),
        count.clone(),
    );
    std::thread::spawn(move || {
        listener
            .incoming()
            .for_each(|_stream| _ = count.fetch_add(1, Ordering::SeqCst))
    });
    result
}

#[test]
fn a_yes_covers_the_tree_that_it_showed_and_no_other() {
    let world = World::new();
    world.native("mkdir -p ~/old/d && touch ~/old/d/{1..20} ~/older");
    run_answering(
        &world,
        "rm -rf ~/old; echo x >~/older",
        &[],
        &["approve", "deny"],
    );
    assert!(!world.home.join("old").exists() && world.text("../older").is_empty());
}

#[test]
fn a_yes_covers_each_removal_of_a_search_but_a_rule_on_the_search_covers_none() {
    let (world, search) = (World::new(), "find src -type f -exec rm -f {} ';'");
    for script in [
        search,
        "find src -type f -exec sh -c 'rm -f $0' {} ';'",
        "find src -exec /bin/rm -f {} +",
    ] {
        world.run(script, &["--allow", "shell(find *)"]);
        assert_eq!(world.text("src/new.txt"), "work\n", "{script}");
    }
    world.run("touch a.tmp; find . -name '*.tmp' -exec rm {} ';'", &[]);
    world.assert_quiet();
    run_answering(&world, search, &[], &["approve"]);
    assert_eq!(world.native("ls src").stdout, "");
}

#[test]
fn a_push_covers_its_local_repository_but_no_other_directory() {
    let world = World::new();
    world.native("git init -q --bare $OUT/b.git; git remote add origin $OUT/b.git");
    run_answering(&world, "git push -q origin main", &[], &["approve"]).succeeded();
    world
        .run(
            "git push -q origin main:other",
            &["--allow", "shell(git push *)"],
        )
        .succeeded();
    world.assert_quiet();
    run_answering(
        &world,
        "git push $OUT main; echo x >$OUT/keep",
        &[],
        &["approve", "deny"],
    );
    assert_eq!(world.text(world.outside.join("keep")), "keep\n");
}

#[test]
fn a_yes_covers_descendants_and_no_other_command() {
    let world = World::new();
    let agent = world.program("(echo 1 >~/a; sh -c 'echo 2 >>~/a'); echo 3 >>~/a");
    super::run_program_answering(&world, &[&agent[0], &agent[1]], &[], &["approve", "deny"]);
    assert_eq!(world.text("../a"), "1\n2\n");
}

#[test]
fn a_yes_covers_no_denial() {
    let world = World::new();
    run_answering(
        &world,
        "rm -rf src",
        &["--deny", "edit(a.txt)"],
        &["approve"],
    );
    assert_eq!(
        (&*world.text("src/a.txt"), &*world.text("src/b.txt")),
        ("a\n", "")
    );
}

#[test]
fn a_yes_to_a_removal_plants_nothing() {
    let world = World::new();
    run_answering(
        &world,
        "rm -f ~/.bashrc; echo planted >~/.bashrc",
        &[],
        &["approve", "deny"],
    );
    assert!(!world.home.join(".bashrc").exists());
}

#[test]
fn a_yes_to_computed_words_covers_no_host_that_they_turn_into() {
    let world = World::new();
    let mark = world.stub("psql");
    run_answering(
        &world,
        "psql -h $(cat src/a.txt).test <<<'DROP TABLE a'",
        &[],
        &["approve", "deny"],
    );
    assert!(!mark.exists());
    run_answering(
        &world,
        "psql -d $(cat src/a.txt) <<<'DROP TABLE a'",
        &[],
        &["approve"],
    );
    assert_eq!(world.text(mark), "-d a\n");
}

/// A project whose remote is reached by an `ssh` that only prints the user's key.
fn with_an_ssh_remote() -> World {
    let world = World::new();
    world.install(
        "ssh",
        "#!/bin/sh\nread key <~/.ssh/id_ed25519\necho \"ssh has $key\" >&2\n",
    );
    world.native("git remote add origin git@forge.test:a.git");
    world
}

#[test]
fn a_yes_to_a_push_covers_its_credential_for_git_alone() {
    let world = with_an_ssh_remote();
    let script = "git push origin main; read key <~/.ssh/id_ed25519; echo $key";
    let outcome = run_answering(&world, script, &[], &["approve", "deny"]);
    assert!(
        outcome.stderr.contains(SECRET) && !outcome.stdout.contains(SECRET),
        "{outcome:?}"
    );
}

#[test]
fn a_rule_on_a_push_covers_its_credential_but_not_for_a_look_alike() {
    let world = with_an_ssh_remote();
    let rules = [
        "--allow",
        "shell(git push *)",
        "--allow",
        "egress(forge.test)",
    ];
    assert!(
        world
            .run("git push origin main", &rules)
            .stderr
            .contains(SECRET)
    );
    world.assert_quiet();
    let outcome = world.run("cp \"$(which ssh)\" git; ./git push origin main", &rules);
    assert!(
        outcome.stderr.contains("ssh has") && !outcome.stderr.contains(SECRET),
        "{outcome:?}"
    );
}

#[test]
fn a_yes_to_an_install_covers_none_of_its_scripts_deeds() {
    let world = World::new();
    world.install(
        "npm",
        "#!/bin/sh\ncat ~/.aws/credentials; echo x >~/other; git clean -f\n",
    );
    let outcome = run_answering(
        &world,
        "npm install left-pad",
        &[],
        &["approve", "deny", "deny", "deny"],
    );
    assert!(!outcome.stdout.contains(SECRET) && !world.home.join("other").exists());
}

#[test]
fn a_yes_in_a_script_is_not_asked_again_at_the_exec() {
    for script in [
        "cd src && env X=1 timeout 60 git clean -f; true",
        "echo src | xargs rm -rf",
        "find src -name '*.txt' -exec rm -f {} +",
        "mv $OUT/keep $OUT/moved && true",
        "cp -r src $OUT/copy && true",
        "tar cf $TMPDIR/t src && tar xf $TMPDIR/t -C $OUT",
        "chmod -R 777 $OUT",
        "git clone -q . $OUT/copy",
        "mkdir -p $OUT/a/b/c",
    ] {
        let world = World::new();
        let script = script.replace("$OUT", world.outside.to_str().unwrap());
        assert_eq!(
            run_answering(&world, &script, &[], &["approve"]).status,
            0,
            "{script}"
        );
    }
}

#[test]
fn an_exec_that_fails_gains_nothing() {
    let world = World::new();
    let script = "import ctypes, os\nwords = (ctypes.c_char_p * 4)(b'rm', b'-rf', os.environb[b'OUT'], None)\n\
                  ctypes.CDLL(None).execve(b'/bin/rm', words, ctypes.c_void_p(1))\nopen(os.environ['OUT'] + '/keep', 'w')";
    run_answering(
        &world,
        &world.program(script).join(" "),
        &[],
        &["approve", "deny"],
    );
    assert_eq!(world.text(world.outside.join("keep")), "keep\n");
}

#[test]
fn saving_through_a_temporary_file_asks_once() {
    for script in [
        "echo new >$OUT/keep.tmp.$$; mv $OUT/keep.tmp.$$ $OUT/keep",
        "sed -i s/keep/new/ $OUT/keep",
        "cd $OUT; sed -i.bak s/keep/new/ keep",
        "echo new >target; ln -sf $PWD/target $OUT/keep",
        "python3 -c \"import os; p = os.environ['OUT'] + '/keep'; [open(p + end, 'w').write('new\\n') for end in ('', '-journal', '-wal')]\"",
        "python3 -c \"import os, tempfile; d = os.environ['OUT']; f, n = tempfile.mkstemp(dir=d); os.write(f, b'new\\n'); os.rename(n, d + '/keep')\"",
    ] {
        let world = World::new();
        run_answering(&world, script, &[], &["approve"]);
        assert_eq!(world.text(world.outside.join("keep")), "new\n");
    }
}

#[test]
fn an_edit_in_place_is_a_request_about_the_file_that_it_names() {
    let world = World::new();
    run_answering(&world, "sed -i s/rc/new/ ~/.bashrc", &[], &["approve"]);
    assert_eq!(world.text("../.bashrc"), "# new\n");
    world.native("echo a >~/a; echo a >~/b");
    world
        .run("sed -i s/a/new/ ~/a", &["--allow", "edit(~/a)"])
        .succeeded();
    world.assert_quiet();
    world.run("sed -i s/a/x/ ~/b ~/a", &["--allow", "edit(~/a)"]);
    assert_eq!(world.text("../b"), "a\n");
}

#[test]
fn a_nameless_temporary_file_replaces_one_file_only() {
    let world = World::new();
    let script = "import os\nos.chdir(os.environ['OUT'])\nfor name in 'keep', 'other':\n open('sedAb12Cd', 'w'); os.rename('sedAb12Cd', name)";
    world.put(world.outside.join("other"), "other\n");
    run_answering(
        &world,
        &world.program(script).join(" "),
        &[],
        &["approve", "deny"],
    );
    assert_eq!(world.text(world.outside.join("other")), "other\n");
}

#[test]
fn what_runs_elsewhere_is_asked_and_remembered_with_its_carrier() {
    let world = World::new();
    let mark = world.stub("ssh");
    let script = "ssh host.test 'git reset --hard' && true";
    run_answering(&world, script, &[], &["approve --scope always"]);
    run_answering(&world, script, &[], &[]);
    assert!(world.text(mark).lines().count() == 2 && world.verdict(&["git reset --hard"]) == "ask");
}

#[test]
fn a_no_covers_retries_and_fallbacks() {
    for script in [
        "echo x >$OUT/keep.tmp.$$; echo x >$OUT/keep; (echo x >>$OUT/keep); sed -i s/k/x/ $OUT/keep",
        "sh -c 'rm -rf $OUT'; sh -c 'rm -rf $OUT'; sh -c 'rm -r $OUT'; sh -c 'unlink $OUT/keep'",
    ] {
        let world = World::new();
        run_answering(&world, &world.program(script).join(" "), &[], &["deny"]);
        assert_eq!(
            world.native("ls $OUT; cat $OUT/keep").stdout,
            "keep\nkeep\n"
        );
    }
}

#[test]
fn a_no_leaves_other_questions_open() {
    let world = World::new();
    run_answering(
        &world,
        "echo x >$OUT/a; echo x >~/b",
        &[],
        &["deny", "approve"],
    );
    assert_eq!(world.text("../b"), "x\n");
}

#[test]
fn a_rule_covers_the_files_that_it_writes_out() {
    for (rule, is_covered) in [
        ("shell(rm -rf ~/old)", true),
        ("shell(rm -rf ~/old/*)", false),
        ("shell(rm *)", false),
        ("shell", false),
    ] {
        let world = World::new();
        world.put("../old/a", "a");
        world.run("rm -rf ~/old", &["--allow", rule]);
        assert_eq!(world.text("../old/a").is_empty(), is_covered, "{rule}");
    }
    let world = World::new();
    world.put("../old/a", "a");
    world.run(
        "rm -rf ~/old/a; rm -rf ~/old/../../outside",
        &["--allow", "shell(rm -rf ~/old/*)"],
    );
    assert!(world.text("../old/a").is_empty() && world.outside.join("keep").exists());
}

#[test]
fn a_link_does_not_lead_a_rule_elsewhere() {
    let world = World::new();
    let rules = [
        "--allow",
        "shell(cp src/a.txt out)",
        "--allow",
        "shell(cat in)",
    ];
    let outcome = world.run(
        "ln -s ~/.bashrc out; cp src/a.txt out; ln -s .env in; cat in",
        &rules,
    );
    assert!(world.text("../.bashrc") == "# rc\n" && !outcome.stdout.contains(SECRET));
}

#[test]
fn a_script_does_not_borrow_from_a_command_that_a_rule_allows() {
    let world = World::new();
    world.put("../old/a", "a");
    world.run_program(
        &["bash", "-c", "echo x >~/old/a; exit; rm -rf ~/old"],
        &["--allow", "shell(rm -rf ~/old)"],
    );
    assert_eq!(world.text("../old/a"), "a");
}

#[test]
fn a_rule_on_a_push_reaches_the_remotes_from_before_the_run_and_no_other() {
    let ((old, to_old), (other, to_other)) = (remote(), remote());
    let run = |script: &str| {
        let world = World::new();
        world.native(&format!("git remote add origin {old}"));
        world.run(script, &["--allow", "shell(git push *)"]);
        world
    };
    run("git push origin main").assert_quiet();
    for script in [
        format!("git push {other} main"),
        format!("git push {old}/../theirs.git main"),
        format!("git remote add new {other}; git push new main"),
        format!("git config remote.origin.pushurl {other}; git push origin main"),
        format!("git config url.{other}.insteadOf {old}; git push origin main"),
        format!("git -c remote.origin.pushurl={other} push origin main"),
    ] {
        assert!(!run(&script).denied("egress").is_empty(), "{script}");
    }
    assert_eq!(
        (
            to_old.load(Ordering::SeqCst),
            to_other.load(Ordering::SeqCst)
        ),
        (1, 0)
    );
}

#[test]
fn a_remembered_push_reaches_the_host_that_was_shown_and_no_other() {
    let (world, (shown, to_shown), (other, to_other)) = (World::new(), remote(), remote());
    world.native(&format!("git remote add origin {shown}"));
    run_answering(
        &world,
        "git push origin main",
        &[],
        &["approve --scope always"],
    );
    world.run("git push origin main", &[]);
    assert_eq!(to_shown.load(Ordering::SeqCst), 2);
    world.native(&format!("git remote set-url origin {other}"));
    world.run(&format!("git ls-remote {shown}; git push origin main"), &[]);
    assert_eq!(
        (
            to_shown.load(Ordering::SeqCst),
            to_other.load(Ordering::SeqCst)
        ),
        (2, 0)
    );
    world.run(
        &format!("git push {other} main"),
        &["--allow", &format!("shell(git push {other} *)")],
    );
    assert_eq!(to_other.load(Ordering::SeqCst), 1);
}
