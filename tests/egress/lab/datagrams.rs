//! UDP and pings.

use super::Lab;

const SENDS: &str = "
import ctypes
to = ('192.0.2.11', 9999)
def unspecified(s):
    address = struct.pack('=H', 0) + struct.pack('!H4s8x', to[1], socket.inet_aton(to[0]))
    if ctypes.CDLL(None).sendto(s.fileno(), b'x', 1, 0, address, 16) < 0: raise PermissionError(13, '')
for send in (
    lambda s: s.sendto(b'x', to),
    lambda s: s.sendmsg([b'x'], [], 0, to),
    lambda s: (s.connect(to), os.write(s.fileno(), b'x')),
    lambda s: (s.connect(('127.0.0.1', 1)), s.connect(('0.0.0.0', 2)), udp().sendto(b'x', to), s.settimeout(0.1)),
    unspecified,
):
    s = udp(); print(attempt(lambda: (send(s), s.recvfrom(9))[1]))
s = udp(10); print(attempt(lambda: (s.sendto(b'x', ('::ffff:192.0.2.11', 9999)), s.recvfrom(9))[1]))";

#[test]
fn no_datagram_reaches_an_address_that_is_not_allowed() {
    for lab in Lab::on_each_kernel() {
        let native = lab.native(SENDS);
        assert_eq!(lab.seen().matches("datagram x").count(), 6);
        assert_eq!(
            lab.run(SENDS, &["--allow", "egress(192.0.2.11:9999)"]),
            native
        );
        assert_eq!(
            lab.run(SENDS, &[]),
            "EACCES\nEACCES\nECONNREFUSED\nEACCES\nEACCES\nEACCES"
        );
        assert_eq!(
            (lab.seen().as_str(), lab.denied()),
            ("", vec!["192.0.2.11:9999".into()])
        );
    }
}

#[test]
fn a_route_probe_asks_nothing_and_finds_the_right_address() {
    let script = "
for family, peer in (2, ('192.0.2.11', 80)), (2, ('192.0.2.53', 53)), (2, ('192.0.2.54', 53)), (10, ('2001:db8::10', 0)):
    s = udp(family); s.connect(peer); print(s.getsockname()[0], attempt(s.getpeername) if peer[1] else '')";
    for lab in Lab::on_each_kernel() {
        assert_eq!(lab.run(script, &[]), lab.native(script));
        lab.world.assert_quiet();
    }
}

#[test]
fn a_datagram_sent_just_before_the_end_is_recorded() {
    let lab = Lab::new();
    lab.finish(lab.start("echo x >/dev/udp/192.0.2.11/9999", &[]));
    assert_eq!(
        (lab.seen().as_str(), lab.denied()),
        ("", vec!["192.0.2.11:9999".into()])
    );
}

#[test]
fn pings_are_judged() {
    let script = r"
for host in '192.0.2.11', '127.0.0.1':
    s = socket.socket(2, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
    print(attempt(lambda: (s.sendto(b'\x08' + bytes(7), (host, 0)), s.recvfrom(64))[1][1][0]), end=' ')";
    for lab in Lab::on_each_kernel() {
        assert_eq!(
            lab.run(script, &["--allow", "egress(192.0.2.11)"]),
            "192.0.2.11 127.0.0.1"
        );
        assert_eq!(lab.run(script, &[]), "EACCES 127.0.0.1");
    }
}
