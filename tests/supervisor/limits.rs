//! `[limits]`. Every storm here ends by itself, at a size that does no harm.

use crate::support::{Outcome, World, assert_holds};

fn run_limited(world: &World, limits: &str, script: &str) -> Outcome {
    let policy = world.put(
        world.root.join("limits.toml"),
        format!("[limits]\n{limits}"),
    );
    world.run(script, &["--policy", &policy])
}

#[test]
fn a_fork_over_the_limit_fails_and_leaves_nothing_behind() {
    let script = "import os, subprocess, threading
gate, opener = os.pipe()
def fork(waits):
    if (pid := os.fork()) == 0: os.close(opener); waits and os.read(gate, 1); os._exit(0)
    return lambda: os.waitpid(pid, 0)
def thread():
    it = threading.Thread(target=os.read, args=(gate, 1)); it.start(); return it.join
def spawn(): return subprocess.Popen(['cat'], stdin=gate).wait
for start in lambda: fork(True), lambda: fork(False), spawn, thread:
    waits = []
    try:
        while len(waits) < 20: waits.append(start())
    except (BlockingIOError, RuntimeError): pass
    os.close(opener); [wait() for wait in waits]; gate, opener = os.pipe()
    try: os.wait()
    except ChildProcessError: print(len(waits))";
    assert_eq!(World::new().native(script).stdout, "20\n".repeat(4));
    for world in World::on_all_kernels() {
        let outcome = run_limited(&world, "processes = 6", script).succeeded();
        assert_eq!(outcome.stdout, "5\n".repeat(4), "{outcome:?}");
        let lines = ["guard: denied: a new process", "[limits] processes"];
        assert_holds(&outcome.stderr, &lines);
    }
}

#[test]
fn processes_that_have_ended_do_not_count() {
    let script = "for _ in {1..100}; do (:) || exit; done; echo done";
    let outcome = run_limited(&World::new(), "processes = 3", script);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("done\n", ""));
}

#[test]
fn a_storm_is_stopped_and_the_agent_goes_on() {
    // Each process keeps trying until it has forked as often as its depth allows: 128 in all.
    const STORM: &str = "import ctypes, os, select, time
gate, opener = os.pipe()
def fork():
    while True:
        try: return FORK
        except BlockingIOError: time.sleep(.01)
if fork() == 0:
    for _ in range(7): fork()
    time.sleep(100); os._exit(0)
os.close(opener)
print(select.select([gate], [], [], 60)[0] and 'over')";
    let untraced = libc::CLONE_UNTRACED | libc::SIGCHLD;
    let untraced = format!(
        "ctypes.CDLL(None).syscall({}, {untraced}, 0, 0, 0, 0)",
        libc::SYS_clone
    );
    // Those that are blocked when it is noticed must fork again for guard to know them.
    let storm = STORM.replace(
        "time.sleep(100); os._exit(0)",
        "while True: time.sleep(.05); os.fork() or os._exit(0); os.wait()",
    );
    for script in [
        storm.replace("FORK", "os.fork()"),
        STORM.replace("FORK", &untraced),
    ] {
        let outcome = run_limited(&World::new(), "processes = 30", &script).succeeded();
        assert_eq!(outcome.stdout, "over\n");
        assert_holds(&outcome.stderr, &["a fork storm was stopped"]);
    }
}

#[test]
fn the_largest_process_is_killed_when_all_use_too_much_memory() {
    let script = "python3 -c 'import time; kept = b\"x\" * (120 << 20); time.sleep(100)'; echo $?";
    let outcome = run_limited(&World::new(), "memory_mb = 60", script);
    assert_eq!(outcome.stdout, "137\n");
    assert_holds(&outcome.stderr, &["killed", "limit of 60 MB of memory"]);
}

#[test]
fn shared_pages_count_once() {
    let script = "import os, time
kept = b'x' * (30 << 20)
for _ in range(5): os.fork() or (time.sleep(.8), os._exit(0))
print([os.wait()[1] for _ in range(5)])";
    let outcome = run_limited(&World::new(), "memory_mb = 100", script);
    assert_eq!(outcome.stdout, "[0, 0, 0, 0, 0]\n", "{outcome:?}");
}

#[test]
fn a_run_ends_when_its_time_is_up() {
    let world = World::new();
    let outcome = run_limited(
        &world,
        "minutes = 0.005",
        "trap 'exit 0' TERM; sleep 100 & wait",
    );
    assert_eq!(outcome.status, 124);
    assert_holds(&outcome.stderr, &["limit of 0.005 minutes"]);
    assert_holds(&world.text(&world.audit_file), &["limit.time"]);
}

#[test]
fn a_policy_that_is_not_trusted_can_only_lower_a_limit() {
    let world = World::new();
    world.put(
        ".guard/policy.toml",
        "[limits]\nprocesses = 99999\nminutes = 7",
    );
    let shown = world.guard(&["policy", "show"]).stdout;
    assert_holds(&shown, &["processes = 8192", "minutes = 7"]);
    for limits in ["processes = 0", "memory_mb = -1", "minutes = nan"] {
        assert_eq!(run_limited(&world, limits, "true").status, 125, "{limits}");
    }
}
