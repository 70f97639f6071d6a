//! What passes through the relay, and what does not.

use std::net::TcpListener;

use super::stand_in::{self, headless, unattended};

#[test]
fn a_malformed_or_oversized_request_gets_an_error_and_ends_nothing_else() {
    let (world, daemon) = stand_in::world();
    let script = r#"
kept = http.client.HTTPConnection("docker"); kept.sock = connect()
def raw(data):
    link = connect(); link.sendall(data); return link.recv(12).decode()[9:]
print(*[call("POST", "/containers/create", body) for body in ["{", "{} {}", "[" * 9999, b'{"Image": "\xff"}', " " * (9 << 20)]],
      create(Binds=["a:/%d" % n for n in range(9)] + ["/tmp/%d:/m" % n for n in range(3000)]),
      call("GET", "/containers/../info"), call("GET", "//info"), call("GET", "/%ff"), raw(b"\0\1\2\r\n\r\n"),
      raw(b"POST /containers/create HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"))
kept.request("GET", "/info"); print(kept.getresponse().status)
"#;
    let statuses = "400 400 400 400 413 400 400 400 400 400 400\n200\n";
    assert_eq!(headless(&world, script).stdout, statuses);
    assert!(daemon.changes().is_empty());
}

#[test]
fn parameters_in_a_body_are_judged_or_made_inert() {
    let (world, daemon) = stand_in::world();
    let script = r#"form = "application/x-www-form-urlencoded"
create()
print(call("POST", "/commit?container=own", "container=theirs", form), call("POST", "/commit?container=own&Container=theirs;a=b"),
      call("POST", "/build", "networkmode=host", form), call("POST", "/containers/own/stop", "--a\r\n", "multipart/form-data; boundary=a"))"#;
    let outcome = unattended(&world, script, &["--allow", "container(build)"]);
    assert_eq!(outcome.stdout, "403 200 200 200\n");
    let changes = daemon.changes();
    assert_eq!(changes[1].line, "POST /commit?container=aaaa0001");
    assert_eq!(changes[2].kind, "application/x-tar");
    assert!(changes[3].body.is_empty());
}

#[test]
fn what_is_forwarded_has_each_field_once_and_keeps_its_data() {
    let (world, daemon) = stand_in::world();
    let script = r#"call("POST", "/containers/create", '{"Labels": {"a": "1", "A": "é"}, "HostConfig": {"Privileged": true, '
    '"Memory": 9007199254740993}, "hostconfig": {"privileged": false, "NetworkMode": "none"}}')"#;
    unattended(&world, script, &[]).succeeded();
    let forwarded = r#"{"Labels":{"a":"1","A":"é"},"HostConfig":{"Privileged":false,"Memory":9007199254740993,"NetworkMode":"none"}}"#;
    assert_eq!(
        String::from_utf8_lossy(&daemon.changes()[0].body),
        forwarded
    );
}

#[test]
fn attach_and_archives_stream_with_or_without_an_upgrade() {
    let (world, daemon) = stand_in::world();
    let script = r#"
create()
for upgrade in [b"Connection: Upgrade\r\nUpgrade: tcp\r\n", b""]:
    link = connect(); link.sendall(b"POST /containers/own/attach?stdin=1 HTTP/1.1\r\nHost: d\r\n" + upgrade + b"\r\n")
    reply = link.makefile("rb"); status = reply.readline().split()[1]
    while reply.readline().strip(): pass
    link.sendall(b"hello"); link.shutdown(socket.SHUT_WR); print(status.decode(), reply.read().decode())
print(call("PUT", "/containers/theirs/archive?path=/", bytes(20 << 20)), call("PUT", "/containers/own/archive?path=/", bytes(20 << 20)))
"#;
    assert_eq!(
        unattended(&world, script, &[]).stdout,
        "101 HELLO\n200 HELLO\n403 200\n"
    );
    assert_eq!(daemon.changes().pop().unwrap().body.len(), 20 << 20);
}

#[test]
fn a_daemon_on_a_local_port_is_relayed_too() {
    let (mut world, daemon) = stand_in::world();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(|it| daemon.serve(it.unwrap())));
    world
        .env
        .push(("DOCKER_HOST".into(), format!("tcp://localhost:{port}")));
    let script = "print(create(), create(Privileged=True))";
    assert_eq!(headless(&world, script).stdout, "201 403\n");
    let rule = format!("egress(localhost:{port})");
    assert_eq!(
        unattended(&world, script, &["--allow", &rule]).stdout,
        "201 201\n"
    );
}

#[test]
fn the_relay_works_without_pidfd_getfd_and_landlock() {
    let (mut world, _daemon) = stand_in::world();
    world.refuse_syscalls(&[
        (libc::SYS_pidfd_getfd, libc::EPERM),
        (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
    ]);
    let script = "print(create(), create(Privileged=True))";
    assert_eq!(headless(&world, script).stdout, "201 403\n");
}
