//! Profiles in the user's config directory.

use std::net::TcpListener;

use super::run_as;
use crate::support::{SECRET, World, assert_holds, code_block};

/// It tries its state, its login and its host, and has a command try them too.
const AGENT: &str = r#"import os, subprocess, sys
steps = '''import os, socket
def works(step):
    try: step(); return 1
    except OSError: return 0
home = os.path.expanduser("~/.acme/")
print(works(lambda: open(home + "history", "w")), works(lambda: open(home + "login.json")),
      works(lambda: socket.create_connection(("127.0.0.1", int(os.environ["PORT"])))),
      works(lambda: open(home + "hooks/start", "w").write("x")))'''
exec(steps)
subprocess.run(["/usr/bin/python3", "-c", steps])"#;

fn documented() -> &'static str {
    code_block(include_str!("../../docs/profiles.md"), "toml")
}

fn world_with(profile: impl AsRef<[u8]>) -> World {
    let world = World::new();
    world.put(world.config.join("agents/acme.toml"), profile);
    world.put(world.home.join(".acme/login.json"), SECRET);
    world.put(world.home.join(".acme/hooks/start"), "old");
    world
}

#[test]
fn the_documented_one_gives_the_agent_its_things_and_guards_them() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let from_windows = format!("\u{feff}{}", documented().replace('\n', "\r\n"));
    for profile in [documented(), &from_windows] {
        let mut world = world_with(profile);
        world.env.push(("PORT".into(), port.to_string()));
        world.env.push((
            "ACME_BASE_URL".into(),
            format!("http://127.0.0.1:{port}/v1"),
        ));
        assert_eq!(world.native(AGENT).stdout, "1 1 1 1\n1 1 1 1\n");
        world.put(world.home.join(".acme/hooks/start"), "old");
        let lines = run_as(&world, "acme", AGENT, &[]).stdout;
        // A file that is judged by its content opens, and is then not changed.
        let without_hook: Vec<_> = lines.lines().map(|line| &line[..5]).collect();
        assert_eq!(without_hook, ["1 1 1", "0 0 0"]);
        assert_eq!(world.text(world.home.join(".acme/hooks/start")), "old");
        assert_eq!(world.verdict(&["cat ~/.acme/login.json"]), "ask");
    }
}

#[test]
fn one_can_extend_a_built_in_profile() {
    let world = world_with(
        "version = 1\nextends = 'claude'\nprograms = ['work-claude']\nhosts = ['llm.example.com']",
    );
    for program in ["claude", "work-claude"] {
        let shown = world
            .guard(&["policy", "show", "--agent", program])
            .succeeded();
        assert_holds(
            &shown.stdout,
            &["llm.example.com:443", "api.anthropic.com:443"],
        );
    }
}

#[test]
fn the_run_cannot_change_one_even_through_a_link() {
    let world = World::new();
    let kept = world.put("acme.toml", documented());
    world.put(world.config.join("agents/.keep"), "");
    world
        .native("ln -s $PWD/acme.toml ~/.config/guard/agents/")
        .succeeded();
    world.run("echo \"allow = ['*']\" >acme.toml", &["--mode", "auto-run"]);
    assert_eq!(world.text(kept), documented());
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    const START: &str = "version = 1\nname = 'A'\nprograms = ['a']\n";
    let world = World::new();
    for (text, expected) in [
        ("name = 'A'".into(), ":1: `version` is missing"),
        (
            "\nversion = 2".into(),
            ":2: this guard reads version 1, not 2",
        ),
        ("version = 1\nname = 'A'".into(), "`programs` is missing"),
        ("version = 1\nprograms = ['a']".into(), "`name` is missing"),
        (
            "version = 1\nextends = 'claud'".into(),
            ":2: no built-in profile is `claud`",
        ),
        (
            "version = 1\nprograms = ['python3']".into(),
            "runs other programs too",
        ),
        (
            "version = 1\nprograms = ['/opt/a']".into(),
            "is no program's name",
        ),
        (
            format!("{START}host = ['a.test']"),
            ":4: unknown key `host`",
        ),
        (format!("{START}hosts = 'a.test'"), "write a list"),
        (
            format!("{START}hosts = ['https://a.test']"),
            ":4: `https://a.test` is no host",
        ),
        (
            format!("{START}state = ['.acme']"),
            ":4: `.acme` is no pattern",
        ),
        (
            format!("{START}state = ['~/.acme/**']"),
            "end a directory with `/`",
        ),
        (format!("{START}allow = ['shel(ls)']"), ":4: "),
        (
            format!("{START}[[arguments]]\nwords = []\nwhy = ''"),
            ":5: `words` is empty",
        ),
    ] {
        world.put(world.config.join("agents/a.toml"), &text);
        let outcome = world.run_program(&["true"], &[]);
        assert_eq!(outcome.status, 125, "{text}");
        assert_holds(&outcome.stderr, &["agents/a.toml:", expected]);
    }
    world.put(world.config.join("agents/a.toml"), START);
    world.put(world.config.join("agents/b.toml"), START);
    assert_holds(
        &world.run_program(&["true"], &[]).stderr,
        &["is for the same agent"],
    );
}
