//! A call that blocks stalls nothing else, and can be interrupted.

use super::{assert_same, python};
use crate::support::{World, assert_holds};

#[test]
fn a_reader_and_a_writer_meet_at_a_fifo() {
    assert_same("mkfifo p; for i in $(seq 20); do echo $i >p & cat p; wait; done");
}

#[test]
fn two_hundred_blocked_opens_stall_nothing() {
    assert_same(&python(
        "import threading
got = []
for n in range(200): os.mkfifo(f'p{n}')
readers = [threading.Thread(target=lambda n=n: got.append(open(f'p{n}').read())) for n in range(200)]
for reader in readers: reader.start()
print(open('src/a.txt').read())
for n in range(200):
    with open(f'p{n}', 'w') as pipe: pipe.write('x')
for reader in readers: reader.join()
print(len(''.join(got)))",
    ));
}

#[test]
fn a_signal_interrupts_a_blocked_open_or_restarts_it() {
    assert_same(&python(
        "import signal, subprocess
os.mkfifo('p'); signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, .2, .2); print(errno(call, 'openat', CWD, 'p', 0))
signal.siginterrupt(signal.SIGALRM, False)
writer = subprocess.Popen(['sh', '-c', 'sleep .7; echo late >p'])
print(os.read(call('openat', CWD, 'p', 0), 9)); signal.setitimer(signal.ITIMER_REAL, 0); writer.wait()",
    ));
}

#[test]
fn a_killed_caller_no_longer_holds_its_fifo() {
    assert_same(&python(
        "import subprocess, time
os.mkfifo('p'); reader = subprocess.Popen(['cat', 'p']); time.sleep(.5); reader.terminate(); print(reader.wait())
time.sleep(.5); print(errno(os.open, 'p', os.O_WRONLY | os.O_NONBLOCK))",
    ));
}

#[test]
fn when_threads_run_out_a_further_blocked_call_fails_and_the_rest_go_on() {
    let script = python(
        "import time
children = []
for n in range(120):
    os.mkfifo(f'p{n}')
for n in range(120):
    if not (child := os.fork()): os._exit(errno(os.open, f'p{n}', 0) == 'EAGAIN')
    children.append(child)
print(os.waitstatus_to_exitcode(os.wait()[1]), open('src/a.txt').read())
for child in children: errno(os.kill, child, 9)",
    );
    let world = World::new();
    let limited = ["prlimit".into(), "--as=400000000".into()];
    let outcome = world.finish(
        world.start(&[&limited[..], &world.guarded(&world.program(&script), &[])].concat()),
        "",
    );
    assert_eq!(outcome.stdout, "1 a\n\n", "{outcome:?}");
    assert_holds(&outcome.stderr, &["too many calls of this run are blocked"]);
}
