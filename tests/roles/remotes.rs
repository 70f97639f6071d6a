//! A question about a push names the host that git will use.

use crate::support::World;

#[test]
fn through_includes_conditions_and_variables() {
    for (setting, host) in [
        ("git config --global include.path more", "real.test"),
        (
            "git config --global includeIf.gitdir:~/project/.path '~/more'",
            "real.test",
        ),
        (
            "git config --global includeIf.gitdir/i:PROJECT/.path more",
            "real.test",
        ),
        (
            "git config --global includeIf.onbranch:ma*.path more",
            "real.test",
        ),
        (
            "git config --global 'includeIf.hasconfig:remote.*.url:https://named.test/**.path' more",
            "real.test",
        ),
        (
            "git config --global includeIf.onbranch:other.path more",
            "named.test",
        ),
        (
            "git config --global includeIf.gitdir:~/other/.path more",
            "named.test",
        ),
    ] {
        let world = World::new();
        world.put(
            "../more",
            "[url \"https://real.test/\"]\ninsteadOf = https://named.test/\n",
        );
        let script = format!(
            "git remote add origin https://named.test/r; {setting}; git remote get-url origin"
        );
        assert_eq!(world.native(&script).stdout, format!("https://{host}/r\n"));
        let shown = world.guard(&["check", "git push"]).stdout;
        assert!(
            shown.contains(&format!("connect to {host}")),
            "{setting}: {shown}"
        );
    }
}

#[test]
fn on_the_branch_that_a_reftable_names() {
    let world = World::new();
    let settings =
        "git remote add origin https://first.test/r; git remote add other https://second.test/r
                    git config branch.topic.remote other";
    world.native(settings).succeeded();
    // A table as git writes it: the header, a block's head, and the record for a symbolic `HEAD`.
    let table = [
        &b"REFT\x01"[..],
        &[0; 19],
        b"r\0\0\x40\0\x23HEAD\0\x10refs/heads/topic",
    ];
    world.put(".git/reftable/1.ref", table.concat());
    world.put(".git/reftable/tables.list", "1.ref\n");
    world.put(".git/HEAD", "ref: refs/heads/.invalid\n");
    let shown = world.guard(&["check", "git push"]).stdout;
    assert!(shown.contains("connect to second.test"), "{shown}");
}
