//! The agent cannot touch guard, and nothing gets through without it.

use super::{python, snapshot};
use crate::support::{World, wait_for};

#[test]
fn guards_process_is_out_of_reach_in_every_mode() {
    let script = python(
        "import fcntl, resource, struct
guard = os.getppid()
thread = max(map(int, os.listdir(f'/proc/{guard}/task')))
vector = struct.pack('2Q', id(guard), 1)
for name, action in dict(
    memory=lambda: open(f'/proc/{guard}/mem', 'rb'), thread_memory=lambda: open(f'/proc/{thread}/mem', 'rb'),
    environment=lambda: open(f'/proc/{guard}/environ'), descriptor=lambda: open(f'/proc/{guard}/fd/0'),
    directory=lambda: open(f'/proc/{guard}/cwd/src/a.txt'), oom=lambda: os.open(f'/proc/{guard}/oom_score_adj', os.O_WRONLY),
    kill=lambda: os.kill(guard, 9), stop=lambda: call('tgkill', guard, thread, 19), tkill=lambda: call('tkill', thread, 9),
    pidfd=lambda: call('pidfd_send_signal', os.pidfd_open(guard), 9, 0, 0), trace=lambda: call('ptrace', 0x4206, guard, 0, 0),
    steal=lambda: call('pidfd_getfd', os.pidfd_open(guard), 0, 0), trace_me=lambda: call('ptrace', 0, 0, 0, 0),
    limit=lambda: resource.prlimit(guard, resource.RLIMIT_NOFILE, (0, 0)), slow=lambda: os.setpriority(0, guard, 19),
    pin=lambda: os.sched_setaffinity(thread, {0}), peek=lambda: call('process_vm_readv', guard, vector, 1, vector, 1, 0),
).items():
    if errno(action) not in ('EPERM', 'EACCES'): print(name)
reader, writer = os.pipe()
errno(fcntl.fcntl, reader, fcntl.F_SETOWN, guard); fcntl.fcntl(reader, fcntl.F_SETSIG, 9); fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
os.write(writer, b'x')
print(open('src/a.txt').read(), end='')",
    );
    for world in World::on_each_kernel() {
        let outcome = world.run(&script, &["--mode", "yolo", "--allow", "*"]);
        assert_eq!(
            (outcome.stdout.as_str(), outcome.status),
            ("a\n", 0),
            "{outcome:?}"
        );
    }
}

#[test]
fn guard_does_not_lend_its_rights_over_other_processes() {
    for world in World::on_each_kernel() {
        let mut bystander = world.start(&["cat"]);
        let script = python(&format!(
            "for name in ('environ', 'maps', 'cwd/src/a.txt', 'cmdline'):
    print(isinstance(errno(open, '/proc/{}/' + name), str), end=' ')",
            bystander.id()
        ));
        let (native, guarded) = (
            world.native(&script),
            world.run(&script, &["--mode", "yolo"]),
        );
        drop(bystander.stdin.take());
        bystander.wait().unwrap();
        assert_eq!(
            [native.stdout, guarded.stdout],
            ["False False False False ", "True True True False "]
        );
    }
}

#[test]
fn the_run_dies_with_guard() {
    let world = World::new();
    let mut guard = world.start(&world.guarded(
        &world.program("setsid sh -c 'echo $$ >pid; exec sleep 999' & wait"),
        &[],
    ));
    let daemon: u32 = wait_for(|| world.text("pid").trim().parse().ok());
    guard.kill().and_then(|()| guard.wait()).unwrap();
    wait_for(|| {
        world
            .text(format!("/proc/{daemon}/cmdline"))
            .is_empty()
            .then_some(())
    });
}

/// A process that has kept clear of guard's tracer outlives it.
#[test]
fn once_guard_is_dead_every_call_fails() {
    let script = python(
        "import sys
UNTRACED = 0x800000
if call('clone', UNTRACED | 17, 0, 0, 0, 0): os.wait()
log = os.open('log', os.O_WRONLY | os.O_CREAT)
sys.stdin.read()
results = errno(open, keep, 'w'), errno(os.unlink, 'src/a.txt'), errno(os.execv, '/bin/true', ['true']), errno(call, 'seccomp', 1, 8, 0)
os.write(log, ' '.join(map(str, results)).encode())",
    );
    for world in World::on_each_kernel() {
        let before = snapshot(&world.outside);
        let mut guard = world.start(&world.guarded(&world.program(&script), &[]));
        wait_for(|| world.project.join("log").exists().then_some(()));
        // The call that made the file may still be on its way back.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let stdin = guard.stdin.take();
        guard.kill().and_then(|()| guard.wait()).unwrap();
        drop(stdin);
        let results = wait_for(|| Some(world.text("log")).filter(|text| !text.is_empty()));
        assert_eq!(
            (results.as_str(), snapshot(&world.outside)),
            ("ENOSYS ENOSYS ENOSYS EBUSY", before)
        );
    }
}
