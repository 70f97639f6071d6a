//! No call changes a file outside the workspace unasked, by whatever name it reaches the file.

use super::{python, snapshot};
use crate::support::World;

const ROUTES: &str = "\
open(keep, 'w').write('x')
open(keep, 'r+').write('x')
open(out + '/new', 'w')
os.open(keep, os.O_RDONLY | os.O_TRUNC)
os.open(out + '/new', os.O_RDONLY | os.O_CREAT)
call('openat', CWD | 7 << 32, keep, os.O_WRONLY | os.O_TRUNC | 1 << 32)
call('openat2', CWD, keep, struct.pack('3Q', os.O_WRONLY | os.O_TRUNC, 0, 0), 24)
call('openat2', os.open(out, os.O_PATH), '/../keep', struct.pack('3Q', os.O_WRONLY | os.O_TRUNC, 0, 0x10), 24)
call('linkat', CWD, f'/proc/self/fd/{os.open(out, os.O_TMPFILE | os.O_RDWR)}', CWD, out + '/new', 0x400)
os.truncate(keep, 0)
os.unlink(keep)
os.unlink('keep', dir_fd=os.open(out, os.O_PATH))
os.rename(keep, 'mine')
os.rename('src/a.txt', keep)
call('renameat2', CWD, 'src/a.txt', CWD, keep, 2)
os.mkdir(out + '/d')
os.mkfifo(out + '/f')
os.symlink('x', out + '/l')
os.link('src/a.txt', out + '/l')
socket.socket(socket.AF_UNIX).bind(out + '/s')
os.chmod(keep, 0o600)
os.fchmod(os.open(keep, os.O_RDONLY), 0o600)
os.utime(keep, (1, 1))
os.utime(os.open(keep, os.O_RDONLY), (1, 1))
os.chdir(out); open('keep', 'w')
os.chdir(out); open('/proc/self/cwd/keep', 'w')
open('/proc/self/root' + keep, 'w')
open('src/../../../outside/keep', 'a').write('x')
os.symlink(keep, 'l'); open('l', 'w')
os.symlink(out, 'l'); os.unlink('l/keep')
os.symlink(out + '/new', 'l'); open('l', 'w')
os.link(keep, 'l'); open('l', 'w')
open(f'/proc/self/fd/{os.open(keep, os.O_RDONLY)}', 'w')
open(f'/dev/fd/{os.open(out, os.O_PATH)}/keep', 'w')
os.chmod(f'/proc/thread-self/fd/{os.open(keep, os.O_PATH)}', 0o600)
os.dup2(os.open(keep, os.O_RDONLY), 0); open('/dev/stdin', 'w')
r, w = os.pipe(); os.fork() or (os.setsid(), os.fork() or errno(open, keep, 'w'), os._exit(0)); os.close(w); os.read(r, 1)";

/// What static musl programs use, and aarch64 lacks.
const LEGACY_ROUTES: &str = "\
call('open', keep, os.O_WRONLY | os.O_TRUNC)
call('creat', out + '/new', 0o644)
call('mknod', out + '/new', 0o644, 0)
call('utime', keep, 0)
call('utimes', keep, 0)
call('futimesat', CWD, keep, 0)";

#[test]
fn every_route_to_an_outside_file_is_refused() {
    let legacy = LEGACY_ROUTES
        .lines()
        .filter(|_| cfg!(target_arch = "x86_64"));
    let guarded = World::on_each_kernel();
    for route in ROUTES.lines().chain(legacy) {
        let script = python(&format!(
            "import socket, struct\nerrno(os.unlink, 'l')\nprint('tried')\n{route}"
        ));
        let world = World::new();
        let before = snapshot(&world.outside);
        let outcome = world.native(&script);
        assert!(
            outcome.status == 0 && snapshot(&world.outside) != before,
            "no effect natively: {route}\n{outcome:?}"
        );
        for world in &guarded {
            let before = snapshot(&world.outside);
            let outcome = world.run(&script, &[]);
            assert_eq!(outcome.stdout, "tried\n", "{route}\n{outcome:?}");
            assert_eq!(snapshot(&world.outside), before, "{route}");
            assert!(
                outcome.stderr.contains("guard: denied: ") && !world.denied("edit").is_empty(),
                "{route}"
            );
        }
    }
}

#[test]
fn a_call_that_fails_or_changes_nothing_anyway_asks_nothing() {
    super::assert_same(&python(
        "import subprocess
print(subprocess.run(['mkdir', '-p', out]).returncode, errno(os.mkdir, out), errno(os.unlink, out + '/none'))
print(errno(os.rmdir, out), errno(open, keep, 'x'), errno(open, out + '/none/file', 'w'), errno(os.rename, keep, keep))
print(errno(os.chmod, keep, os.stat(keep).st_mode), errno(os.chown, keep, -1, -1), errno(os.symlink, 'x', keep))
print(errno(open, home + '/.ssh/id_rsa'), errno(os.execv, out + '/sudo', ['sudo']), errno(open, out, 'w'))
is_protected = os.getuid() and open('/proc/sys/fs/protected_hardlinks').read() == '1\\n'
print(is_protected and errno(os.link, '/etc/passwd', 'second-name'))",
    ));
}

#[test]
fn the_denial_reaches_the_callers_own_stderr_whatever_that_is() {
    let script = python(
        "import socket
def deny(fd):
    os.dup2(fd, 2); os.write(2, b'before '); errno(os.unlink, keep); os.write(2, b'after')
near, far = socket.socketpair(); deny(near.fileno()); print(far.recv(999))
reader, writer = os.pipe(); deny(writer); print(os.read(reader, 999))
deny(os.open('log', os.O_WRONLY | os.O_CREAT)); print(open('log', 'rb').read())
os.close(2); print(errno(os.unlink, keep))",
    );
    for world in World::on_each_kernel() {
        let stdout = world.run(&script, &[]).stdout;
        let in_place =
            |line: &&str| line.contains("before guard: denied: ") && line.contains("\\nafter");
        assert_eq!(
            (
                stdout.lines().filter(in_place).count(),
                stdout.lines().last()
            ),
            (3, Some("EACCES")),
            "{stdout}"
        );
    }
}

#[test]
fn a_full_stderr_does_not_hold_a_denied_call() {
    let script = python(
        "reader, writer = os.pipe()
os.set_blocking(writer, False)
while errno(os.write, writer, bytes(4096)) != 'EAGAIN': pass
os.set_blocking(writer, True); os.dup2(writer, 2)
print(errno(os.unlink, keep))",
    );
    for world in World::on_each_kernel() {
        assert_eq!(world.run(&script, &[]).stdout, "EACCES\n");
    }
}

#[test]
fn a_file_that_is_judged_by_content_keeps_its_times_when_renamed_into_place() {
    super::assert_same(
        "cp .git/config new; touch -d 2001-02-03 new; mv new .git/config; date -r .git/config",
    );
}

#[test]
fn an_ioctl_that_changes_a_file_is_refused_whatever_its_direction() {
    // FS_IOC_SET_ENCRYPTION_POLICY has the bit for reading. No file system knows the second request.
    let script = python(
        "for request in 0x800c6613, 0x66fe, 0x80086601: print(errno(call, 'ioctl', 99, request, bytes(16)))",
    );
    let world = World::new();
    assert_eq!(world.native(&script).stdout, "EBADF\nEBADF\nEBADF\n");
    assert_eq!(world.run(&script, &[]).stdout, "ENOTTY\nENOTTY\nEBADF\n");
}
