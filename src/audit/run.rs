//! A run's directory under the state directory.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};

use super::Entry;
use super::reserve::Reserve;
use crate::debug::OrLog;
use crate::secrets;
use crate::text;
use crate::workspace::Workspace;

/// A run's directory is named `PLACE-ID`, and the order of the names is the order of the runs.
/// `PLACE` is the time at which the run began. If the clock has stepped back, it is just after the
/// place of the run before, and the clock's time follows as `PLACE-ID-TIME`.
const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.6f";

/// A file with the name of the latest run, which spares a new run the listing of all.
const LATEST: &str = ".latest";

/// A run, live or over.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub directory: PathBuf,
    pub started: Timestamp,
}

/// How much undo data a run that has ended keeps, and for how many changed files.
#[derive(Clone, Copy, Debug)]
pub struct UndoSize {
    pub bytes: u64,
    pub files: usize,
}

impl Run {
    pub fn create(workspace: &Workspace) -> anyhow::Result<Self> {
        let started = Timestamp::now();
        let id = format!("{:08x}", RandomState::new().hash_one(started) as u32);
        let runs = runs_in(workspace);
        let time = started.strftime(TIME_FORMAT);
        let name = match place_after_all(&runs).filter(|place| *place > started) {
            Some(place) => format!("{}-{id}-{time}", place.strftime(TIME_FORMAT)),
            None => format!("{time}-{id}"),
        };
        let directory = runs.join(&name);
        let made = Reserve::of(&runs).with_room(|| {
            DirBuilder::new()
                .mode(0o700)
                .recursive(true)
                .create(&directory)
        });
        made.with_context(|| format!("cannot make the run's directory {}", directory.display()))?;
        fs::write(runs.join(LATEST), name).or_log();
        Ok(Self {
            id,
            directory,
            started,
        })
    }

    /// All runs, newest first.
    pub fn all(workspace: &Workspace) -> anyhow::Result<Vec<Self>> {
        let directory = runs_in(workspace);
        Self::all_in(&directory)
            .with_context(|| format!("cannot list the runs in {}", directory.display()))
    }

    /// The runs that began after this one, newest first.
    pub fn later_ones(&self) -> io::Result<Vec<Self>> {
        let mut runs = Self::all_in(self.parent())?;
        runs.retain(|run| run.directory > self.directory);
        Ok(runs)
    }

    pub(super) fn all_in(directory: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut runs = Vec::new();
        for entry in entries {
            runs.extend(Self::at(entry?.path()));
        }
        runs.sort_unstable_by(|one, other| {
            other.directory.as_os_str().cmp(one.directory.as_os_str())
        });
        Ok(runs)
    }

    fn at(directory: PathBuf) -> Option<Self> {
        let (place, rest) = directory.file_name()?.to_str()?.split_once('-')?;
        let (id, time) = rest.split_once('-').unwrap_or((rest, place));
        Some(Self {
            id: id.into(),
            started: parse_time(time)?,
            directory,
        })
    }

    /// When it began, or if the clock had stepped back, just after the run before it.
    pub(super) fn place(&self) -> Timestamp {
        place_of(&self.directory).unwrap_or(self.started)
    }

    /// The directory of all runs.
    pub(super) fn parent(&self) -> &Path {
        self.directory.parent().unwrap_or(&self.directory)
    }

    /// The space that is set aside for records on a full disk.
    pub fn reserve(&self) -> Reserve {
        Reserve::of(self.parent())
    }

    /// The run whose id is or starts with `id`; without one, the latest in this workspace that is
    /// no undo.
    pub fn find(workspace: &Workspace, id: Option<&str>) -> anyhow::Result<Self> {
        let mut runs = Self::all(workspace)?.into_iter();
        let Some(id) = id else {
            let latest = runs.find(|run| run.is_in(workspace) && !run.is_undo());
            let workspace = workspace.root.display();
            return latest.with_context(|| {
                format!("no run in {workspace} yet; `guard runs --all` lists every run")
            });
        };
        let mut matching: Vec<_> = runs
            .filter(|run| !id.is_empty() && run.id.starts_with(id))
            .collect();
        match matching.len() {
            0 => bail!("no run `{id}`; `guard runs --all` lists every run"),
            1 => Ok(matching.remove(0)),
            count => bail!("{count} runs start with `{id}`; give more of the id"),
        }
    }

    pub(super) fn discard(&self) {
        fs::remove_dir_all(&self.directory).or_log();
    }

    pub fn log_path(&self) -> PathBuf {
        self.directory.join("audit.jsonl")
    }

    /// From its start until `end`, to the millisecond.
    pub fn seconds_until(&self, end: Timestamp) -> f64 {
        end.duration_since(self.started).as_millis().max(0) as f64 / 1000.0
    }

    pub fn undo_path(&self) -> PathBuf {
        self.directory.join("undo")
    }

    /// In a run that is the work of `guard undo`: which of the files that it left stand for which
    /// earlier states.
    pub fn restored_path(&self) -> PathBuf {
        self.directory.join("undo/restored")
    }

    pub fn is_undo(&self) -> bool {
        self.restored_path().exists()
    }

    /// Spares pruning and `guard runs` the measuring. They can do without it.
    pub fn note_undo_size(&self, UndoSize { bytes, files }: UndoSize) {
        fs::write(self.undo_path().join("size"), format!("{bytes} {files}\n")).or_log();
    }

    pub fn undo_size(&self) -> Option<UndoSize> {
        let text = fs::read_to_string(self.undo_path().join("size")).ok()?;
        let (bytes, files) = text.strip_suffix('\n')?.split_once(' ')?;
        Some(UndoSize {
            bytes: bytes.parse().ok()?,
            files: files.parse().ok()?,
        })
    }

    /// Whether its guard is still running, and so holds the lock on its log.
    pub fn is_live(&self) -> bool {
        File::open(self.log_path())
            .is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether it ran in `workspace`.
    pub fn is_in(&self, workspace: &Workspace) -> bool {
        let own = text::escape_non_utf8(workspace.root.as_ref());
        // Which values are masked depends on the environment, which may have been another.
        self.first_record()
            .and_then(|first| first.workspace)
            .is_some_and(|its| its == own || its == secrets::mask(&own))
    }

    pub fn first_record(&self) -> Option<Entry> {
        Entry::parse(
            &BufReader::new(File::open(self.log_path()).ok()?)
                .split(b'\n')
                .next()?
                .ok()?,
        )
        .ok()
    }

    /// The record that says how it ended, if there is one.
    pub fn last_record(&self) -> Option<Entry> {
        const LONGEST: u64 = 1024;
        let mut log = File::open(self.log_path()).ok()?;
        let mut tail = Vec::new();
        log.seek(SeekFrom::Start(
            log.metadata().ok()?.len().saturating_sub(LONGEST),
        ))
        .ok()?;
        log.take(LONGEST).read_to_end(&mut tail).ok()?;
        Entry::parse(tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?)
            .ok()
            .filter(|last| last.is_event("end"))
    }
}

fn parse_time(text: &str) -> Option<Timestamp> {
    format!("{text}Z").parse().ok()
}

fn place_of(directory: &Path) -> Option<Timestamp> {
    parse_time(directory.file_name()?.to_str()?.split_once('-')?.0)
}

/// The earliest place for a new run in the directory `runs`.
fn place_after_all(runs: &Path) -> Option<Timestamp> {
    let name = fs::read_to_string(runs.join(LATEST)).ok();
    let named = name.map(|name| runs.join(name));
    // On a full disk the file is empty, and the run that it names may have been removed.
    let place = named.filter(|it| it.exists()).and_then(|it| place_of(&it));
    let latest = match place {
        Some(place) => place,
        None => Run::all_in(runs).ok()?.first()?.place(),
    };
    latest.checked_add(SignedDuration::from_micros(1)).ok()
}

fn runs_in(workspace: &Workspace) -> PathBuf {
    workspace.state_dir.join("runs")
}
