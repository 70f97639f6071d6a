//! The effects that undo cannot reach are named.

use crate::support::{World, assert_holds};

const YOLO: &[&str] = &["--mode", "yolo"];

/// The effects that the closing summary names.
fn named(world: &World, script: &str, options: &[&str]) -> Vec<String> {
    let told = world.run(script, options).stderr;
    let (_, list) = told.split_once("undo cannot reach:\n").unwrap_or_default();
    list.lines().map(|line| line[4..].to_owned()).collect()
}

#[test]
fn commands_that_act_elsewhere_are_named_once_and_others_are_not() {
    let world = World::new();
    for program in [
        "npm",
        "kubectl",
        "curl",
        "ssh",
        "acmectl",
        "systemctl",
        "scp",
        "aws",
    ] {
        world.stub(program);
    }
    world
        .native("git clone -q --bare . $OUT/r.git; git remote add origin $OUT/r.git")
        .succeeded();
    for command in [
        "git push -q origin main",
        "npm publish",
        "kubectl delete pod web",
        "aws ec2 stop-instances",
        "curl -T src/a.txt https://example.com/up",
        "scp src/a.txt example.com:a",
        "ssh example.com reboot",
        "acmectl deploy",
        "systemctl restart web",
    ] {
        let script = format!("bash -c '{command}; true'");
        let options = ["--mode", "yolo", "--allow", &format!("shell({command})")];
        assert_eq!(named(&world, &script, &options), [command]);
    }
    for script in [
        "git push -q --dry-run origin main; git fetch -q; kubectl get pods",
        "git fetch ssh://example.com/r.git 2>/dev/null; scp example.com:a b",
        "curl https://example.com/; npm install left-pad",
        "false && git push; git reset -q --hard; rm -rf src",
    ] {
        assert_eq!(named(&world, script, YOLO), [""; 0], "{script}");
    }
    assert_eq!(named(&world, "npm publish", &[]), [""; 0]);
}

#[test]
fn a_signal_to_an_outside_process_is_named() {
    let world = World::new();
    let other = world.start(&["cat"]);
    let effects = named(&world, &format!("kill -CONT {}", other.id()), YOLO);
    assert!(
        effects.len() == 1 && effects[0].contains("cat"),
        "{effects:?}"
    );
    world.finish(other, "");
}

#[test]
fn reports_have_them_masked_escaped_and_counted() {
    let world = World::new();
    world.stub("npm");
    for name in ["report.json", "report.md"] {
        let script = r"for i in 1 2; do npm publish --token=abc123DEF456ghi $'\e[2J'; done";
        let told = world.run(
            script,
            &["--allow", "shell(npm publish *)", "--report", name],
        );
        for text in [told.stderr, world.text(name)] {
            assert_holds(&text, &["reach", "(2 times)"]);
            assert!(!text.contains("abc123") && !text.contains('\x1b'), "{text}");
        }
    }
}
