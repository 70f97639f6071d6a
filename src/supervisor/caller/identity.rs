//! Acting with a caller's rights and umask, so that guard lends none of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::sys::stat::{Mode, umask};
use parking_lot::RwLock;

use crate::supervisor::features::Features;
use crate::sys::credentials::{AGENT_CAPABILITIES, CAP_SYS_PTRACE, Capabilities, Identity};
use crate::sys::ids::Pid;
use crate::sys::procfs::Fields;

/// What guard's threads hold beyond the agent, to read any caller.
const SUPERVISING: u64 = CAP_SYS_PTRACE;

pub struct Identities {
    /// That of guard's serving threads. `None` if guard has no privileges, so that no caller can
    /// differ from it.
    pub own: Option<Identity>,
    pub held: Capabilities,
    /// A process has changed its ids, capabilities or root. From then on each caller is looked at.
    diverged: AtomicBool,
    /// A process has made a user namespace.
    has_namespaces: AtomicBool,
    /// Guard's umask, which all its threads share. It is held alone while a caller's is in place.
    umask: RwLock<u32>,
}

impl Identities {
    pub fn new(features: &Features) -> nix::Result<Self> {
        let held = features.capabilities;
        let capabilities = held.effective & (AGENT_CAPABILITIES | SUPERVISING);
        let own = features
            .privileged
            .then(|| Identity::from_status(&Fields::status(Pid::own())?))
            .transpose()?;
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        let own = own.map(|own| Identity {
            capabilities,
            ..own
        });
        Ok(Self {
            own,
            held,
            diverged: false.into(),
            has_namespaces: false.into(),
            umask: RwLock::new(mask.bits()),
        })
    }

    /// Called by each serving thread as it starts.
    pub fn shed_capabilities(&self) -> nix::Result<()> {
        self.own.as_ref().map_or(Ok(()), |own| {
            Capabilities {
                effective: own.capabilities,
                ..self.held
            }
            .apply()
        })
    }

    pub fn have_diverged(&self) -> bool {
        self.diverged.load(Ordering::SeqCst)
    }

    pub fn has_namespaces(&self) -> bool {
        self.has_namespaces.load(Ordering::SeqCst)
    }

    pub fn note_namespace(&self) {
        self.has_namespaces.store(true, Ordering::SeqCst);
        self.note_divergence();
    }

    pub fn note_divergence(&self) {
        self.diverged.store(true, Ordering::SeqCst);
    }

    /// Runs `action` on this thread with the ids, groups and capabilities of `caller`.
    pub(super) fn with<T>(&self, caller: &Identity, action: impl FnOnce() -> T) -> nix::Result<T> {
        let differs = |own: &&Identity| {
            *caller
                != Identity {
                    capabilities: own.capabilities & !SUPERVISING,
                    ..(*own).clone()
                }
        };
        let Some(own) = self.own.as_ref().filter(differs) else {
            return Ok(action());
        };
        let result = caller.assume(own, self.held).map(|()| action());
        // A thread that is stuck with a stranger's identity must serve nobody.
        if own.assume(caller, self.held).is_err() {
            crate::approval::rescue_terminal();
            std::process::abort();
        }
        result.map_err(|_| Errno::EACCES)
    }

    /// Runs `action`, which must not block, under the umask `wanted`.
    pub(super) fn with_umask<T>(&self, wanted: u32, action: impl FnOnce() -> T) -> T {
        if let own = self.umask.read()
            && *own == wanted
        {
            return action();
        }
        let own = self.umask.write();
        umask(Mode::from_bits_truncate(wanted));
        let result = action();
        umask(Mode::from_bits_truncate(*own));
        result
    }
}
