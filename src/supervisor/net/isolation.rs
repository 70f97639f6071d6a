//! Network namespaces that the run has made.
//!
//! Such a namespace has a loopback of its own and no other interface. Its ports and abstract names
//! are the run's, and it reaches nothing else but socket files. So only those are judged.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::sockets::Socket;
use crate::debug::OrLog;
use crate::supervisor::call::Call;
use crate::supervisor::serve::Result;
use crate::sys::ids::Pid;
use crate::sys::namespaces::Namespaces;
use crate::sys::socket::namespace::{self, Cookie};
use crate::sys::{fs, procfs};

/// Past this, guard forgets the namespaces that it knows, and looks again.
const MOST_KNOWN: usize = 4096;

#[derive(Default)]
pub struct Isolation(Mutex<FxHashSet<Cookie>>);

impl Isolation {
    /// Whether `socket` belongs to such a namespace. Being in another than guard's is not enough: a
    /// socket that was passed into the run may come from one that reaches the world.
    pub fn holds(&self, call: &Call, socket: &Socket) -> Result<bool> {
        let callers = call.caller.callers;
        if !callers.identities.has_namespaces() || !socket.is_foreign()? {
            return Ok(false);
        }
        let cookie = Cookie::of(socket)?;
        if self.0.lock().contains(&cookie) {
            return Ok(true);
        }
        let Some(namespace) = call.caller.with_rights(|| namespace::open(socket)).or_log() else {
            return Ok(false);
        };
        // The run cannot enter a namespace, so it has made each that one of its threads is in.
        let name = procfs::name_of(&namespace)?;
        let is_inside = |thread| procfs::read_link(thread, "ns/net").is_ok_and(|own| own == name);
        let is_isolated = is_inside(call.caller.tid)
            || callers
                .processes
                .all_in_run()
                .into_iter()
                .flat_map(procfs::threads)
                .any(is_inside);
        call.pending.check_alive()?;
        if is_isolated {
            let mut known = self.0.lock();
            if known.len() == MOST_KNOWN {
                known.clear();
            }
            known.insert(cookie);
        }
        Ok(is_isolated)
    }
}

/// The caller's network namespace with the user namespace that owns it, unless it is guard's. Only
/// the caller itself could change it, and it waits.
pub fn namespaces_of(call: &Call) -> Result<Option<Namespaces>> {
    if !call.caller.callers.identities.has_namespaces() {
        return Ok(None);
    }
    let network = procfs::open(call.caller.tid, "ns/net", libc::O_RDONLY)?;
    call.pending.check_alive()?;
    let own = procfs::open(Pid::own(), "ns/net", libc::O_RDONLY)?;
    if fs::stat(&network)?.is_same_file(&fs::stat(own)?) {
        return Ok(None);
    }
    Ok(Some(Namespaces {
        user: namespace::owner(&network)?,
        network,
    }))
}
