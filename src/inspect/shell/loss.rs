//! Finds out whether a command would destroy anything of value, and how much.

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use crate::catalogue::{self, Invocation, Loss};
use crate::inspect::{Context, Place};
use crate::request::{Caller, Command, File, Found, Stage};

/// How long guard looks for something of value. After that it takes the rest to be of value.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
/// How long guard goes on counting, once it knows that it will ask.
const LONGEST_COUNT: Duration = Duration::from_millis(300);
/// After this many entries, the rest of the run goes on without waiting for the walk.
const QUICK_WALK: usize = 64;

pub struct Appraiser<'a> {
    pub context: &'a Context,
    pub invocation: &'a Invocation<'a>,
    pub command: &'a Command,
    pub caller: &'a dyn Caller,
}

/// The files of value that were found.
#[derive(Default)]
struct Tally {
    files: u64,
    bytes: u64,
    unrestorable: u64,
    is_partial: bool,
}

impl Appraiser<'_> {
    /// `None` if nothing of value would be lost; else what would be, where that is known.
    pub fn loss(&self, loss: Loss) -> Option<Option<String>> {
        let mut victims = self.invocation.victims();
        if victims.is_empty() && matches!(loss, Loss::Found | Loss::Untracked) {
            victims.push(Some(self.invocation.directory().to_owned()).filter(|path| path.is_absolute()));
        }
        if self.command.remote || !self.invocation.names_its_victims() {
            return Some(None);
        }
        let tally = self.tally(victims.iter().flatten(), loss);
        if tally.files > 0 || tally.is_partial {
            return Some(Some(tally.to_string()));
        }
        // In a run, what is not evident yet is judged at the command's own exec.
        let is_assumed = |victim: &Option<PathBuf>| match (self.command.stage, victim) {
            (Stage::Check, Some(path)) => self.is_assumed_of_value(path, loss),
            (stage, None) => stage != Stage::Foreseen,
            _ => false,
        };
        (victims.iter().any(is_assumed) || (victims.is_empty() && self.command.stage == Stage::Check)).then_some(None)
    }

    /// `guard check` takes an operand to exist and to be old, so only its place and name can speak for it.
    fn is_assumed_of_value(&self, path: &Path, loss: Loss) -> bool {
        let file = File::at(path.to_owned());
        let is_compiled = catalogue::is_compiler_output(path.file_name().unwrap_or_default().as_bytes());
        !is_compiled && !is_expendable(self.context.places.of(&file), loss)
    }

    fn tally<'p>(&self, victims: impl Iterator<Item = &'p PathBuf>, loss: Loss) -> Tally {
        let (mut tally, start, mut seen) = (Tally::default(), Instant::now(), 0);
        let names = if loss == Loss::Found { self.sought_names() } else { Vec::new() };
        for top in victims {
            let depth = if loss == Loss::Files { 0 } else { usize::MAX };
            let mut walk = WalkDir::new(top).follow_root_links(false).max_depth(depth).into_iter();
            while let Some(entry) = walk.next() {
                seen += 1;
                if seen == QUICK_WALK {
                    self.caller.will_wait();
                }
                if start.elapsed() > if tally.files == 0 { LONGEST_SEARCH } else { LONGEST_COUNT } {
                    return Tally { is_partial: true, ..tally };
                }
                // What guard cannot list, the command cannot empty.
                let Ok(entry) = entry else { continue };
                let Ok(metadata) = entry.path().symlink_metadata() else { continue };
                let (path, found) = (entry.path(), Found::from(&metadata));
                let is_new = self.context.scene.created.contains(found.id);
                let place = || self.context.places.of(&File { path: path.to_owned(), found: Some(found) });
                if metadata.is_dir() {
                    let is_spared = loss == Loss::Untracked && entry.file_name() == ".git";
                    // While there is time, build output is searched for work that was moved into it.
                    if depth > 0 && (is_spared || (start.elapsed() > LONGEST_COUNT && is_expendable(place(), loss))) {
                        walk.skip_current_dir();
                    }
                    continue;
                }
                if is_new || !(names.is_empty() || names.iter().any(|name| name.is_match(entry.file_name()))) {
                    continue;
                }
                let is_tracked = self.context.scene.is_tracked(path);
                let is_lost = match loss {
                    Loss::Untracked => !is_tracked && self.is_cleaned(path),
                    _ => true,
                };
                if is_lost && (is_tracked || !(is_expendable(place(), loss) || self.is_compiled(path, &metadata))) {
                    tally.files += 1;
                    tally.bytes += metadata.len();
                    tally.unrestorable += u64::from(!is_tracked);
                }
            }
        }
        tally
    }

    /// The `-name` tests of a `find`, if a file must pass one of them. Empty if any file may go.
    fn sought_names(&self) -> Vec<GlobMatcher> {
        let names = self.invocation.values(&["-name", "-iname"]);
        let branches = 1 + ["-o", "-or", ","].iter().map(|word| self.invocation.count(word)).sum::<usize>();
        let is_plain = names.len() == branches && self.invocation.count("!") + self.invocation.count("-not") == 0;
        let matcher = |name: &&[u8]| {
            let glob = GlobBuilder::new(str::from_utf8(name).ok()?).case_insensitive(true).build().ok()?;
            Some(glob.compile_matcher()).filter(|_| !name.contains(&b'{'))
        };
        let is_evident = is_plain && self.command.computed.is_empty() && branches <= 32;
        names.iter().map(|name| is_evident.then(|| matcher(name)).flatten()).collect::<Option<_>>().unwrap_or_default()
    }

    /// Whether `git clean`, with its options, removes this untracked file.
    fn is_cleaned(&self, path: &Path) -> bool {
        self.invocation.has_option(&["-x"])
            || self.context.scene.is_ignored(path, false) == self.invocation.has_option(&["-X"])
    }

    /// Whether a compiler wrote this untracked file: by its name, or as a git-ignored program or library.
    fn is_compiled(&self, path: &Path, metadata: &Metadata) -> bool {
        let has_magic = || {
            let mut magic = [0; 4];
            let file = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path);
            file.and_then(|mut file| file.read_exact(&mut magic)).is_ok() && [b"\x7fELF", b"!<ar"].contains(&&magic)
        };
        catalogue::is_compiler_output(path.file_name().unwrap_or_default().as_bytes())
            || (metadata.is_file() && self.context.scene.is_ignored(path, false) && has_magic())
    }

    /// Whether a git command works on a repository that holds none of the user's work: one that this run made, a
    /// package manager's checkout, or an agent's record of its own steps.
    pub fn is_in_scratch_repository(&self) -> bool {
        if !self.invocation.spares_scratch_repositories() || self.command.stage == Stage::Check || self.command.remote {
            return false;
        }
        let place = |path: &Path| self.context.places.of(&File::at(path.to_owned()));
        let is_new = |path: &Path| {
            File::at(path.to_owned()).found.is_some_and(|found| self.context.scene.created.contains(found.id))
        };
        let is_throwaway = |path: &Path| is_new(path) || matches!(place(path), Place::Cache | Place::BuildOutput);
        let targets = self.invocation.push_targets();
        let is_to_come = |path: &Path| self.command.stage == Stage::Foreseen && !path.exists();
        if is_to_come(self.invocation.directory()) {
            return true;
        }
        if !targets.is_empty() {
            return targets.iter().all(|target| target.as_deref().is_some_and(is_new));
        }
        self.invocation.repository().is_some_and(|repository| {
            place(&repository.own) == Place::AgentState
                || (is_throwaway(&repository.top) && is_throwaway(&repository.common))
        })
    }
}

/// A stray temporary file is of no value, but a tree in `/tmp` that is older than the run is somebody's work.
fn is_expendable(place: Place, loss: Loss) -> bool {
    match place {
        Place::BuildOutput => true,
        Place::Temporary | Place::Cache | Place::AgentState => loss == Loss::Files,
        Place::Workspace | Place::Outside | Place::Guard => false,
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { files, bytes, unrestorable, is_partial } = *self;
        if files == 0 {
            return out.write_str("more files than guard can look through in a few seconds");
        }
        let at_least = if is_partial { "at least " } else { "" };
        let noun = if files == 1 { "file" } else { "files" };
        write!(
            out,
            "{at_least}{files} {noun} ({}), of which git cannot restore {unrestorable}",
            indicatif::DecimalBytes(bytes)
        )
    }
}
