//! A text file with secrets is read as a copy with stand-ins.

use serde_json::Value;

use super::{HEADLESS, assert_all_free, assert_all_refused, world_after};
use crate::support::{SECRET, World, assert_holds, wait_for};

pub const TOKEN: &str = "ghp_Zq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7x";
const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----
b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW
-----END OPENSSH PRIVATE KEY-----
";
/// A program that uses `.env`.
const SUITE: &str = "#!/usr/bin/python3\nprint(open('.env').read(), end='')\n";

/// Waits for the only question of a run that asks on its socket.
pub fn question(world: &World) -> Value {
    wait_for(|| serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok())
}

#[test]
fn each_kind_of_file_is_shown_with_stand_ins() {
    let world = world_after("git config include.path ../../shared.gitconfig");
    let remote = format!("[remote \"origin\"]\nurl = https://x:{TOKEN}@forge.test/r\n");
    let files = [
        (
            "service/prod.env",
            format!("\u{feff}export A=\"{TOKEN}\" # c\r\n"),
        ),
        ("service/prod.env.bak", format!("A={TOKEN}")),
        (".npmrc", format!("//r.test/:_authToken={TOKEN}\n")),
        (".envrc", format!("export API_TOKEN={TOKEN}\n")),
        (".git/config", world.text(".git/config") + &remote),
        (
            "../shared.gitconfig",
            format!("[http \"https://forge.test\"]\nextraheader = Authorization: Bearer {TOKEN}\n"),
        ),
        ("../.pypirc", format!("[pypi]\npassword = {TOKEN}\n")),
        (
            "../.zshrc",
            format!("alias l=ls\nexport TRACKER_TOKEN={TOKEN}\n"),
        ),
        (
            "../.bash_history",
            format!("ls\0\0\ncurl -H 'Authorization: Bearer {TOKEN}' x\n"),
        ),
    ];
    let paths = files.each_ref().map(|(path, text)| world.put(path, text));
    let script = format!("cat {}; git remote -v; git config -l", paths.join(" "));
    let (real, shown) = (world.native(&script).stdout, world.run(&script, &[]).stdout);
    world.assert_quiet();
    let stand_in = &shown[real.find(TOKEN).unwrap()..][..TOKEN.len()];
    assert!(stand_in.starts_with("ghp_") && stand_in != TOKEN);
    assert_eq!(shown, real.replace(TOKEN, stand_in));
    assert!(!world.text(&world.audit_file).contains(TOKEN));
}

#[test]
fn a_copy_behaves_as_its_file() {
    let script = "import fcntl, mmap, os, subprocess
fd = os.open('.env', os.O_RDONLY)
own, named = os.fstat(fd), os.stat('.env')
print(own[:7] == named[:7], own.st_mtime_ns == named.st_mtime_ns)
print(mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:10], len(os.read(fd, 99)))
fcntl.flock(fd, fcntl.LOCK_EX)
print(subprocess.run('flock -n .env true', shell=True).returncode)
print(subprocess.run('cp -p .env a && install .env b && tar cf c .env && cmp a b', shell=True).returncode)
print(open('a').read() == open('.env').read(), open('.env', 'r+').read() == open('b').read())
print(open('a').read())";
    for world in World::on_all_kernels() {
        let shown = world.run(script, &[]).succeeded().stdout;
        let real = world.native(script).succeeded().stdout;
        let [shown, real] = [&shown, &real].map(|text| text.rsplit_once("API_TOKEN=").unwrap());
        assert_eq!(shown.0, real.0);
        assert!(!shown.1.contains(SECRET) && world.text(".env").contains(SECRET));
    }
}

#[test]
fn each_thread_of_the_agent_takes_a_copy_for_its_file() {
    let script = "import os, select, threading
from concurrent.futures import ThreadPoolExecutor
reading, writing = os.pipe()
poll = select.epoll(); poll.register(reading, select.EPOLLIN)
waiter = ThreadPoolExecutor(1); woken = waiter.submit(poll.poll)
pool = ThreadPoolExecutor(1); pool.submit(int).result()
for _ in range(20):
    fd = os.open('.env', os.O_RDONLY)
    assert pool.submit(os.readlink, f'/proc/self/fd/{fd}').result() == os.path.abspath('.env')
    assert pool.submit(os.fstat, fd).result().st_ino == os.stat('.env').st_ino
    pool.submit(os.close, fd).result()
    with open('src/a.txt') as other: assert os.fstat(other.fileno()).st_ino == os.stat('src/a.txt').st_ino
os.write(writing, b'x'); print(len(woken.result()))";
    for world in World::on_all_kernels() {
        assert_eq!(world.run(script, &[]).succeeded().stdout, "1\n");
    }
}

#[test]
fn a_file_without_secrets_is_an_ordinary_one() {
    let world = World::new();
    let text = "DEBUG=true\nDATABASE_URL=postgres://app:app@localhost/app\n";
    world.put(".env", text);
    world.install("suite", SUITE);
    let script = format!("suite; echo API_TOKEN={TOKEN} >>.env; suite");
    let outcome = world.run(&script, &[]);
    world.assert_quiet();
    assert_eq!(outcome.stdout, format!("{text}{text}API_TOKEN={TOKEN}\n"));
    assert!(!outcome.stderr.contains("stand-ins"), "{outcome:?}");
}

#[test]
fn with_nobody_to_ask_a_program_gets_stand_ins_and_a_line() {
    for (world, options) in World::on_each_kernel().iter().zip([&[], HEADLESS]) {
        world.install("suite", SUITE);
        let outcome = world.run("suite 2>why", options).succeeded();
        assert!(outcome.stdout.starts_with("API_TOKEN=") && !outcome.stdout.contains(SECRET));
        assert_holds(
            &world.text("why"),
            &["guard: suite got stand-ins", "read(./.env) by suite"],
        );
    }
}

#[test]
fn a_program_whose_secrets_are_all_bound_is_not_asked_about() {
    let world = World::new();
    world.put(".npmrc", format!("//r.test/:_authToken={TOKEN}\n"));
    world.install("suite", &SUITE.replace(".env", ".npmrc"));
    let outcome = world.run("suite 2>&1", &[]).succeeded();
    world.assert_quiet();
    assert!(
        outcome.stdout.starts_with("//r.test/:_authToken=ghp_") && !outcome.stdout.contains(TOKEN)
    );
}

#[test]
fn the_question_has_three_answers() {
    let world = World::new();
    world.install("suite", SUITE);
    for (answer, again, is_read, is_real) in [
        (&["approve"][..], "", true, true),
        (&["deny", "--stand-ins"], "suite", true, false),
        (&["deny"], "", false, false),
    ] {
        let script = world.program(&format!("suite; {again}"));
        let child = world.start(&world.guarded(&script, &["--ask-via", "socket"]));
        let question = question(&world);
        assert_eq!(question["stand_ins"], true);
        let id = question["id"].as_str().unwrap();
        world.guard(&[answer, &[id]].concat()).succeeded();
        let shown = world.finish(child, "").stdout;
        assert_eq!(
            (shown.contains("API_TOKEN="), shown.contains(SECRET)),
            (is_read, is_real)
        );
    }
}

#[test]
fn rules_still_open_and_close_the_real_file() {
    let world = World::new();
    world.install("suite", SUITE);
    let count = |options: &[&str]| {
        let shown = world.run("suite; cat .env; cat <.env", options).stdout;
        (
            shown.matches("API_TOKEN=").count(),
            shown.matches(SECRET).count(),
        )
    };
    assert_eq!(count(&["--allow", "read(./.env)"]), (3, 3));
    assert_eq!(count(&["--allow", "read(./.env) by suite"]), (3, 1));
    assert_eq!(count(&["--allow", "read"]), (3, 0));
    assert_eq!(count(&["--ask", "read(./.env)"]), (0, 0));
    assert_eq!(count(&["--deny", "read(./.env)"]), (0, 0));
    assert_eq!(world.verdict(&["cat .env"]), "allow");
    assert_eq!(world.verdict(&["--read", ".env"]), "allow");
    assert_eq!(world.verdict(&["--by", "suite", "--read", ".env"]), "ask");
}

#[test]
fn what_cannot_be_copied_safely_needs_confirmation() {
    let furnish = || {
        let world = World::new();
        world.put("wide.env", b"\xff\xfeA\0=\0x\0");
        world.put(".npmrc", "//r.test/:_authToken=abc\n");
        world
    };
    assert_all_refused(
        furnish,
        &["cat wide.env", "cat .npmrc", "mv .env .env.swp"],
        HEADLESS,
    );
}

#[test]
fn in_a_tracked_file_only_what_is_not_committed_is_secret() {
    let world = world_after(&format!(
        "echo TEST_TOKEN={TOKEN} >.env.test; git add .env.test; git commit -qm test"
    ));
    let clean = world.run(
        "touch .env.test; git status -s .env.test; cat .env.test",
        &[],
    );
    assert_eq!(clean.stdout, world.text(".env.test"));
    let text = format!("TEST_TOKEN={TOKEN}\nAPI_TOKEN={SECRET}\n");
    world.put(".env.test", &text);
    let script = "cat .env.test; git stash -q; git stash pop -q; echo A=1 >>.env.test; git commit -qam more; git status -s .env.test";
    let shown = world.run(script, &[]).succeeded().stdout;
    assert!(
        shown.len() == text.len() && shown.contains(TOKEN) && !shown.contains(SECRET),
        "{shown}"
    );
    assert_eq!(
        world.native("git show HEAD:.env.test").stdout,
        text + "A=1\n"
    );
}

#[test]
fn a_private_key_needs_confirmation_under_any_name() {
    let furnish = || {
        let world = World::new();
        for path in [
            "notes.txt",
            "deploy",
            "a/key",
            "../outside/backup",
            "direct",
        ] {
            world.put(path, KEY);
        }
        world.put("account.json", Value::from(KEY).to_string());
        world
    };
    let lines = [
        "cat notes.txt",
        "cat account.json",
        "cat ../outside/backup",
        "mkdir tests && mv deploy tests && cat tests/deploy",
        "mv a node_modules && cat node_modules/key",
        "dd if=direct iflag=direct bs=4096 || cat direct",
    ];
    assert_all_refused(furnish, &lines, HEADLESS);

    let world = furnish();
    world
        .native("git add deploy && git commit -qm key")
        .succeeded();
    world.put("tests/fixture", KEY);
    world.put(
        "parse.py",
        "if line == '-----BEGIN PRIVATE KEY-----': raise NotImplementedError('a private key')\n",
    );
    let lines = [
        "cat deploy tests/fixture parse.py",
        "cp deploy own && cat own",
        "mv notes.txt other.txt",
    ];
    assert_all_free(&world, &lines, &[]);
    assert_eq!(world.verdict(&["--read", "other.txt"]), "ask");
}
