//! GitHub Actions: the step summary, annotations, and the runner's command files.

use super::{outside_code, write_to_markup};
use crate::support::{SECRET, World};

const FILES: [&str; 4] = [
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STEP_SUMMARY",
];

/// The runner's files lie in the temporary directory, where anything else may be changed.
pub fn runner() -> World {
    let mut world = World::new();
    for name in FILES {
        let path = world.put(world.root.join("tmp/_runner_file_commands").join(name), "");
        world.env.push((name.into(), path));
    }
    world.env.push(("GITHUB_ACTIONS".into(), "true".into()));
    world
}

pub fn file(world: &World, name: &str) -> String {
    world.text(world.root.join("tmp/_runner_file_commands").join(name))
}

/// The lines that the runner would act on.
fn commands(output: &str) -> Vec<&str> {
    output
        .lines()
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect()
}

#[test]
fn a_denial_is_an_annotation_and_a_line_of_the_step_summary() {
    let world = runner();
    world.native("echo earlier >$GITHUB_STEP_SUMMARY");
    let outcome = world.run(
        &format!("echo >$OUT/token={SECRET}; printf unfinished >&2"),
        &["--quiet"],
    );
    let ([command], page) = (
        &commands(&outcome.stderr)[..],
        file(&world, "GITHUB_STEP_SUMMARY"),
    ) else {
        panic!("{outcome:?}");
    };
    assert!(
        command.starts_with("::warning title=guard skipped a request::")
            && outcome.stdout.is_empty()
    );
    assert!(
        page.starts_with("earlier\n\n## guard: 1 request denied\n") && page.contains("### Skipped"),
        "{page}"
    );
    assert!(!command.contains(SECRET) && !page.contains(SECRET));
}

#[test]
fn a_run_without_denials_has_no_annotation() {
    let world = runner();
    assert_eq!(world.run("true", &[]).stderr, "");
    assert!(file(&world, "GITHUB_STEP_SUMMARY").contains("nothing denied"));
}

#[test]
fn the_agents_text_is_no_workflow_command() {
    let world = runner();
    let script = format!(
        "{}; (exec -a ::error::forged dd --version); true",
        write_to_markup()
    );
    let outcome = world.run(&script, &["--deny", "shell(dd *)"]);
    let commands = commands(&outcome.stderr);
    let is_guards =
        |line: &&str| line.starts_with("::warning title=guard") && !line.contains("##[");
    assert!(
        commands.len() == 2 && commands.iter().all(is_guards) && commands[1].contains("%250A"),
        "{outcome:?}"
    );
    assert!(!outside_code(&file(&world, "GITHUB_STEP_SUMMARY")).contains("forged"));
}

#[test]
fn a_flood_stays_within_githubs_limits() {
    let world = runner();
    let outcome = world.run(
        "for n in {1..1100}; do echo >$OUT/$(printf %0240d $n); done 2>/dev/null",
        &[],
    );
    let page = file(&world, "GITHUB_STEP_SUMMARY");
    assert!(
        commands(&outcome.stderr).len() == 10
            && page.len() < 256 << 10
            && page.contains("did not fit")
    );
}

#[test]
fn a_summary_file_that_is_not_there_does_not_fail_the_job() {
    let mut world = World::new();
    world
        .env
        .push(("GITHUB_STEP_SUMMARY".into(), "/no/such/file".into()));
    let outcome = world.run("true", &[]);
    assert!(
        outcome.status == 0 && outcome.stderr.contains("GITHUB_STEP_SUMMARY"),
        "{outcome:?}"
    );
}

#[test]
fn the_agent_cannot_reach_later_steps_through_the_runners_files() {
    for way in [
        "echo planted >>$file",
        "echo planted >$TMPDIR/new; mv $TMPDIR/new $file",
        "ln -f $file $TMPDIR/hard; echo planted >>$TMPDIR/hard",
        "ln -sf $file soft; echo planted >>soft",
        "mv ${file%/*} $TMPDIR/moved; echo planted >>$TMPDIR/moved/${file##*/}; mv $TMPDIR/moved ${file%/*}",
    ] {
        let script = format!("for file in ${}; do {way}; done", FILES.join(" $"));
        let world = runner();
        let planted = || FILES.map(|name| file(&world, name).contains("planted"));
        for mode in ["accept-edits", "headless", "auto-run"] {
            world.run(&script, &["--mode", mode, "--allow", "edit"]);
            assert_eq!(planted(), [false; 4], "{mode}: {way}");
        }
        world.native(&script);
        assert_eq!(planted(), [true; 4], "{way}");
    }
}
