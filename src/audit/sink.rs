//! The files that a log is written to.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::reserve::{Reserve, is_full};
use super::stream::{Stream, write_some};
use crate::debug::OrLog;
use crate::text;
use crate::workspace::Workspace;

/// How every record starts.
pub const OPENING: &[u8] = br#"{"seq":"#;

pub struct Sink {
    file: File,
    path: PathBuf,
    /// How much of the log's buffer it has taken.
    pub taken: usize,
    pub reserve: Reserve,
    /// Writes in the place of `file`, once it is set.
    stream: Option<Arc<Stream>>,
}

impl Sink {
    fn new(file: File, path: PathBuf, reserve: Reserve) -> Self {
        Self {
            file,
            path,
            taken: 0,
            reserve,
            stream: None,
        }
    }

    /// The log in a run's directory. Its lock shows that the run is live.
    pub fn own(path: PathBuf, reserve: Reserve) -> anyhow::Result<Self> {
        let mut options = OpenOptions::new();
        options.append(true).create_new(true).mode(0o600);
        let file = reserve.with_room(|| options.open(&path));
        let file =
            file.with_context(|| format!("cannot create the audit log {}", path.display()))?;
        // A file system without locks only makes the run look as if it had ended.
        file.lock().or_log();
        Ok(Self::new(file, path, reserve))
    }

    /// The file that `--audit` names. An earlier log in it is added to.
    pub fn copy(path: &Path, workspace: &Workspace, reserve: Reserve) -> anyhow::Result<Self> {
        let file = match path.to_str() {
            // Opening these again would fail for a socket, and write over others' output in a file.
            Some("/dev/stderr" | "/dev/fd/2") => io::stderr().as_fd().try_clone_to_owned()?.into(),
            Some("/dev/stdout" | "/dev/fd/1") => io::stdout().as_fd().try_clone_to_owned()?.into(),
            _ => open(path, workspace)
                .with_context(|| format!("cannot write the audit log to {}", path.display()))?,
        };
        Ok(Self::new(file, path.to_owned(), reserve))
    }

    /// Unless it is a regular file, writes go through the stream that this returns from now on.
    pub fn start_stream(&mut self) -> io::Result<Option<Arc<Stream>>> {
        if !self.file.metadata()?.is_file() {
            self.stream = Some(Stream::new(self.file.try_clone()?));
        }
        Ok(self.stream.clone())
    }

    /// Writes what it has not yet taken of `buffer`.
    pub fn take(&mut self, buffer: &[u8]) -> io::Result<()> {
        let result = match &self.stream {
            Some(stream) => stream
                .push(&buffer[self.taken..])
                .map(|count| self.taken += count),
            None => self.write(buffer),
        };
        result.map_err(|error| io::Error::other(format!("{}: {error}", self.path.display())))
    }

    fn write(&mut self, buffer: &[u8]) -> io::Result<()> {
        while self.taken < buffer.len() {
            match write_some(&self.file, &buffer[self.taken..]) {
                Err(error) if is_full(&error) && self.reserve.extend(&self.file) => {}
                result => self.taken += result?,
            }
        }
        Ok(())
    }
}

fn open(path: &Path, workspace: &Workspace) -> anyhow::Result<File> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600);
    let mut file = match options
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
    {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
            text::tell(format_args!("waiting for a reader of {}", path.display()));
            options.custom_flags(libc::O_NOCTTY).open(path)?
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            options.open(path)?
        }
        file => file?,
    };
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() > 0 {
        let (earlier, mut first, mut last) = (File::open(path)?, [0; OPENING.len()], [0]);
        let is_log = earlier.read_exact_at(&mut first, 0).is_ok() && first == OPENING;
        ensure!(
            is_log,
            "it holds something other than an audit log; name a new or empty file"
        );
        earlier.read_exact_at(&mut last, metadata.len() - 1)?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
    }
    // A pipe has no path, and a device is not guard's own.
    if let Some(resolved) = path
        .canonicalize()
        .ok()
        .filter(|path| metadata.is_file() || !path.starts_with("/dev"))
    {
        workspace.protect(&resolved);
    }
    Ok(file)
}
