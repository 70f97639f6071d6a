//! A run does not open with a question about what the agent looks at by itself.

use super::{questions, run_as};
use crate::support::{SECRET, World};

const PROBE: &str = "import os
for path in '.env', os.path.expanduser('~/.npmrc'):
    try: print(open(path).read())
    except PermissionError: print('refused')";

#[test]
fn probes_are_refused_silently() {
    let world = World::new();
    // Of these, guard can make no copy with stand-ins.
    world.put(".env", format!("{SECRET}\0"));
    world.put("../.npmrc", "_authToken=abc");
    for name in ["claude", "gemini", "opencode"] {
        let outcome = run_as(&world, name, PROBE, &["--fail-on-deny"]);
        assert_eq!(
            (outcome.status, &*outcome.stdout, &*outcome.stderr),
            (0, "refused\nrefused\n", ""),
            "{name}"
        );
        assert_eq!((questions(&world), world.denied("read").len()), (0, 2));
    }
}

#[test]
fn a_rule_lets_them_through() {
    assert!(
        run_as(
            &World::new(),
            "gemini",
            "read -r line <.env; echo $line",
            &["--allow", "read(.env)"]
        )
        .stdout
        .contains(SECRET)
    );
}

#[test]
fn the_same_read_by_a_command_or_an_unknown_agent_is_a_question() {
    let world = World::new();
    world.put(".env", format!("{SECRET}\0"));
    for (name, script) in [
        ("claude", "sh -c 'cat .env'; true"),
        ("unknown", "read -r line <.env"),
    ] {
        assert!(
            run_as(&world, name, script, &[])
                .stderr
                .contains("guard: denied")
        );
        assert_eq!(questions(&world), 1);
    }
}

#[test]
fn a_package_manager_does_not_ask_to_look_for_its_next_version() {
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = registry.local_addr().unwrap().port();
    let world = World::new();
    world.put("node_modules/.bin/tsc", "");
    let connect =
        format!("import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})))");
    for (title, expected) in [
        ("npm test", 0),
        ("npm view x", 1),
        ("npm exec tsc", 0),
        ("npm exec absent", 1),
        ("python3 -m pip list --format=json", 0),
        ("python3 /v/bin/pip list --outdated", 1),
    ] {
        let script = format!("PYTHONHOME=/usr exec -a '{title}' /usr/bin/python3 <<<\"{connect}\"");
        assert_eq!(
            (&*world.run(&script, &[]).stdout, questions(&world)),
            ("13\n", expected),
            "{title}"
        );
    }
}
