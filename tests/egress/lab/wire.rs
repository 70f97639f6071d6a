//! Connections that were allowed by name.

use super::super::wire::{client, seen, trusting, with_site};
use super::Lab;

const SHOP: [&str; 2] = ["--allow", "egress(shop.test)"];

impl Lab {
    /// What a script prints beside `site.py`, whose servers have two names. `None` is without guard.
    fn at_shop(&self, script: &str, options: Option<&[&str]>) -> String {
        self.put("hosts", "127.0.0.1 shop.test neighbour.test\n");
        let program = self.world.program(&client(script));
        let command = options.map_or(program.clone(), |it| self.world.guarded(&program, it));
        self.finish(self.launch(with_site(&self.world, command)))
            .stdout
    }
}

fn labs() -> [Lab; 2] {
    Lab::on_each_kernel().map(|lab| Lab {
        world: trusting(lab.world),
    })
}

#[test]
fn a_neighbour_at_the_same_address_is_out_of_reach() {
    let script = r"
def slowly(*parts):
    s = link(PLAIN, 'shop.test')
    for part in parts: s.sendall(part); time.sleep(0.02)
    return attempt(lambda: s.recv(12)[9:].decode())
def nameless():
    context = ssl.create_default_context(); context.check_hostname = False; context.set_alpn_protocols(['http/1.1'])
    return status(context.wrap_socket(socket.create_connection(('shop.test', TLS))), host='neighbour.test')
for name in 'Shop.Test', 'neighbour.test':
    kept, tail = link(PLAIN, 'shop.test'), b'1.1\r\nHost: %s\r\n\r\n' % name.encode()
    print(attempt(lambda: status(link(TLS, 'shop.test', name), host=name)), status(kept, host='shop.test'), status(kept, host=name),
          status(link(PLAIN, 'shop.test'), f'GET http://{name}:{PLAIN}/', 'shop.test'), slowly(b'\r\nG', b'ET / HT', b'TP/', tail))
print(slowly(b'BREW /', b' HTTP/', tail), attempt(nameless))";
    for lab in labs() {
        let open = "200 200 200 200 200\n";
        assert_eq!(lab.at_shop(script, None), format!("{open}{open}200 200\n"));
        assert_eq!(
            lab.at_shop(script, Some(&SHOP)),
            format!("{open}EPERM 200 403 403 403\n400 EPERM\n")
        );
        assert!(!seen(&lab.world).contains("neighbour"));
    }
}

#[test]
fn other_protocols_work_as_without_guard() {
    let script = r"
s = link(RAW, 'shop.test'); print(s.recv(7), s.getpeername() == ('127.0.0.1', RAW))
for message in b'no line end', b'\n', b'GET / HTTP/1.1\r\n': s.sendall(message); print(s.recv(99))
data = b'x' * (20 << 20); threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
print(rest(s) == (data + b'bye', 'end'))
s = link(RAW, 'shop.test'); s.send(b'reset'); print(rest(s))";
    for lab in labs() {
        let expected = lab.at_shop(script, None);
        assert!(
            expected.ends_with("True\n(b'220 hi\\n', 'reset')\n"),
            "{expected}"
        );
        assert_eq!(lab.at_shop(script, Some(&SHOP)), expected);
    }
}

#[test]
fn what_a_program_sent_just_before_the_end_of_the_run_arrives() {
    let [mut lab, _] = labs();
    lab.world.env.push(("WAIT_FOR".into(), "raw".into()));
    let script = "s = link(RAW, 'shop.test'); s.recv(7); s.sendall(bytes(50 << 20)); os._exit(0)";
    lab.at_shop(script, Some(&SHOP));
    assert_eq!(seen(&lab.world), format!("raw {}\n", 50 << 20));
}

#[test]
fn a_connect_ends_as_the_servers_does() {
    let script = r"
def begin(host, port):
    s = socket.socket(); s.setblocking(False); return s, errno.errorcode[s.connect_ex((host, port))]
def end(s, patience=20):
    return errno.errorcode.get(s.getsockopt(1, socket.SO_ERROR), 'ok') if select.select([], [s], [], patience)[1] else 'waits'
for host, port in ('api.good.test', 8080), ('api.good.test', 1), ('silent.good.test', 1):
    s, begun = begin(host, port); print(begun, end(s, 0.2 if 'silent' in host else 20), port == 1 or s.getsockname()[0])
print(attempt(lambda: socket.create_connection(('api.good.test', 1))), get('api.good.test', '/slow/open'))
s, begun = begin('api.good.test', 8081); print(end(s, 0), end(s), s.getpeername(), s.setblocking(True), s.recv(4))
get('api.good.test', '/slow/close'); s, begun = begin('api.good.test', 8081); print(end(s, 0), end(s))
get('api.good.test', '/slow/close'); print(attempt(lambda: socket.socket().connect(('api.good.test', 8081))))";
    let lab = Lab::new();
    let expected = lab.native(script);
    assert!(
        expected.contains("waits ok ('192.0.2.10', 8081) None b'late'\nwaits ECONNREFUSED"),
        "{expected}"
    );
    assert_eq!(
        lab.run(script, &["--allow", "egress(*.good.test)"]),
        expected
    );
}

#[test]
fn quic_to_a_name_is_refused() {
    let script = "
for port in 9999, 443:
    s = udp(); s.connect(('api.good.test', port)); s.send(b'x'); print(attempt(lambda: s.recv(1)), end=' ')
    s = udp(); print(attempt(lambda: (s.sendto(b'y', ('api.good.test', port)), s.recv(1))[1]), end=' ')";
    let (lab, open) = (Lab::new(), "b'x' b'y' b'x' b'y'");
    assert_eq!(lab.native(script), open);
    let by_name = ["--allow", "egress(api.good.test)"];
    assert_eq!(
        lab.run(script, &by_name),
        "b'x' b'y' ECONNREFUSED ECONNREFUSED"
    );
    let by_address = [&by_name[..], &["--allow", "egress(192.0.2.10)"]].concat();
    assert_eq!(lab.run(script, &by_address), open);
}
