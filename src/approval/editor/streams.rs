//! Takes guard's standard input and output away from the run, and gives it pipes in their place.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::ensure;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::{self, pipe2};

use super::message::Lines;
use crate::debug::OrLog;
use crate::sys::ids::Pid;
use crate::sys::{fs, procfs};
use crate::workspace::Workspace;

/// What a pipe holds.
const PIECE: usize = 64 << 10;

/// The two directions to the editor, or to the agent. Neither blocks.
pub struct Peer {
    /// `None` once it has ended.
    input: Option<File>,
    output: Option<File>,
    pub lines: Lines,
    /// How much of the bytes that wait for it has been written.
    written: usize,
    buffer: Box<[u8]>,
}

/// The editor's own descriptors, with the flags that they came with.
pub struct Originals([(OwnedFd, OFlag); 2]);

impl Originals {
    /// Afterwards descriptors 0 and 1 are the agent's ends of two pipes, for it to inherit. Returns
    /// the editor and then the agent.
    pub fn take(workspace: &Workspace) -> anyhow::Result<(Self, Peer, Peer)> {
        let own = Self([
            with_flags(io::stdin().as_fd())?,
            with_flags(io::stdout().as_fd())?,
        ]);
        for (stream, _) in &own.0 {
            keep_from_run(stream, workspace)?;
        }
        let [(input, _), (output, _)] = &own.0;
        let editor = Peer::new(input.try_clone()?, output.try_clone()?)?;
        let (agents_input, to_agent) = pipe2(OFlag::O_CLOEXEC)?;
        let (from_agent, agents_output) = pipe2(OFlag::O_CLOEXEC)?;
        unistd::dup2_stdin(agents_input)?;
        unistd::dup2_stdout(agents_output)?;
        Ok((own, editor, Peer::new(from_agent, to_agent)?))
    }
}

/// Puts them back as descriptors 0 and 1.
impl Drop for Originals {
    fn drop(&mut self) {
        let [(input, _), (output, _)] = &self.0;
        unistd::dup2_stdin(input).or_log();
        unistd::dup2_stdout(output).or_log();
        for (stream, flags) in &self.0 {
            fcntl(stream, FcntlArg::F_SETFL(*flags)).or_log();
        }
    }
}

fn with_flags(stream: BorrowedFd) -> io::Result<(OwnedFd, OFlag)> {
    let flags = OFlag::from_bits_retain(fcntl(stream, FcntlArg::F_GETFL)?);
    Ok((stream.try_clone_to_owned()?, flags))
}

/// Closes the other ways to one of the editor's streams: its name, and further descriptors such as
/// `2>&1` makes.
fn keep_from_run(stream: &OwnedFd, workspace: &Workspace) -> anyhow::Result<()> {
    let (stat, name) = (fs::stat(stream)?, PathBuf::from(procfs::name_of(stream)?));
    ensure!(
        !stat.is(libc::S_IFIFO) || !name.is_absolute() || stat.links == 0,
        "the run could open {} and answer its own questions; connect the editor by pipes or sockets that have no name",
        name.display()
    );
    if stat.is(libc::S_IFREG) {
        workspace.protect(&name);
    }
    let is_same = |fd: &_| {
        let other = fs::stat_following(nix::fcntl::AT_FDCWD, &*format!("/proc/self/fd/{fd}"));
        other.is_ok_and(|other| other.is_same_file(&stat))
    };
    for fd in procfs::descriptors(Pid::own().into()).filter(is_same) {
        match fd {
            0 | 1 => {}
            2 => unistd::dup2_stderr(null()?)?,
            _ => fs::close_on_exec(fd)?,
        }
    }
    Ok(())
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

/// Once the agent has its ends, guard lets go of them, so that each side sees the other close.
pub fn release_agents_ends() -> io::Result<()> {
    let null = null()?;
    unistd::dup2_stdin(&null)?;
    Ok(unistd::dup2_stdout(&null)?)
}

impl Peer {
    fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        for stream in [&input, &output] {
            let flags = OFlag::from_bits_retain(fcntl(stream, FcntlArg::F_GETFL)?);
            fcntl(stream, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        }
        Ok(Self {
            input: Some(input.into()),
            output: Some(output.into()),
            lines: Lines::default(),
            written: 0,
            buffer: vec![0; PIECE].into(),
        })
    }

    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.input.as_ref().map(AsFd::as_fd)
    }

    pub fn output(&self) -> Option<BorrowedFd<'_>> {
        self.output.as_ref().map(AsFd::as_fd)
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn close_output(&mut self) {
        self.output = None;
    }

    /// Reads once, and returns the lines that this completes. `None` if there was nothing to read.
    pub fn receive(&mut self) -> Option<Vec<Vec<u8>>> {
        match self.input.as_ref()?.read(&mut self.buffer) {
            Ok(length @ 1..) => Some(self.lines.completed_by(&self.buffer[..length])),
            Err(error) if is_passing(&error) => None,
            _ => {
                self.input = None;
                // The last line needs no line break.
                Some(self.lines.completed_by(b"\n"))
            }
        }
    }

    /// Writes what it can of `waiting`. Nothing waits for a peer that has closed its end.
    pub fn send(&mut self, waiting: &mut Vec<u8>) {
        while let Some(mut output) = self.output.as_ref()
            && self.written < waiting.len()
        {
            match output.write(&waiting[self.written..]) {
                Ok(length @ 1..) => self.written += length,
                Err(error) if is_passing(&error) => break,
                _ => self.output = None,
            }
        }
        if self.output.is_none() {
            self.written = waiting.len();
        }
        // Moving the rest after each write would make a long message take quadratic time.
        if self.written >= waiting.len() - self.written {
            waiting.drain(..std::mem::take(&mut self.written));
            waiting.shrink_to(PIECE);
        }
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
