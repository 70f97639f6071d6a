//! Removes old runs, by age and by size.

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

/// Prunes at the end of `run`, which itself is spared.
pub fn if_due(run: &Run, retention: &Records) {
    let Some(runs) = run.directory.parent() else {
        return;
    };
    let marker = runs.join(".pruned");
    let age = marker
        .metadata()
        .and_then(|it| it.modified())
        .map(|time| time.elapsed());
    let is_large = || size_of(run) > retention.keep_mb.saturating_mul(MEGABYTE) / LARGE_SHARE;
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
    let now = Timestamp::now().as_second();
    let mut total = 0;
    let mut result = Ok(());
    for run in Run::all_in(runs)? {
        total += size_of(&run);
        let age = now - run.started.as_second();
        let is_old = age.max(0) as u64 >= retention.keep_days.saturating_mul(DAY);
        let is_setting_up =
            || age < SETTING_UP && !run.log_path().metadata().is_ok_and(|log| log.len() > 0);
        if (is_old || total > retention.keep_mb.saturating_mul(MEGABYTE))
            && run.id != current.id
            && !is_setting_up()
            && !run.is_live()
        {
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

fn size_of(run: &Run) -> u64 {
    let undo = match run.undo_size() {
        Some(size) => size.bytes,
        None => measure(&run.undo_path()),
    };
    measure(&run.log_path()) + undo
}

/// The bytes that `top` and all under it take on disk.
fn measure(top: &Path) -> u64 {
    let files = walkdir::WalkDir::new(top).into_iter().flatten();
    files
        .flat_map(|file| file.path().symlink_metadata())
        .map(|file| file.blocks() * 512)
        .sum()
}
