//! A child that drops privileges gains none through guard.

use nix::unistd::geteuid;

use super::python;
use crate::support::World;

/// As root, the script really drops each privilege. Anyone else has none to drop, and guard must not change that.
#[test]
fn a_child_has_exactly_its_own_rights() {
    let script = python(
        "import socket, struct
os.chmod('.', 0o777); os.mkdir('jail'); open('jail/inside', 'w').close()
os.close(os.open('private', os.O_CREAT, 0o600)); os.close(os.open('nobodys', os.O_CREAT, 0))
os.close(os.open('grouped', os.O_CREAT, 0o040)); errno(os.chown, 'grouped', 1234, 1234)
def drop_user(): os.setgroups([]); os.setresgid(4321, 4321, 4321); os.setresuid(4321, 4321, 4321)
def join_group(): os.setgroups([1234]); os.setgid(4321); os.setuid(4321)
def drop_capabilities(): call('capset', struct.pack('Ii', 0x20080522, 0), bytes(24))
def tried(action, *args):
    result = errno(action, *args)
    return result if isinstance(result, str) else 'ok'
for drop in (drop_user, join_group, lambda: os.seteuid(4321), drop_capabilities, lambda: os.chroot('jail'), int):
    if not (child := os.fork()):
        print(tried(drop), [tried(open, name) for name in ('private', 'nobodys', 'grouped', '/inside', '/../inside')])
        print(tried(os.chmod, 'private', 0o600), tried(os.chown, 'nobodys', 1, 1), tried(os.mkdir, 'src/d'), tried(os.rmdir, 'src/d'))
        print(os.fstat(os.open('new', os.O_CREAT))[4:6], tried(os.unlink, 'new'), tried(socket.socket().bind, ('127.0.0.1', 81)))
        os._exit(0)
    print(os.waitpid(child, 0)[1])",
    );
    let (native, world) = (World::of(None).native(&script), World::of(None));
    assert_eq!(
        (native.status, native.stdout.starts_with("ok")),
        (0, geteuid().is_root()),
        "{native:?}"
    );
    let guarded = world.run(&script, &["--mode", "headless"]);
    let doctor = world.guard(&["doctor"]).stdout;
    if doctor.contains("guard lacks CAP_SYS_PTRACE") {
        assert!(guarded.stderr.contains("CAP_SYS_PTRACE"), "{guarded:?}");
    } else {
        assert_eq!(guarded.stdout, native.stdout, "{}", guarded.stderr);
    }
}
