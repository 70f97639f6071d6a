//! The file that holds a journal's records. It is written through a mapping, so a record costs no
//! syscall and is in the file however guard ends.
//!
//! It starts with `MAGIC`, a version byte and the time of the latest change. Each record is a
//! [`Status`], a length of four bytes, and the record's own bytes. The status is written last, so a
//! zero in its place ends the journal file.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, bail, ensure};

use super::Record;
use crate::sys::backup::Window;
use crate::undo::files;

const MAGIC: &[u8; 15] = b"guard undo data";
const VERSION: u8 = 1;
const TIME_AT: usize = 16;
const HEADER: usize = 24;
const FIRST_WINDOW: usize = 16 << 10;
const LARGEST_WINDOW: u64 = 1 << 20;
const LARGEST_RECORD: usize = 16 << 20;

/// What became of the change that a record announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending = 1,
    Done = 2,
    Failed = 3,
}

pub struct JournalFile {
    file: File,
    header: Arc<Window>,
    window: Arc<Window>,
    /// Where in the file the window starts, and where the next record goes.
    start: u64,
    end: u64,
    scratch: Vec<u8>,
}

/// Where a record's status is written.
pub struct StatusByte(Arc<Window>, usize);

impl StatusByte {
    pub fn set(&self, status: Status) {
        self.0.bytes()[self.1].store(status as u8, Ordering::Release);
    }
}

impl JournalFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?;
        file.write_all_at(
            &[&MAGIC[..], &[VERSION], &files::now().to_le_bytes()].concat(),
            0,
        )?;
        Self::ending_at(file, HEADER as u64)
    }

    /// Goes on with a journal file that was read up to `end`. What follows there may be half a
    /// record, and is dropped.
    pub fn resume(path: &Path, end: u64) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        file.set_len(end)?;
        Self::ending_at(file, end)
    }

    fn ending_at(file: File, end: u64) -> io::Result<Self> {
        let window = Arc::new(Window::map(&file, 0, FIRST_WINDOW)?);
        Ok(Self {
            file,
            header: window.clone(),
            window,
            start: 0,
            end,
            scratch: Vec::new(),
        })
    }

    pub fn append(&mut self, record: &Record, status: Status) -> io::Result<StatusByte> {
        self.scratch.clear();
        record.encode(&mut self.scratch);
        if self.scratch.len() > LARGEST_RECORD {
            return Err(io::Error::other(
                "its name or its attributes are too long to record",
            ));
        }
        // The bytes go in before the status, so a kill leaves a whole record or a zero that ends
        // the file.
        let next = self.end + 5 + self.scratch.len() as u64;
        if next > self.start + self.window.bytes().len() as u64 {
            let start = self.end - self.end % Window::ALIGNMENT;
            let length = next - start + next.min(LARGEST_WINDOW);
            (self.window, self.start) = (
                Arc::new(Window::map(&self.file, start, length as usize)?),
                start,
            );
        }
        let mark = StatusByte(self.window.clone(), (self.end - self.start) as usize);
        self.window
            .write(mark.1 + 1, &(self.scratch.len() as u32).to_le_bytes());
        self.window.write(mark.1 + 5, &self.scratch);
        mark.set(status);
        self.end = next;
        Ok(mark)
    }

    /// Notes that the run is changing a file now. If guard is killed, that tells the run's work
    /// from later work.
    pub fn update_time(&mut self) {
        self.header.write_number(TIME_AT, files::now());
    }

    /// The bytes that it takes on disk.
    pub fn size(&self) -> u64 {
        self.start + self.window.bytes().len() as u64
    }
}

/// How far a journal file goes.
pub struct Extent {
    /// The time of the latest change.
    pub time: i64,
    /// Where the next record would go.
    pub end: u64,
}

/// Calls `visit` for each record that did not fail. `settle` says whether a pending change was
/// made; with `for_good`, its answer is written down.
pub fn read(
    path: &Path,
    for_good: bool,
    mut settle: impl FnMut(&Record) -> bool,
    mut visit: impl FnMut(&Record),
) -> anyhow::Result<Option<Extent>> {
    let file = match OpenOptions::new().read(true).write(for_good).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.with_context(|| format!("cannot read the undo data {}", path.display()))?,
    };
    let (mut input, mut header, name) = (
        BufReader::with_capacity(1 << 16, &file),
        [0; HEADER],
        path.display(),
    );
    if !fill(&mut input, &mut header)? {
        return Ok(None);
    }
    ensure!(header.starts_with(MAGIC), "{name} is not guard's undo data");
    let version = header[MAGIC.len()];
    ensure!(
        version == VERSION,
        "{name}: this guard reads version {VERSION}, not {version}; update guard"
    );
    let (mut at, mut head, mut bytes) = (HEADER as u64, [0; 5], Vec::new());
    while fill(&mut input, &mut head)? {
        let [status @ 1..=u8::MAX, length @ ..] = head else {
            break;
        };
        bytes.resize((u32::from_le_bytes(length) as usize).min(LARGEST_RECORD), 0);
        let is_whole = status <= Status::Failed as u8 && fill(&mut input, &mut bytes)?;
        let Some(record) = Record::decode(&bytes).filter(|_| is_whole) else {
            bail!("{name} is damaged at byte {at}")
        };
        let mut was_made = status == Status::Done as u8;
        if status == Status::Pending as u8 {
            was_made = settle(&record);
            if for_good {
                file.write_all_at(
                    &[if was_made {
                        Status::Done
                    } else {
                        Status::Failed
                    } as u8],
                    at,
                )?;
            }
        }
        if was_made {
            visit(&record);
        }
        at += 5 + bytes.len() as u64;
    }
    Ok(header.last_chunk().map(|&time| Extent {
        time: i64::from_le_bytes(time),
        end: at,
    }))
}

/// False at the end of the file.
fn fill(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match input.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        result => result.map(|()| true),
    }
}
