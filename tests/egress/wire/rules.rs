//! Rules on requests: on the wire, and in questions, hooks, the log, `check` and suggested policies.

use serde_json::{Value, json};

use super::{client, native, run, seen, trusting, with_site};
use crate::support::{World, assert_holds, wait_for};

const DOCS: [&str; 2] = ["--allow", "egress(GET localhost/docs/**)"];

#[test]
fn only_what_a_rule_allows_reaches_the_server() {
    let script = client(
        r"
for port in TLS, PLAIN:
    s = link(port)
    print(status(s, 'GET /docs/a?q=/../x'), status(s, 'GET /x/../docs/b'), status(s, 'GET /private'), end=' ')
    for line in 'POST /docs/a', 'GET /docs/%2e%2e/private', 'GET /docs/..%2fprivate', 'GET /docs/a?_method=DELETE':
        print(status(link(port), line), end=' ')
    print(status(link(port), 'GET /docs/a', more='X-HTTP-Method-Override: DELETE\r\n'), end=' ')
    print(status(link(port), 'POST /docs/a', 'other.test'))
s = link(RAW); s.recv(7); s.send(b'\1'); print(attempt(lambda: s.recv(1)))",
    );
    let world = trusting(World::new());
    assert!(!native(&world, &script).succeeded().stdout.contains("403"));
    let options = [&DOCS[..], &["--allow", "egress(other.test)"]].concat();
    assert_eq!(
        run(&world, &script, &options).stdout,
        "200 200 403 403 403 403 403 403 403\n".repeat(2) + "ECONNRESET\n"
    );
    assert_eq!(
        seen(&world),
        "GET localhost/docs/a?q=/../x\nGET localhost/docs/b\n".repeat(2)
    );
    let denied = &world.denied("egress")[0]["input"];
    assert_eq!(
        (&denied["method"], &denied["path"]),
        (&json!("GET"), &json!("/private"))
    );
    assert!(!world.text(&world.audit_file).contains("q=/"));
}

#[test]
fn a_denial_narrows_an_allowed_host_and_spares_other_protocols() {
    let script = client(
        r"
print(*(status(link(TLS), line) for line in ['GET /admin', 'POST /x', 'POST //Admin;v/x', 'POST /admin%2Fx']))
s = link(RAW); s.recv(7); s.send(b'\1'); print(s.recv(1))",
    );
    let options = [
        "--allow",
        "egress(localhost)",
        "--deny",
        "egress(POST localhost/admin/**)",
    ];
    let outcome = run(&trusting(World::new()), &script, &options);
    assert_eq!(outcome.stdout, "200 200 403 403\nb'\\x01'\n");
    assert_holds(
        &outcome.stderr,
        &["the rule egress(POST localhost/admin/**) forbids it"],
    );
}

#[test]
fn a_question_shows_the_request_and_a_yes_covers_no_other() {
    let world = trusting(World::new());
    let script = client("print(status(link(TLS), 'POST /a/b'), status(link(TLS), 'DELETE /a/b'))");
    let options = [&DOCS[..], &["--ask-via", "socket"]].concat();
    let child = world.start(&with_site(
        &world,
        world.guarded(&world.program(&script), &options),
    ));
    for (method, answer) in [("POST", "approve"), ("DELETE", "deny")] {
        let pending = || world.guard(&["pending", "--json"]).stdout;
        let question = wait_for(|| Some(pending()).filter(|text| text.contains(method)));
        assert_holds(&question, &["/a/b)", "/a/**)", "this method, on this host"]);
        let question: Value = serde_json::from_str(&question).unwrap();
        world
            .guard(&[answer, question["id"].as_str().unwrap()])
            .succeeded();
    }
    assert_eq!(world.finish(child, "").stdout, "200 403\n");
}

#[test]
fn a_hook_sees_each_request_and_can_stop_it() {
    let world = trusting(World::new());
    let command = r#"if grep -q '"method":"GET","path":"/docs/secret"'; then exit 2; fi"#;
    let hook = json!([{"matcher": "egress", "hooks": [{"type": "command", "command": command}]}]);
    world.put(
        world.config.join("hooks.json"),
        json!({"hooks": {"PreToolUse": hook}}).to_string(),
    );
    let script =
        client("print(status(link(TLS), 'GET /docs/a'), status(link(TLS), 'GET /docs/secret'))");
    assert_eq!(run(&world, &script, &DOCS).stdout, "200 403\n");
}

#[test]
fn a_suggested_policy_allows_the_requests_and_not_the_host() {
    let world = trusting(World::new());
    let script = client(
        "s = link(TLS); status(s, 'POST /login'); [status(s, f'GET /docs/v1/{n}') for n in range(9)]",
    );
    run(&world, &script, &["--allow", "egress(localhost/**)"]).succeeded();
    let policy = world.guard(&["policy", "suggest"]).succeeded().stdout;
    let rules: Vec<_> = policy
        .lines()
        .filter(|line| line.contains("egress("))
        .collect();
    assert_eq!(rules.len(), 2, "{policy}");
    assert_holds(rules[0], &["egress(GET ", "/docs/v1/**)"]);
    assert_holds(rules[1], &["egress(POST ", "/login)"]);
}

#[test]
fn the_language_policies_download_and_do_not_upload() {
    let world = World::new();
    for (policy, request, expected) in [
        ("node", "registry.npmjs.org:443", "allow"),
        ("node", "https://registry.npmjs.org/@types%2fnode", "allow"),
        (
            "node",
            "POST registry.npmjs.org/-/npm/v1/security/advisories/bulk",
            "allow",
        ),
        ("node", "PUT https://registry.npmjs.org/left-pad", "ask"),
        (
            "node",
            "POST https://registry.npmjs.org/-/npm/v1/tokens",
            "ask",
        ),
        (
            "python",
            "HEAD https://files.pythonhosted.org/a.whl",
            "allow",
        ),
        ("python", "POST https://pypi.org/legacy/", "ask"),
        (
            "rust",
            "PUT https://index.crates.io/api/v1/crates/new",
            "ask",
        ),
        ("go", "POST https://proxy.golang.org/x", "ask"),
    ] {
        let verdict = world.verdict(&["--policy", policy, "--egress", request]);
        assert_eq!(verdict, expected, "{request}");
    }
    for (line, expected) in [
        ("curl -sI https://pypi.org/simple/", "allow"),
        ("cd src && curl -d @a.txt https://pypi.org/legacy/", "ask"),
        ("curl -sXPUT https://pypi.org/x", "ask"),
    ] {
        assert_eq!(
            world.verdict(&["--policy", "python", line]),
            expected,
            "{line}"
        );
    }
}
