//! How good a program's claim to a tool's directory is.
//!
//! An interpreter can be made to load any installed library, so a claim only shows intent. What
//! keeps a run from planting anything is that no claim reaches settings or code.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::names::{is_listed, is_named_for};
use crate::command::catalogue::{self, kinds};
use crate::inspect::patterns::data::STATE;
use crate::request::{Caller, Label, Program};
use crate::role;

/// Of a larger program, only this much is searched for a name.
const LARGEST_PROGRAM: u64 = 256 << 20;
const CHUNK: u64 = 1 << 20;
/// Further searches find nothing, which can only cause a question.
const MOST_SEARCHES: usize = 256;
/// A shorter name is in any program by chance.
const SHORTEST_NAME: usize = 4;

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    /// It is an installed program, and has chosen the place by itself.
    Visitor,
    /// The directory is named for a package that the run has installed.
    Newcomer,
    /// The directory is named for it, but it writes whatever it is told to, as a shell does.
    Utility,
    /// The directory is named for it, for a library in it, or for a tool that has started it; or
    /// its file spells the directory's name.
    Owner,
}

#[derive(Default)]
pub struct Claims {
    /// Whether a program's file holds a name.
    searches: Mutex<FxHashMap<(PathBuf, String), bool>>,
}

impl Claims {
    /// The claim of `caller` to the entry `top`, whose name is `name`.
    pub fn of(&self, caller: &dyn Caller, top: &Path, name: &str) -> Claim {
        let program = caller.program();
        // A known agent writes what its model says, and its profile lists its state.
        if program.agent.is_some() {
            return Claim::None;
        }
        let by_name = by_name(&program, name);
        let Some(own) = program.labels.first().filter(|_| by_name != Claim::Owner) else {
            return by_name;
        };
        let is_installed = is_genuine(own) || is_in_a_package(&own.file);
        // Where an agent or an interpreter writes is not its own choice.
        let obeys = program.is_agent() || kinds::runs_code(&own.name);
        // A tool does tell its own helpers, as gpg tells gpg-agent.
        if !is_installed || obeys || program.serves.is_none() && was_told(caller, top) {
            return by_name;
        }
        let is_utility = is_utility(&own.name);
        // Utilities are many, and hold many everyday words. A leading dot makes one a file's name.
        let may_spell = is_genuine(own) && (!is_utility || name.starts_with('.'));
        by_name.max(match may_spell && self.spells(caller, &own.file, name) {
            true if is_utility => Claim::Utility,
            true => Claim::Owner,
            false if is_utility => Claim::None,
            false => Claim::Visitor,
        })
    }

    fn spells(&self, caller: &dyn Caller, program: &Path, name: &str) -> bool {
        let key = (program.to_owned(), name.to_owned());
        let searches = self.searches.lock();
        if let Some(known) = searches.get(&key) {
            return *known;
        }
        if name.len() < SHORTEST_NAME || searches.len() >= MOST_SEARCHES {
            return false;
        }
        drop(searches);
        caller.will_wait();
        let is_found = search(program, name.as_bytes()).unwrap_or(false);
        self.searches.lock().insert(key, is_found);
        is_found
    }
}

fn by_name(program: &Program, name: &str) -> Claim {
    let starters = program.starters.iter().flatten();
    let tools = starters.filter(|label| !is_utility(&label.name));
    let labels = program.labels.iter().chain(tools);
    let of_labels = labels
        .filter(|label| is_named_for(name, &label.name))
        .map(|label| match is_genuine(label) {
            true if is_utility(&label.name) => Claim::Utility,
            true => Claim::Owner,
            false if is_in_a_package(&label.file) => Claim::Newcomer,
            false => Claim::None,
        });
    // Other programs than interpreters only read a library's files.
    let mut names = program.labels.iter().map(|label| &label.name);
    let loads_libraries = names.any(|name| kinds::is_a("interpreter", name));
    let libraries = program.libraries.lock();
    let of_libraries = libraries
        .iter()
        .filter(|(library, _)| {
            loads_libraries && is_named_for(name, &String::from_utf8_lossy(library))
        })
        .map(|(_, is_old)| match is_old {
            true => Claim::Owner,
            false => Claim::Newcomer,
        });
    of_labels.chain(of_libraries).max().unwrap_or(Claim::None)
}

fn is_genuine(label: &Label) -> bool {
    label.is_intact && (label.is_proven || is_in_a_package(&label.file))
}

fn is_in_a_package(program: &Path) -> bool {
    role::package_of(program).is_some() || role::is_in_virtual_environment(program)
}

fn is_utility(program: &str) -> bool {
    kinds::runs_code(program)
        || catalogue::acts_on_operands(program)
        || is_listed(&STATE.general, program)
}

/// Whether the caller's words or its directory point to `top`.
fn was_told(caller: &dyn Caller, top: &Path) -> bool {
    let name = top.file_name().unwrap_or_default().as_bytes();
    let names_it = |word: &[u8]| {
        let mut parts = word.split(|byte| b"/=".contains(byte));
        (word.contains(&b'/') || name.starts_with(b".")) && parts.any(|part| part == name)
    };
    let mut words = caller.arguments().into_iter().skip(1);
    words.any(|word| names_it(word.as_bytes())) || caller.cwd().starts_with(top)
}

fn search(file: &Path, needle: &[u8]) -> std::io::Result<bool> {
    let mut rest = crate::workspace::open_regular(file)?.take(LARGEST_PROGRAM);
    let mut window = Vec::new();
    while rest.by_ref().take(CHUNK).read_to_end(&mut window)? > 0 {
        if memmem::find(&window, needle).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(needle.len()));
    }
    Ok(false)
}
