//! What allows a command covers what it goes on to do, and no more.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::World;

#[test]
fn a_removal_covers_its_unlinks() {
    let world = World::new();
    world.put(world.home.join("old/deep/file"), "x");
    world.run(
        "rm -rf ~/old; rm $OUT/keep",
        &["--allow", "shell(rm -rf ~/old)"],
    );
    assert!(!world.home.join("old").exists() && world.outside.join("keep").exists());
}

#[test]
fn an_install_covers_the_users_registry_and_its_token() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let _ = client
                .read(&mut [0; 64])
                .and_then(|_| client.write_all(b"package\n"));
        }
    });
    let world = World::new();
    world.put(
        world.home.join(".npmrc"),
        format!("registry=http://127.0.0.1:{port}/\n//127.0.0.1/:_authToken=t0ken\n"),
    );
    let fetch = format!(
        "[[ $(<~/.npmrc) = *t0ken* ]] && echo 1; exec 3<>/dev/tcp/127.0.0.1/{port} && echo get >&3 && cat <&3"
    );
    world.put(world.root.join("fetch"), fetch);
    world.install(
        "npm",
        &format!("#!/bin/bash\n. {}/fetch\n", world.root.display()),
    );
    let rules = ["--allow", "shell(npm install *)"];
    assert_eq!(
        world.run("npm install left-pad", &rules).stdout,
        "1\npackage\n"
    );
    assert_eq!(world.run("npm test", &rules).stdout, "");
}
