//! The destinations that commands name are judged with them. Nothing here runs: `guard check` only
//! reads the line.

use crate::support::World;

fn is_named(world: &World, line: &str, peer: &str) -> bool {
    world.verdict(&["--mode", "yolo", "--deny", &format!("egress({peer})"), line]) == "deny"
}

#[test]
fn each_kind_of_destination_is_found() {
    let world = World::new();
    for (line, peer) in [
        (
            "curl -H 'Host: b.test' -o out.txt https://me@a.test/x",
            "a.test:443",
        ),
        ("curl a.test:8080/x", "a.test:8080"),
        ("wget http://0xc0000201/", "192.0.2.1:80"),
        ("curl http://[2001:db8::1]:81/", "[2001:db8::1]:81"),
        ("git clone git@a.test:me/r.git", "a.test:22"),
        ("ssh -i key me@a.test uptime", "a.test"),
        ("scp src/a.txt me@a.test:/srv", "a.test"),
        ("rsync -a a.test::module/ copy", "a.test:873"),
        ("aws s3 cp src/a.txt s3://reports/a", "s3://reports"),
        ("gsutil cp gs://reports/a .", "gs://reports"),
        ("docker push a.test:5000/app:1", "a.test:5000"),
        ("pip install -i https://a.test/simple x", "a.test"),
        ("npm publish --registry=https://a.test", "a.test"),
        ("pip install git+https://a.test/r", "a.test"),
    ] {
        assert!(is_named(&world, line, peer), "{line}");
    }
}

#[test]
fn a_mention_is_no_destination() {
    let world = World::new();
    for line in [
        "echo https://a.test",
        "git commit -m 'see https://a.test'",
        "curl -e https://a.test https://b.test",
        "curl https://a.test@b.test/",
        "git remote add up https://a.test/r",
        "cp a.test:x y",
    ] {
        assert!(!is_named(&world, line, "a.test"), "{line}");
    }
}

#[test]
fn a_remote_is_looked_up_in_the_settings_of_git_and_ssh() {
    let world = World::new();
    world.put(
        world.home.join(".ssh/config"),
        "Host work\r\n  HostName c.test\r\n  Port 2222\r\n",
    );
    world.native(
        "git remote add origin short:r; git config url.https://a.test/.insteadOf short:
        git remote set-url --push origin https://b.test/r; git remote add other work:r",
    );
    assert!(is_named(&world, "git fetch", "a.test") && !is_named(&world, "git fetch", "b.test"));
    assert!(
        is_named(&world, "git -C src push", "b.test") && !is_named(&world, "git push", "a.test")
    );
    assert!(is_named(&world, "git push other main", "c.test:2222"));
}
