//! Sockets and options whose destination guard could not judge.

use super::python;
use crate::support::World;

#[test]
fn other_families_and_protocols_look_absent() {
    let script = python("
for kind in (17, 3, 0), (2, 3, 1), (2, 10, 0), (40, 1, 0), (2, 1, 262), (10, 1, 132), (2, 2, 136), (2, 1, 99),  (16, 3, 2):
    print(attempt(lambda: socket.socket(*kind)), end=' ')");
    for world in World::on_each_kernel() {
        assert_eq!(
            world.run(&script, &["--mode", "auto-run"]).stdout,
            format!(
                "EPERM EPERM EPERM EAFNOSUPPORT {}",
                "EPROTONOSUPPORT ".repeat(5)
            )
        );
    }
}

#[test]
fn source_routes_are_refused() {
    let script = python(
        r"
s, route = udp(), b'\x83\7\4\x7f\0\0\1\0'; s.bind(('127.0.0.1', 0))
print(attempt(lambda: s.setsockopt(0, socket.IP_OPTIONS, route)), attempt(lambda: s.setsockopt(0, socket.IP_OPTIONS, b'')))
print(attempt(lambda: s.sendmsg([b'x'], [(0, socket.IP_RETOPTS, route)], 0, s.getsockname())))",
    );
    for world in World::on_each_kernel() {
        assert_eq!(world.run(&script, &[]).stdout, "EPERM None\nEINVAL\n");
    }
}

#[test]
fn a_fast_open_is_a_connect() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = python(&format!("to = ('127.0.0.1', {})
print(attempt(lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, to)), attempt(lambda: socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, to)))",
        server.local_addr().unwrap().port()));
    for world in World::on_each_kernel() {
        assert_eq!(
            [world.native(&script).stdout, world.run(&script, &[]).stdout],
            ["1 1\n", "EACCES EACCES\n"]
        );
    }
}
