use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;

use super::index::Index;
use super::{Repository, Snapshot, read_git_settings};

/// The keys and values that git itself finds in `text`, if it accepts it.
fn as_git_reads(text: &str) -> Option<Vec<(String, String)>> {
    let mut git = Command::new("git");
    git.args(["config", "--file", "-", "--list", "--null"])
        .current_dir("/");
    let mut git = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    git.stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    let output = git.wait_with_output().unwrap();
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        (key.to_owned(), value.to_owned())
    };
    output.status.success().then(|| {
        String::from_utf8_lossy(&output.stdout)
            .split_terminator('\0')
            .map(pair)
            .collect()
    })
}

proptest! {
    #![proptest_config(crate::text::seeded(200))]

    #[test]
    fn settings_are_read_as_git_reads_them(
        text in r##"\[Core\]( ?(\[a( "(b|\\"|\])")?\]|\[a\.B\]|Key|k ?= ?(x|"y#"|\\\n|\\\r\n|\\n|\\\\| |#|;|"){0,4}|[#;]k=\\|\r)\r?\n?){0,5}"##,
    ) {
        let mut found = Vec::new();
        let is_read = read_git_settings(text.as_bytes(), &mut |key, value| {
            found.push((key.to_owned(), value.to_owned()));
            Some(())
        });
        if let (Some(()), Some(expected)) = (is_read, as_git_reads(&text)) {
            let unspaced = |pairs: Vec<(String, String)>| {
                pairs.into_iter().map(|(key, value)| (key, value.replace([' ', '\r'], ""))).collect::<Vec<_>>()
            };
            prop_assert_eq!(unspaced(found), unspaced(expected));
        }
    }

    #[test]
    fn a_damaged_index_does_no_harm(
        version in 2u8..5,
        body in prop::collection::vec(prop_oneof![Just(0), Just(1), any::<u8>()], 0..400),
    ) {
        let bytes = [b"DIRC\0\0\0", &[version][..], b"\0\0\0\x02", &body].concat();
        prop_assert!(Index::parse(&bytes, |_| None).starting_with(b"").count() <= 2);
    }
}

#[test]
fn a_long_section_name_is_not_repeated_without_end() {
    let (text, mut bytes) = (
        format!("[a \"{}\"]\n{}", "x".repeat(100_000), "k\n".repeat(100_000)),
        0,
    );
    let read = super::read_git_settings(text.as_bytes(), &mut |key, _| {
        bytes += key.len();
        Some(())
    });
    assert!(read.is_none() && bytes <= 16 << 20);
}

/// Runs a script in `directory`, with no settings of the user's. Returns the names that it prints,
/// each ended by a null byte.
fn shell(directory: &Path, script: &str) -> BTreeSet<String> {
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(directory)
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    let names = String::from_utf8(output.stdout).unwrap();
    names.split_terminator('\0').map(String::from).collect()
}

fn snapshot(top: &Path) -> Snapshot {
    Snapshot::new(top.to_owned(), Repository::at(top), None)
}

const PATTERN_PIECE: &str = r"(a|b|A|aB|é|a\*|\*b|\*|\*\*|\?|\?\?|\*\[!é\]|\{a,b\}|\\\{a,b\}|\\?[#! \[]|\\\*|a\\? |\[[!^]?(a-b|A-B|A|\[:upper:\]|b-a|\]|a/|é|\\\]|a-|\[:alpha:\]|\[:no:\]|\[:|[ #-]){1,2}\]?\*?)";

#[test]
fn ignore_rules_are_read_as_git_reads_them() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path().canonicalize().unwrap();
    shell(&top, "git init -q");
    let names = [
        "a", "b", "ab", "Ab", "é", "{a,b}", "#", "!", "*", "a ", " ", "[", "]", "-",
    ];
    let mut files = Vec::new();
    for parent in ["", "a/", "a/a/", "a/b/", "b/", "b/é/", "b/é/a/"] {
        fs::create_dir_all(top.join(parent)).unwrap();
        files.extend(names.map(|name| format!("{parent}{name}")));
    }
    files.retain(|file| !["a", "b", "a/a", "a/b", "b/é", "b/é/a"].contains(&&**file));
    for file in &files {
        fs::write(top.join(file), "").unwrap();
    }
    let line = format!(r"!?/?({PATTERN_PIECE}\\?/){{0,2}}{PATTERN_PIECE}/? ?\r?\n");
    let text = format!(r"\u{{feff}}?({line}){{0,4}}");
    let text = || prop::string::string_regex(&text).unwrap();
    proptest!(crate::text::seeded(400), |(texts in [text(), text(), text()], folds in any::<bool>())| {
        for (name, text) in [".gitignore", "a/.gitignore", ".git/info/exclude"].iter().zip(&texts) {
            fs::write(top.join(name), text).unwrap();
        }
        let ignored = shell(&top, &format!(
            "git config core.ignoreCase {folds}; git ls-files -z --others --ignored --exclude-standard"
        ));
        let snapshot = snapshot(&top);
        for file in &files {
            let found = snapshot.matches_ignore_rules(&top.join(file), false);
            prop_assert_eq!(found, ignored.contains(file), "{}", file);
        }
    });
}

proptest! {
    #![proptest_config(crate::text::seeded(24))]

    #[test]
    fn a_split_index_is_read_as_git_reads_it(
        version in 2..5,
        format in "sha1|sha256",
        steps in prop::collection::vec(
            r"git rm -qf --cached --ignore-unmatch '[12]?[0-9]?\*?[0-9*]'|f=[12]?[1-9][0-9]; echo >>\$f; git add \$f|git update-index --split-index",
            1..6,
        ),
    ) {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let tracked = shell(&top, &format!(
            "git init -q --object-format={format}; git config splitIndex.maxPercentChange 100
            touch -d 2020-01-01 {{1..250}}; git add .
            git update-index --index-version {version} --split-index; {}; git ls-files -z",
            steps.join("; ")
        ));
        let snapshot = snapshot(&top);
        for name in (1..300).map(|number| number.to_string()) {
            let path = top.join(&name);
            let expected = tracked.get(&name).map(|_| super::Stamp::from(&path.metadata().unwrap()));
            prop_assert_eq!(snapshot.stamp(&path), expected, "{}", name);
        }
    }
}

#[test]
fn a_directory_of_a_sparse_index_may_hold_tracked_files_but_vouches_for_none() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path().canonicalize().unwrap();
    let names = shell(
        &top,
        "git init -q; mkdir -p in out/build; touch in/a out/build/b; git add .
        git -c user.name=A -c user.email=a@example.com commit -qm x
        git sparse-checkout set --sparse-index in; git ls-files -z --sparse",
    );
    assert!(names.contains("out/"), "{names:?}");
    let snapshot = snapshot(&top);
    assert!(snapshot.stamp(&top.join("in/a")).is_some());
    assert!(snapshot.stamp(&top.join("out/.env")).is_none());
    for (path, expected) in [
        ("", true),
        ("out", true),
        ("out/build", true),
        ("ou", false),
    ] {
        assert_eq!(snapshot.tracks_any(&top.join(path)), expected, "{path}");
    }
}
