//! Recognises a command that was foreseen in a script, or shown in a question, when it comes to its
//! exec.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::request::{Command, Input};
use crate::workspace;

/// Whether `command` is `shown` again: at its own exec, or on its way through its interpreter.
pub fn is_same_command(shown: &Command, command: &Command) -> bool {
    let is_alike = shown.program == command.program && has_words(shown, command);
    (is_alike || is_interpreting(shown, command))
        && shown.remote == command.remote
        && (command.input == Input::Unknown || command.input == shown.input)
        && (shown.cwd == command.cwd
            || !shown.cwd.is_absolute()
            || workspace::resolve(&shown.cwd) == command.cwd)
}

fn is_interpreting(shown: &Command, command: &Command) -> bool {
    let (Some(first), Some(words)) = (command.argv.first(), shown.argv.get(1..)) else {
        return false;
    };
    let is_script = |word: &OsString| {
        [&shown.invoked_as, &shown.executable]
            .into_iter()
            .flatten()
            .any(|path| path == word)
    };
    shown
        .interpreter
        .iter()
        .flat_map(|word| word.as_bytes().split(|byte| *byte == b' '))
        .any(|word| Path::new(OsStr::from_bytes(word)).file_name() == Path::new(first).file_name())
        && command
            .argv
            .strip_suffix(words)
            .and_then(<[_]>::last)
            .is_some_and(is_script)
}

/// A computed word stands for any number of words that start as its text does.
fn has_words(shown: &Command, command: &Command) -> bool {
    let words = command.argv.get(1..).unwrap_or_default();
    if shown.computed.is_empty() || shown.argv == command.argv {
        return shown.argv.get(1..).unwrap_or_default() == words;
    }
    // The numbers of words that the shown words so far can stand for, in rising order.
    let mut counts = vec![0];
    for (position, text) in shown.argv.iter().enumerate().skip(1) {
        if !shown.computed.contains(&position) {
            counts = counts
                .into_iter()
                .filter(|count| words.get(*count) == Some(text))
                .map(|count| count + 1)
                .collect();
            continue;
        }
        let start = text
            .as_bytes()
            .split(|byte| b"$`*?[{~(<>\"'\\".contains(byte))
            .next()
            .unwrap_or_default();
        for count in std::mem::take(&mut counts) {
            if counts.last() < Some(&count) {
                let fitting = words[count..]
                    .iter()
                    .take_while(|word| word.as_bytes().starts_with(start));
                counts.extend(count..=count + fitting.count());
            }
        }
    }
    counts.last() == Some(&words.len())
}
