//! Sockets in network namespaces that the run makes.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{assert_as_native, python};
use crate::support::World;

const ENTER: &str = r"
import ctypes, fcntl, subprocess
USER, PID, NET = 0x10000000, 0x20000000, 0x40000000
def enter(flags=USER | NET):
    user, group = os.getuid(), os.getgid()
    assert ctypes.CDLL(None).unshare(flags) == 0
    for name, text in ('setgroups', 'deny'), ('uid_map', f'0 {user} 1'), ('gid_map', f'0 {group} 1'):
        with open('/proc/self/' + name, 'w') as file: file.write(text)
def ip(words): return subprocess.run(['/bin/ip', *words.split()], capture_output=True).returncode
";

/// With and without `pidfd_getfd` and Landlock.
fn worlds() -> impl Iterator<Item = World> {
    let missing = [
        (libc::SYS_pidfd_getfd, libc::EPERM),
        (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
    ];
    [0..0, 0..1, 1..2, 0..2].into_iter().map(move |range| {
        let mut world = World::new();
        world.refuse_syscalls(&missing[range]);
        world
    })
}

#[track_caller]
fn assert_prints(script: &str, native: &str, guarded: &str) {
    let script = python(&format!("{ENTER}{script}"));
    for world in worlds() {
        assert_eq!(world.native(&script).succeeded().stdout, native);
        assert_eq!(
            world
                .run(&script, &["--allow", "shell(ip *)"])
                .succeeded()
                .stdout,
            guarded
        );
    }
}

#[test]
fn its_loopback_and_abstract_names_are_its_own() {
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let [port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|own| own.unwrap().port());
    let name = format!("outside-{port}");
    let _unix = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let script = format!(
        r"
outer, outer_unix, to = socket.socket(), socket.socket(1), ('127.0.0.1', {port})
enter(); print(attempt(lambda: socket.socket().connect(to)), ip('link set lo up'))
ctypes.CDLL(None).unshare(USER); add_a_thread()
print(attempt(lambda: socket.socket().connect(to)), attempt(lambda: socket.socket(1).connect('\0{name}')))
server = socket.create_server(to); socket.create_connection(to).sendmsg([b'tcp']); print(server.accept()[0].recv(9))
sink = udp(); sink.bind(('', {udp_port})); udp().sendto(b'udp', ('127.0.0.1', {udp_port})); print(sink.recv(9))
for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
    named = socket.socket(1, kind); named.bind('\0{name}'); attempt(named.listen); print(socket.socket(1, kind).connect('\0{name}'))
print(attempt(lambda: outer.connect(to)), attempt(lambda: outer_unix.connect('\0{name}')))"
    );
    let inside = "ENETUNREACH 0\nECONNREFUSED ECONNREFUSED\nb'tcp'\nb'udp'\nNone\nNone\n";
    assert_prints(
        &script,
        &format!("{inside}None None\n"),
        &format!("{inside}EACCES EACCES\n"),
    );
}

#[test]
fn socket_files_are_judged_inside() {
    for world in worlds() {
        let path = world.root.join("tmp/service");
        let _server = UnixListener::bind(&path).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
        let script = python(&format!(
            "{ENTER}enter(); print(attempt(lambda: socket.socket(1).connect({path:?})))"
        ));
        assert_eq!(
            [world.native(&script).stdout, world.run(&script, &[]).stdout],
            ["None\n", "EACCES\n"]
        );
    }
}

#[test]
fn capabilities_change_nothing_but_loopback() {
    let script = r"
enter(); print(ip('link set lo up'), ip('link show lo'), ip('link set lo mtu 999'), ip('link set lo up mtu 999'), ip('addr add 192.0.2.1 dev lo'))
def change(send):
    s = socket.socket(16, socket.SOCK_RAW)
    send(s, struct.pack('IHHII4I2HI', 40, 16, 5, 0, 0, 0, 1, 1, 1, 8, 4, 1500)); return struct.unpack_from('i', s.recv(99), 16)[0]
for threads in range(2):
    print(*map(change, [lambda s, m: os.write(s.fileno(), m), lambda s, m: s.sendto(m, (0, 0)), lambda s, m: s.sendmsg([m], [], 0, (0, 0))]))
    add_a_thread()
s = udp()
print(attempt(lambda: bool(fcntl.ioctl(s, 0x8922, struct.pack('16si20x', b'lo', 999)))), bool(fcntl.ioctl(s, 0x8921, b'lo' + bytes(38))))
print(attempt(lambda: s.setsockopt(1, socket.SO_MARK, 1)), attempt(lambda: s.setsockopt(0, 64, b'x')) == 'EPERM', attempt(lambda: bool(socket.socket(2, 3, 1))))";
    assert_prints(
        script,
        "0 0 0 0 0\n0 0 0\n0 0 0\nTrue True\nNone False True\n",
        "0 0 2 2 2\n-1 -1 -1\n-1 -1 -1\nEPERM True\nEPERM True EPERM\n",
    );
}

#[test]
fn an_ioctl_raises_loopback_and_sets_no_other_flag() {
    let script = r"
def set_flags(flags): return attempt(lambda: bool(fcntl.ioctl(udp(), 0x8914, struct.pack('16sh22x', b'lo', flags))))
def link():
    value = ctypes.create_string_buffer(struct.pack('II', 10, 0))
    return attempt(lambda: bool(fcntl.ioctl(udp(), 0x8946, struct.pack('16sP16x', b'lo', ctypes.addressof(value)))))
print(link()); enter(); print(set_flags(0x41), socket.create_connection((server := socket.create_server(('127.0.0.1', 0))).getsockname()).close())
print(set_flags(0x141), link(), attempt(lambda: udp().getsockopt(0, 64)) == 'EPERM')";
    assert_prints(
        script,
        "True\nTrue None\nTrue True False\n",
        "True\nTrue None\nEPERM ENOTSUP True\n",
    );
}

const CREDENTIALS: &str = r"
def sender(receiver):
    _, control, *_ = receiver.recvmsg(9, 99); data = {kind: data for _, kind, data in control}
    return struct.unpack('3i', data[socket.SCM_CREDENTIALS])[:2], socket.SCM_RIGHTS in data and os.read(data[socket.SCM_RIGHTS][0], 9)
spare = socket.socket(1, socket.SOCK_DGRAM)
";

#[test]
fn a_parent_learns_the_process_id_of_a_child_in_a_pid_namespace() {
    let script = format!(
        r"{CREDENTIALS}
near, far = socket.socketpair(1, socket.SOCK_SEQPACKET); near.setsockopt(1, socket.SO_PASSCRED, 1)
enter(USER | PID | NET)
if (child := os.fork()) == 0:
    for _ in range(2): socket.send_fds(far, [b'x'], [os.open('src/a.txt', 0)]); add_a_thread()
    os._exit(0)
print([sender(near) for _ in range(2)] == [((child, 0), b'a\n')] * 2)
near, far = socket.socketpair(1, socket.SOCK_DGRAM); near.setsockopt(1, socket.SO_PASSCRED, 1)
far.sendmsg([b'x'], [(1, socket.SCM_CREDENTIALS, struct.pack('3i', os.getpid(), 0, 0))]); print(sender(near)[0][1])"
    );
    assert_prints(&script, "True\n0\n", "True\n0\n");
}

#[test]
fn credentials_that_a_thread_sends_on_a_stream_are_its_own() {
    assert_as_native(&format!("{CREDENTIALS}
near, far = socket.socketpair(); near.setsockopt(1, socket.SO_PASSCRED, 1); add_a_thread()
far.sendmsg([b'x'], [(1, socket.SCM_CREDENTIALS, struct.pack('3i', os.getpid(), os.getuid(), os.getgid()))])
print(sender(near)[0] == (os.getpid(), os.getuid()))"));
}
