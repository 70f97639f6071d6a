//! Acting with the caller's rights and umask, so that guard lends none of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::sys::stat::{Mode, umask};
use parking_lot::RwLock;

use crate::supervisor::Features;
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::sys::credentials::{AGENT_CAPABILITIES, CAP_SYS_PTRACE, Capabilities, Identity};
use crate::sys::procfs::Fields;

/// What guard's threads hold beyond the agent, to read any caller.
const SUPERVISING: u64 = CAP_SYS_PTRACE;

const NEEDS_PTRACE: &str = "guard needs the capability CAP_SYS_PTRACE to serve another user's process (docker run \
    --cap-add SYS_PTRACE); or have the program stay as it is (apt-get -o APT::Sandbox::User=root)";

pub struct Identities {
    /// That of guard's serving threads. `None` if guard has no privileges, so that no caller can differ from it.
    own: Option<Identity>,
    held: Capabilities,
    /// A process has changed its ids, capabilities or root. From then on each caller is looked at.
    diverged: AtomicBool,
    /// Guard's umask, which all its threads share. It is held alone while a caller's is in its place.
    umask: RwLock<u32>,
}

impl Identities {
    pub fn new(features: &Features) -> nix::Result<Self> {
        let held = features.capabilities;
        let capabilities = held.effective & (AGENT_CAPABILITIES | SUPERVISING);
        let own = features
            .privileged
            .then(|| Identity::from_status(&Fields::status(std::process::id())?))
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
}

impl Call<'_> {
    /// Runs `action` with the caller's ids, groups and capabilities.
    pub fn as_caller<T>(&self, action: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
        let identities = &self.supervisor.identities;
        let Some(own) = identities
            .own
            .as_ref()
            .filter(|_| identities.have_diverged())
        else {
            return action();
        };
        let caller = Identity::from_status(self.status()?)?;
        if caller
            == (Identity {
                capabilities: own.capabilities & !SUPERVISING,
                ..own.clone()
            })
        {
            return action();
        }
        let result = caller
            .assume(own, identities.held)
            .map_err(|_| Errno::EACCES)
            .and_then(|()| action());
        // A thread that is stuck with a stranger's identity must serve nobody.
        if own.assume(&caller, identities.held).is_err() {
            crate::approval::rescue_terminal();
            std::process::abort();
        }
        result
    }

    /// Runs `action`, which makes a file and must not block, with the caller's rights and umask. The kernel applies
    /// the mask itself, because a directory's default ACL overrides it.
    pub fn creating<T>(&self, action: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
        let wanted = self.maker()?.umask;
        let lock = &self.supervisor.identities.umask;
        if let own = lock.read()
            && *own == wanted
        {
            return self.as_caller(action);
        }
        let own = lock.write();
        umask(Mode::from_bits_truncate(wanted));
        let result = self.as_caller(action);
        umask(Mode::from_bits_truncate(*own));
        result
    }
}

/// A call that may change what its thread can do: `capset`, `setgroups`, `chroot`.
pub fn note_change(call: &Call) -> Outcome {
    call.supervisor
        .identities
        .diverged
        .store(true, Ordering::SeqCst);
    Ok(Reply::Continue)
}

/// A call that sets `COUNT` user ids.
pub fn note_user_ids<const COUNT: usize>(call: &Call) -> Outcome {
    note_ids(call, COUNT, |own| own.user)
}

/// A call that sets `COUNT` group ids.
pub fn note_group_ids<const COUNT: usize>(call: &Call) -> Outcome {
    note_ids(call, COUNT, |own| own.group)
}

/// `make` sets its ids to what they are for every command, and that should not slow the run down.
fn note_ids(call: &Call, count: usize, ids: fn(&Identity) -> [u32; 4]) -> Outcome {
    let own = call.supervisor.identities.own.as_ref().map(ids);
    let keeps = |id: u32| id == u32::MAX || own == Some([id; 4]);
    if (0..count).all(|index| keeps(call.unsigned(index))) {
        return Ok(Reply::Continue);
    }
    // Every later call of the process would fail, with no way to tell it why.
    if call.supervisor.identities.held.permitted & CAP_SYS_PTRACE == 0 {
        return Err(call.refuse_route("a change of user or group", NEEDS_PTRACE, Errno::EPERM));
    }
    note_change(call)
}
