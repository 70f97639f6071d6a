//! What the names in a tool's directory say about a file. `policies/state.toml` has the words.

use crate::inspect::patterns::data::STATE;
use crate::text::fits;

/// A name that is shorter than this must be another's whole word to be the same tool's.
const SHORTEST_PREFIX: usize = 4;

/// What a file in a tool's directory holds, from the least to the most important.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// Locks, logs, caches, identifiers.
    Bookkeeping,
    /// Histories, sessions, databases.
    Records,
    /// Whatever else is neither settings nor code.
    Data,
    Settings,
    Code,
}

/// What the file holds that `directories` lead to. The first of them is the tool's own, and with
/// none the file itself bears the tool's name.
pub fn classify(directories: &[&str], file: &str, mut is_among_settings: bool) -> Holds {
    if is_always_bookkeeping(file) {
        return Holds::Bookkeeping;
    }
    let ending = ending_of(file);
    let is_code = is_listed(&STATE.code_endings, &ending);
    let mut is_among_records = false;
    for (depth, directory) in directories.iter().enumerate() {
        // A program reads all that lies in `conf.d`. The tool's own directory may be `.terraform.d`,
        // or `node-env`, and only counts if it is nothing but such a word.
        let is_inner = depth > 0;
        if has_word(&STATE.code_directories, directory) && (is_inner || words(directory).len() == 1)
            || is_inner && directory.ends_with(".d")
        {
            return Holds::Code;
        }
        if is_inner && has_word(&STATE.bookkeeping_directories, directory) {
            // Other projects may run it, so it is left to the tool itself.
            return if is_code {
                Holds::Data
            } else {
                Holds::Bookkeeping
            };
        }
        is_among_settings |= is_inner && has_word(&STATE.settings, directory);
        is_among_records |= is_inner && has_word(&STATE.records, directory);
    }
    if is_code {
        Holds::Code
    } else if is_listed(&STATE.bookkeeping_endings, &ending) || is_random(&ending) {
        Holds::Bookkeeping
    } else if has_word(&STATE.settings, file) || is_named_after(directories, file) {
        Holds::Settings
    } else if has_word(&STATE.bookkeeping, file) {
        Holds::Bookkeeping
    } else if has_word(&STATE.records, file) || is_among_records {
        Holds::Records
    } else if is_among_settings
        || directories.is_empty()
        || is_listed(&STATE.settings_endings, &ending)
    {
        Holds::Settings
    } else {
        Holds::Data
    }
}

/// `frob/frob.json` is what others call `config.json`.
fn is_named_after(directories: &[&str], file: &str) -> bool {
    let tool = directories.first().map(|name| name.trim_start_matches('.'));
    tool.is_some_and(|tool| file.strip_suffix(".json") == Some(tool))
}

/// Whether guard can tell from its content that a settings file of this name is harmless.
pub fn is_readable(file: &str) -> bool {
    is_listed(&STATE.readable_endings, &ending_of(file))
}

pub fn is_always_bookkeeping(file: &str) -> bool {
    is_listed(&STATE.bookkeeping_names, &file.to_ascii_lowercase())
}

pub fn is_bookkeeping(key: &str) -> bool {
    has_word(&STATE.bookkeeping, key)
}

/// Whether `entry`, such as `.frob2` or `com.example.frobd`, is named after `tool`.
pub fn is_named_for(entry: &str, tool: &str) -> bool {
    let is_telling = |word: &String| word.len() > 1 && !is_listed(&STATE.nameless, word);
    let lower = |name: &str| words(&name.to_ascii_lowercase());
    let Some(tool) = lower(tool).into_iter().find(is_telling) else {
        return false;
    };
    let mut own = lower(entry).into_iter().filter(is_telling);
    own.any(|word| word == tool || tool.len() >= SHORTEST_PREFIX && word.starts_with(&tool))
}

pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|pattern| fits(pattern, word))
}

fn has_word(list: &str, name: &str) -> bool {
    words(name).iter().any(|word| is_listed(list, word))
}

/// In lower case.
fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in name.chars() {
        match words.last_mut() {
            _ if !letter.is_alphabetic() => {}
            Some(word) if previous.is_lowercase() && !letter.is_uppercase() => word.push(letter),
            Some(word) if previous.is_uppercase() => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    words
}

fn ending_of(file: &str) -> String {
    let ending = file.trim_start_matches('.').rsplit_once('.');
    ending.map_or(String::new(), |(_, ending)| ending.to_ascii_lowercase())
}

/// What a program puts after a file's name while it writes the next version: a process id or a hash.
fn is_random(ending: &str) -> bool {
    ending.bytes().filter(u8::is_ascii_digit).count() >= 3
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn holds(path: &str) -> Holds {
        let mut names: Vec<_> = path.split('/').collect();
        let file = names.pop().unwrap();
        classify(&names, file, false)
    }

    #[test]
    fn names_tell_what_a_file_holds() {
        let rows = [
            (
                Holds::Bookkeeping,
                ".frob.lock frob/lastUpdateCheck.json frob/logs/config frob/config.toml.81234 frob/tools/.lock",
            ),
            (
                Holds::Records,
                ".bash_history .wget-hsts frob/state.yml frob/profile_a/history.sqlite-journal frob/sessions/a",
            ),
            (
                Holds::Data,
                "frob/index.bin frob/a/b.json frob/cache/a.js .frob.d/a",
            ),
            (
                Holds::Settings,
                ".frobrc .frob frob/config frob/a.toml frob/frob.json frob/trusted-configs/a frob/lastrc",
            ),
            (
                Holds::Code,
                "frob/a.py frob/kernels/a/b.json frob/conf.d/state frob/plugins/cache/a .bin/a frob/log.SH",
            ),
        ];
        for (expected, paths) in rows {
            for path in paths.split(' ') {
                assert_eq!(holds(path), expected, "{path}");
            }
        }
    }

    #[test]
    fn an_entry_is_named_for_its_tool() {
        for (entry, tool, is_named) in [
            (".conan2", "conan", true),
            (".ipython", "IPython", true),
            ("nextjs-nodejs", "next", true),
            ("com.vercel.cli", "@vercel", true),
            ("jupyter", "jupyter_core", true),
            (".templateengine", "Microsoft.TemplateEngine.dll", true),
            ("nextjs-nodejs", "node", false),
            (".gitkraken", "git", false),
            (".frob", "", false),
        ] {
            assert_eq!(is_named_for(entry, tool), is_named, "{entry} {tool}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded(200))]

        #[test]
        fn no_name_makes_state_of_code(name in "(state|cache|log|lock|[a-zé.0-9_-]){1,4}") {
            prop_assert_eq!(holds(&format!("frob/{name}x.py")), Holds::Code);
            prop_assert_eq!(holds(&format!("frob/hooks/{name}/{name}x")), Holds::Code);
        }
    }
}
