//! The file that holds a journal's records. It is written through a mapping, so a record costs no
//! syscall and is in the file however guard ends.
//!
//! It starts with `MAGIC`, a version byte, the time of its end so far, a count of files that got
//! no record, the time of the latest change, and a [`Seal`] once it is closed. Each record is a [`Status`], a length and a CRC-32 of
//! four bytes each, and the record's own bytes. The status is written last, so a zero in its place
//! ends the records. Version 1 has only the first time, and no checksums.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, anyhow, bail, ensure};

use super::Record;
use crate::sys::backup::Window;
use crate::undo::files;

const MAGIC: &[u8; 15] = b"guard undo data";
const VERSION: u8 = 2;
const TIME_AT: usize = 16;
const UNRECORDED_AT: usize = 24;
const LAST_CHANGE_AT: usize = 32;
const SEAL_AT: usize = 40;
const HEADER: usize = 64;
const FIRST_WINDOW: usize = 16 << 10;
const LARGEST_WINDOW: u64 = 1 << 20;
const LARGEST_RECORD: usize = 16 << 20;

/// What became of the change that a record announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Done,
    Failed,
}

/// What differs between the versions.
#[derive(Clone, Copy)]
struct Layout {
    header: usize,
    /// The bytes before a record's own.
    head: usize,
    /// The byte for each [`Status`]. No checksum covers it, so any two differ in four bits.
    statuses: [u8; 3],
}

const FIRST_LAYOUT: Layout = Layout {
    header: 24,
    head: 5,
    statuses: [1, 2, 3],
};
const LAYOUT: Layout = Layout {
    header: HEADER,
    head: 9,
    statuses: [0x0f, 0x33, 0x55],
};

pub struct JournalFile {
    file: File,
    layout: Layout,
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
        self.store(LAYOUT.statuses[status as usize]);
    }

    fn store(&self, byte: u8) {
        self.0.bytes()[self.1].store(byte, Ordering::Release);
    }
}

/// What a closed journal file says of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seal {
    /// Where its records end.
    end: u64,
    /// How many files changed.
    pub files: u64,
}

impl Seal {
    /// With a checksum, which covers the `rest` of the header too.
    fn bytes(self, rest: &[u8]) -> Vec<u8> {
        let numbers = [self.end.to_le_bytes(), self.files.to_le_bytes()].concat();
        let sum = u64::from(crc32fast::hash(&[rest, &numbers].concat()));
        [&numbers[..], &sum.to_le_bytes()].concat()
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
        // In one write, so that a file with a header always has its length.
        let mut start = [&MAGIC[..], &[VERSION], &files::now().to_le_bytes()].concat();
        start.resize(FIRST_WINDOW, 0);
        file.write_all_at(&start, 0)
            .inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Self::ending_at(file, LAYOUT, HEADER as u64)
    }

    /// Goes on with a journal file that was read. What follows its records may be half of one, and
    /// is dropped.
    pub fn resume(path: &Path, extent: &Extent) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let rest = file.metadata()?.len().saturating_sub(extent.end);
        file.write_all_at(&vec![0; rest as usize], extent.end)?;
        let layout = if extent.is_first_version {
            FIRST_LAYOUT
        } else {
            LAYOUT
        };
        Self::ending_at(file, layout, extent.end)
    }

    fn ending_at(file: File, layout: Layout, end: u64) -> io::Result<Self> {
        let window = Arc::new(Window::map(&file, 0, FIRST_WINDOW)?);
        Ok(Self {
            file,
            layout,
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
        let head = self.layout.head;
        let next = self.end + (head + self.scratch.len()) as u64;
        // There is always room for one more head, so a file that ends without one was cut short.
        if next + head as u64 > self.size() {
            let start = self.end - self.end % Window::ALIGNMENT;
            let length = next - start + next.min(LARGEST_WINDOW);
            self.window = Arc::new(Window::map(&self.file, start, length as usize)?);
            self.start = start;
        }
        // The bytes go in before the status, so a kill leaves a whole record or a zero that ends
        // the file.
        let mark = StatusByte(self.window.clone(), (self.end - self.start) as usize);
        let numbers =
            [self.scratch.len() as u32, crc32fast::hash(&self.scratch)].map(u32::to_le_bytes);
        self.window
            .write(mark.1 + 1, &numbers.as_flattened()[..head - 1]);
        self.window.write(mark.1 + head, &self.scratch);
        mark.store(self.layout.statuses[status as usize]);
        self.end = next;
        Ok(mark)
    }

    /// Notes that the run is changing a file now. If guard is killed, that tells the run's work
    /// from later work.
    pub fn update_time(&mut self) {
        let now = files::now();
        self.header.write_number(TIME_AT, now);
        self.header.write_number(LAST_CHANGE_AT, now);
    }

    pub fn set_unrecorded(&mut self, count: i64) {
        self.header.write_number(UNRECORDED_AT, count);
    }

    /// Closes it for good, and gives back the room that it did not need.
    pub fn seal(self, files: u64) -> io::Result<u64> {
        self.header.write_number(TIME_AT, files::now());
        let mut rest = [0; SEAL_AT];
        self.file.read_exact_at(&mut rest, 0)?;
        let seal = Seal {
            end: self.end,
            files,
        };
        self.file.write_all_at(&seal.bytes(&rest), SEAL_AT as u64)?;
        self.file.set_len(self.end)?;
        Ok(self.end)
    }

    /// Where its records end.
    pub fn length(&self) -> u64 {
        self.end
    }

    /// The bytes that it takes on disk.
    pub fn size(&self) -> u64 {
        self.start + self.window.bytes().len() as u64
    }
}

/// What a journal file's header says, and how far it has been read.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub is_first_version: bool,
    /// When it was closed, or else the time of the latest change.
    pub time: i64,
    pub last_change: i64,
    /// How many more files there are that the run made without a record.
    pub unrecorded: i64,
    pub seal: Option<Seal>,
    /// Where the next record would go.
    end: u64,
}

pub struct Reader<'a> {
    path: &'a Path,
    input: BufReader<File>,
    layout: Layout,
    pub extent: Extent,
    bytes: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// `None` if there is no such file, or not even a header in it.
    pub fn open(path: &'a Path, to_write: bool) -> anyhow::Result<Option<Self>> {
        let name = path.display();
        let file = match OpenOptions::new().read(true).write(to_write).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("cannot read the undo data {name}"))?,
        };
        let mut input = BufReader::new(file);
        let mut header = [0; HEADER];
        if !fill(&mut input, &mut header[..FIRST_LAYOUT.header])? {
            return Ok(None);
        }
        ensure!(
            header.starts_with(MAGIC),
            "{name} is damaged, or is not guard's undo data"
        );
        let layout = match header[MAGIC.len()] {
            1 => FIRST_LAYOUT,
            VERSION => LAYOUT,
            version => bail!(
                "{name} is damaged, or needs a newer guard: this one reads version {VERSION}, not {version}"
            ),
        };
        let is_whole = fill(&mut input, &mut header[FIRST_LAYOUT.header..layout.header])?;
        let number = |at: usize| i64::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
        let (rest, sealed) = header.split_at(SEAL_AT);
        let seal = sealed.iter().any(|&byte| byte != 0).then(|| Seal {
            end: number(SEAL_AT) as u64,
            files: number(SEAL_AT + 8) as u64,
        });
        if !is_whole || seal.is_some_and(|seal| seal.bytes(rest) != sealed) {
            return Err(damaged(path, 0));
        }
        let extent = Extent {
            is_first_version: layout.header == FIRST_LAYOUT.header,
            time: number(TIME_AT),
            last_change: number(LAST_CHANGE_AT).max(if seal.is_some() {
                0
            } else {
                number(TIME_AT)
            }),
            unrecorded: number(UNRECORDED_AT),
            seal,
            end: layout.header as u64,
        };
        Ok(Some(Self {
            path,
            input,
            layout,
            extent,
            bytes: Vec::new(),
        }))
    }

    /// The next record, whatever its status.
    pub fn next(&mut self) -> anyhow::Result<Option<(Status, Record<'_>)>> {
        let Extent {
            end: at,
            seal,
            is_first_version,
            ..
        } = self.extent;
        if seal.is_some_and(|seal| seal.end == at) {
            return Ok(None);
        }
        let mut head = [0; LAYOUT.head];
        let has_head = fill(&mut self.input, &mut head[..self.layout.head])?;
        if !has_head || head[0] == 0 {
            let is_end = is_first_version || has_head && seal.is_none();
            return if is_end {
                Ok(None)
            } else {
                Err(damaged(self.path, at))
            };
        }
        let [length, sum] =
            [1, 5].map(|at| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte])));
        self.bytes.resize((length as usize).min(LARGEST_RECORD), 0);
        let is_whole = fill(&mut self.input, &mut self.bytes)?
            && (is_first_version || crc32fast::hash(&self.bytes) == sum);
        let status = [Status::Pending, Status::Done, Status::Failed]
            .into_iter()
            .find(|&status| is_whole && self.layout.statuses[status as usize] == head[0]);
        self.extent.end += (self.layout.head + self.bytes.len()) as u64;
        match status.zip(Record::decode(&self.bytes)) {
            None => Err(damaged(self.path, at)),
            found => Ok(found),
        }
    }
}

fn damaged(path: &Path, at: u64) -> anyhow::Error {
    anyhow!(
        "the undo data {} is damaged at byte {at}, so it is not used",
        path.display()
    )
}

/// Calls `visit` for each record that did not fail. `settle` says whether a pending change was
/// made; with `for_good`, its answer is written down.
pub fn read(
    path: &Path,
    for_good: bool,
    mut settle: impl FnMut(&Record) -> bool,
    mut visit: impl FnMut(&Record),
) -> anyhow::Result<Option<Extent>> {
    let Some(mut reader) = Reader::open(path, for_good)? else {
        return Ok(None);
    };
    loop {
        let at = reader.extent.end;
        let Some((status, record)) = reader.next()? else {
            return Ok(Some(reader.extent));
        };
        let was_made = status == Status::Done || status == Status::Pending && settle(&record);
        if was_made {
            visit(&record);
        }
        if status == Status::Pending && for_good {
            let settled = if was_made {
                Status::Done
            } else {
                Status::Failed
            };
            let byte = reader.layout.statuses[settled as usize];
            reader.input.get_ref().write_all_at(&[byte], at)?;
        }
    }
}

/// False at the end of the file.
fn fill(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match input.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        result => result.map(|()| true),
    }
}
