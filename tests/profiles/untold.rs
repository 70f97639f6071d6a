//! What the model would not see reaches it with its next command.

use super::run_as;
use crate::support::{World, assert_holds};

/// `tool(LINE)` prints the stderr of a command, which is a socket, as under Node.js.
const AGENT: &str = "import os, socket, subprocess, time
def begin(line):
    ours, theirs = socket.socketpair()
    return subprocess.Popen(['/bin/bash', '-c', line], stderr=theirs), ours.makefile()
def tool(line):
    process, output = begin(line)
    print(repr(output.read()), process.wait())
";

#[test]
fn a_refusal_of_the_agents_own_write() {
    let script = "try: open(os.environ['OUT'] + '/keep', 'w')
except PermissionError: pass
tool('exit 7'); tool('true')";
    for world in World::on_all_kernels() {
        for name in ["opencode", "unknown"] {
            let told = run_as(&world, name, &format!("{AGENT}{script}"), &[]).stdout;
            assert!(told.starts_with("\"guard: denied earlier: "), "{told}");
            assert_holds(
                &told,
                &["outside the workspace", "guard policy allow", " 7\n'' 0\n"],
            );
        }
    }
}

#[test]
fn a_refusal_whose_line_the_command_threw_away() {
    let script = "tool('touch $OUT/new 2>/dev/null'); tool('touch $OUT/told'); tool('true')";
    let told = run_as(&World::new(), "opencode", &format!("{AGENT}{script}"), &[]).stdout;
    let lines: Vec<_> = told.lines().collect();
    assert_eq!((lines[0], lines[2]), ("'' 1", "'' 0"));
    assert_holds(
        lines[1],
        &["denied earlier: create", "/new", "denied: create"],
    );
}

#[test]
fn a_command_that_waits_and_is_then_ended() {
    let script = "import glob
def logged(text):
    while text not in open(os.environ['LOG']).read(): time.sleep(0.02)
held, output = begin('exec touch $OUT/new')
while 'waits' not in (told := begin('true')[1].read()): time.sleep(0.02)
print(told); held.kill(); held.wait(); logged('withdrawn'); tool('true')";
    let mut world = World::new();
    world
        .env
        .push(("LOG".into(), world.audit_file.display().to_string()));
    let options = ["--ask-via", "socket"];
    let told = run_as(&world, "opencode", &format!("{AGENT}{script}"), &options).stdout;
    assert_holds(
        &told,
        &[
            "still waits for the user's approval: create",
            "was ended while it waited",
        ],
    );
}
