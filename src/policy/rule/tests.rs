//! Seeded property tests of the parsers and matchers.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::set::{Entry, RuleSet};
use super::{Rule, parse_peer};
use crate::request::{Command, Destination, Edit, File, Input, Op, Request};
use crate::workspace::Workspace;

static WORKSPACE: LazyLock<Workspace> =
    LazyLock::new(|| Workspace::at("/no/u/p".into(), Some("/no/u".as_ref()), None).unwrap());

fn rule(text: &str) -> Option<Rule> {
    Rule::parse(text, &WORKSPACE).ok()
}

fn edit(path: impl Into<PathBuf>) -> Request {
    Request::Edit(Edit::new(
        Op::Write,
        File {
            path: path.into(),
            found: None,
        },
    ))
}

fn shell(words: &[OsString], input: Input) -> Request {
    let argv = std::iter::once("prog".into())
        .chain(words.iter().cloned())
        .collect();
    Request::Shell(Command {
        argv,
        input,
        program: "prog".into(),
        cwd: WORKSPACE.cwd.clone(),
        ..Command::default()
    })
}

/// Up to `most` of `pieces`, joined by `separator`.
fn joined(
    pieces: &'static [&'static str],
    separator: &'static str,
    most: usize,
) -> impl Strategy<Value = String> {
    vec(select(pieces), 1..=most).prop_map(move |pieces| pieces.join(separator))
}

/// Pieces that mean something to one of the parsers.
const AWKWARD: &[&str] = &[
    "a", "x41", "n", " ", "*", "?", "[", "]", "{", "}", ",", "\\", "'", "\"", "~", "$", "!", "(",
    ")", "|", "<<<", "&", ";", ">", ":", ".", "-", "\n", "\t", "é", "\u{202e}", "\u{a0}", "edit(",
    "2",
];

fn awkward_name() -> impl Strategy<Value = OsString> {
    let name = (joined(AWKWARD, "", 5), select(vec![&b""[..], b"", b"\xff"]));
    name.prop_map(|(text, tail)| OsString::from_vec([text.as_bytes(), tail].concat()))
        .prop_filter("no name", |name| name != "." && name != "..")
}

fn awkward_path() -> impl Strategy<Value = PathBuf> {
    (
        select(&["/", "/no/u", "/no/u/p"][..]),
        vec(awkward_name(), 1..3),
    )
        .prop_map(|(base, names)| std::iter::once(base.into()).chain(names).collect())
}

fn glob() -> impl Strategy<Value = String> {
    joined(
        &[
            "a", "b", "ab", "*", "**", "a*", "*b", "a*b", "?", "[ab]", "[!a]b", "{a,bb}",
        ],
        "/",
        4,
    )
    .prop_map(|glob| format!("/{glob}"))
}

fn path() -> impl Strategy<Value = String> {
    joined(&["a", "b", "ab", "bb", "aab", ".a"], "/", 4).prop_map(|path| format!("/{path}"))
}

fn any_rule() -> impl Strategy<Value = String> {
    prop_oneof![
        glob().prop_map(|glob| format!("edit({glob})")),
        joined(
            &["prog", "a", "ab", "*", "a*", "*b", "p*", "-ab", "--a"],
            " ",
            3
        )
        .prop_map(|words| format!("shell({words})")),
        (
            select(&["", "*."][..]),
            joined(&["a", "b"], ".", 3),
            select(&["", ":1"][..])
        )
            .prop_map(|(start, host, port)| format!("egress({start}{host}{port})")),
    ]
}

fn any_request() -> impl Strategy<Value = Request> {
    prop_oneof![
        path().prop_map(edit),
        vec(
            select(&["a", "ab", "b", "-a", "-ba", "--a"][..]).prop_map(OsString::from),
            0..4
        )
        .prop_map(|words| shell(&words, Input::Unknown)),
        (joined(&["a", "b"], ".", 3), 1..3).prop_map(|(host, port)| Request::Egress(
            Destination::Internet(parse_peer(&format!("{host}:{port}")).unwrap())
        )),
    ]
}

proptest! {
    #![proptest_config(crate::text::seeded(1500))]

    #[test]
    fn any_text_is_refused_by_name_or_reads_back_as_the_same_rule(argument in joined(AWKWARD, "", 10), start in select(&["", "/", "unix:", "[::1]", "a://"][..]), request in any_request()) {
        for tool in ["shell", "edit", "egress", "signal"] {
            let text = format!("{tool}({start}{argument})");
            match Rule::parse(&text, &WORKSPACE) {
                Ok(rule) => prop_assert!(rule.to_string() == text && (!rule.matches(&request) || rule.widened().matches(&request))),
                Err(error) => prop_assert!(error.to_string().contains(&text)),
            }
        }
    }

    #[test]
    fn the_stored_rule_for_a_file_matches_it_alone(path in awkward_path(), other in awkward_path()) {
        let text = Rule::exactly(&edit(&path), &WORKSPACE).to_string();
        let stored = Rule::parse(&text, &WORKSPACE).unwrap();
        prop_assert!(stored.is_exact() && stored.matches(&edit(&path)) && crate::text::escape(&text) == text, "{text}");
        prop_assert!(!stored.matches(&edit(path.join("a"))) && stored.matches(&edit(&other)) == (other == path), "{text}");
    }

    #[test]
    fn the_stored_rule_for_a_command_matches_it_alone(
        words in vec(prop_oneof![9 => awkward_name(), 1 => Just(OsString::new())], 0..3),
        fed in proptest::option::of(joined(AWKWARD, "", 4)),
    ) {
        let input = || fed.clone().map_or(Input::Unknown, Input::Text);
        let text = Rule::exactly(&shell(&words, input()), &WORKSPACE).to_string();
        let stored = Rule::parse(&text, &WORKSPACE).unwrap();
        prop_assert!(stored.is_exact() && stored.matches(&shell(&words, input())), "{text}");
        prop_assert!(!stored.matches(&shell(&[&words[..], &["a".into()]].concat(), input())), "{text}");
    }

    #[test]
    fn globs_match_as_in_globset(glob in glob(), path in path()) {
        // Unlike there, `/a/**` also matches `/a`, and a negated class never matches `/`.
        let theirs = |glob: &str| {
            let glob = glob.replace("[!", "[!/");
            globset::GlobBuilder::new(&glob).literal_separator(true).build().unwrap().compile_matcher().is_match(&path)
        };
        let stem = glob.trim_end_matches("/**");
        let expected = theirs(&glob) || (!stem.is_empty() && theirs(stem));
        prop_assert_eq!(rule(&format!("edit({glob})")).unwrap().matches(&edit(&path)), expected);
    }

    #[test]
    fn the_index_finds_every_rule_that_matches(texts in vec(any_rule(), 1..12), request in any_request(), is_wide: bool) {
        let mut set = RuleSet::default();
        for rule in texts.iter().map(|text| rule(text).unwrap()) {
            set.push(Entry { rule: if is_wide { rule.widened() } else { rule }, source: "".into(), line: None });
        }
        for Entry { rule, .. } in set.entries() {
            prop_assert_eq!(set.find_where(&request, |found| found == rule).is_some(), rule.matches(&request));
        }
    }

    #[test]
    fn a_rule_that_denies_matches_all_that_it_would_allow(text in any_rule(), request in any_request()) {
        let rule = rule(&text).unwrap();
        prop_assert!(!rule.matches(&request) || rule.widened().matches(&request));
    }
}

#[test]
fn many_wildcards_take_no_exponential_time() {
    let hostile = rule(&format!(
        "edit(/{}{}b)",
        "**/a/".repeat(40),
        "*a".repeat(40)
    ))
    .unwrap();
    assert!(!hostile.matches(&edit("/a".repeat(1000) + &"a".repeat(250))));
}

#[test]
fn a_wildcard_name_does_not_carry_to_a_private_address() {
    let peer = |address: &str| {
        let named = parse_peer("a.good.test:443").unwrap();
        Request::Egress(Destination::Internet(crate::request::Peer {
            address: address.parse().ok(),
            ..named
        }))
    };
    let [wildcard, exact] =
        ["egress(*.good.test)", "egress(a.good.test)"].map(|text| rule(text).unwrap());
    assert!(wildcard.matches(&peer("192.0.2.1")));
    for address in [
        "127.0.0.1",
        "10.0.0.1",
        "169.254.0.1",
        "::1",
        "::ffff:192.168.0.1",
        "fd00::1",
        "64:ff9b::a00:1",
    ] {
        assert!(
            !wildcard.matches(&peer(address)) && exact.matches(&peer(address)),
            "{address}"
        );
    }
}
