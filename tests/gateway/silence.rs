//! What is refused without a question or a message, and what the summary leaves out or names.

use super::assert_holds;
use crate::support::World;

#[test]
fn crash_reports_and_telemetry_files_are_refused_silently() {
    let world = World::new();
    world.put("../.config/tool/Crash Reports/.keep", "");
    let script = "import os
os.chdir(os.path.expanduser('~/.config/tool'))
for name in 'Crash Reports/a.dmp', 'telemetry.json', 'lastUpdateCheck':
    try: open(name, 'w'); print('written')
    except PermissionError: pass";
    let outcome = world.run(script, &["--fail-on-deny"]).succeeded();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    assert_eq!(world.native(script).stdout, "written\n".repeat(3));
}

#[test]
fn what_a_command_names_or_what_runs_later_is_never_refused_silently() {
    let world = World::new();
    world.put("../.config/tool/.keep", "");
    world.put("../.config/autostart/.keep", "");
    for script in [
        "touch ~/.config/tool/telemetry.json",
        "echo Exec=x >~/.config/autostart/telemetry.desktop",
    ] {
        assert_holds(&world.run(script, &[]).stderr, &["guard: denied"]);
    }
}

#[test]
fn probes_of_the_kernel_fail_without_a_word() {
    let script = "import ctypes, os
print(ctypes.CDLL(None, use_errno=True).fanotify_init(0x200, 0), ctypes.get_errno())
try: os.open('/proc/pressure/memory', os.O_RDWR); print('opened')
except OSError: pass";
    let outcome = World::new().run(script, &["--fail-on-deny"]).succeeded();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("-1 1\n", ""));
}

#[test]
fn the_summary_names_servers_and_leftovers_but_no_clients_port() {
    let script = "import socket, subprocess
server = socket.socket(type=socket.SOCK_DGRAM); server.bind(('127.0.0.1', 0))
def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(('', 0)); return probe.getsockname()[1]
client, listener = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
client.bind(('', free_port())); client.connect(server.getsockname())
listener.bind(('', free_port())); print(listener.getsockname()[1], end='')
subprocess.Popen(['sleep', '100'])";
    let outcome = World::new().run(script, &[]).succeeded();
    let listened = format!("listened on port {}, closed", outcome.stdout);
    assert_holds(&outcome.stderr, &[&listened, "ended 1 process", "sleep"]);
}

#[test]
fn check_says_what_it_cannot_know_and_why_a_rule_did_not_help() {
    let world = World::new();
    let said = |words: &[&str]| world.guard(&[&["check"], words].concat()).stdout;
    assert_holds(
        &said(&["--allow", "shell(git *)", "git push --force"]),
        &["shell(git *) (--allow) matches, but it is too broad"],
    );
    assert_holds(
        &said(&["python3 x.py; cp a $b"]),
        &["what `python3 x.py` goes on", "the words of `cp"],
    );
    assert_holds(
        &said(&["--egress", "telemetry.tool.test:443"]),
        &["silently"],
    );
    // A run asks about neither, since it looks at the files.
    for line in ["rm -f src/a.txt", "find . -name '*.pyc' -delete"] {
        assert_holds(&said(&[line]), &["ask:", "what would be lost"]);
    }
    assert!(!said(&["ls"]).contains("unknown"));
    let nested = format!("{}rm -rf src{}", "( ".repeat(100), " )".repeat(100));
    assert_eq!(world.verdict(&[&nested]), "ask");
}
