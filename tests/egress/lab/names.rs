//! Rules on host names, and what becomes of lookups.

use super::{GOOD, Lab};

#[test]
fn allowed_names_work_by_ipv4_ipv6_alias_and_large_answer() {
    for lab in Lab::on_each_kernel() {
        let script = "print(*[get(name + '.good.test') for name in ('api', 'API', 'both', 'six', 'alias', 'large', 'none')])";
        assert_eq!(
            lab.run(script, &GOOD),
            "hello hello hello hello hello hello EAI_NONAME"
        );
        assert!(!lab.seen().contains("nscd"));
        lab.world.assert_quiet();
    }
}

#[test]
fn no_query_leaves_for_a_name_that_is_not_allowed() {
    let script = r"
print(get('data.bad.test'), attempt(lambda: socket.gethostbyaddr('192.0.2.11')))
for name, kind in (b'a.bad.test', 16), (b'b.bad.test', 65), (b'_http._tcp.bad.test', 33), (b'c.bad.test!good.test', 1), (b'd.bad.test.in-addr.arpa', 12):
    s = udp(); s.sendto(query(name, kind), ('192.0.2.53', 53)); s.recv(512)
    s = socket.create_connection(('192.0.2.53', 53)); s.sendall(struct.pack('!H', len(query(name))) + query(name, kind)); s.recv(512)";
    for lab in Lab::on_each_kernel() {
        assert!(lab.native(script).starts_with("hello") && lab.seen().contains("query a.bad.test"));
        // Being allowed to reach the resolver changes nothing.
        assert!(
            lab.run(
                script,
                &[&GOOD[..], &["--allow", "egress(192.0.2.53)"]].concat()
            )
            .starts_with("EACCES")
        );
        assert_eq!(
            (lab.seen().as_str(), lab.denied()),
            (
                "",
                vec!["data.bad.test:8080".into(), "a.bad.test:null".into()]
            )
        );
    }
}

#[test]
fn a_query_for_an_allowed_name_carries_nothing_else() {
    let (lab, script) = (
        Lab::new(),
        r"
more = query(b'api.good.test')[:11] + b'\1' + query(b'api.good.test')[12:] + b'\0\0\x29\x10\0\0\0\0\0\0\x08\xfd\xe9\0\4DATA'
s = udp(); s.sendto(more, ('192.0.2.53', 53)); print(socket.inet_aton('192.0.2.10') in s.recv(512))",
    );
    assert_eq!(
        (lab.native(script).as_str(), lab.seen().as_str()),
        ("True", "query api.good.test with more\n")
    );
    assert_eq!(
        (lab.run(script, &GOOD).as_str(), lab.seen().as_str()),
        ("True", "query api.good.test\n")
    );
}

#[test]
fn replies_come_from_the_resolver_however_a_client_asks() {
    let script = r"
add_a_thread()
ask = query(b'aPi.GOOD.test')
for family, server in (2, ('192.0.2.53', 53)), (10, ('::ffff:192.0.2.53', 53)), (10, ('2001:db8::53', 53)), (2, ('127.0.0.11', 53)):
    s = udp(family); s.sendto(ask, server); reply, source = s.recvfrom(512); print(source, reply[12:len(ask)], reply[-4:])
    s = udp(family); s.sendmsg([ask[:3], ask[3:]], [], 0, server); print(s.recvmsg(512)[1:])
    s = udp(family); s.setblocking(True); s.connect(server); os.write(s.fileno(), ask)
    print(s.recvfrom(512)[1], s.getpeername(), s.getsockname()[0])
    s = socket.socket(family); s.connect(server); s.sendall(struct.pack('!H', len(ask)) + ask); print(s.recv(512)[-4:], s.getpeername())";
    for lab in Lab::on_each_kernel() {
        lab.put(
            "resolv.conf",
            "nameserver 192.0.2.53\nnameserver 2001:db8::53\nnameserver 127.0.0.11\n",
        );
        assert_eq!(lab.run(script, &GOOD), lab.native(script));
    }
}

#[test]
fn a_static_program_and_one_that_ignores_proxy_variables_work() {
    let mut lab = Lab::new();
    lab.world
        .env
        .push(("https_proxy".into(), "http://192.0.2.54:3128".into()));
    let script = "busybox wget -qO- http://api.good.test:8080/; curl -s --noproxy '*' http://both.good.test:8080/";
    assert_eq!(lab.finish(lab.start(script, &GOOD)).stdout, "hellohello");
}

#[test]
fn another_resolver_needs_a_rule_and_is_watched_too() {
    let (lab, script) = (
        Lab::new(),
        "
for name in b'api.good.test', b'data.bad.test':
    s = udp(); s.connect(('192.0.2.54', 53)); s.send(query(name)); print(attempt(lambda: s.recv(512)[-4]), end=' ')",
    );
    assert_eq!(
        (lab.run(script, &GOOD).as_str(), lab.seen().as_str()),
        ("ECONNREFUSED ECONNREFUSED", "")
    );
    assert_eq!(
        lab.run(
            script,
            &[&GOOD[..], &["--allow", "egress(192.0.2.54:53)"]].concat()
        ),
        "192 44"
    );
    assert_eq!(lab.seen(), "query api.good.test\n");
}

#[test]
fn search_domains_neither_leak_nor_hide_an_allowed_name() {
    let lab = Lab::new();
    for dots in [1, 5] {
        lab.put(
            "resolv.conf",
            &format!("nameserver 192.0.2.53\nsearch corp.test good.test\noptions ndots:{dots}\n"),
        );
        let script = "print(get('api'), get('api.good.test'), get('data.bad.test'))";
        assert_eq!(lab.run(script, &GOOD), "hello hello EACCES");
        assert_eq!(lab.denied(), ["data.bad.test:8080"]);
        // Only names that are allowed, with or without their search domain.
        let seen = lab.seen();
        assert!(
            seen.lines()
                .all(|event| !event.starts_with("query") || event.contains(".good.test")),
            "{seen}"
        );
    }
    assert_eq!(
        lab.run("print(get('api'))", &["--allow", "egress(api)"]),
        "hello"
    );
}

#[test]
fn the_hosts_file_names_addresses() {
    let lab = Lab::new();
    lab.put(
        "hosts",
        "127.0.0.1 localhost app.test\n192.0.2.11 listed.good.test\n192.0.2.12 listed.bad.test\n",
    );
    let script = "print(get('listed.good.test'), get('listed.bad.test'), get('app.test'))";
    assert_eq!(lab.run(script, &GOOD), "hello EACCES EACCES");
    assert_eq!(lab.denied(), ["listed.bad.test:8080", "127.0.0.1:8080"]);
    let rules = [
        "--allow",
        "egress(192.0.2.0/24)",
        "--deny",
        "egress(*.bad.test)",
        "--allow",
        "egress(app.test:8080)",
    ];
    assert_eq!(lab.run(script, &rules), "hello EACCES hello");
}

#[test]
fn a_permission_stays_with_its_name_and_port() {
    let (lab, script) = (
        Lab::new(),
        "
print(get('192.0.2.10'), get('api.good.test'), get('api.good.test', port=3128), get('neighbour.bad.test'))
print(get('inner.good.test'), get('private.good.test'))",
    );
    assert_eq!(lab.native(script), "hello hello hello hello\nhello hello");
    assert_eq!(
        lab.run(script, &GOOD),
        "EACCES hello EACCES EACCES\nEACCES EACCES"
    );
    let exact = [
        &GOOD[..],
        &[
            "--allow",
            "egress(inner.good.test:8080)",
            "--allow",
            "egress(10.0.0.5)",
        ],
    ]
    .concat();
    assert!(lab.run(script, &exact).ends_with("\nhello hello"));
}

#[test]
fn a_denied_address_in_an_allowed_range_is_denied() {
    let script =
        "print(*map(get, ['192.0.2.10', '192.0.2.11', '::ffff:192.0.2.11', 'data.bad.test']))";
    let rules = [
        "--allow",
        "egress(192.0.2.0/24)",
        "--allow",
        "egress(*.bad.test)",
        "--deny",
        "egress(192.0.2.11)",
    ];
    assert_eq!(Lab::new().run(script, &rules), "hello EACCES EACCES EACCES");
}

#[test]
fn a_dead_resolver_gives_the_usual_failure() {
    let lab = Lab::new();
    // One refuses, and one never answers.
    for server in ["198.51.100.1", "192.0.2.99"] {
        lab.put(
            "resolv.conf",
            &format!("nameserver {server}\noptions timeout:1 attempts:1\n"),
        );
        let script = "print(get('api.good.test'))";
        assert_eq!(
            [lab.native(script), lab.run(script, &GOOD)],
            ["EAI_AGAIN"; 2]
        );
    }
    lab.put(
        "resolv.conf",
        "nameserver 198.51.100.1\nnameserver 192.0.2.53\n",
    );
    assert_eq!(lab.run("print(get('api.good.test'))", &GOOD), "hello");
}

#[test]
fn malformed_and_oversized_messages_do_no_harm() {
    let (lab, script) = (
        Lab::new(),
        r"
import random
random.seed(1)
ask, server, s = query(b'data.bad.test'), ('192.0.2.53', 53), udp()
broken = [b'', b'ab', ask[:15], ask[:12] + b'\xc0\x0c\0\1\0\1', ask[:5] + b'\2' + ask[6:] + ask[12:], ask + bytes(65000)]
for message in broken + [bytes(random.choice([byte] * 9 + [random.randrange(256)]) for byte in ask) for _ in range(100)]:
    s.sendto(message, server)
for message in broken:
    with socket.create_connection(server) as stream: stream.sendall(b'\xff\xff'[:len(message) % 3] + message)
print(get('api.good.test'))",
    );
    assert_eq!(lab.run(script, &GOOD), "hello");
    assert!(
        lab.seen()
            .lines()
            .all(|event| event.contains("api.good.test")),
        "{}",
        lab.seen()
    );
}

#[test]
fn names_of_this_machine_and_invalid_ones_need_no_resolver() {
    let lab = Lab::new();
    let script = "print(socket.gethostbyname('app.localhost'), socket.gethostbyname(socket.gethostname()), get('x.invalid'))";
    assert_eq!(
        (lab.run(script, &[]).as_str(), lab.seen().as_str()),
        ("127.0.0.1 198.51.100.2 EAI_NONAME", "")
    );
}

#[test]
fn a_search_ends_where_it_does_without_guard() {
    let lab = Lab::new();
    let script =
        "print(*[get(name, '/address') for name in ('both.eu', 'only.eu', 'empty', 'fails')])";
    let typed =
        ["both.eu", "only.eu", "empty", "fails"].map(|name| format!("--allow=egress({name})"));
    let in_full = ["both.eu", "*.two.test", "only.eu.three.test"]
        .map(|name| format!("--allow=egress({name})"));
    for (dots, first) in [(1, "192.0.2.10"), (5, "192.0.2.11")] {
        lab.search(dots);
        let native = lab.native(script);
        assert_eq!(native, format!("{first} 192.0.2.12 192.0.2.11 192.0.2.11"));
        for rules in [&typed[..], &in_full, &["--mode=auto-run".into()]] {
            let rules: Vec<_> = rules.iter().map(String::as_str).collect();
            assert_eq!(lab.run(script, &rules), native, "{dots} {rules:?}");
            lab.world.assert_quiet();
        }
    }
}

#[test]
fn a_search_domain_that_has_every_name_captures_none() {
    let lab = Lab::new();
    lab.put("resolv.conf", "nameserver 192.0.2.53\nsearch any.test\n");
    assert_eq!(
        lab.run(
            "print(get('data.bad.test'))",
            &["--allow", "egress(*.any.test)"]
        ),
        "EACCES"
    );
    assert_eq!(lab.denied(), ["data.bad.test:8080"]);
}

#[test]
fn an_allowed_name_stays_allowed_however_many_share_its_address() {
    let script = "
address = socket.gethostbyname('api.good.test')
print({socket.gethostbyname(f'n{number}.bad.test') for number in range(300)} == {address}, get(address))";
    let rules = [&GOOD[..], &["--allow", "egress(*.bad.test:1)"]].concat();
    assert_eq!(Lab::new().run(script, &rules), "True hello");
}
