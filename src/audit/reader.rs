//! Reading a log line by line, however long it is, and while it grows.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::chain::VERSION;
use super::sink::OPENING;
use super::{Entry, Run};
use crate::workspace::Workspace;

/// Far more than a record with the largest command line that the kernel allows.
const LONGEST_LINE: u64 = 128 << 20;

pub struct Reader {
    /// The run whose own log this is.
    pub run: Option<Run>,
    pub path: PathBuf,
    input: BufReader<File>,
    line: Vec<u8>,
    /// The number of the present line, and where it starts.
    pub number: u64,
    pub offset: u64,
}

impl Reader {
    /// `name` is a run's id or a file. Without one, the latest run in this workspace.
    pub fn find(workspace: &Workspace, name: Option<&Path>) -> anyhow::Result<Self> {
        let id = name
            .and_then(Path::to_str)
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()));
        // The agent may have left a file that is named like a run.
        let run = match name {
            Some(path) if id.is_none() || path.exists() && Run::find(workspace, id).is_err() => {
                return Self::open(path.to_owned(), None);
            }
            _ => Run::find(workspace, id)?,
        };
        Self::of(&run)
    }

    /// The run's own log.
    pub fn of(run: &Run) -> anyhow::Result<Self> {
        Self::open(run.log_path(), Some(run.clone()))
    }

    fn open(path: PathBuf, run: Option<Run>) -> anyhow::Result<Self> {
        let input =
            open_utf8(&path).with_context(|| format!("cannot read the log {}", path.display()))?;
        Ok(Self {
            run,
            path,
            input,
            line: Vec::new(),
            number: 0,
            offset: 0,
        })
    }

    /// Goes to the next whole line that is not blank. False if there is none so far.
    pub fn advance(&mut self) -> anyhow::Result<bool> {
        loop {
            if self.line.ends_with(b"\n") {
                self.offset += self.line.len() as u64;
                self.line.clear();
            }
            let room = LONGEST_LINE - self.line.len() as u64;
            self.input
                .by_ref()
                .take(room)
                .read_until(b'\n', &mut self.line)
                .with_context(|| self.position())?;
            if !self.line.ends_with(b"\n") {
                ensure!(
                    (self.line.len() as u64) < LONGEST_LINE,
                    "{}: the next line is too long for a record",
                    self.position()
                );
                return Ok(false);
            }
            self.number += 1;
            if !self.line().is_empty() {
                return Ok(true);
            }
        }
    }

    /// The present line, without what an editor may add. After the last whole line, what is left of
    /// the file.
    pub fn line(&self) -> &[u8] {
        self.line
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(&self.line)
            .trim_ascii()
    }

    /// Whether the line looks like a verdict's record, in harmless characters, so that it can be
    /// passed on unparsed.
    pub fn is_plain_decision(&self) -> bool {
        let line = self.line();
        let is_plain = line
            .iter()
            .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
        is_plain
            && line.starts_with(OPENING)
            && line.ends_with(b"\"}")
            && memchr::memmem::find(line, br#""event""#).is_none()
    }

    pub fn entry(&self) -> anyhow::Result<Entry> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: u32,
        }
        let entry = Entry::parse(self.line());
        // A record of another version may not parse as a whole.
        let version = match &entry {
            Ok(entry) => entry.version,
            Err(_) => serde_json::from_slice(self.line())
                .ok()
                .map(|Versioned { version }| version),
        };
        if let Some(version) = version.filter(|version| !(1..=VERSION).contains(version)) {
            anyhow::bail!(
                "{}: this guard reads versions 1 to {VERSION}, not {version}; update guard",
                self.position()
            );
        }
        entry.with_context(|| format!("{}: not a record of guard's", self.position()))
    }

    /// Reads again the record that starts at `offset`.
    pub fn entry_at(&mut self, offset: u64) -> anyhow::Result<Entry> {
        let here = self.offset + self.line.len() as u64;
        // Within the buffer this costs no syscall.
        self.input.seek_relative(offset as i64 - here as i64)?;
        self.line.clear();
        self.offset = offset;
        self.advance()?;
        self.entry()
    }

    pub fn can_go_back(&mut self) -> bool {
        self.input.get_mut().stream_position().is_ok()
    }

    /// The file and the present line, for a message.
    pub fn position(&self) -> String {
        format!("{}:{}", self.path.display(), self.number)
    }
}

fn open_utf8(path: &Path) -> anyhow::Result<BufReader<File>> {
    let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
    let is_wide = matches!(
        input.fill_buf()?,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..]
    );
    ensure!(
        !is_wide,
        "it has been saved as UTF-16; convert it back to UTF-8"
    );
    Ok(input)
}
