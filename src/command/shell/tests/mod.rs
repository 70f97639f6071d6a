//! In these tests, commands are joined by "; ", a computed word is in `<>`, and `@` marks what runs
//! elsewhere.

mod examples;
mod properties;
mod scripts;

use std::ffi::OsString;
use std::sync::LazyLock;

use super::unfold;
use crate::request::{Command, Request, Stage};
use crate::workspace::Workspace;

static WORKSPACE: LazyLock<Workspace> =
    LazyLock::new(|| Workspace::at("/".into(), Some("/home/u".as_ref()), None).unwrap());

static WRAPPERS: LazyLock<toml::Table> = LazyLock::new(|| {
    include_str!("../../../../policies/wrappers.toml")
        .parse()
        .unwrap()
});

fn commands(argv: Vec<OsString>, stage: Stage) -> Vec<Command> {
    let parts = unfold(
        &Command {
            argv,
            cwd: "/home/u/p".into(),
            stage,
            ..Command::default()
        },
        &WORKSPACE,
    );
    parts
        .into_iter()
        .filter_map(|part| {
            if let Request::Shell(command) = part {
                Some(command)
            } else {
                None
            }
        })
        .collect()
}

/// What `bash -c SCRIPT` runs.
fn in_script(script: impl Into<OsString>, stage: Stage) -> Vec<Command> {
    commands(vec!["bash".into(), "-c".into(), script.into()], stage).split_off(1)
}

fn show(commands: &[Command]) -> String {
    let line =
        |command: &Command| {
            let words = command.argv.iter().enumerate().map(|(position, word)| {
                match word.to_string_lossy() {
                    word if command.computed.contains(&position) => format!("<{word}>"),
                    word if word.is_empty() || word.contains(' ') => format!("'{word}'"),
                    word => word.into(),
                }
            });
            format!(
                "{}{}",
                if command.remote { "@" } else { "" },
                words.collect::<Vec<_>>().join(" ")
            )
        };
    commands.iter().map(line).collect::<Vec<_>>().join("; ")
}

/// Reports all the cases that fail, and not only the first.
#[track_caller]
fn assert_all<'a>(
    cases: impl IntoIterator<Item = (&'a str, &'a str)>,
    result: impl Fn(&str) -> String,
) {
    let results = cases
        .into_iter()
        .map(|(case, expected)| (case, expected, result(case)));
    let wrong = results.filter(|(_, expected, found)| expected != found);
    let wrong: Vec<_> = wrong
        .map(|(case, expected, found)| format!("{case}\n  not  {expected}\n  but  {found}"))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
