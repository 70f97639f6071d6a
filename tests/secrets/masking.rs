//! The model gets stand-ins for the secrets that a command has printed.

use super::{Site, TOKEN, set};
use crate::support::{Outcome, World, assert_holds};

/// It has what JSON and URLs escape.
const PASSWORD: &str = r#"Pa"ss\wö/rd-93Xq"#;
const AGENT: &str = r#"#!/usr/bin/python3 -uB
import gzip, http.client, json, os, subprocess, zlib
from urllib.parse import urlsplit
url = urlsplit(os.environ['ANTHROPIC_BASE_URL'])
def connect():
    kind = http.client.HTTPSConnection if url.scheme == 'https' else http.client.HTTPConnection
    return kind(url.netloc)
def post(body, link=None, **headers):
    link = link or connect()
    link.request('POST', '/', body, {name.replace('_', '-'): value for name, value in headers.items()})
    reply = link.getresponse()
    print(reply.status, reply.read().decode())
def printed():
    return json.dumps({'result': subprocess.check_output(['sh', '-c', 'suite'], text=True)}).encode()
print(os.environ['DB_PASSWORD'])
"#;

fn with_model(scheme: &str) -> (World, Site) {
    let mut world = World::new();
    let site = Site::start(&mut world, scheme);
    set(&mut world, "ANTHROPIC_BASE_URL", &site.url);
    set(&mut world, "DB_PASSWORD", PASSWORD);
    world.install("suite", "#!/bin/sh\nprintf %s \"$DB_PASSWORD\"\n");
    (world, site)
}

fn run_agent(world: &World, script: &str) -> Outcome {
    world.install("claude", &format!("{AGENT}{script}"));
    let rule = ["--allow", "secret(DB_PASSWORD) by suite"];
    world.run_program(&["claude"], &rule).succeeded()
}

#[test]
fn a_request_is_masked_whole_in_pieces_or_compressed() {
    let script = "body = printed()\nassert b'93Xq' in body\npost(body)\n\
        post(body[at:at + 3] for at in range(0, len(body), 3))\n\
        post(gzip.compress(body), Content_Encoding='gzip')\n\
        post(zlib.compress(body), Content_Encoding='deflate')\n\
        post(gzip.compress(b'harmless'), Content_Encoding='gzip')\n";
    for scheme in ["http", "https"] {
        let (world, site) = with_model(scheme);
        let outcome = run_agent(&world, script);
        let (seen, stand_in) = (site.seen(), outcome.stdout.lines().next().unwrap());
        assert_eq!(
            seen.matches(&format!(r#"{{"result": "{stand_in}"}}"#))
                .count(),
            4,
            "{seen}"
        );
        assert_holds(&seen, &["Content-Encoding: gzip", "harmless"]);
    }
}

#[test]
fn a_request_that_cannot_be_changed_is_refused() {
    let (world, site) = with_model("https");
    let script = "body = printed()\npost(body, Content_Encoding='lzma')\n\
        post(body, Content_Encoding='gzip')\npost(body, Authorization='AWS4-HMAC-SHA256 x')\n";
    let outcome = run_agent(&world, script);
    assert_eq!(
        outcome.stdout.matches("400 guard: denied").count(),
        3,
        "{outcome:?}"
    );
    assert_holds(
        &outcome.stderr,
        &["could not be cleared of secrets", "[tls]"],
    );
    assert_eq!(site.seen(), "");
}

#[test]
fn a_connection_from_before_the_secret_does_not_carry_it() {
    let (world, site) = with_model("https");
    let script = "link = connect()\npost(b'before', link)\nbody = printed()\n\
        try: post(body, link)\nexcept (OSError, http.client.HTTPException): post(body)\n";
    run_agent(&world, script);
    let seen = site.seen();
    assert!(
        seen.contains("before") && seen.contains("result") && !seen.contains("93Xq"),
        "{seen}"
    );
}

#[test]
fn websocket_messages_are_masked_across_frames() {
    let (mut world, site) = with_model("https");
    set(&mut world, "ANTHROPIC_API_KEY", TOKEN);
    let script = r#"link = connect()
link.connect()
link.sock.sendall(f"GET / HTTP/1.1\r\nHost: {url.netloc}\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Extensions: permessage-deflate\r\nAuthorization: {os.environ['ANTHROPIC_API_KEY']}\r\n\r\n".encode())
replies = link.sock.makefile('rb')
while replies.readline().strip(): pass
body = printed()
for flags, part in (0x01, body[:20]), (0x80, body[20:]):
    link.sock.sendall(bytes([flags, 0x80 | len(part), 1, 1, 1, 1, *(byte ^ 1 for byte in part)]))
assert replies.read(replies.read(2)[1]).decode() == os.environ['ANTHROPIC_API_KEY']
"#;
    let outcome = run_agent(&world, script);
    let (seen, stand_in) = (site.seen(), outcome.stdout.trim());
    assert_holds(
        &seen,
        &[TOKEN, &format!(r#"frame {{"result": "{stand_in}"}}"#)],
    );
    assert!(!seen.contains("permessage-deflate"));
}
