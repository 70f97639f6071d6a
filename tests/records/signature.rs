//! `[records] sign`.

use crate::support::{World, assert_holds};

/// A world with the key `~/seal`, the policy that names it, and `~/signers`, which lists it.
fn with_key() -> World {
    // Ssh-keygen refuses to run for a user without an account, as the spare one is.
    let world = World::of(None);
    let script = "cd; for key in seal other; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        echo \"ci@a.test $(cat seal.pub)\" >signers; echo \"b@a.test $(cat other.pub)\" >others";
    world.native(script).succeeded();
    world.put(world.config.join("policy.toml"), "records.sign = '~/seal'");
    world
}

#[test]
fn ssh_keygen_and_guard_accept_the_signature() {
    let world = with_key();
    let outcome = world
        .run("cat ~/seal; touch made", &["--mode", "yolo"])
        .succeeded();
    assert_eq!(outcome.stdout, "");
    let end = world.audit().pop().unwrap();
    let (run, seal) = (end["run"].as_str().unwrap(), end["seal"].as_str().unwrap());
    let log = world.audit_file.to_str().unwrap();
    let check =
        format!("ssh-keygen -Y verify -n guard -f ~/signers -I ci@a.test -s {log}.{run}.sig");
    world
        .native(&format!("printf {seal} | {check}"))
        .succeeded();
    let verify = |arguments: &[&str]| world.guard(&[&["log", "--verify"], arguments].concat());
    assert_holds(&verify(&[]).stdout, &["signed by the ED25519 key SHA256:"]);
    assert_holds(
        &verify(&[log, "--signers", "../signers"]).stdout,
        &["signed by ci@a.test"],
    );
    assert_eq!(verify(&[log, "--signers", "../others"]).status, 1);

    // Another run's signature, and then none.
    world
        .guard(&["run", "--audit", "second", "--", "true"])
        .succeeded();
    world
        .native(&format!("cp second.*.sig {log}.{run}.sig"))
        .succeeded();
    assert_holds(&verify(&[log]).stderr, &["signature", "not valid"]);
    world.native(&format!("rm {log}.{run}.sig")).succeeded();
    assert_eq!(verify(&[log, "--signers", "../signers"]).status, 1);
}

#[test]
fn a_key_that_cannot_sign_stops_the_run_before_it_starts() {
    let world = World::new();
    for (key, cause) in [
        ("~/none", "cannot sign with"),
        ("key", "starts with / or ~/"),
    ] {
        world.put(
            world.config.join("policy.toml"),
            format!("records.sign = '{key}'"),
        );
        let outcome = world.run("echo started", &[]);
        assert_eq!((outcome.status, &*outcome.stdout), (125, ""));
        assert_holds(&outcome.stderr, &[cause]);
    }
}
