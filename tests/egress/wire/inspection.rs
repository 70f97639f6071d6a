//! What guard inspects works as without it, and only verified servers get anything.

use super::{INSPECT, client, native, run, seen, trusting};
use crate::support::{World, assert_holds};

const CURL: &str = "curl -sS https://localhost:$TLS/";

#[test]
fn streams_upgrades_and_ends_are_as_without_guard() {
    let script = client(
        r"
fifo = 'next'
os.path.exists(fifo) or os.mkfifo(fifo)
for port in TLS, PLAIN:
    web, data = http.client.HTTPConnection('localhost'), os.urandom(3 << 20)
    web.sock = link(port)
    web.request('POST', '/', data); reply = web.getresponse(); print(reply.read() == data, reply.getheaders())
    time.sleep(0.5)  # Guard frees the buffers of an idle connection.
    web.request('GET', '/stream'); reply = web.getresponse(); print(reply.readline())
    open(fifo, 'w').close(); print(reply.read())
    s = web.sock; print(status(s, more='Connection: upgrade\r\nUpgrade: websocket\r\n')); s.send(b'frame'); print(s.recv(9))
for path in 'last', 'cut', 'reset':
    s = link(PLAIN); s.sendall(b'GET /%s HTTP/1.1\r\nHost: localhost\r\n\r\n' % path.encode()); print(rest(s))
s = link(PLAIN); status(s); s.send(b'GET / HT'); time.sleep(0.5); s.send(b'TP/1.1\r\nHost: localhost\r\n\r\n'); s.shutdown(socket.SHUT_WR); print(rest(s))
print(s.getsockname()[0], link(PLAIN).getpeername() == ('127.0.0.1', PLAIN))",
    );
    for world in World::on_each_kernel().map(trusting) {
        let expected = native(&world, &script).succeeded().stdout;
        assert_holds(
            &expected,
            &["b'FRAME'", "(b'part', 'end')\n(b'part', 'reset')"],
        );
        assert_eq!(run(&world, &script, &INSPECT).succeeded().stdout, expected);
        world.assert_quiet();
    }
}

#[test]
fn only_hosts_that_need_it_are_inspected() {
    let script = client("print(link(TLS).getpeercert()['issuer'][0][0][1])");
    let world = trusting(World::new());
    assert_eq!(
        run(&world, &script, &INSPECT).stdout,
        "guard, for one run\n"
    );
    let whole = [&INSPECT[..], &["--allow", "egress(localhost)"]].concat();
    assert_eq!(run(&world, &script, &whole).stdout, "site\n");
}

#[test]
fn a_server_that_the_user_does_not_trust_gets_nothing() {
    let (world, script) = (World::new(), CURL.replace("-sS", "-sk"));
    assert_eq!(native(&world, &script).stdout, "hello");
    let outcome = run(&world, &script, &INSPECT);
    assert_holds(
        &outcome.stderr,
        &["cannot verify localhost", "SSL_CERT_FILE"],
    );
    assert_eq!((&*outcome.stdout, &*seen(&world)), ("", ""));
}

#[test]
fn a_client_that_rejects_the_certificate_is_told_the_way_out() {
    let world = trusting(World::new());
    let script = format!("{CURL} --cacert ~/../site/site.pem");
    let outcome = run(&world, &script, &[&INSPECT[..], &["--quiet"]].concat());
    assert_holds(&outcome.stderr, &["`[tls] pass = [\"localhost\"]`"]);

    let pass = "[tls]\r\npass = [\"LocalHost\"]\r\n";
    world.put(".guard/policy.toml", pass);
    assert_holds(&run(&world, &script, &INSPECT).stderr, &["[tls] pass"]);

    world.put(world.config.join("policy.toml"), pass);
    assert_holds(
        &run(&world, &script, &INSPECT).stderr,
        &["without inspection"],
    );
    let whole = ["--allow", "egress(localhost)"];
    assert_eq!(run(&world, &script, &whole).stdout, "hello");
    let denying = [&whole[..], &["--deny", "egress(DELETE localhost)"]].concat();
    assert_eq!(run(&world, &script, &denying).stdout, "");
}

#[test]
fn the_bundle_holds_the_users_roots_and_no_key_and_is_guards_own() {
    let script = "stat -c %s $SSL_CERT_FILE; echo >>$SSL_CERT_FILE; rm -f $NODE_EXTRA_CA_CERTS
        grep -c BEGIN $NODE_EXTRA_CA_CERTS; grep -c PRIVATE $GIT_SSL_CAINFO
        grep -cxF $(sed -n 2p ~/../site/site.pem) $REQUESTS_CA_BUNDLE; echo $SSL_CERT_FILE";
    let world = trusting(World::new());
    let shown = run(&world, script, &[]).stdout;
    let (counts, path) = shown.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(counts, "0\n1\n0\n1");
    assert!(!std::path::Path::new(path).exists());

    world.put(world.config.join("policy.toml"), "[reads]\nwatch = false");
    assert_eq!(run(&world, CURL, &INSPECT).stdout, "hello");
}

#[test]
fn roots_in_npms_settings_join_the_bundle_and_only_the_users_count_for_guard() {
    let script = "curl -s --cacert $npm_config_cafile https://localhost:$TLS/";
    for (settings, answer) in [("../.npmrc", "hello"), (".npmrc", "")] {
        let mut world = trusting(World::new());
        let is_roots = |(name, _): &mut (String, String)| name == "SSL_CERT_FILE";
        let (_, roots) = world.env.extract_if(.., is_roots).next().unwrap();
        world.put(settings, format!("\u{feff}cafile = \"{roots}\"\r\n"));
        let count = format!("grep -cxF $(sed -n 2p {roots}) $npm_config_cafile");
        assert_eq!(run(&world, &count, &[]).stdout, "1\n");
        assert_eq!(run(&world, script, &INSPECT).stdout, answer);
    }
}

#[test]
fn a_tunnel_through_the_proxy_is_inspected_and_gets_the_real_login() {
    let mut world = trusting(World::new());
    world
        .env
        .push(("PROXY_LOGIN".into(), "ann:Zq7xKp2mVw9sLr4t".into()));
    let script = "curl -s https://shop.test:$TLS/a https://shop.test:$TLS/b
        curl -s --connect-to ::shop.test: -K <(echo url=https://neighbour.test:$TLS/a)";
    native(&world, script);
    assert_holds(&seen(&world), &["GET shop.test/b", "GET neighbour.test/a"]);
    run(&world, script, &["--allow", "egress(GET shop.test/a)"]);
    let connect = "CONNECT shop.test Basic YW5uOlpxN3hLcDJtVnc5c0xyNHQ=\n";
    assert_eq!(seen(&world), format!("{connect}GET shop.test/a\n{connect}"));
}

#[test]
fn what_could_be_read_in_two_ways_is_refused() {
    let script = client(
        r"
for port in TLS, PLAIN:
    for more in ['Host: other.test', 'Content-Length: 1\r\nTransfer-Encoding: chunked', 'Transfer-Encoding: gzip, chunked',
                 'Content-Length: 1\r\nContent-Length: 2', 'A: b\r\n Host: c', 'A : b', 'A: b\r\n' * 300, 'A: ' + 'b' * 2**18]:
        print(status(link(port), more=more + '\r\n'), end=' ')
for hello in b'\x16\3\1\0\4\1\0\0\0', b'\x16\3\1\xff\xff' + bytes(9), b'\x80\x2e\1\3\1':
    s = link(PLAIN); s.sendall(hello); print(s.recv(9)[-1], end=' ')",
    );
    let world = trusting(World::new());
    let outcome = run(&world, &script, &INSPECT);
    assert_eq!(
        outcome.stdout,
        "400 ".repeat(16) + "50 50 50 ",
        "{outcome:?}"
    );
    assert_eq!(seen(&world), "");
}
