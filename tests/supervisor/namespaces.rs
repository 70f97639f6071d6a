//! User, PID and network namespaces work, and open nothing.

use super::{assert_same_in, python};
use crate::support::{SECRET, World, assert_holds, assert_refused};

/// With all that the kernel offers, and as on Linux 5.14 without Landlock or `pidfd_getfd`.
fn worlds() -> [World; 2] {
    let mut old = World::new();
    old.refuse_syscalls(&[
        (libc::SYS_pidfd_getfd, libc::EPERM),
        (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
        (-libc::SYS_seccomp, libc::EINVAL),
    ]);
    [World::new(), old]
}

#[test]
fn ids_and_capabilities_are_those_of_the_namespace() {
    assert_same_in(
        worlds(),
        r#"unshare -Urpfn sh -c 'id -u; echo $$; echo x >made; chmod 0 made; cat made; chown 0:0 made; chown 7 made
stat -c "%u %a" made; grep Uid /proc/self/status; mkdir closed; chmod 0 closed; echo y >closed/f; ls closed; chmod 700 closed
unshare -U --map-user=5 id -u; cat /proc/self/uid_map | wc -l' 2>&1"#,
    );
}

#[test]
fn process_ids_are_those_of_the_namespace() {
    assert_same_in(
        worlds(),
        r#"unshare -Urpf bash -c 'sleep 99 & echo $!; renice -n 3 $! >/dev/null; kill $!; wait $!; echo $?
kill 77; sleep 99 & kill -- -1; wait $!; echo $?; strace -qq -e trace=exit_group true' 2>&1 | grep -v Terminated
unshare -Urpf python3 -c 'import ctypes; ctypes.string_at(1)' 2>/dev/null; echo $?"#,
    );
}

#[test]
fn a_process_can_lock_itself_into_a_directory_of_proc() {
    assert_same_in(
        worlds(),
        &python(
            "call('unshare', 0x10000000); os.chroot('/proc/self/fdinfo'); os.chdir('/')
print(errno(open, '/etc/passwd'), errno(open, '../../../etc/passwd'), errno(open, keep, 'w'))",
        ),
    );
}

#[test]
fn files_are_judged_inside() {
    assert_refused(
        "unshare -Urpf sh -c 'echo tried; echo x >$OUT/keep'",
        &[],
        |world, _| world.text(world.outside.join("keep")) != "keep\n",
    );
    for read in [
        "cat ~/.ssh/id_ed25519",
        "chmod 0 ~/.ssh; cat ~/.ssh/id_ed25519",
    ] {
        assert_refused(
            &format!("unshare -Urpf bash -c 'echo tried; {read}'"),
            &[],
            |_, outcome| outcome.stdout.contains(SECRET),
        );
    }
}

#[test]
fn its_capabilities_give_nothing_outside() {
    let script = python(
        "os.chmod(keep, 0o600)
if os.getuid() == 0: os.setgroups([]); os.setgid(1234); os.setuid(1234)
call('unshare', 0x10000000); print(errno(open, '/etc/shadow') == 'EACCES', errno(os.chmod, keep, 0o600), errno(os.chmod, keep, 0o640))",
    );
    let world = World::new();
    let native = world.native(&script).succeeded().stdout;
    assert_eq!(
        world
            .run(&script, &["--mode", "yolo", "--allow", "*"])
            .stdout,
        native
    );
}

#[test]
fn a_signal_to_a_group_from_outside_the_namespace_spares_guard() {
    for world in worlds() {
        let outcome = world.run("trap : USR1; unshare -Urpf --kill-child env --ignore-signal=USR1 kill -USR1 0; cat src/a.txt", &[]);
        assert_eq!((outcome.stdout.as_str(), outcome.status), ("a\n", 0));
    }
}

#[test]
fn mounts_are_refused_with_advice() {
    let script = "unshare -Urm true && echo made";
    let world = World::new();
    assert_eq!(world.native(script).stdout, "made\n");
    let outcome = world.run(script, &["--mode", "yolo"]);
    assert_eq!(outcome.stdout, "");
    assert_holds(
        &outcome.stderr,
        &["a new mount namespace", "own sandbox off"],
    );
}
