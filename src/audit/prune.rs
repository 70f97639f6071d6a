//! Removes old runs, by age and by size.
//!
//! Only other undo data can push recent undo data out. A log's size never does, however large.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::Run;
use crate::debug::OrLog;
use crate::policy::Records;
use crate::text;

/// Pruning lists every run, so most runs leave it to a later one.
const INTERVAL: Duration = Duration::from_secs(3600);
/// A run that takes this share of the allowed size prunes at once.
const LARGE_SHARE: u64 = 100;
/// How long a new run may take to lock its log.
const SETTING_UP: i64 = 60;
const MEGABYTE: u64 = 1 << 20;
const DAY: u64 = 24 * 3600;
/// For this long, undo data counts as recent.
const RECENT: u64 = 7 * DAY;

/// Prunes at the end of `run`, which itself is spared.
pub fn if_due(run: &Run, retention: &Records) {
    let runs = run.parent();
    if !runs.exists() {
        return;
    }
    let marker = runs.join(".pruned");
    let age = marker
        .metadata()
        .and_then(|it| it.modified())
        .map(|time| time.elapsed());
    let is_large =
        || Size::of(run).total() > retention.keep_mb.saturating_mul(MEGABYTE) / LARGE_SHARE;
    if matches!(age, Ok(Ok(age)) if age < INTERVAL) && retention.keep_days > 0 && !is_large() {
        return;
    }
    // On a full disk the marker cannot be made, and pruning is needed most.
    File::create(&marker)
        .and_then(|marker| marker.set_modified(SystemTime::now()))
        .or_log();
    if let Err(error) = prune(runs, run, retention) {
        text::tell(format_args!(
            "cannot prune old runs in {}: {error}",
            runs.display()
        ));
    }
}

fn prune(runs: &Path, current: &Run, retention: &Records) -> io::Result<()> {
    let directory = File::open(runs)?;
    if matches!(directory.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        return Ok(());
    }
    let trash = runs.join(".trash");
    fs::remove_dir_all(&trash).or_log();
    let limit = retention.keep_mb.saturating_mul(MEGABYTE);
    let longest = retention.keep_days.saturating_mul(DAY);
    // What the runs so far take, from the latest on.
    let mut taken = Size::default();
    let mut result = Ok(());
    for run in Run::all_in(runs)? {
        let size = Size::of(&run);
        taken.undo += size.undo;
        let is_too_much = taken.total() + size.log > limit
            && (size.undo == 0 || taken.undo > limit || has_been_over_for(&run, RECENT));
        let is_due = is_too_much || has_been_over_for(&run, longest);
        if !is_due || run.id == current.id || is_setting_up(&run) || run.is_live() {
            taken.log += size.log;
        } else {
            // Out of the list first, so that nobody undoes half a run.
            let target = if fs::rename(&run.directory, &trash).is_ok() {
                &trash
            } else {
                &run.directory
            };
            result = result.and(fs::remove_dir_all(target));
        }
    }
    result
}

/// The end is reckoned from the run's place in the order, so a run is not old just because the
/// clock had stepped back when it began.
fn has_been_over_for(run: &Run, seconds: u64) -> bool {
    let age = Timestamp::now().duration_since(run.place()).as_secs();
    age.max(0) as u64 >= seconds && (age - duration_of(run).unwrap_or(0)).max(0) as u64 >= seconds
}

fn duration_of(run: &Run) -> Option<i64> {
    let began: Timestamp = run.first_record()?.ts.parse().ok()?;
    let ended: Timestamp = run.last_record()?.ts.parse().ok()?;
    Some(ended.duration_since(began).as_secs().max(0))
}

fn is_setting_up(run: &Run) -> bool {
    let age = Timestamp::now().duration_since(run.started).as_secs();
    age.abs() < SETTING_UP && !run.log_path().metadata().is_ok_and(|log| log.len() > 0)
}

/// In bytes.
#[derive(Default)]
struct Size {
    log: u64,
    undo: u64,
}

impl Size {
    fn of(run: &Run) -> Self {
        let log = measure(&run.log_path());
        let (log, undo) = match run.undo_size() {
            // The journal of a run that left no file changed is only a record of its noise.
            Some(size) if size.files == 0 => (log + size.bytes, 0),
            Some(size) => (log, size.bytes),
            None => (log, measure(&run.undo_path())),
        };
        Self { log, undo }
    }

    fn total(&self) -> u64 {
        self.log + self.undo
    }
}

/// The bytes that `top` and all under it take on disk.
fn measure(top: &Path) -> u64 {
    let files = walkdir::WalkDir::new(top).into_iter().flatten();
    files
        .flat_map(|file| file.path().symlink_metadata())
        .map(|file| file.blocks() * 512)
        .sum()
}
