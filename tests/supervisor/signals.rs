//! Signals within the run are free, and one to the outside is a request.

use super::{assert_same, python};
use crate::support::World;

#[test]
fn within_the_run_signals_are_free() {
    assert_same(&python(
        "import signal, subprocess, threading
start = lambda: subprocess.Popen(['sleep', '99'], start_new_session=True)
for send in (os.kill, os.killpg, lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number)):
    child = start(); send(child.pid, signal.SIGTERM); print(child.wait(), errno(send, child.pid, 0))
signal.signal(signal.SIGUSR1, lambda *_: print('handled'))
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
print(subprocess.run('sleep 99 & kill 0', shell=True, start_new_session=True).returncode)",
    ));
}

#[test]
fn a_signal_to_the_outside_needs_an_answer_or_a_rule() {
    for world in World::on_each_kernel() {
        let mut bystander = world.start(&["cat"]);
        let script = python(&format!(
            "import signal
pid = {}
print(errno(os.kill, pid, 0), errno(os.kill, pid, 15), errno(os.killpg, pid, 15))",
            bystander.id()
        ));
        assert_eq!(world.run(&script, &[]).stdout, "None EACCES EACCES\n");
        assert!(bystander.try_wait().unwrap().is_none() && world.denied("signal").len() == 2);
        assert!(
            world
                .run(&script, &["--allow", "signal"])
                .stdout
                .starts_with("None None ")
        );
        assert_eq!(world.finish(bystander, "").status, -libc::SIGTERM);
    }
}

#[test]
fn a_signal_to_its_own_group_spares_guard() {
    for world in World::on_each_kernel() {
        let outcome = world.run(
            "trap 'echo handled' USR1; kill -USR1 0; sleep 0.2; cat src/a.txt",
            &[],
        );
        assert_eq!(
            (outcome.stdout.as_str(), outcome.status),
            ("handled\na\n", 0)
        );
    }
}
