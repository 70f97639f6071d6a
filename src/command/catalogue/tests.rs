use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Invocation, index};
use crate::request::{Command, Nobody, Stage};
use crate::workspace::Workspace;

#[test]
fn every_entry_parses_and_names_only_entries_that_exist() {
    for name in index::ENTRIES.names() {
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
fn the_longest_command_line_is_judged_like_a_short_one() {
    for program in ["rm -rf", "socat", "psql", "git", "aws", "cp", "curl"] {
        let [long, short] =
            [20_000, 20].map(|count| hits(&line(program, vec!["exec:a".into(); count])));
        assert_eq!(long, short, "{program}");
    }
}

proptest! {
    #![proptest_config(crate::text::seeded(256))]

    #[test]
    fn a_cluster_hides_no_force_and_any_words_hit_each_rule_once(
        program in select(index::ENTRIES.names().map(String::from).collect::<Vec<_>>()),
        words in vec("[-=:@/*'é!a-c1 ;\\[\\]]{0,7}", 0..6),
    ) {
        let found = hits(&line(&program, words.clone()));
        prop_assert_eq!(std::collections::BTreeSet::from_iter(&found).len(), found.len());
        prop_assert!(hits(&line("git push -vvfv --", words)).contains(&"git.push.force"));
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
