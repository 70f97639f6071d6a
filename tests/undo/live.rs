//! A shell under guard that a test gives one line at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use crate::support::{Outcome, World};

pub struct Live<'a> {
    world: &'a World,
    pub guard: Child,
    output: BufReader<ChildStdout>,
}

impl<'a> Live<'a> {
    pub fn start(world: &'a World, options: &[&str]) -> Self {
        let shell = world.program(r#"while read -r line; do eval "$line" >&2; echo $?; done"#);
        let mut guard = world.start(&world.guarded(&shell, options));
        let output = BufReader::new(guard.stdout.take().unwrap());
        let mut live = Self {
            world,
            guard,
            output,
        };
        live.run("true");
        live
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.guard.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Whether the line that was sent has succeeded.
    pub fn wait(&mut self) -> bool {
        let mut status = String::new();
        self.output.read_line(&mut status).unwrap();
        status == "0\n"
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) {
        self.send(line);
        assert!(self.wait(), "{line}");
    }

    /// Takes turns: a step that starts with `me:` is the user's, and any other the run's.
    #[track_caller]
    pub fn play(&mut self, steps: &[&str]) {
        for step in steps {
            let Some(mine) = step.strip_prefix("me:") else {
                self.run(step);
                continue;
            };
            // Guard keeps its copy of a text a moment after the close. Without one, undo would
            // leave the file instead of merging it.
            let script = format!(
                "set -e; guard={}; sleep 0.1; {mine}",
                self.world.guard.display()
            );
            self.world.native(&script).succeeded();
        }
    }

    pub fn end(self) -> Outcome {
        self.world.finish(self.guard, "")
    }
}
