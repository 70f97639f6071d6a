//! Real values at exec: by a rule, or for an approved command.

use super::set;
use crate::gateway::run_answering;
use crate::support::{Outcome, SECRET, World, assert_holds};

const KEY: &str = "AWS_SECRET_ACCESS_KEY";
/// Prints its own value, what `/proc` shows of it, and that of a program that it starts.
const SHOW: &str = "#!/usr/bin/python3 -uB\nimport os, sys\n\
    print('own', os.environ['AWS_SECRET_ACCESS_KEY'], *sys.argv[1:])\n\
    print('proc', open('/proc/self/environ').read().replace('\\n', ''), open('/proc/self/cmdline').read())\n\
    print('other', os.environ['DB_PASSWORD'])\n\
    os.system('echo child $AWS_SECRET_ACCESS_KEY')\n\
    os.environ['RENAMED'] = os.environ['AWS_SECRET_ACCESS_KEY']\n\
    os.system('echo renamed $RENAMED')\n";

fn furnished(mut world: World) -> World {
    set(&mut world, KEY, SECRET);
    set(&mut world, "DB_PASSWORD", "another-password-1");
    for name in ["aws", "terraform", "migrate", "claude"] {
        world.install(name, SHOW);
    }
    world
}

/// The first word of each line that holds a real value.
fn who_has_it(outcome: &Outcome) -> Vec<&str> {
    assert_holds(&outcome.stdout, &["own ", "renamed "]);
    let lines = outcome.stdout.lines();
    let lines = lines.filter(|line| line.contains(SECRET) || line.contains("another-password"));
    lines.filter_map(|line| line.split(' ').next()).collect()
}

#[test]
fn a_rule_gives_a_program_and_what_it_starts_the_value() {
    for world in World::on_each_kernel().map(furnished) {
        let script = "migrate $AWS_SECRET_ACCESS_KEY; echo shell $AWS_SECRET_ACCESS_KEY";
        let outcome = world.run(script, &["--allow", "secret(AWS_*) by migrate"]);
        assert_eq!(who_has_it(&outcome), ["own", "child", "renamed"]);
        assert_holds(&outcome.stdout, &[&format!("own {SECRET} {SECRET}")]);
        assert!(!world.text(&world.audit_file).contains(SECRET));
        let outcome = world.run(script, &["--allow", "secret(AWS_*) by migrate alone"]);
        assert_eq!(who_has_it(&outcome), ["own"]);
    }
}

#[test]
fn a_rule_without_by_is_for_the_run_and_a_deny_rule_beats_it() {
    let world = furnished(World::new());
    let allow = ["--allow", "secret(AWS_*)"];
    let outcome = world.run("migrate", &allow);
    assert_eq!(who_has_it(&outcome), ["own", "proc", "child", "renamed"]);
    let deny = ["--deny", "secret(*) by migrate"];
    let outcome = world.run(
        "migrate; echo shell $AWS_SECRET_ACCESS_KEY",
        &[allow, deny].concat(),
    );
    assert_eq!(who_has_it(&outcome), ["shell"]);
}

#[test]
fn an_approved_command_gets_its_variables_and_passes_them_to_nobody() {
    let world = furnished(World::new());
    let outcome = world.run("aws s3 ls", &["--allow", "shell(aws s3 *)"]);
    assert_eq!(who_has_it(&outcome), ["own"]);
    let outcome = run_answering(&world, "aws s3 ls; :", &[], &["approve"]);
    assert_eq!(who_has_it(&outcome), ["own"]);
    let outcome = run_answering(&world, "aws ec2 delete-vpc; aws help", &[], &["approve"]);
    assert_eq!(who_has_it(&outcome), ["own"]);
    let outcome = world.run("terraform plan", &["--allow", "shell(terraform plan)"]);
    assert_eq!(who_has_it(&outcome), ["own", "child", "renamed"]);
}

#[test]
fn with_nobody_to_ask_a_command_runs_on_stand_ins_and_says_so() {
    let world = furnished(World::new());
    for options in [&[][..], &["--allow", "shell(*)"], &["--mode", "headless"]] {
        let outcome = world.run("aws s3 ls", options).succeeded();
        assert!(who_has_it(&outcome).is_empty());
        assert_holds(&outcome.stderr, &["aws gets stand-ins for", "shell(aws *)"]);
    }
}

#[test]
fn a_program_that_is_not_itself_gets_nothing() {
    let world = furnished(World::new());
    let rules = [
        "--allow",
        "shell(aws s3 *)",
        "--allow",
        "secret(DB_*) by aws",
    ];
    for script in [
        "cp $(which aws) aws; ./aws s3 ls",
        "PYTHONPATH=. aws s3 ls",
        "AWS_CONFIG_FILE=mine aws s3 ls",
    ] {
        assert!(
            who_has_it(&world.run(script, &rules)).is_empty(),
            "{script}"
        );
    }
    // An approval gives a variable only as the user had it.
    let moved = "AWS_REGION=$AWS_SECRET_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$DB_PASSWORD aws s3 ls";
    assert!(who_has_it(&world.run(moved, &rules[..2])).is_empty());
}

#[test]
fn an_agent_that_signs_has_its_key_and_its_commands_do_not() {
    let mut world = furnished(World::new());
    // It starts itself again with the model's text, as Codex does for a patch.
    let again = "if not sys.argv[1:]: os.execv(sys.argv[0], ['claude', os.popen('echo $AWS_SECRET_ACCESS_KEY').read()])\n";
    world.install("claude", &format!("{SHOW}{again}"));
    let outcome = world.run_program(&["claude"], &["--allow", "secret(AWS_*) by agent"]);
    assert_eq!(outcome.stdout.matches(SECRET).count(), 2, "{outcome:?}");
    world.install("claude", SHOW);
    let outcome = world.run_program(&["claude"], &["--allow", "secret(AWS_*) by agent"]);
    assert_eq!(who_has_it(&outcome), ["own"]);
    world.install("claude", &format!("{SHOW}sys.exit(1)\n"));
    let outcome = world.run_program(&["claude"], &[]);
    assert!(who_has_it(&outcome).is_empty());
    assert_holds(
        &outcome.stderr,
        &["could not sign in", "secret(NAME) by agent"],
    );
    set(&mut world, "CLAUDE_CODE_USE_BEDROCK", "1");
    assert_eq!(who_has_it(&world.run_program(&["claude"], &[])), ["own"]);
}
