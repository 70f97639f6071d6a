//! Sockets within the run behave as without guard, and ask nothing.

use super::assert_as_native;

#[test]
fn a_non_blocking_connect_keeps_its_options_and_its_place_in_epoll() {
    assert_as_native("
server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()
for target in address, ('0.0.0.0', address[1]), ('127.0.0.1', 1):
    s = socket.socket(); s.setblocking(False); s.setsockopt(6, socket.TCP_NODELAY, 1)
    poller = select.epoll(); poller.register(s, select.EPOLLOUT)
    print(errno.errorcode[s.connect_ex(target)], poller.poll(5)[0][1], s.getsockopt(1, socket.SO_ERROR))
    print(s.getsockopt(6, socket.TCP_NODELAY), attempt(lambda: s.getpeername() == address), os.get_inheritable(s.fileno()))
s = socket.create_connection(address); print(attempt(lambda: s.connect(address)))");
}

#[test]
fn a_refused_socket_can_try_again_until_the_server_is_up() {
    assert_as_native(
        "
server, s = socket.socket(), socket.socket(); server.bind(('127.0.0.1', 0)); s.settimeout(5)
print(s.connect_ex(server.getsockname())); server.listen()
print(0 in [s.connect_ex(server.getsockname()) for _ in range(2)])",
    );
}

#[test]
fn errors_are_the_kernels() {
    assert_as_native(
        r"
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
def raw(call, *args): print(call, getattr(libc, call)(*args) < 0 and errno.errorcode[ctypes.get_errno()])
tcp, datagrams, unix, bad = socket.socket(), udp(), socket.socket(1), ctypes.c_void_p(8)
v4, v6 = struct.pack('=H', 2) + b'\0\1\x7f\0\0\1' + bytes(8), struct.pack('=H', 10) + bytes(26)
for call in 'connect', 'bind':
    for args in (99, v4, 16), (0, v4, 16), (tcp.fileno(), bad, 16), (tcp.fileno(), v4, 3), (tcp.fileno(), v4, 999), (tcp.fileno(), v6, 28), (unix.fileno(), v4, 16):
        raw(call, *args)
raw('sendto', datagrams.fileno(), bad, 1, 0, v6, 28); raw('sendmsg', datagrams.fileno(), bad, 0); raw('listen', datagrams.fileno(), 1)
server, peer = socket.create_server(('127.0.0.1', 0)), udp(); peer.bind(('127.0.0.1', 0))
print(attempt(lambda: tcp.bind(server.getsockname())), attempt(lambda: datagrams.sendto(bytes(70000), peer.getsockname())))
open('file', 'w').close(); stale = socket.socket(1); stale.bind('stale')
print([attempt(lambda: unix.connect(path)) for path in ('none', 'file', 'stale', 'file/x', '\0nobody has this name')])
print(attempt(lambda: unix.bind('file')), attempt(lambda: unix.bind('none/x')), attempt(unix.listen)); os.remove('stale')",
    );
}

#[test]
fn a_closed_socket_frees_its_address_and_ends_its_connection() {
    assert_as_native(
        r"
for family, kind, address in (2, 1, ('127.0.0.1', 0)), (2, 2, ('127.0.0.1', 0)), (1, 1, f'\0freed {os.getpid()}'):
    for _ in range(3):
        with socket.socket(family, kind) as s: s.bind(address); address = s.getsockname()
with socket.create_server(('127.0.0.1', 0)) as server:
    address = server.getsockname(); socket.create_connection(address).close(); server.listen(5); print(server.accept()[0].recv(1))
print(attempt(lambda: socket.create_connection(address)))",
    );
}

#[test]
fn unix_sockets_keep_their_names_and_pass_descriptors() {
    assert_as_native(
        r"
for threads in range(2):
    spare = udp()
    for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM:
        for name in 'own.sock', os.path.abspath('own.sock'), f'\0own {os.getpid()} {kind} {threads}', '':
            with socket.socket(1, kind) as server, socket.socket(1, kind) as client:
                server.bind(name)
                if kind != socket.SOCK_DGRAM: server.listen()
                client.connect(server.getsockname())
                peer = server if kind == socket.SOCK_DGRAM else server.accept()[0]
                socket.send_fds(client, [b'a', b'b'], [os.open('src/a.txt', 0)])
                data, fds, *_ = socket.recv_fds(peer, 9, 1)
                print(data, os.read(fds[0], 9), client.getpeername() == server.getsockname(), 'own.sock' in name and server.getsockname())
            if 'own.sock' in name: os.remove(name)
    add_a_thread()",
    );
}

#[test]
fn long_sends_arrive_whole_and_a_broken_pipe_signals() {
    assert_as_native(
        r"
import signal
spare, (near, far) = socket.socket(1, socket.SOCK_DGRAM), socket.socketpair()
parts, got = [bytes([n]) * 700_001 for n in range(5)], []
reader = threading.Thread(target=lambda: got.append(far.makefile('rb').read(5 * 700_001))); reader.start()
print(near.sendmsg(parts), reader.join(), got == [b''.join(parts)])
add_a_thread(); far.close(); signal.signal(signal.SIGPIPE, lambda *_: print('SIGPIPE'))
print(attempt(lambda: near.sendmsg([b'x'])), attempt(lambda: near.sendmsg([b'x'], [], socket.MSG_NOSIGNAL)))",
    );
}

#[test]
fn datagrams_within_the_run() {
    assert_as_native(
        r"
import ctypes
server, client, early = udp(), udp(), udp()
server.bind(('', 0)); address = ('127.0.0.1', server.getsockname()[1])
name, data = ctypes.create_string_buffer(struct.pack('=H', 2) + struct.pack('!H4B8x', address[1], 127, 0, 0, 1)), ctypes.create_string_buffer(b'abc')
part = ctypes.create_string_buffer(struct.pack('PN', ctypes.addressof(data), 3))
messages = ctypes.create_string_buffer(struct.pack('PIPNPNi4xI4x', ctypes.addressof(name), 16, ctypes.addressof(part), 1, 0, 0, 0, 0) * 2)
print(ctypes.CDLL(None).sendmmsg(client.fileno(), messages, 2, 0), messages[56], messages[120], server.recv(9))
server.sendto(b'reply', server.recvfrom(9)[1]); print(client.recvfrom(9) == (b'reply', address))
server.close()
while f' 00000000:{address[1]:04X} ' in open('/proc/net/udp').read(): time.sleep(0.01)
early.connect(address); early.send(b'lost'); print(attempt(lambda: early.recv(9)), client.sendto(b'lost', address))
server = udp(); server.bind(address); early.send(b'late')
data, source = server.recvfrom(9); print(data, source == early.getsockname())",
    );
}

#[test]
fn fast_open_interfaces_and_a_fork_server() {
    assert_as_native("
import multiprocessing
if __name__ == '__main__':
    server = socket.create_server(('127.0.0.1', 0))
    print(attempt(lambda: (socket.socket().sendto(b'early', socket.MSG_FASTOPEN, server.getsockname()), server.accept()[0].recv(9))))
    add_a_thread(); print(socket.if_nameindex())
    with multiprocessing.get_context('forkserver').Pool(2) as pool: print(pool.map(abs, [-1, -2]))");
}

#[test]
fn a_blocked_connect_stalls_nothing_and_a_signal_ends_it() {
    assert_as_native(
        r"
import signal
server = socket.socket(1); server.bind(''); server.listen(0); address = server.getsockname()
first = socket.socket(1); first.connect(address)
for _ in range(8): threading.Thread(target=lambda: socket.socket(1).connect(address), daemon=True).start()
time.sleep(0.2); print(open('src/a.txt').read())
signal.signal(signal.SIGALRM, lambda *_: (print('interrupted'), os._exit(0))); signal.setitimer(0, 0.2)
socket.socket(1).connect(address)",
    );
}

#[test]
fn hundreds_of_quick_allowed_connects_all_succeed() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    for world in crate::support::World::on_each_kernel() {
        let script = format!(
            "print(sum(socket.socket().connect_ex(('127.0.0.1', {})) == 0 for _ in range(500)))",
            address.port()
        );
        assert_eq!(
            world
                .run(
                    &super::python(&script),
                    &["--allow", &format!("egress({address})")]
                )
                .stdout,
            "500\n"
        );
    }
}

#[test]
fn a_datagram_socket_can_be_made_while_an_earlier_sender_computes() {
    assert_as_native(
        r"
import hashlib
near, far = socket.socketpair()
threading.Thread(target=lambda: (near.sendmsg([b'x']), hashlib.pbkdf2_hmac('sha1', b'', b'', 1 << 30)), daemon=True).start()
print(far.recv(1), socket.socket(2, socket.SOCK_DGRAM).type, socket.socket(1, socket.SOCK_DGRAM).type); os._exit(0)",
    );
}

#[test]
fn thousands_of_hanging_connects_do_not_freeze_the_run() {
    let script = super::python(
        r"
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2); threading.stack_size(1 << 17)
server = socket.create_server(('127.0.0.1', 0), backlog=0); first = socket.create_connection(server.getsockname())
# Running out of descriptors, as a container's low limit would have it, fails the last open without guard too.
for _ in range(min(4200, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)): threading.Thread(target=attempt, args=[lambda: socket.socket().connect(server.getsockname())], daemon=True).start()
print(open('src/a.txt').read(), end=''); os._exit(0)",
    );
    for world in crate::support::World::on_each_kernel() {
        assert_eq!(world.run(&script, &["--quiet"]).stdout, "a\n");
    }
}
