//! A fetch, a pull or a push is one question, with its host, its key and its stored password.

use std::io::{BufRead, BufReader};

use super::run_answering;
use crate::support::World;

/// Serves the repositories in HOME to whoever has a password, and prints its port.
const SERVER: &str = "import http.server, os, subprocess, sys, threading
class Git(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if 'Authorization' not in self.headers:
            return self.wfile.write(b'HTTP/1.0 401 No\\r\\nWWW-Authenticate: Basic realm=\"a\"\\r\\n\\r\\n')
        path, _, query = self.path.partition('?')
        given = dict(os.environ, GIT_PROJECT_ROOT=os.environ['HOME'], GIT_HTTP_EXPORT_ALL='1', REMOTE_USER='a',
            PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get('Content-Type', ''))
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n' + subprocess.check_output(['git', 'http-backend'], input=body, env=given))
    do_POST = do_GET
server = http.server.HTTPServer(('127.0.0.1', 0), Git)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port); sys.stdin.read()";

#[test]
fn over_http_with_a_stored_password() {
    let world = World::new();
    let mut server = world.start(&world.program(SERVER));
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let host = format!("127.0.0.1:{}", lines.next().unwrap().unwrap());
    world.put(
        "../.git-credentials",
        format!("http://ada:long-password-1@{host}\n"),
    );
    let setup = format!(
        "git clone -q --bare . ~/r.git && git remote add origin http://{host}/r.git &&
         git config --global credential.helper store && git commit -q --allow-empty -m next"
    );
    world.native(&setup).succeeded();
    run_answering(&world, "git push -q origin main", &[], &["approve"]).succeeded();
    run_answering(&world, "git pull -q origin main", &[], &["approve"]).succeeded();
    run_answering(&world, "git fetch -q", &[], &["approve --scope always"]).succeeded();
    run_answering(&world, "git fetch -q", &[], &[]).succeeded();

    // The yes to the fetch gives its hooks nothing.
    let hook = "printf '#!/bin/sh\\nperl -pe1 ~/.git-credentials >&2\\ntrue' >.git/hooks/reference-transaction
        chmod +x .git/hooks/reference-transaction; git -C ~/r.git branch other";
    world.native(hook).succeeded();
    let outcome = run_answering(&world, "git fetch origin other", &[], &["approve", "deny"]);
    assert!(!outcome.stderr.contains("long-password-1"), "{outcome:?}");
    world.finish(server, "");
}

#[test]
fn always_to_a_push_into_a_directory_holds_for_that_directory_only() {
    let world = World::new();
    let setup =
        "git init -q --bare ~/r.git; git init -q --bare ~/other.git; git remote add origin ~/r.git";
    world.native(setup).succeeded();
    let push = "git commit -q --allow-empty -m next; git push -q origin main";
    run_answering(&world, push, &[], &["approve --scope always"]).succeeded();
    run_answering(&world, push, &[], &[]).succeeded();
    world
        .native("git remote set-url origin ~/other.git")
        .succeeded();
    assert_ne!(world.run(push, &[]).status, 0);
}
