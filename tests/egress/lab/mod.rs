//! Tests with a second machine, in the network that `lab.py` builds.

mod datagrams;
mod listeners;
mod names;
mod proxy;
mod questions;
mod wire;

use std::process::Child;

use super::python;
use crate::support::{Outcome, World};

const GOOD: [&str; 2] = ["--allow", "egress(*.good.test:8080)"];

struct Lab {
    world: World,
}

impl Lab {
    fn on_each_kernel() -> [Self; 2] {
        World::on_each_kernel().map(Self::of)
    }

    fn new() -> Self {
        Self::of(World::new())
    }

    fn of(world: World) -> Self {
        let lab = Self { world };
        lab.put("lab.py", include_str!("lab.py"));
        lab.put("resolv.conf", "nameserver 192.0.2.53\n");
        lab.put(
            "hosts",
            "127.0.0.1 localhost\n::1 localhost ip6-localhost\n",
        );
        lab
    }

    fn put(&self, name: &str, text: &str) {
        self.world.put(self.world.root.join("lab").join(name), text);
    }

    fn search(&self, dots: u32) {
        self.put(
            "resolv.conf",
            &format!(
                "nameserver 192.0.2.53\nsearch one.test two.test three.test\noptions ndots:{dots}\n"
            ),
        );
    }

    fn launch(&self, command: Vec<String>) -> Child {
        self.put("seen", "");
        let directory = self.world.root.join("lab").display().to_string();
        let unshare = [
            "unshare",
            "--map-current-user",
            "--keep-caps",
            "--net",
            "--mount",
            "/usr/bin/python3",
            "-B",
        ];
        let lab = unshare
            .map(String::from)
            .into_iter()
            .chain([format!("{directory}/lab.py"), directory]);
        self.world.start(&lab.chain(command).collect::<Vec<_>>())
    }

    fn start(&self, script: &str, options: &[&str]) -> Child {
        self.launch(self.world.guarded(&self.world.program(script), options))
    }

    #[track_caller]
    fn finish(&self, child: Child) -> Outcome {
        let outcome = self.world.finish(child, "");
        assert_eq!(outcome.status, 0, "{outcome:?}");
        outcome
    }

    /// What a Python script prints without guard.
    #[track_caller]
    fn native(&self, script: &str) -> String {
        self.finish(self.launch(self.world.program(&python(script))))
            .stdout
            .trim_end()
            .to_owned()
    }

    #[track_caller]
    fn run(&self, script: &str, options: &[&str]) -> String {
        self.finish(self.start(&python(script), options))
            .stdout
            .trim_end()
            .to_owned()
    }

    /// What reached the servers in the latest run.
    fn seen(&self) -> String {
        self.world.text(self.world.root.join("lab/seen"))
    }

    /// The denied destinations of the latest run, such as `data.bad.test:8080`, without repeats.
    fn denied(&self) -> Vec<String> {
        let describe = |record: &serde_json::Value| {
            let input = &record["input"];
            format!(
                "{}:{}",
                input["host"]
                    .as_str()
                    .or(input["address"].as_str())
                    .unwrap(),
                input["port"]
            )
        };
        let mut denied: Vec<_> = self.world.denied("egress").iter().map(describe).collect();
        denied.dedup();
        denied
    }
}
