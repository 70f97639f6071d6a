//! A bad policy stops guard with its file, its line and a suggestion.

use std::os::unix::fs::DirBuilderExt;

use super::{assert_holds, user_policy};
use crate::support::World;

#[test]
fn a_typo_runs_nothing() {
    let world = World::new();
    let path = user_policy(&world, "[rules]\ndney = ['shell(make *)']\n");
    let outcome = world.run("echo ran", &[]);
    assert_eq!((outcome.status, &*outcome.stdout), (125, ""));
    assert_eq!(
        outcome.stderr,
        format!("guard: {path}:2: unknown key `dney`; did you mean `deny`?\n")
    );
    assert_eq!(world.guard(&["check", "ls"]).status, 125);
}

#[test]
fn each_error_has_its_line_and_a_way_out() {
    let world = World::new();
    let resolver = |rest: &str| format!("[[resolver]]\nid = 'r'\nthen = 'deny'\n{rest}");
    let rule = |rule: &str| format!("[rules]\ndeny = [\n'read(a)',\n'{rule}',\n]");
    for (text, line, advice) in [
        ("[rule]".into(), 1, "did you mean `rules`?"),
        ("\ndeny = []".into(), 2, "under [rules]"),
        ("[rules]\nmode = 'plan'".into(), 2, "at the top"),
        ("mode = 'paln'".into(), 1, "did you mean `plan`?"),
        ("mode = plan".into(), 1, "quoted"),
        ("mode = “plan”".into(), 1, "curly quotes"),
        ("version = 2".into(), 1, "update guard"),
        ("extends = ['pyhton']".into(), 1, "did you mean `python`?"),
        ("extends = ['gone.toml']".into(), 1, "no policy file"),
        ("extends = ['p.toml']".into(), 1, "leads back"),
        ("hooks = ['gone.json']".into(), 1, "no hook file"),
        ("{\"permissions\": {}}".into(), 1, "guard policy import"),
        ("[rules]\ndeny = 'shell'".into(), 2, "write a list"),
        ("[rules]\ndeny = []\ndeny = []".into(), 3, "merge"),
        ("[reads]\nwatch = 'no'".into(), 2, "boolean"),
        ("[env]\nremove = ['$KEY']".into(), 2, "AWS_*"),
        (rule("Bash(make *)"), 4, "did you mean `shell`?"),
        (rule("git push"), 4, "`shell(git push)`"),
        (rule("shell(ma\u{200b}ke)"), 4, "invisible"),
        (rule("shell(make"), 4, "`)`"),
        (rule("shell()"), 4, "`shell` alone"),
        (rule("shell(make:*)"), 4, "`shell(make *)`"),
        (rule("shell(git push:*)"), 4, "`shell(git push *)`"),
        (rule("shell(curl *|sh)"), 4, "spaces around"),
        (rule("shell(CI=1 npm test)"), 4, "`shell(npm test)`"),
        (rule("shell(a && b)"), 4, "one rule for each"),
        (rule("shell(a), shell(b)"), 4, "several rules"),
        (rule("edit($HOME/x)"), 4, "`~/`"),
        (rule("edit(!x)"), 4, "another list"),
        (rule("edit(src\\config\\x)"), 4, "`/`"),
        (rule("edit(a[b)"), 4, "not closed"),
        (
            rule(&format!("edit({})", "{a,b}".repeat(20))),
            4,
            "split the rule",
        ),
        (rule("egress(https://a.test/x)"), 4, "`egress(a.test)`"),
        (rule("egress(*a.test)"), 4, "`egress(*.a.test)`"),
        (rule("egress(a.test:https)"), 4, "no port"),
        (rule("egress(10.0.0.0/33)"), 4, "192.0.2.0/24"),
        (
            rule("shell") + "\n[reads]\nwatch = false",
            3,
            "watch = true",
        ),
        (
            resolver("tool = 'shel'\nwhen = {}"),
            4,
            "did you mean `shell`?",
        ),
        (
            resolver("tool = 'edit'\nwhen = { args = 'x' }"),
            5,
            "has no `args`",
        ),
        (
            resolver("tool = 'edit'\nwhen = { path = '*.yml' }"),
            5,
            "`.*`",
        ),
    ] {
        let path = world.put("p.toml", &text);
        let outcome = world.guard(&["policy", "validate", "p.toml"]);
        assert_eq!(outcome.status, 1, "{text}");
        assert_holds(&outcome.stderr, &[&format!("{path}:{line}: "), advice]);
    }
}

#[test]
fn a_bad_flag_is_named() {
    let world = World::new();
    assert_holds(
        &world.run("echo ran", &["--deny", "shel(ls)"]).stderr,
        &["--deny", "did you mean `shell`?"],
    );
    assert_holds(
        &world.run("echo ran", &["--policy", "nod"]).stderr,
        &["did you mean `node`?"],
    );
}

#[test]
fn what_is_no_small_text_file_is_refused_at_once() {
    for (make, cause) in [
        ("mkfifo", "not a regular file"),
        ("mkdir", "directory"),
        ("truncate -s 100G", "larger than"),
        ("ln -s /dev/zero", "not a regular file"),
        ("ln -s gone", "No such file"),
        ("printf '# caf\\xe9' >", "UTF-8"),
        (
            "printf 'a = %9999s' | tr ' ' [ | sed 's/\\[=\\[/=/' >",
            "policy.toml:1",
        ),
    ] {
        let world = World::new();
        world.native(&format!("mkdir .guard; {make} .guard/policy.toml"));
        let outcome = world.run("echo ran", &[]);
        assert_eq!((outcome.status, &*outcome.stdout), (125, ""), "{make}");
        assert_holds(&outcome.stderr, &["policy.toml", cause]);
    }
}

#[test]
fn a_closed_home_of_another_user_holds_no_policy() {
    let mut world = World::new();
    // It belongs to whoever runs the tests, and is closed to the spare user.
    let home = world.root.join("other");
    std::fs::DirBuilder::new()
        .mode(0o700)
        .create(&home)
        .unwrap();
    world.env.push(("HOME".into(), home.display().to_string()));
    assert_eq!(world.verdict(&["ls"]), "allow");
}

#[test]
fn a_policy_that_cannot_be_read_is_not_skipped() {
    let world = World::new();
    user_policy(&world, "mode = 'plan'");
    world.native("chmod 0 ~/.config");
    let status = world.guard(&["check", "make"]).status;
    world.native("chmod 700 ~/.config");
    // Root reads it all the same.
    assert!([125, 4].contains(&status));
}

#[test]
fn a_repositorys_expressions_cannot_take_all_memory() {
    let world = World::new();
    let resolver =
        "[[resolver]]\nid = 'a'\ntool = 'shell'\nthen = 'ask'\nwhen = { args = '\\w{9}' }\n";
    world.put(".guard/policy.toml", resolver.repeat(1000));
    assert_holds(
        &world.guard(&["check", "ls"]).stderr,
        &["policy.toml:", "too much memory"],
    );
}
