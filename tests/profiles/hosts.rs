//! A profile allows the base URL that the environment gives its agent.

use std::net::TcpListener;

use super::run_as;
use crate::support::World;

#[test]
fn and_no_other_port_or_agent() {
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [model, other] = servers
        .each_ref()
        .map(|server| server.local_addr().unwrap().port());
    let script = format!(
        "import socket\nprint(*[socket.socket().connect_ex(('127.0.0.1', p)) for p in ({model}, {other})])"
    );
    let mut world = World::new();
    world.env.push((
        "ANTHROPIC_BASE_URL".into(),
        format!("http://127.0.0.1:{model}/v1"),
    ));
    world
        .env
        .push(("OPENAI_BASE_URL".into(), "http://*".into()));
    for (name, expected) in [
        ("claude", "0 13\n"),
        ("mini", "0 13\n"),
        ("codex", "13 13\n"),
        ("unknown", "13 13\n"),
    ] {
        assert_eq!(
            run_as(&world, name, &script, &["--mode", "plan"]).stdout,
            expected,
            "{name}"
        );
    }
    assert_eq!(
        run_as(&world, "claude", &script, &["--deny", "egress(127.0.0.1)"]).stdout,
        "13 13\n"
    );
}
