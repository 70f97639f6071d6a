//! Guard's own requests to its model, over TLS and through a proxy.

use super::{launch, seen, trusting};
use crate::support::{World, assert_holds};

/// What guard says when its adversary's model, at `host`, is asked about one command.
fn ask_model(world: &World, host: &str) -> String {
    world.put(
        world.config.join("adversary.md"),
        "tools: shell\n---\nBlock nothing.",
    );
    let table = format!("[model]\nname = \"m\"\nbase_url = \"https://{host}:$TLS\"");
    let set_up = format!(
        "cat >{}/policy.toml <<E\n{}\nE\nexec \"$@\"",
        world.config.display(),
        table
    );
    let mut command = vec!["/bin/sh".to_owned(), "-c".into(), set_up, "sh".into()];
    command.extend(world.guarded(&world.program("uname"), &[]));
    launch(world, command).stderr
}

#[test]
fn the_model_is_verified_by_the_users_roots_and_reached_through_the_proxy() {
    assert_holds(
        &ask_model(&World::new(), "localhost"),
        &["invalid peer certificate"],
    );

    let mut world = trusting(World::new());
    world.env.push(("PROXY_LOGIN".into(), "a:b".into()));
    ask_model(&world, "localhost");
    assert!(seen(&world).starts_with("POST localhost/v1/chat/completions"));
    ask_model(&world, "shop.test");
    assert!(seen(&world).starts_with("CONNECT shop.test Basic YTpi\nPOST shop.test/v1/chat"));
    assert_holds(&ask_model(&world, "other.test"), &["not valid for name"]);
}
