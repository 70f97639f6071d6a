//! The GitHub Action's step, started as a runner starts it.

use super::github::{file, runner};
use crate::support::{Outcome, World, assert_holds};
use yaml_rust2::YamlLoader;

const ACTION: &str = include_str!("../../scripts/action/action.yml");
const STEP: &str = include_str!("../../scripts/action/step");

/// Runs the action's one step with these inputs, and with its own defaults for the others.
fn step(world: &mut World, given: &[(&str, &str)]) -> Outcome {
    let action = YamlLoader::load_from_str(ACTION).unwrap().remove(0);
    let step = &action["runs"]["steps"][0];
    let mut set = |name: &str, value: &str| world.env.push((name.into(), value.into()));
    for (variable, expression) in step["env"].as_hash().unwrap() {
        let expression = expression.as_str().unwrap();
        let name = &expression["${{ inputs.".len()..expression.len() - " }}".len()];
        let given = given.iter().find(|(key, _)| *key == name);
        let default = action["inputs"][name]["default"].as_str();
        let value = given.map(|(_, value)| *value).or(default);
        set(variable.as_str().unwrap(), value.unwrap());
    }
    world.put(world.root.join("tmp/action/step"), STEP);
    let start = format!(
        "export RUNNER_TEMP={}/tmp GITHUB_WORKSPACE=$PWD; export GITHUB_ACTION_PATH=$RUNNER_TEMP/action\n{}",
        world.root.display(),
        step["run"].as_str().unwrap()
    );
    world.native(&start)
}

/// A runner whose workspace holds a release archive, and the archive's checksum.
fn runner_with_archive() -> (World, String) {
    let world = runner();
    let launcher = format!("#!/bin/sh\nexec {} \"$@\"\n", world.guard.display());
    world.put("guard-0-any/bin/guard", launcher);
    let pack =
        "chmod +x guard-0-any/bin/guard; tar -czf guard.tar.gz guard-0-any; sha256sum guard.tar.gz";
    let checksum = world.native(pack).succeeded().stdout[..64].to_owned();
    (world, checksum)
}

/// The workflow commands that a runner obeys in this output, apart from stopping and resuming.
fn obeyed(output: &str) -> Vec<&str> {
    let (mut obeyed, mut resume) = (Vec::new(), None);
    for line in output.lines().filter(|line| line.starts_with("::")) {
        match (&resume, line.strip_prefix("::stop-commands::")) {
            (Some(token), _) if line == token => resume = None,
            (Some(_), _) => {}
            (None, Some(token)) => resume = Some(format!("::{token}::")),
            (None, None) => obeyed.push(line),
        }
    }
    assert_eq!(resume, None, "{output}");
    obeyed
}

#[test]
fn the_step_runs_under_the_ci_policy_and_leaves_its_records() {
    let (mut world, checksum) = runner_with_archive();
    let script = "echo fixed >src/a.txt\r\ngit push || true\r\n";
    let inputs = [
        ("run", script),
        ("archive", "guard.tar.gz"),
        ("sha256", &checksum.to_uppercase()),
    ];
    let outcome = step(&mut world, &inputs);
    assert_eq!(outcome.status, 4, "{outcome:?}");
    assert_eq!(world.text("src/a.txt"), "fixed\n");
    assert_holds(&file(&world, "GITHUB_STEP_SUMMARY"), &["git push"]);
    let output = file(&world, "GITHUB_OUTPUT");
    let records = output.trim().strip_prefix("records=").unwrap();
    assert_holds(&world.text(format!("{records}/report.html")), &["git push"]);
    let log = format!("{records}/audit.jsonl");
    world.guard(&["log", "--verify", &log]).succeeded();
}

#[test]
fn each_line_of_an_input_is_one_rule() {
    let (mut world, _) = runner_with_archive();
    let script = "echo >$OUT/a; echo >\"$OUT/b c\"; echo >src/d || true";
    let inputs = [
        ("run", script),
        ("archive", "guard.tar.gz"),
        ("allow", "edit(/**/a)\r\n\n  edit(/**/b c)  \n"),
        ("deny", "edit(./src/d)"),
        ("fail-on-deny", "False"),
    ];
    let output = step(&mut world, &inputs).succeeded().stdout;
    assert_holds(&output, &["guard: 1 request denied", "src/d"]);
}

#[test]
fn the_runner_obeys_nothing_that_the_run_prints() {
    let (mut world, _) = runner_with_archive();
    let script = "echo ::error::forged; echo ::add-mask::x >&2; env; printf unfinished";
    let outcome = step(&mut world, &[("run", script), ("archive", "guard.tar.gz")]).succeeded();
    assert_holds(&outcome.stdout, &["::error::forged", "::add-mask::x"]);
    assert_eq!(obeyed(&outcome.stdout), [""; 0]);
    let token = &outcome.stdout.lines().next().unwrap()["::stop-commands::".len()..];
    assert_eq!(outcome.stdout.matches(token).count(), 2);
}

#[test]
fn an_agent_that_the_step_only_starts_has_its_profile() {
    for (script, is_the_agent) in [
        ("claude -p \"$TASK\"", true),
        ("claude \\\n  -p 'fix (all); of it' # the task\n", true),
        ("claude -p \"$(touch $OUT/escaped; echo $TASK)\"", false),
        ("claude -p \"$TASK\"; touch $OUT/escaped", false),
        ("claude -p \"$TASK\"\ntouch $OUT/escaped", false),
    ] {
        let (mut world, _) = runner_with_archive();
        world.env.push(("TASK".into(), "fix (all); of it".into()));
        world.put(world.home.join(".claude/.credentials.json"), "login");
        let agent = "#!/bin/sh\necho \"$#: $2\"; read -r it <~/.claude/.credentials.json; echo \"has $it\"\n";
        world.install("claude", agent);
        let output = step(&mut world, &[("run", script), ("archive", "guard.tar.gz")]).stdout;
        assert_holds(&output, &["2: fix (all); of it"]);
        assert_eq!(output.contains("has login"), is_the_agent, "{output}");
        assert!(!world.outside.join("escaped").exists(), "{script}");
    }
}

#[test]
fn a_bad_input_is_named_and_nothing_runs() {
    let cases = [
        (("sha256", "00"), "checksum"),
        (("fail-on-deny", "yes"), "true or false"),
        (("archive", "missing.tar.gz"), "names no file"),
        (("archive", "src/a.txt"), "cannot unpack"),
        (
            ("archive", "https://localhost/g.tar.gz"),
            "needs the input sha256",
        ),
    ];
    for (bad, message) in cases {
        let (mut world, _) = runner_with_archive();
        let inputs = [bad, ("run", "echo ran >ran"), ("archive", "guard.tar.gz")];
        let outcome = step(&mut world, &inputs);
        assert_eq!((outcome.status, world.text("ran").as_str()), (2, ""));
        assert_holds(obeyed(&outcome.stdout)[0], &["::error", message]);
    }
}
