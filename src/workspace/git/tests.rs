use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;

use super::index::Index;
use super::read_git_settings;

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
        prop_assert!(Index::parse([bytes]).starting_with(b"").count() <= 2);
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
