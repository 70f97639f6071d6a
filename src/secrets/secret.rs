//! One secret of the run, and the ways in which it can be written.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;

use super::binding::{Destination, Host};
use super::judge::SHORTEST;
use super::replace::Pair;

/// A shorter piece of a secret could be anybody's text.
const SHORTEST_PIECE: usize = 16;

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct Secret {
    pub value: Vec<u8>,
    /// What a server expects, and a program would print.
    pub meaning: Vec<u8>,
    pub stand_in: String,
    /// Each name that it has been found under, with the file if it was in one.
    pub places: Vec<(String, Option<PathBuf>)>,
    pub hosts: Vec<Host>,
    /// A policy names it in a `[[secret]]`.
    pub is_declared: bool,
    /// Only the settings of git or of a package manager have it, so it is theirs to change things with.
    pub is_for_tools: bool,
    /// It is a plain word that the run sees anyway, such as the project's name. Replacing it
    /// everywhere would break paths and code.
    pub is_common_word: bool,
}

impl Secret {
    /// Whether guard puts it in place on the wire, so that a program can work with the stand-in.
    pub fn is_bound(&self) -> bool {
        !self.hosts.is_empty()
    }

    pub fn is_bound_to(&self, destination: Destination) -> bool {
        self.hosts.iter().any(|host| host.covers(destination))
    }

    /// Whether a text that holds it holds the secret, and not the same letters by chance.
    pub fn is_distinctive(&self) -> bool {
        !self.is_common_word && self.meaning.len() >= SHORTEST
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.places.iter().map(|(name, _)| name.as_str());
        names.filter(|name| !name.is_empty())
    }

    /// Each form in which it may turn up, with the same form of its stand-in.
    pub fn spellings(&self) -> Vec<Pair> {
        let stand_in = self.stand_in.as_bytes();
        let mut pairs = vec![(self.value.clone(), stand_in.to_vec())];
        if self.meaning != self.value {
            pairs.push((self.meaning.clone(), stand_in.to_vec()));
        }
        // A viewer may number the lines of a key, or show only some.
        let lines = lines_of(&self.value).zip(lines_of(stand_in));
        pairs.extend(
            lines.filter(|(line, _)| (SHORTEST_PIECE..self.value.len()).contains(&line.len())),
        );
        // A login in a Basic header, wherever the user's name has made it start.
        let encoded =
            (0..3).map(|skip| (in_base64(&self.meaning, skip), in_base64(stand_in, skip)));
        pairs.extend(encoded.filter_map(|(secret, mut stand_in)| {
            stand_in.truncate(secret.len());
            (secret.len() >= SHORTEST_PIECE).then_some((secret, stand_in))
        }));
        pairs
    }
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let text = String::from_utf8_lossy(text).replace("\\n", "\n");
    let lines: Vec<_> = text.lines().map(|line| line.trim().into()).collect();
    lines.into_iter()
}

/// The whole groups of three bytes after the first `skip`, which encode alike in any context.
fn in_base64(bytes: &[u8], skip: usize) -> Vec<u8> {
    let bytes = bytes.get(skip..).unwrap_or_default();
    STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]).into()
}

/// Says whether there was anything to replace.
pub fn replace_all(text: &mut Vec<u8>, old: &[u8], new: &[u8]) -> bool {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old) {
        replaced.extend_from_slice(&text[done..start]);
        replaced.extend_from_slice(new);
        done = start + old.len();
    }
    if done > 0 {
        text.splice(..done, replaced);
    }
    done > 0
}
