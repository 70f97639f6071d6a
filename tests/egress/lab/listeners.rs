//! Who can reach a port that the run listens on.

use super::{GOOD, Lab, python};

const LISTEN: &str = "
for family, address, port in (2, '', 7001), (10, '::', 7002), (2, '198.51.100.2', 7003):
    server = socket.create_server((address, port), family=family, dualstack_ipv6=family == 10)
    attempt(lambda: server.setsockopt(socket.SOL_SOCKET, 27, 0))
    attempt(lambda: server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b''))
    own = ['198.51.100.2'] + ['127.0.0.1'] * (port < 7003) + ['::1', '2001:db8:1::2'] * (family == 10)
    own = own if family == 2 or HAS_ROOM_FOR_KEYS else ['127.0.0.1', '::1']
    print(get('api.good.test', f'/knock/tcp/{port}'), all(socket.create_connection((host, port)) for host in own))
server = udp(); server.bind(('', 7004)); server.settimeout(0.5)
attempt(lambda: server.setsockopt(socket.SOL_SOCKET, 27, 0))
get('api.good.test', '/knock/udp/7004'); udp().sendto(b'own', ('198.51.100.2', 7004))
print(server.recv(9).decode())";

#[test]
fn only_this_machine_gets_through_unless_a_rule_opens_the_port() {
    // With less, the docs promise only loopback addresses for an IPv6 listener.
    let option_memory = std::fs::read_to_string("/proc/sys/net/core/optmem_max").unwrap();
    let listen = &format!(
        "HAS_ROOM_FOR_KEYS = {} >= 65536{LISTEN}",
        option_memory.trim()
    );
    for lab in Lab::on_each_kernel() {
        let native = lab.native(listen);
        assert_eq!(native, "sent True\nsent True\nsent True\nknock");
        assert_eq!(
            lab.run(
                listen,
                &[&GOOD[..], &["--allow", "egress(listen:7001-7004)"]].concat()
            ),
            native
        );
        let outcome = lab.finish(lab.start(&python(listen), &["--allow", "egress"]));
        assert_eq!(
            outcome.stdout,
            "closed True\nclosed True\nclosed True\nown\n"
        );
        assert!(
            outcome.stderr.contains("7001, 7002, 7003, 7004"),
            "{outcome:?}"
        );
        lab.world.assert_quiet();
    }
}

#[test]
fn a_listener_without_a_bind_is_closed_too() {
    let (lab, script) = (
        Lab::new(),
        "s = socket.socket(); s.listen(); print(get('api.good.test', f'/knock/tcp/{s.getsockname()[1]}'))",
    );
    assert_eq!(
        [lab.native(script), lab.run(script, &GOOD)],
        ["sent", "closed"]
    );
}

#[test]
fn a_port_number_does_not_make_a_stranger_the_runs_own() {
    let script = "
mine = socket.create_server(('127.0.0.2', 8080))
print(get('127.0.0.1'), get('0.0.0.0'), get('192.0.2.11'), bool(socket.create_connection(('127.0.0.2', 8080))))";
    for lab in Lab::on_each_kernel() {
        assert_eq!(
            [lab.native(script), lab.run(script, &[])],
            ["hello hello hello True", "EACCES EACCES EACCES True"]
        );
    }
}
