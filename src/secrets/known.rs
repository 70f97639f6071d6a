//! What gives a secret away: the lists in `policies/secrets.list`, and the values in guard's own
//! environment.

use std::ffi::OsString;
use std::sync::LazyLock;

use memchr::memmem::Finder;

const LIST: &str = include_str!("../../policies/secrets.list");
/// A shorter value of a variable would also match ordinary text.
const SHORTEST_VALUE: usize = 8;
/// A longer name is data, not a name.
const LONGEST_NAME: usize = 96;

#[derive(Default)]
pub struct Known {
    /// Sorted.
    prefixes: Vec<&'static str>,
    /// Longer starts of keys, which a stand-in keeps.
    pub kinds: Vec<&'static str>,
    /// Prefixes of keys whose separators belong to the format.
    pub segmented: Vec<&'static str>,
    /// Words of which sample values are made.
    samples: Vec<&'static str>,
    /// Words by which a name says that its value is public.
    public: Vec<&'static str>,
    /// The last two words of names that hold no secret, joined by a hyphen.
    harmless: Vec<&'static str>,
    strong: Vec<&'static str>,
    about: Vec<&'static str>,
    last: Vec<&'static str>,
    qualified: Vec<&'static str>,
    /// A program or subcommand, and its options that take a secret.
    options: Vec<(&'static str, &'static str)>,
    pub values: Vec<Finder<'static>>,
}

pub fn get() -> &'static Known {
    static KNOWN: LazyLock<Known> = LazyLock::new(|| Known::new(std::env::vars_os()));
    &KNOWN
}

impl Known {
    pub fn new(environment: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut known = Self::default();
        for (kind, words) in LIST.lines().filter_map(|line| line.split_once(' ')) {
            match kind {
                "prefix" => known.prefixes.extend(words.split(' ')),
                "kind" => known.kinds.extend(words.split(' ')),
                "segmented" => known.segmented.extend(words.split(' ')),
                "sample" => known.samples.extend(words.split(' ')),
                "public" => known.public.extend(words.split(' ')),
                "harmless" => known.harmless.extend(words.split(' ')),
                "strong" => known.strong.extend(words.split(' ')),
                "about" => known.about.extend(words.split(' ')),
                "last" => known.last.extend(words.split(' ')),
                "qualified" => known.qualified.extend(words.split(' ')),
                "option" => known.options.extend(words.split_once(' ')),
                _ => {}
            }
        }
        known.prefixes.sort_unstable();
        for (name, value) in environment {
            let Some(value) = value.to_str().map(str::trim) else {
                continue;
            };
            let is_path = value.starts_with('/') && value.contains('.') || value.starts_with("~/");
            let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_lowercase());
            if value.len() >= SHORTEST_VALUE
                && !is_path
                && !is_word
                && known.is_secret_name(name.as_encoded_bytes())
            {
                known.values.push(Finder::new(value).into_owned());
            }
        }
        known
    }

    /// The length of the prefix by which `word` is a key or a token.
    pub fn prefix_of(&self, word: &[u8]) -> Option<usize> {
        let after = self
            .prefixes
            .partition_point(|prefix| prefix.as_bytes() <= word);
        let prefix = self.prefixes[..after].last()?;
        word.starts_with(prefix.as_bytes()).then_some(prefix.len())
    }

    pub fn options_of(&self, program: &[u8]) -> Option<&'static str> {
        self.options
            .iter()
            .find(|(name, _)| name.as_bytes() == program)
            .map(|(_, options)| *options)
    }

    /// Whether `value` is a well-known default, or stands where a secret has yet to be filled in.
    pub fn is_sample(&self, value: &[u8]) -> bool {
        value
            .split(|byte| b"-_. ".contains(byte))
            .all(|word| word.iter().all(|byte| b"xX*".contains(byte)) || is_in(&self.samples, word))
    }

    pub fn is_public_name(&self, name: &[u8]) -> bool {
        let words: Vec<_> = words(name).collect();
        let ending = words[words.len().saturating_sub(2)..].join(&b'-');
        (words.iter().any(|word| is_in(&self.public, word)) || is_in(&self.harmless, &ending))
            && !words.iter().any(|word| is_in(&self.strong, word))
    }

    /// Whether a variable, option, header or field of this name holds a secret.
    pub fn is_secret_name(&self, name: &[u8]) -> bool {
        if name.len() > LONGEST_NAME {
            return false;
        }
        let is_strong = |word: &[u8]| {
            let tail = |length| &word[word.len().saturating_sub(length)..];
            self.strong
                .iter()
                .any(|entry| tail(entry.len()).eq_ignore_ascii_case(entry.as_bytes()))
        };
        let (mut count, mut last, mut has_strong) = (0, name, false);
        for part in name.split(|&byte| byte == b'.') {
            // Only the last part of a dotted name counts: `token.rs` is a file.
            has_strong = false;
            for word in words(part) {
                if count == 0 && word == b"no" {
                    return false;
                }
                (count, last, has_strong) = (count + 1, word, has_strong || is_strong(word));
            }
        }
        has_strong && !is_in(&self.about, last)
            || is_in(&self.last, last)
            || count > 1 && is_in(&self.qualified, last)
    }
}

fn is_in(list: &[&str], word: &[u8]) -> bool {
    list.iter()
        .any(|entry| word.eq_ignore_ascii_case(entry.as_bytes()))
}

/// Splits `snake_case`, `kebab-case` and `camelCase`.
fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|byte| !byte.is_ascii_alphabetic())
        .flat_map(|part| {
            part.chunk_by(|left, right| !(left.is_ascii_lowercase() && right.is_ascii_uppercase()))
        })
}
