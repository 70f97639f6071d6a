//! A second thread changes the address or the descriptor after guard has looked.

use std::net::{TcpListener, UdpSocket};

use crate::support::World;

/// `arrived` says whether anything has reached `port` since it was last asked.
fn assert_never_arrives(kind: &str, port: u16, arrived: impl Fn() -> bool) {
    let native = World::new();
    let program = [
        native.compile("socket-race", include_str!("race.c")),
        kind.into(),
        port.to_string(),
    ];
    for world in super::on_every_kernel() {
        assert_eq!(world.run_program(&program, &["--quiet"]).stdout, "tried\n");
        assert!(!arrived());
    }
    native.finish(native.start(&program), "");
    assert!(arrived());
}

#[test]
fn a_connect_goes_to_the_address_that_was_judged() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    assert_never_arrives("connect", server.local_addr().unwrap().port(), || {
        server.accept().is_ok()
    });
}

fn assert_no_datagram_arrives(kind: &str) {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    assert_never_arrives(kind, server.local_addr().unwrap().port(), || {
        server.recv(&mut [0]).is_ok()
    });
}

#[test]
fn a_datagram_goes_to_the_address_that_was_judged() {
    assert_no_datagram_arrives("send");
}

#[test]
fn a_send_on_a_stream_cannot_be_turned_into_a_datagram() {
    assert_no_datagram_arrives("swap");
}
