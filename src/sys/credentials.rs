//! One thread's ids and capabilities. These are raw calls, since libc's would change every thread.

use nix::errno::Errno;

use super::procfs::Fields;

pub const CAP_FOWNER: u64 = 1 << 3;
pub const CAP_SYS_PTRACE: u64 = 1 << 19;

/// The capabilities that an agent keeps: `CHOWN` to `SETPCAP`, `NET_BIND_SERVICE`, `IPC_LOCK`, `SYS_CHROOT`, `SYS_NICE`,
/// `SYS_RESOURCE`, `MKNOD`, `LEASE`, `AUDIT_WRITE` and `SETFCAP`. The others act on the machine by routes that are no
/// tool requests.
pub const AGENT_CAPABILITIES: u64 =
    0x1ff | 1 << 10 | 1 << 14 | 1 << 18 | 1 << 23 | 1 << 24 | 1 << 27 | 1 << 28 | 1 << 29 | 1 << 31;

const VERSION_3: u32 = 0x2008_0522;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    pub effective: u64,
    pub permitted: u64,
    pub inheritable: u64,
}

impl Capabilities {
    pub fn current() -> nix::Result<Self> {
        let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
        // SAFETY: the arrays are laid out as a version 3 header and its two data structs.
        Errno::result(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) })?;
        let set = |index: usize| u64::from(sets[index]) | u64::from(sets[index + 3]) << 32;
        Ok(Self {
            effective: set(0),
            permitted: set(1),
            inheritable: set(2),
        })
    }

    pub fn limited_to(self, mask: u64) -> Self {
        Self {
            effective: self.effective & mask,
            permitted: self.permitted & mask,
            inheritable: self.inheritable & mask,
        }
    }

    pub fn apply(self) -> nix::Result<()> {
        let sets = [0, 32].map(|shift| {
            [self.effective, self.permitted, self.inheritable].map(|set| (set >> shift) as u32)
        });
        let mut header = [VERSION_3, 0];
        // SAFETY: the arrays are laid out as a version 3 header and its two data structs.
        Errno::result(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &sets) }).map(drop)
    }
}

/// What the kernel checks a thread's calls against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Real, effective, saved and file system id.
    pub user: [u32; 4],
    pub group: [u32; 4],
    pub groups: Vec<u32>,
    /// The effective ones.
    pub capabilities: u64,
}

impl Identity {
    pub fn from_status(status: &Fields) -> nix::Result<Self> {
        let ids = |key| status.list(key)?.try_into().map_err(|_| Errno::ESRCH);
        let (groups, capabilities) = (status.list("Groups")?, status.number("CapEff", 16)?);
        Ok(Self {
            user: ids("Uid")?,
            group: ids("Gid")?,
            groups,
            capabilities,
        })
    }

    /// Makes this the calling thread's identity, in place of `current`. The thread keeps its saved ids and its
    /// permitted capabilities, `held`, so that it can change back.
    pub fn assume(&self, current: &Self, held: Capabilities) -> nix::Result<()> {
        let raise = || {
            Capabilities {
                effective: held.permitted,
                ..held
            }
            .apply()
        };
        raise()?;
        if self.groups != current.groups {
            // SAFETY: the length is the list's.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr())
            })?;
        }
        let kinds = [
            (self.group, libc::SYS_setresgid, libc::SYS_setfsgid),
            (self.user, libc::SYS_setresuid, libc::SYS_setfsuid),
        ];
        for ([real, effective, _, file_system], set_ids, set_file_system_id) in kinds {
            // SAFETY: no pointers.
            Errno::result(unsafe { libc::syscall(set_ids, real, effective, u32::MAX) })?;
            if file_system != effective {
                raise()?;
                // SAFETY: no pointers.
                unsafe { libc::syscall(set_file_system_id, file_system) };
            }
        }
        Capabilities {
            effective: self.capabilities & held.permitted,
            ..held
        }
        .apply()
    }
}
