//! Finds out whether a command would destroy anything of value, and how much.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::Metadata;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::discards;
use super::find::{Candidate, Expression};
use super::tally::{Estimate, Tally};
use crate::command::catalogue::{BYPRODUCTS, COMPILED, Invocation, Loss};
use crate::debug::OrLog;
use crate::inspect::content::generated::is_generated;
use crate::inspect::{Context, Place};
use crate::request::{Caller, Command, File, Found, Stage};
use crate::role;
use crate::workspace::{Provenance, Walk, WalkEntry, below};

/// How long guard looks for something of value. After that it takes the rest to be of value.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
/// How long guard goes on counting, once it knows that it will ask.
const LONGEST_COUNT: Duration = Duration::from_millis(300);
/// After this many entries, the rest of the run goes on without waiting for the walk.
const QUICK_WALK: usize = 64;
/// Files by which tools mark a directory that they can make again.
const TREE_MARKS: [&str; 3] = ["pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt"];
const BACKUP_ENDINGS: [&str; 5] = [".bak", ".orig", ".old", ".backup", "~"];

/// Looks at what one command is about to change.
pub struct LossEstimator<'a> {
    pub context: &'a Context,
    pub invocation: &'a Invocation<'a>,
    pub command: &'a Command,
    caller: &'a dyn Caller,
    provenance: &'a Provenance,
    is_in_build: OnceCell<bool>,
}

impl<'a> LossEstimator<'a> {
    pub fn new(
        context: &'a Context,
        invocation: &'a Invocation<'a>,
        command: &'a Command,
        caller: &'a dyn Caller,
    ) -> Self {
        Self {
            context,
            invocation,
            command,
            caller,
            provenance: &context.workspace.provenance,
            is_in_build: OnceCell::new(),
        }
    }

    pub fn estimate(&self, loss: Loss) -> Estimate {
        if !matches!(
            loss,
            Loss::Files | Loss::Trees | Loss::Found | Loss::Untracked
        ) {
            self.caller.will_wait();
            return discards::estimate(
                loss,
                self.invocation,
                self.command,
                &self.context.workspace,
            );
        }
        let follows_links = loss == Loss::Found
            && self
                .invocation
                .has_option(&["-L", "-H", "-follow", "-files0-from"]);
        if self.command.remote || follows_links || !self.invocation.names_its_victims() {
            return Estimate::Unknown;
        }
        let victims = self.victims(loss);
        let tally = self.tally(victims.iter().flatten(), loss);
        if tally.files > 0 || tally.is_partial {
            return Estimate::Counted(tally);
        }
        let is_assumed = |victim: &Option<PathBuf>| match (self.command.stage, victim) {
            (Stage::Check, Some(path)) => self.is_assumed_of_value(path, loss),
            // What is not evident yet is judged at the command's own exec.
            (stage, None) => stage != Stage::Foreseen,
            _ => false,
        };
        if victims.iter().any(is_assumed)
            || (victims.is_empty() && self.command.stage == Stage::Check)
        {
            Estimate::Unknown
        } else {
            Estimate::Nothing
        }
    }

    fn victims(&self, loss: Loss) -> Vec<Option<PathBuf>> {
        let mut victims = self.invocation.victims();
        if victims.is_empty() && matches!(loss, Loss::Found | Loss::Untracked) {
            victims.push(
                Some(self.invocation.directory().to_owned()).filter(|path| path.is_absolute()),
            );
        }
        if loss == Loss::Untracked
            && let Some(repository) = self.invocation.repository()
        {
            // Git has globs and `:/` of its own, and its work tree may be elsewhere.
            let is_plain = |path: &PathBuf| path.starts_with(&repository.top) && path.exists();
            if !victims.iter().flatten().all(is_plain) {
                return vec![Some(repository.top)];
            }
        }
        victims
    }

    /// `guard check` takes an operand to exist and to be old, so only its place and name can speak
    /// for it.
    fn is_assumed_of_value(&self, path: &Path, loss: Loss) -> bool {
        !COMPILED.holds(name_of(path)) && !is_expendable(self.context.places.at(path), loss)
    }

    pub fn is_new(&self, path: &Path) -> bool {
        self.provenance.is_new(&File::at(path.to_owned()))
    }

    fn tally<'p>(&self, victims: impl Iterator<Item = &'p PathBuf>, loss: Loss) -> Tally {
        let mut tally = Tally::default();
        let start = Instant::now();
        let mut seen = 0;
        let mut links = HashMap::new();
        let expression = (loss == Loss::Found)
            .then(|| Expression::of(self.command))
            .flatten();
        let mut generated: Option<PathBuf> = None;
        for top in victims {
            let mut walk = Walk::including(top);
            while let Some(entry) = walk.next() {
                seen += 1;
                if seen == QUICK_WALK {
                    self.caller.will_wait();
                }
                if start.elapsed()
                    > if tally.files == 0 {
                        LONGEST_SEARCH
                    } else {
                        LONGEST_COUNT
                    }
                {
                    tally.is_partial = true;
                    return tally;
                }
                // What guard cannot list, the command cannot empty.
                let Some(WalkEntry {
                    path,
                    metadata: Some(metadata),
                }) = entry.or_log()
                else {
                    continue;
                };
                let found = Found::from(&metadata);
                let file = File {
                    path,
                    found: Some(found),
                };
                let path = file.path.as_path();
                let short_path = walk.short_path(path);
                let place = || self.context.places.of(&file);
                let is_in_generated = generated
                    .as_ref()
                    .is_some_and(|tree| path.starts_with(tree));
                if metadata.is_dir() {
                    let is_spared =
                        loss == Loss::Files || loss == Loss::Untracked && name_of(path) == b".git";
                    if !is_in_generated && self.is_generated_tree(path, &short_path) {
                        generated = Some(path.to_owned());
                    } else if is_in_generated && self.is_moved_directory(&metadata) {
                        generated = None;
                    }
                    // While there is time, build output is searched for work that was moved into
                    // it.
                    let is_output =
                        || (is_in_generated && generated.is_some()) || is_expendable(place(), loss);
                    if is_spared || (start.elapsed() > LONGEST_COUNT && is_output()) {
                        walk.skip_directory();
                    }
                    continue;
                }
                let is_sought = expression
                    .as_ref()
                    .is_none_or(|it| self.is_found(it, top, path, &metadata));
                if !is_sought || self.provenance.is_new_at(&file, &short_path) {
                    continue;
                }
                // A local clone links to the objects of its origin. They are lost only with their
                // last name.
                if metadata.nlink() > 1 && self.is_new(&short_path.with_file_name(".")) {
                    let count = links.entry(found.id).or_insert(0);
                    *count += 1;
                    if *count < metadata.nlink() {
                        continue;
                    }
                }
                let is_output = is_in_generated && self.provenance.is_unmoved(&metadata);
                if !is_output && self.is_lost(path, &metadata, place(), loss) {
                    tally.add(&metadata, self.provenance.is_restorable(path, &metadata));
                }
            }
        }
        tally
    }

    /// Whether a tool has marked this git-ignored directory as its own, as it does a virtualenv of
    /// any name.
    fn is_generated_tree(&self, path: &Path, short_path: &Path) -> bool {
        let is_marked = |name: &&str| {
            short_path
                .join(name)
                .symlink_metadata()
                .is_ok_and(|mark| self.provenance.is_unmoved(&mark))
        };

        // Some of these directories ignore themselves, by a `.gitignore` of their own.
        let is_ignored = |mark: &str| {
            self.provenance.is_ignored(&path.join(mark), false) && !self.provenance.tracks_any(path)
        };
        TREE_MARKS
            .into_iter()
            .find(is_marked)
            .is_some_and(is_ignored)
            && !path
                .parent()
                .is_some_and(|above| self.provenance.is_ignored(above, true))
    }

    /// A new entry sets both of a directory's times, and a move only one.
    fn is_moved_directory(&self, metadata: &Metadata) -> bool {
        !self.provenance.is_unmoved(metadata)
            && (metadata.ctime(), metadata.ctime_nsec())
                != (metadata.mtime(), metadata.mtime_nsec())
    }

    /// Whether this is what `sed -i.bak` or an editor left behind when it saved a file in this run.
    fn is_fresh_backup(&self, path: &Path) -> bool {
        let original = |ending: &str| path.as_os_str().as_bytes().strip_suffix(ending.as_bytes());
        BACKUP_ENDINGS
            .into_iter()
            .find_map(original)
            .is_some_and(|saved| {
                self.provenance
                    .is_made(&File::at(OsStr::from_bytes(saved).into()))
            })
    }

    /// Whether this file, which is older than the run, would go and is of value.
    fn is_lost(&self, path: &Path, metadata: &Metadata, place: Place, loss: Loss) -> bool {
        let is_backup = || {
            place == Place::Workspace
                && !self.provenance.is_unmoved(metadata)
                && self.is_fresh_backup(path)
        };
        if is_expendable(place, loss) || is_backup() {
            return false;
        }
        if self.provenance.is_tracked(path) {
            // Git can bring back a single file that has nobody else's edits.
            let is_restorable = || {
                self.command.stage != Stage::Check
                    && !self.provenance.has_others_edits(&File::at(path.to_owned()))
            };
            return loss != Loss::Untracked && !(loss == Loss::Files && is_restorable());
        }
        (loss != Loss::Untracked || self.is_cleaned(path)) && !self.is_built(path, metadata, loss)
    }

    /// Whether a `find` with this `expression` may act on the file at `path`, which lies under `top`.
    fn is_found(
        &self,
        expression: &Expression,
        top: &Path,
        path: &Path,
        metadata: &Metadata,
    ) -> bool {
        // With several places to start from, it is not evident which of them `top` is.
        let mut starts = self.command.argv[1..]
            .iter()
            .take_while(|word| !matches!(word.as_bytes(), [b'-' | b'(' | b'!', ..]));
        let start = Path::new(starts.next().map_or(".".as_ref(), |word| word.as_os_str()));
        let inner = below(path, top).filter(|_| starts.next().is_none() && path != top);
        expression.may_act_on(&Candidate {
            name: name_of(path),
            path: inner.map(|inner| start.join(inner)).as_deref(),
            metadata,
        })
    }

    /// Whether `git clean`, with its options, removes this untracked file.
    fn is_cleaned(&self, path: &Path) -> bool {
        self.invocation.has_option(&["-x"])
            || self.provenance.is_ignored(path, false) == self.invocation.has_option(&["-X"])
    }

    /// Whether a build wrote this untracked file, although it lies among the sources.
    fn is_built(&self, path: &Path, metadata: &Metadata, loss: Loss) -> bool {
        let is_ignored =
            || self.provenance.is_ignored(path, false) && !self.context.places.is_credential(path);
        if COMPILED.holds(name_of(path)) {
            true
        } else if *self
            .is_in_build
            .get_or_init(|| role::is_in_build(self.caller))
        {
            BYPRODUCTS.holds(name_of(path))
                || (loss == Loss::Files && is_ignored())
                || is_generated(path, metadata)
        } else {
            is_ignored() && is_generated(path, metadata)
        }
    }
}

/// A stray temporary file is of no value, but a tree in `/tmp` that is older than the run is
/// somebody's work.
fn is_expendable(place: Place, loss: Loss) -> bool {
    match place {
        Place::BuildOutput => true,
        Place::Temporary | Place::Cache | Place::AgentState => loss == Loss::Files,
        Place::Workspace | Place::Outside | Place::Guard => false,
    }
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}
