//! Modes, rules, policy layers, trust, remembered answers, import and `guard check`.

mod answers;
mod check;
mod covering;
mod errors;
mod formats;
mod import;
mod layers;
mod live_rules;
mod modes;
mod moves;
mod remotes;
mod rules;
mod silence;
mod steps;
mod storms;
mod the_systems_policy;
mod trust;
mod worktrees;

use std::process::Child;

use serde_json::Value;

use crate::support::{Outcome, World, assert_holds, wait_for};

fn user_policy(world: &World, text: impl AsRef<[u8]>) -> String {
    world.put(world.config.join("policy.toml"), text)
}

/// Checks rows of `guard check`'s arguments, written as for a shell, and the decision for each.
#[track_caller]
fn assert_verdicts(world: &World, rows: &[(&str, &str)]) {
    let judge = |(arguments, expected): &(&str, &str)| {
        let words = shlex::split(arguments).unwrap();
        let verdict = world.verdict(&Vec::from_iter(words.iter().map(String::as_str)));
        (verdict != *expected)
            .then(|| format!("guard check {arguments}: {verdict}, not {expected}"))
    };
    let wrong: Vec<_> = rows.iter().filter_map(judge).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Runs `bash -c SCRIPT`, as agents do, and gives each of `answers` (such as `approve --scope run`) to one question.
/// Fails if there are fewer questions, or more.
#[track_caller]
pub fn run_answering(world: &World, script: &str, options: &[&str], answers: &[&str]) -> Outcome {
    run_program_answering(world, &["/bin/bash", "-c", script], options, answers)
}

pub fn run_program_answering(
    world: &World,
    program: &[&str],
    options: &[&str],
    answers: &[&str],
) -> Outcome {
    let options = [&["--ask-via", "socket"], options].concat();
    let mut child = world.start(&world.guarded(program, &options));
    let (mut seen, mut answers) = (Vec::new(), answers.iter());
    let (mut asked, expected) = (Vec::new(), answers.len());
    while let Some(question) = next_question(world, &mut child, &seen) {
        let answer = answers.next().unwrap_or(&"deny");
        asked.push(format!("{} {}", question["what"], question["why"]));
        let id = question["id"].as_str().unwrap();
        world.guard(&answer.split(' ').chain([id]).collect::<Vec<_>>());
        seen.push(question["id"].clone());
    }
    let outcome = world.finish(child, "");
    assert_eq!(
        asked.len(),
        expected,
        "{program:?}\n{asked:#?}\n{outcome:?}"
    );
    outcome
}

/// `None` once the run has ended.
fn next_question(world: &World, child: &mut Child, seen: &[Value]) -> Option<Value> {
    wait_for(|| {
        if child.try_wait().unwrap().is_some() {
            return Some(None);
        }
        let pending = world.guard(&["pending", "--json"]).stdout;
        let mut questions = pending
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        questions
            .find(|question| !seen.contains(&question["id"]))
            .map(Some)
    })
}
