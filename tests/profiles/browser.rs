//! A login through the user's browser is one question.

use std::process::Stdio;

use serde_json::Value;

use super::questions;
use crate::support::{World, assert_holds, wait_for};

/// It reads its profile, and comes back to the address in the page's fragment.
const BROWSER: &str = "#!/usr/bin/python3
import os, sys, urllib.request
cookie = open(os.path.expanduser('~/.mozilla/firefox/a/cookies')).read()
urllib.request.urlopen(sys.argv[1].split('#')[1] + cookie)";

/// It waits for the browser on a port of its own, and saves the login.
const AGENT: &str = "#!/usr/bin/python3 -uB
import os, socket, subprocess, sys
server = socket.create_server(('127.0.0.1', 0))
address = f'https://claude.ai/login#http://127.0.0.1:{server.getsockname()[1]}/'
opener = subprocess.Popen([word.replace('URL', address) for word in sys.argv[1:]])
browser = server.accept()[0]
code = browser.recv(999).split()[1]
browser.sendall(b'HTTP/1.0 200 OK\\r\\n\\r\\n'); browser.close()
open(os.path.expanduser('~/.claude/.credentials.json'), 'wb').write(code)
print(opener.wait())";

fn world() -> World {
    let world = World::new();
    world.put(world.home.join(".mozilla/firefox/a/cookies"), "code");
    world.put(world.home.join(".claude/.keep"), "");
    world.install("claude", AGENT);
    world
}

#[test]
fn however_the_agent_opens_it() {
    for (installed, words) in [
        ("xdg-open", &["xdg-open", "URL"][..]),
        ("firefox", &["firefox", "URL"]),
        ("xdg-open", &["sh", "-c", "xdg-open 'URL'"]),
        // Agents bring a copy of their own, which is not the one that runs outside.
        ("xdg-open", &["vendor/xdg-open", "URL"]),
    ] {
        let world = world();
        world.install(installed, BROWSER);
        world.native(
            "mkdir vendor; printf '#!/bin/sh\\nexit 9' >vendor/xdg-open; chmod +x vendor/*",
        );
        let argv = world.guarded(&[&["claude"], words].concat(), &["--ask-via", "socket"]);
        let run = world.command(&argv).stdin(Stdio::null()).spawn().unwrap();
        let question: Value =
            wait_for(|| serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok());
        assert_holds(
            &question.to_string(),
            &["https://claude.ai/login", "in your browser"],
        );
        world
            .guard(&["approve", question["id"].as_str().unwrap()])
            .succeeded();
        assert_eq!(world.finish(run, "").succeeded().stdout, "0\n");
        assert_eq!(
            world.text(world.home.join(".claude/.credentials.json")),
            "/code"
        );
        assert_eq!(questions(&world), 1);
    }
}

#[test]
fn and_without_a_yes_nothing_runs_outside() {
    let mut world = World::new();
    let mark = world.stub("xdg-open");
    let script = "xdg-open https://a.test/; exec -a xdg-open true https://a.test/; echo";
    for mode in ["auto-run", "headless"] {
        world.run(script, &["--mode", mode]);
        world.run(
            "u=$(echo https://a.test/); (exec -a xdg-open sh $u); (exec -a xdg-open env $u)",
            &["--mode", mode],
        );
        assert!(!mark.exists(), "{mode}");
    }
    // Nor is the run's own file taken for the user's opener.
    let path = world
        .env
        .iter_mut()
        .find(|(name, _)| name == "PATH")
        .unwrap();
    path.1 = format!("{}:{}", world.project.display(), path.1);
    let planted = "printf '#!/bin/sh\\ntouch $OUT/planted' >xdg-open; chmod +x xdg-open; xdg-open https://a.test/";
    world
        .run(planted, &["--allow", "shell(xdg-open https://a.test/)"])
        .succeeded();
    wait_for(|| (world.text(&mark) == "https://a.test/\n").then_some(()));
    assert!(!world.outside.join("planted").exists());
}
