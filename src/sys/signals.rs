//! Guard's own signals.

use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::ids::Pid;
use super::process;

/// Interrupts one of guard's threads in a blocking call. Nothing else sends it, and by default it does nothing.
pub const INTERRUPT: Signal = Signal::SIGURG;

static INBOX: AtomicI32 = AtomicI32::new(-1);
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before Rust's runtime, which ignores `SIGPIPE` and forgets what guard inherited.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        // SAFETY: with no new action, this only fills in `action`.
        unsafe { libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action) };
        PIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};

/// In the agent's process, before its exec.
pub(super) fn restore_inherited() {
    if !PIPE_WAS_IGNORED.load(Ordering::Relaxed) {
        set_default(libc::SIGPIPE);
    }
}

fn set_default(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// A signal that guard received.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: i32,
    /// The process that sent it, unless it came from a terminal or the kernel.
    pub sender: Option<Pid>,
}

/// Turns signals into something to poll.
pub struct Inbox(OwnedFd);

impl Inbox {
    pub fn catch(signals: &[Signal]) -> nix::Result<Self> {
        extern "C" fn deliver(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
            let errno = Errno::last_raw();
            // SAFETY: the kernel passes a valid `siginfo_t`, whose sender is set when the code says "from a process".
            let record = unsafe {
                [
                    signal,
                    if (*info).si_code <= 0 {
                        (*info).si_pid()
                    } else {
                        -1
                    },
                ]
            };
            // SAFETY: `write` may be called in a handler, and the length is the record's.
            unsafe {
                libc::write(
                    INBOX.load(Ordering::Relaxed),
                    record.as_ptr().cast(),
                    size_of_val(&record),
                )
            };
            Errno::set_raw(errno);
        }
        extern "C" fn interrupt(_: i32) {}

        let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        INBOX.store(writer.into_raw_fd(), Ordering::Relaxed);
        // Without `SA_NOCLDSTOP` each verified exec would wake the main thread.
        let flags = SaFlags::SA_RESTART | SaFlags::SA_NOCLDSTOP;
        let caught = signals
            .iter()
            .map(|&signal| (signal, SigHandler::SigAction(deliver), flags));
        // Caught and not ignored, so that hooks do not inherit it. A write past the size limit then just fails.
        let quiet = [INTERRUPT, Signal::SIGXFSZ]
            .map(|signal| (signal, SigHandler::Handler(interrupt), SaFlags::empty()));
        let mut handled = SigSet::empty();
        for (signal, handler, flags) in caught.chain(quiet) {
            // SAFETY: both handlers make only calls that are safe in a handler.
            unsafe { sigaction(signal, &SigAction::new(handler, flags, SigSet::empty())) }?;
            handled.add(signal);
        }
        handled.thread_unblock()?;
        Ok(Self(reader))
    }

    pub fn next(&self) -> Option<Received> {
        let mut record = [[0; 4]; 2];
        nix::unistd::read(&self.0, record.as_flattened_mut())
            .ok()
            .filter(|&length| length == 8)?;
        let [signal, sender] = record.map(i32::from_ne_bytes);
        Some(Received {
            signal,
            sender: sender.try_into().ok().map(Pid),
        })
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Stops guard as Ctrl-Z would, and returns when it is continued.
pub fn stop_self() -> nix::Result<()> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: no handler is installed.
    let earlier = unsafe { sigaction(Signal::SIGTSTP, &default) }?;
    // The whole group, as the terminal would: a shell notices only when all of a pipeline has stopped.
    let stopped = process::kill_group(Pid(0), libc::SIGTSTP);
    // SAFETY: this puts back what was there.
    unsafe { sigaction(Signal::SIGTSTP, &earlier) }?;
    stopped
}

/// Ends this process by `signal`. It leaves no core file, since guard is not dumpable. Returns in a process that
/// cannot be ended that way: the first of a PID namespace.
pub fn die_by(signal: i32) {
    set_default(signal);
    let _ = SigSet::empty().thread_set_mask();
    let _ = process::kill(Pid::own(), signal);
}
