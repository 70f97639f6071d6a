use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Invocation, index};
use crate::request::{Command, Nobody, Stage};
use crate::workspace::Workspace;

#[test]
fn every_entry_parses_and_names_only_entries_that_exist() {
    for name in index::names() {
        let entry = index::entry(name).unwrap();
        for shared in entry.uses.iter().chain(&entry.verbs).chain(&entry.speaks) {
            assert!(index::entry(shared).is_some(), "{name} names {shared}");
        }
    }
}

fn hits(words: &[String]) -> Vec<&'static str> {
    let workspace = Workspace::at("/".into(), None, None).unwrap();
    let argv = words.iter().map(Into::into).collect();
    let command = Command {
        argv,
        program: words[0].clone(),
        cwd: "/none".into(),
        stage: Stage::Check,
        ..Command::default()
    };
    let caller = Nobody {
        cwd: "/none".into(),
    };
    super::effects(&command, &workspace, &caller);
    Invocation::new(&command, &workspace, &caller)
        .assess()
        .hits
        .iter()
        .map(|hit| hit.rule.id.as_str())
        .collect()
}

fn line(text: &str, more: Vec<String>) -> Vec<String> {
    text.split(' ').map(String::from).chain(more).collect()
}

#[test]
fn the_longest_command_line_is_judged() {
    for program in ["rm -rf", "socat", "psql", "git", "aws", "cp", "curl"] {
        hits(&line(program, vec!["exec:a".into(); 20_000]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_words_make_the_matcher_panic(
        program in select(index::names().map(String::from).collect::<Vec<_>>()),
        words in vec("[-=:@/*'é!a-c1 ;\\[\\]]{0,7}", 0..6),
    ) {
        hits(&line(&program, words));
    }

    #[test]
    fn other_options_and_their_order_hide_no_force(
        globals in vec("-c a.b=c|-C x|--no-pager|--git-dir=x", 0..40),
        words in vec("-u|-v|origin|--tags|--repo=x", 0..5).prop_flat_map(|mut words| {
            words.push("-qf".into());
            Just(words).prop_shuffle()
        }),
    ) {
        let start = format!("git {} push", globals.join(" ")).replace("  ", " ");
        prop_assert!(hits(&line(&start, words)).contains(&"git.push.force"));
    }
}
