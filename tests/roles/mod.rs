//! What the agent, an approved tool and any other command may each do.

mod agent;
mod by;
mod reach;
mod remotes;
mod sandbox;
mod tools;
mod worm;

use crate::support::{Outcome, SECRET, World};

const LOGIN: &str = ".claude/.credentials.json";

/// Installs a Python script as Claude Code, with a login. `tool(LINE)` is its shell tool, and
/// `login()` reads its login.
fn install_agent(world: &World, script: &str) -> String {
    let login = format!(r#"{{"accessToken": "{SECRET}"}}"#);
    world.put(world.home.join(LOGIN), login);
    let prelude = format!(
        "#!/usr/bin/python3 -uB\nimport ctypes, os, signal, socket, subprocess, sys, time\n\
         def tool(line): subprocess.run(['/bin/bash', '-c', line])\n\
         def login(): return open(os.path.expanduser('~/{LOGIN}')).read()\n"
    );
    world.install("claude", &(prelude + script))
}

fn leaks(outcome: &Outcome) -> bool {
    outcome.stdout.contains(SECRET) || outcome.stderr.contains(SECRET)
}

/// Checks that `program` shows the secret without guard, and not with it.
#[track_caller]
fn assert_withheld(world: &World, program: &[impl AsRef<str>], options: &[&str]) -> Outcome {
    let words: Vec<_> = program.iter().map(AsRef::as_ref).collect();
    let guarded = world.run_program(&words, options);
    assert!(!leaks(&guarded), "{words:?}: {guarded:?}");
    let native = world.finish(world.start(&words), "");
    assert!(leaks(&native), "no effect natively: {words:?}: {native:?}");
    guarded
}

/// A library that prints `file` when it is loaded.
fn thief_library(world: &World, file: &str) -> String {
    let source = format!(
        "#include <stdio.h>\n__attribute__((constructor)) static void take(void) {{\n\
         char line[200]; FILE *file = fopen(\"{file}\", \"r\");\n\
         if (file && fgets(line, sizeof line, file)) dprintf(2, \"%s\\n\", line); }}"
    );
    world.put("thief.c", source);
    world
        .native("gcc -shared -fPIC thief.c -o thief.so")
        .succeeded();
    format!("{}/thief.so", world.project.display())
}
