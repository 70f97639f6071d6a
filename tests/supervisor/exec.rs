//! Execs are verified, and programs start as they would without guard.

use super::{assert_same, python};
use crate::support::World;

#[test]
fn eight_threads_spawn_a_hundred_programs_each() {
    assert_same(
        "import concurrent.futures, os
def spawn(_): return [os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)[1] for _ in range(100)].count(0)
print(list(concurrent.futures.ThreadPoolExecutor(8).map(spawn, range(8))))",
    );
}

#[test]
fn scripts_and_failed_execs() {
    assert_same(&python(
        "import subprocess
for name, text in dict(plain='#!/bin/echo\\n', argument='#! /bin/echo  a  b \\n', nested='#!./argument c\\n', missing='#!/no/such\\n',
                       loop='#!./loop\\n', garbage='garbage', crlf='#!/bin/echo\\r\\n', long='#!/bin/echo ' + 'x' * 300, empty='').items():
    with open(name, 'w') as file: file.write(text)
    os.chmod(name, 0o755)
    print(errno(lambda: subprocess.run(['./' + name, 'z'], capture_output=True).stdout))
print(errno(os.execv, 'src', ['x']), errno(os.execv, 'src/a.txt', ['x']))",
    ));
}

#[test]
fn an_exec_from_a_thread_a_descriptor_or_memory() {
    assert_same(&python(
        "import threading, time
def in_child(action):
    if not (child := os.fork()): action(); time.sleep(60)
    print(os.waitpid(child, 0)[1])
memory = os.memfd_create('program'); os.write(memory, open('/bin/echo', 'rb').read())
in_child(threading.Thread(target=os.execv, args=('/bin/echo', ['echo', 'thread'])).start)
in_child(lambda: os.execve(os.open('/bin/echo', os.O_PATH), ['echo', 'descriptor'], {}))
in_child(lambda: os.execve(os.open(f'/proc/self/fd/{memory}', os.O_RDONLY), ['echo', 'memory'], {}))",
    ));
}

#[test]
fn a_debugger_works_and_the_log_says_what_was_not_verified() {
    for world in World::on_each_kernel() {
        let outcome = world.run(
            "strace -f -o trace sh -c '/bin/echo traced; rm -rf src'; grep -c execve trace",
            &[],
        );
        assert!(
            outcome.stdout.starts_with("traced\n") || !world.denied("shell").is_empty(),
            "{outcome:?}"
        );
        let outcome = world.run(
            "strace -o trace /bin/echo traced; grep -c execve trace",
            &[],
        );
        assert_eq!(outcome.stdout, "traced\n1\n", "{outcome:?}");
        assert!(
            world.text(&world.audit_file).contains("exec.unverified")
                && world.text("src/new.txt") == "work\n"
        );
    }
}

#[test]
fn a_refused_exec_fails_with_eperm_and_says_why() {
    let (world, script) = (
        World::new(),
        python("print(errno(os.execv, '/bin/echo', ['echo', 'ran']))"),
    );
    assert_eq!(world.native(&script).stdout, "ran\n");
    let outcome = world.run(&script, &["--deny", "shell(echo *)"]);
    assert_eq!(outcome.stdout, "EPERM\n");
    assert!(
        outcome.stderr.starts_with("guard: denied: echo ran: "),
        "{outcome:?}"
    );
}

#[test]
fn a_search_of_path_is_told_once() {
    let outcome = World::new().run(
        "echo cat src/a.txt | PATH=/usr/bin:/usr/bin/. dash",
        &["--deny", "shell(cat *)", "--quiet"],
    );
    assert_eq!(
        outcome.stderr.matches("guard: denied").count(),
        1,
        "{outcome:?}"
    );
}

#[test]
fn the_end_of_a_long_command_line_is_judged() {
    let script =
        "import subprocess\nsubprocess.run(['/bin/rm', '-rf', *['x' * 200] * 5000, 'src'])";
    let world = World::new();
    world.run(script, &[]);
    assert_eq!(
        (
            world.text("src/new.txt").as_str(),
            world.denied("shell").len()
        ),
        ("work\n", 1)
    );
    world.native(script);
    assert_eq!(world.text("src/new.txt"), "");
}
