//! Connections that guard relays, to the servers of `site.py` on loopback.

mod inspection;
mod model_client;
mod rules;

use crate::support::{Outcome, World};

/// Has guard inspect the sites, and allows all that the tests send there.
const INSPECT: [&str; 2] = ["--allow", "egress(GET,POST localhost/**)"];

pub(super) fn trusting(mut world: World) -> World {
    let certificate = world.root.join("site/site.pem");
    world
        .env
        .push(("SSL_CERT_FILE".into(), certificate.display().to_string()));
    world
}

/// `command`, beside the servers.
pub(super) fn with_site(world: &World, command: Vec<String>) -> Vec<String> {
    let site = world.put(world.root.join("site/servers.py"), include_str!("site.py"));
    let directory = world.root.join("site").display().to_string();
    let start = ["/usr/bin/python3".into(), "-B".into(), site, directory];
    start.into_iter().chain(command).collect()
}

/// A Python script with `client.py` before it.
pub(super) fn client(script: &str) -> String {
    super::python(&format!("{}\n{script}", include_str!("client.py")))
}

pub(super) fn seen(world: &World) -> String {
    world.text(world.root.join("site/seen"))
}

fn launch(world: &World, command: Vec<String>) -> Outcome {
    world.finish(world.start(&with_site(world, command)), "")
}

fn native(world: &World, script: &str) -> Outcome {
    launch(world, world.program(script))
}

fn run(world: &World, script: &str, options: &[&str]) -> Outcome {
    launch(world, world.guarded(&world.program(script), options))
}
