//! When two requests count as the same.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::gateway::{Decision, Verdict};
use crate::request::{Edit, Request};

pub type Key = u64;

/// Its hash has a secret key, so the agent cannot make one request pass for another.
#[derive(Default)]
pub struct Keys(RandomState);

impl Keys {
    /// The process does not matter, nor do the numbers and random words in an allowed command.
    pub fn of_request(&self, request: &Request, verdict: &Verdict) -> Key {
        let mut hasher = self.start("request", verdict);
        (request.tool(), &verdict.beneficiary).hash(&mut hasher);
        match request {
            Request::Shell(command) if verdict.decision == Decision::Allow => {
                command.executable.hash(&mut hasher);
                hash_shape(command.cwd.as_ref(), &mut hasher);
                for word in &command.argv {
                    hash_shape(word.as_ref(), &mut hasher);
                }
            }
            Request::Shell(command) => {
                (&command.executable, &command.cwd, &command.argv).hash(&mut hasher)
            }
            Request::Edit(edit) => {
                let source = edit.source.as_ref().map(|source| source.path.as_os_str());
                (edit.op, edit.file.path.as_os_str(), source).hash(&mut hasher)
            }
            Request::Read(file) => file.path.hash(&mut hasher),
            Request::Egress(destination) => destination.hash(&mut hasher),
            Request::Signal(signal) => signal.hash(&mut hasher),
            Request::Container(request) => request.actions.hash(&mut hasher),
        }
        hasher.finish()
    }

    pub fn of_note(&self, id: &str, text: &str) -> Key {
        self.0.hash_one(("note", id, text))
    }

    /// For saving a file through a temporary one, whatever that is called.
    pub fn of_save(&self, edit: &Edit, verdict: &Verdict) -> Key {
        let mut hasher = self.start("save", verdict);
        edit.file.path.as_os_str().hash(&mut hasher);
        hasher.finish()
    }

    /// For an edit of a short-lived file, with `path` standing for all that have its shape.
    pub fn of_short_lived(&self, edit: &Edit, path: &Path, verdict: &Verdict) -> Key {
        let mut hasher = self.start("short-lived", verdict);
        edit.op.hash(&mut hasher);
        hash_shape(path, &mut hasher);
        hasher.finish()
    }

    pub fn of_path(&self, path: &Path) -> Key {
        self.0.hash_one(path.as_os_str())
    }

    /// For the directory of `path`, and those with its shape.
    pub fn of_directory(&self, path: &Path) -> Key {
        let mut hasher = self.0.build_hasher();
        hash_shape(path.parent().unwrap_or(path), &mut hasher);
        hasher.finish()
    }

    fn start(&self, kind: &str, verdict: &Verdict) -> impl Hasher + use<> {
        let mut hasher = self.0.build_hasher();
        (kind, verdict.decision as u8, verdict.by as u8).hash(&mut hasher);
        (verdict.asked, verdict.silent, verdict.outside).hash(&mut hasher);
        for finding in &verdict.findings {
            (&finding.id, finding.level).hash(&mut hasher);
        }
        hasher
    }
}

/// Hashes `text` without its words that look like a number or a random name.
fn hash_shape(text: &Path, hasher: &mut impl Hasher) {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let bytes = text.as_os_str().as_bytes();
    for piece in bytes.chunk_by(|one, next| is_in_word(one) == is_in_word(next)) {
        (!looks_generated(piece)).then_some(piece).hash(hasher);
    }
    hasher.write_u8(0xff);
}

fn looks_generated(word: &[u8]) -> bool {
    const SHORTEST_RANDOM: usize = 6;
    word.iter().any(u8::is_ascii_digit)
        || (word.len() >= SHORTEST_RANDOM
            && word.iter().any(u8::is_ascii_lowercase)
            && word[1..].iter().any(u8::is_ascii_uppercase))
}
