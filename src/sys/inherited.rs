//! What guard was started with, and changes as it supervises. A program that guard starts outside
//! the run must get the original.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};

#[derive(Clone, Copy)]
pub struct Inherited {
    blocked: SigSet,
    umask: Mode,
    open_files: (rlim_t, rlim_t),
}

impl Inherited {
    /// The first call must come before the run starts.
    pub fn get() -> nix::Result<Self> {
        static AT_START: OnceLock<nix::Result<Inherited>> = OnceLock::new();
        *AT_START.get_or_init(Self::now)
    }

    fn now() -> nix::Result<Self> {
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        Ok(Self {
            blocked: SigSet::thread_get_mask()?,
            umask: mask,
            open_files: getrlimit(Resource::RLIMIT_NOFILE)?,
        })
    }

    /// It makes only system calls, so it is safe after a fork.
    pub fn restore(self) -> io::Result<()> {
        umask(self.umask);
        let (soft, hard) = self.open_files;
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        Ok(self.blocked.thread_set_mask()?)
    }

    /// Starts a program in a session of its own, so that it outlives guard and its terminal.
    pub fn spawn_detached(self, command: &mut Command) -> io::Result<Child> {
        let prepare = move || {
            nix::unistd::setsid()?;
            self.restore()
        };
        // SAFETY: `prepare` makes only system calls, which are safe after a fork.
        unsafe { command.pre_exec(prepare) }.spawn()
    }
}
