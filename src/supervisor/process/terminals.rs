//! Tells the run's terminals from the one that guard asks on.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::sys::fs::{self, Stat};
use crate::sys::ids::Pid;
use crate::sys::procfs::{self, Summary};

#[derive(Default)]
pub struct Terminals {
    /// The slaves of the ptys that belong to the run. One whose master was closed has no links
    /// left, and so is not mistaken for a later terminal with the same number.
    own: Mutex<Vec<OwnedFd>>,
    guards: OnceLock<[u64; 4]>,
}

impl Terminals {
    /// Counts the pty of this `O_PATH` descriptor as the run's.
    pub fn adopt(&self, slave: OwnedFd) {
        let mut own = self.own.lock();
        own.retain(|slave| live_stat(slave).is_some());
        own.push(slave);
    }

    pub fn is_own(&self, device: &Stat) -> bool {
        self.own
            .lock()
            .iter()
            .filter_map(live_stat)
            .any(|own| own.is_same_file(device))
    }

    /// Opens the run's pty with this device number, if there is one.
    pub fn open_own(&self, device: u64, flags: i32) -> Option<nix::Result<OwnedFd>> {
        let own = self.own.lock();
        let slave = own
            .iter()
            .find(|slave| live_stat(slave).is_some_and(|stat| stat.special == device))?;
        Some(procfs::reopen(slave, flags, 0))
    }

    /// The device numbers of guard's controlling terminal and of its standard streams; 0 for none.
    pub fn guards(&self) -> &[u64; 4] {
        self.guards.get_or_init(|| {
            [
                Summary::of(Pid::own()).map_or(0, |guard| guard.terminal),
                device_of(std::io::stdin().as_fd()),
                device_of(std::io::stdout().as_fd()),
                device_of(std::io::stderr().as_fd()),
            ]
        })
    }
}

fn live_stat(slave: &OwnedFd) -> Option<Stat> {
    fs::stat(slave).ok().filter(|stat| stat.links > 0)
}

fn device_of(stream: BorrowedFd) -> u64 {
    let terminal = fs::stat(stream)
        .ok()
        .filter(|_| nix::unistd::isatty(stream) == Ok(true));
    terminal.map_or(0, |stat| stat.special)
}
