//! A signal interrupts a call under guard only where it would without.

use super::{assert_same, python};
use crate::support::{World, wait_for};

#[test]
fn a_storm_of_signals_interrupts_and_repeats_no_call() {
    for world in World::on_all_kernels() {
        let program = [
            world.compile("storm", include_str!("storm.c")),
            "6000".into(),
        ];
        let outcome = world.run_program(&program, &[]).succeeded();
        assert_eq!(outcome.stdout, "0 interrupted, 0 wrong\n", "{outcome:?}");
    }
}

#[test]
fn dash_expands_every_glob_beside_background_jobs() {
    assert_same(
        r#"mkdir -p t/{1..100}; touch t/{1..100}/{a,b}.txt
sh -c 'for d in t/*; do for f in $d/*.txt; do echo $f; true & done; done; wait' | grep -vc '*'"#,
    );
}

#[test]
fn a_receive_or_a_send_that_blocks_is_interrupted_or_restarted_as_its_handler_asks() {
    assert_same(&python(
        "import signal, socket, threading
near, far = socket.socketpair()
data, address, length = ctypes.create_string_buffer(9), ctypes.create_string_buffer(128), ctypes.c_int(128)
receive = lambda: call('recvfrom', near.fileno(), data, 9, 0, address, ctypes.byref(length))
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(0, .05, .05)
print(errno(receive))
while errno(near.send, bytes(4096), socket.MSG_DONTWAIT) != 'EAGAIN': pass
piece = (ctypes.c_long * 2)(ctypes.addressof(data), 9)
print(errno(call, 'sendmsg', near.fileno(), (ctypes.c_long * 7)(0, 0, ctypes.addressof(piece), 1), 0))
signal.siginterrupt(signal.SIGALRM, False); threading.Timer(.3, far.send, [b'late']).start()
print(receive(), data.value); signal.setitimer(0, 0)",
    ));
}

#[test]
fn a_blocked_open_on_one_of_several_threads_is_restarted() {
    assert_same(&python(
        "import signal, threading, time
os.mkfifo('p'); signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
def write():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); time.sleep(.5); open('p', 'w').close()
threading.Thread(target=write).start(); signal.setitimer(0, .1)
print(call('openat', CWD, 'p', 0) > 2)",
    ));
}

/// On aarch64 a tracer cannot tell which call such a signal has woken. The threat model says so.
#[cfg(target_arch = "x86_64")]
#[test]
fn an_ignored_signal_ends_no_wait_and_cuts_no_write_short() {
    assert_same(&python(
        "import select, socket, struct, subprocess
pester = subprocess.Popen(['sh', '-c', 'while kill -WINCH $PPID; do sleep .02; done'])
waiting = select.epoll()
print(errno(call, 'epoll_wait', waiting.fileno(), bytes(12), 1, 300))
reader = subprocess.Popen(['sh', '-c', 'sleep .2; head -c 1500000 >/dev/null; sleep .2; wc -c'], stdin=-1, stdout=-1)
print(os.write(reader.stdin.fileno(), bytes(10**6)), os.writev(reader.stdin.fileno(), [bytes(700_000)] * 3))
print(reader.communicate()[0])
near, far = socket.socketpair()
writer = subprocess.Popen(['sh', '-c', 'printf ab; sleep .2; printf cd; sleep .2; printf ef'], stdout=far)
print(near.recv(6, socket.MSG_WAITALL)); pester.kill()",
    ));
}

#[test]
fn a_process_stops_and_continues() {
    assert_same(&python(
        "import signal, time
for stop in signal.SIGSTOP, signal.SIGTSTP:
    if not (child := os.fork()):
        while True: os.mkdir('d'); os.rmdir('d')
    os.setpgid(child, child)
    for _ in range(20):
        time.sleep(.01); os.kill(child, stop); stopped = os.waitpid(child, os.WUNTRACED)[1]
        time.sleep(.01); before = os.stat('.').st_mtime_ns; time.sleep(.01); still = before == os.stat('.').st_mtime_ns
        os.kill(child, signal.SIGCONT)
        print(os.WSTOPSIG(stopped), still, os.WIFCONTINUED(os.waitpid(child, os.WCONTINUED)[1]))
    os.kill(child, signal.SIGTERM); print(os.waitpid(child, 0)[1]); time.sleep(.1); errno(os.rmdir, 'd')",
    ));
}

#[test]
fn a_fatal_signal_ends_a_caller_whose_question_waits() {
    for world in World::on_all_kernels() {
        let script = "sh -c 'echo x >$OUT/keep' & read; kill $!; wait $!; echo $?";
        let guard = world.start(&world.guarded(&world.program(script), &["--ask-via", "socket"]));
        wait_for(|| {
            world
                .guard(&["pending"])
                .stdout
                .contains("keep")
                .then_some(())
        });
        assert_eq!(world.finish(guard, "\n").stdout, "143\n");
        assert_eq!(world.text(world.outside.join("keep")), "keep\n");
    }
}

#[test]
fn a_debugger_can_start_a_program_and_attach_to_one() {
    assert_same(
        r#"strace -qq -f -e trace=mkdirat,mkdir -o log sh -c 'mkdir made & wait'; grep -c made log
python3 -c "
import ctypes, subprocess, sys, threading
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
threading.Thread(target=threading.Event().wait, daemon=True).start()
import os; tracer = subprocess.Popen(['strace', '-f', '-e', 'trace=getppid', '-o', 'log', '-p', str(os.getpid())], stderr=-1)
print(b'attached' in tracer.stderr.readline()); os.getppid(); tracer.terminate(); tracer.wait()
import signal; signal.signal(signal.SIGALRM, lambda *_: None); open('log').close(); signal.setitimer(0, 3e-4, 3e-4)
for _ in range(300): os.mkdir('d'); os.rmdir('d')
signal.setitimer(0, 0)"
grep -c 'getppid(' log"#,
    );
}

#[test]
fn a_program_can_ask_its_parent_to_trace_it() {
    assert_same(&python(
        "TRACEME, CONTINUE = 0, 7
if not (child := os.fork()):
    call('ptrace', TRACEME, 0, 0, 0); os.execv('/bin/true', ['true'])
print(os.WSTOPSIG(os.waitpid(child, 0)[1]), call('ptrace', CONTINUE, child, 0, 0), os.waitpid(child, 0)[1])",
    ));
}
