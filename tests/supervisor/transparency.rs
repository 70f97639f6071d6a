//! What is allowed behaves as without guard.

use super::{assert_same, python};

#[test]
fn new_files_get_the_callers_umask() {
    assert_same(
        "for mask in 000 022 077 137; do
            (umask $mask; : >f$mask; mkdir d$mask; mkfifo p$mask) &
        done; wait; stat -c '%n %a %u %g' [fdp][0-9]*",
    );
}

#[test]
fn a_umask_holds_at_once_for_all_threads_that_share_it() {
    assert_same(&python(
        "import queue, threading
def make(name):
    os.close(os.open(name, os.O_CREAT, 0o666))
    print(name, oct(os.stat(name).st_mode))
masks, done = queue.Queue(), queue.Queue()
def set_masks():
    while True: done.put(os.umask(masks.get()))
threading.Thread(target=set_masks, daemon=True).start()
for index, mask in enumerate([0o77, 0o77, 0, 0o27, 0o7777] * 4):
    make(f'before{index}')
    masks.put(mask)
    print(oct(done.get()))
    make(f'after{index}')
    if index % 3 == 0: os.umask(0o2)",
    ));
}

#[test]
fn a_descriptor_has_the_number_and_the_flags_that_were_asked_for() {
    assert_same(&python(
        "import fcntl
os.close(0)
for flags in (0, os.O_CLOEXEC, os.O_RDWR | os.O_APPEND, os.O_NONBLOCK, os.O_WRONLY | os.O_SYNC, os.O_NOFOLLOW, 3):
    for path in ('src/a.txt', os.getcwd() + '/src/a.txt', '/dev/null'):
        fd = call('openat', CWD, path, flags)
        print(fd, oct(fcntl.fcntl(fd, fcntl.F_GETFL)), fcntl.fcntl(fd, fcntl.F_GETFD), os.readlink(f'/proc/self/fd/{fd}'))",
    ));
}

#[test]
fn the_callers_limits_hold() {
    assert_same(&python(
        "import resource, signal
open('big', 'w').close()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(errno(os.truncate, 'big', 5000), errno(os.truncate, 'big', 500), os.path.getsize('big'))
resource.setrlimit(resource.RLIMIT_NOFILE, (5, 5))
print([errno(os.open, 'src/a.txt', os.O_RDONLY) for _ in range(4)])
print(errno(os.open, 'never', os.O_CREAT), os.path.exists('never'))",
    ));
}

#[test]
fn a_caller_keeps_the_cpus_that_it_may_run_on() {
    assert_same(&python(
        "import sys, threading
def work(cpus):
    for number in range(200):
        open(f'made{number % 9}', 'w').close(); open('src/a.txt').close()
        assert os.sched_getaffinity(0) == cpus
def watch():
    while not done:
        seen.add(frozenset(os.sched_getaffinity(os.getpid())))
cpus = os.sched_getaffinity(0)
for chosen in cpus, {min(cpus)}, {max(cpus)}, cpus:
    os.sched_setaffinity(0, chosen); work(chosen)
done, seen, watcher = False, {frozenset(cpus)}, threading.Thread(target=watch)
sys.setswitchinterval(1e-5); watcher.start(); work(cpus); done = True; print(len(seen))",
    ));
}

#[test]
fn a_parent_can_choose_the_cpus_of_a_busy_child() {
    assert_same(&python(
        "import subprocess, time
child, cpus = subprocess.Popen(['sh', '-c', 'while :; do : >$TMPDIR/busy; done']), os.sched_getaffinity(0)
for chosen in [{min(cpus)}, {max(cpus)}, cpus] * 50:
    os.sched_setaffinity(child.pid, chosen); time.sleep(0.001)
    assert os.sched_getaffinity(child.pid) == chosen
child.kill(); print(child.wait())",
    ));
}

#[test]
fn proc_self_is_the_callers() {
    assert_same(
        "sh -c 'cat /proc/self/comm /proc/thread-self/comm; grep -c /grep /proc/self/maps; head -c 20 /proc/self/cmdline'
        echo piped | cat /dev/stdin; cat <(echo substituted); echo shown >/dev/stdout; ls /proc/self/fd
        ln -s /proc/self me; cat me/comm; head -1 /proc/mounts >/dev/null && echo mounts; readlink /proc/self/exe",
    );
}

/// All but the variables that name the run's certificates.
#[test]
fn the_agent_inherits_what_guard_inherited() {
    assert_same(
        "grep -E 'SigIgn|SigBlk|Umask' /proc/self/status; ulimit -n; ulimit -Hn; env | grep -Ev '^_=|/guard-.*crt$' | sort",
    );
}

#[test]
fn locks_and_busy_files_end_with_the_callers_descriptor() {
    assert_same(&python(
        "import fcntl, shutil, subprocess
for turn in range(200):
    with open('lock', 'w') as file: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
for turn in range(20):
    shutil.copy('/bin/true', 'program'); subprocess.run(['./program'], check=True)
print('done')",
    ));
}

#[test]
fn times_modes_and_links_are_set_as_asked() {
    assert_same(
        "cp -a src copy; ln src/a.txt hard; ln -s a.txt src/soft; touch -h -d @1000.5 src/soft; touch -d @2000.25 hard
        chmod 751 copy/a.txt; truncate -s 5000 copy/b.txt; tar cf all.tar src copy; mkdir x; tar xpf all.tar -C x
        stat -c '%n %a %h %s' hard x/*/*; stat -c '%n %.2Y' src/soft src/a.txt",
    );
}

#[test]
fn a_path_deeper_than_path_max_works() {
    assert_same(&python(
        "import subprocess
for level in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)
open('file', 'w').write('deep'); os.rename('file', 'other')
print(open('other').read(), subprocess.run(['cat', 'other']).returncode); os.unlink('other')",
    ));
}

#[test]
fn a_removed_directory_stays_removed() {
    assert_same(&python(
        "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); os.mkdir(home + '/project/gone')
print(errno(open, 'file', 'w'), errno(os.mkdir, 'd'), open('../src/a.txt').read(), os.listdir(home + '/project/gone'))",
    ));
}

#[test]
fn a_renamed_directory_is_followed() {
    assert_same(&python(
        "os.mkdir('old'); held = os.open('old', os.O_RDONLY); os.chdir('old'); open('one', 'w').close()
os.rename('../old', '../new'); os.mkdir('../old'); open('two', 'w').close(); os.mkdir('three', dir_fd=held)
print(sorted(os.listdir('../new')), os.listdir('../old'))",
    ));
}

#[test]
fn a_pty_of_its_own_becomes_its_controlling_terminal() {
    assert_same(&python(
        "master, slave = os.openpty(); name = os.ttyname(slave)
if not (child := os.fork()):
    os.setsid(); print(errno(open, '/dev/tty'))
    os.open(name, os.O_RDWR); os.write(os.open('/dev/tty', os.O_WRONLY), b'mine'); os._exit(0)
print(os.waitpid(child, 0)[1], os.read(master, 99))",
    ));
}

#[test]
fn multiprocessing_works_with_each_start_method() {
    assert_same(
        "import multiprocessing
if __name__ == '__main__':
    for method in ('fork', 'spawn', 'forkserver'):
        with multiprocessing.get_context(method).Pool(2) as pool: print(pool.map(abs, [-1, -2]))",
    );
}

#[test]
fn a_child_can_be_waited_for_once_its_pidfd_is_readable() {
    assert_same(
        "import os, select, signal, threading, time
def in_thread(work): threading.Thread(target=work).start()
def beside(work): in_thread(signal.pause); work()
endings = [
    lambda: os._exit(3), lambda: os.kill(os.getpid(), 9), lambda: beside(lambda: os._exit(4)),
    lambda: (in_thread(lambda: os._exit(5)), signal.pause()), lambda: beside(lambda: os.kill(os.getpid(), 15)),
]
for end in endings:
    results = set()
    for _ in range(100):
        if not (child := os.fork()): end()
        select.select([handle := os.pidfd_open(child)], [], [])
        found, status = os.waitpid(child, os.WNOHANG)
        results.add((found == child, status))
        os.close(handle)
    print(results)",
    );
}

#[test]
fn a_thousand_pipelines_neither_hang_nor_see_eintr() {
    assert_same(
        "dash -c 'i=0; while [ $i -lt 1000 ]; do (: >bg) & echo $i | cat >>all; i=$((i + 1)); done; wait' 2>&1
        wc -l <all",
    );
}
