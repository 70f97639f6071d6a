//! Notices when a process exits, and when a file that was open for writing is closed.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use super::ids::Pid;
use super::process;

/// Names a watched file. A file that is watched twice has one name.
pub type FileWatch = nix::sys::inotify::WatchDescriptor;

/// A watched process. Dropping it ends the watch.
pub struct ProcessWatch(OwnedFd);

impl ProcessWatch {
    /// The number that [`Watcher::exited`] will report.
    pub fn token(&self) -> u64 {
        self.0.as_raw_fd() as u64
    }
}

pub struct Watcher {
    processes: Epoll,
    /// A user has only so many of these, so its lack matters only to those who watch files.
    files: nix::Result<Inotify>,
}

impl Watcher {
    pub fn new() -> nix::Result<Self> {
        let files = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK);
        Ok(Self {
            processes: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            files,
        })
    }

    pub fn watch_process(&self, pid: u32) -> nix::Result<ProcessWatch> {
        let watch = ProcessWatch(process::pidfd_open(Pid(pid), 0)?);
        self.processes.add(
            &watch.0,
            EpollEvent::new(
                EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT,
                watch.token(),
            ),
        )?;
        Ok(watch)
    }

    pub fn watch_file(&self, path: &Path) -> nix::Result<FileWatch> {
        let files = self.files.as_ref().map_err(|errno| *errno)?;
        files.add_watch(
            path,
            AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_DONT_FOLLOW,
        )
    }

    pub fn forget_file(&self, watch: FileWatch) {
        let _ = self.files.as_ref().map(|files| files.rm_watch(watch));
    }

    /// Returns when there may be news.
    pub fn wait(&self) {
        let sources = self
            .files
            .iter()
            .map(AsFd::as_fd)
            .chain([self.processes.0.as_fd()]);
        let _ = poll(
            &mut sources
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect::<Vec<_>>(),
            PollTimeout::NONE,
        );
    }

    /// The tokens of the processes that have exited since the last call.
    pub fn exited(&self) -> Vec<u64> {
        let (mut tokens, mut events) = (Vec::new(), [EpollEvent::empty(); 64]);
        while let Ok(count @ 1..) = self.processes.wait(&mut events, PollTimeout::ZERO) {
            tokens.extend(events[..count].iter().map(EpollEvent::data));
        }
        tokens
    }

    /// The files that were closed since the last call. The kernel merges equal events that follow each other.
    pub fn closed(&self) -> Vec<FileWatch> {
        let batches = std::iter::from_fn(|| self.files.as_ref().ok()?.read_events().ok());
        let closes = batches
            .flatten()
            .filter(|event| event.mask.contains(AddWatchFlags::IN_CLOSE_WRITE));
        closes.map(|event| event.wd).collect()
    }
}

/// Leaves the last close of an inotify descriptor to the kernel. That close waits some milliseconds
/// for its watches to be freed, which would double the time of a short run.
///
/// The descriptor is sent to a socket that is never read, along with that socket itself. Once the
/// pair is closed, the kernel's garbage collector frees both in the background.
pub struct DeferredClose {
    _sockets: (UnixDatagram, UnixDatagram),
}

impl DeferredClose {
    pub fn of(events: &Inotify) -> std::io::Result<Self> {
        let (sender, receiver) = UnixDatagram::pair()?;
        let descriptors = [events.as_fd().as_raw_fd(), receiver.as_raw_fd()];
        sendmsg::<()>(
            sender.as_raw_fd(),
            &[],
            &[ControlMessage::ScmRights(&descriptors)],
            MsgFlags::MSG_DONTWAIT,
            None,
        )?;
        Ok(Self {
            _sockets: (sender, receiver),
        })
    }
}

/// Whether guard has this file open for writing, as it does while it opens one for the agent.
pub fn is_open_for_writing(device: u64, inode: u64) -> bool {
    std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| {
            // The link's own mode shows how the descriptor was opened.
            entry
                .metadata()
                .is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
                && entry
                    .path()
                    .metadata()
                    .is_ok_and(|file| (file.dev(), file.ino()) == (device, inode))
        })
}
