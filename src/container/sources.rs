//! Keeps the sources of a container's mounts in place while the daemon resolves them, which it does
//! anew at each start and each copy.
//!
//! The run's own changes are refused meanwhile. Those of a container that has a directory above the
//! source do not come to guard, so guard watches for them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::ledger::{Container, Ledger};
use super::mounts::{Mount, is_free_of_links};
use crate::debug::OrLog;
use crate::request::{File, FileId};
use crate::workspace::is_under;

pub struct HeldSources {
    ledger: Arc<Ledger>,
    holder: String,
    sources: Vec<(Mount, Option<FileId>)>,
    watch: Option<Inotify>,
}

impl HeldSources {
    /// The error is the mount whose source has been replaced since it was judged.
    pub fn new(ledger: &Arc<Ledger>, mounts: &[Mount]) -> Result<Self, Mount> {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let mut held = Self {
            ledger: ledger.clone(),
            holder: REQUESTS.fetch_add(1, Ordering::Relaxed).to_string(),
            sources: Vec::new(),
            watch: None,
        };
        ledger.hold(&held.holder, mounts);
        for mount in mounts {
            let is_watched =
                !is_replaceable(mount, ledger) || held.watch(&mount.source).or_log().is_some();
            if !is_watched || !is_free_of_links(&mount.source) {
                return Err(mount.clone());
            }
            let id = File::at(mount.source.clone()).id();
            held.sources.push((mount.clone(), id));
        }
        Ok(held)
    }

    fn watch(&mut self, source: &Path) -> nix::Result<()> {
        // The daemon would make it too, and only what exists can be watched.
        if is_free_of_links(source) && !source.exists() {
            std::fs::create_dir_all(source).or_log();
        }
        let watch = match &mut self.watch {
            Some(watch) => watch,
            none => none.insert(Inotify::init(
                InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC,
            )?),
        };
        let events = AddWatchFlags::IN_MOVE_SELF
            | AddWatchFlags::IN_DELETE_SELF
            | AddWatchFlags::IN_DONT_FOLLOW;
        for way in source.ancestors() {
            match watch.add_watch(way, events) {
                // Guard may pass through such a directory, but not read it.
                Ok(_) | Err(Errno::EACCES) if is_free_of_links(way) => {}
                result => return result.and(Err(Errno::ELOOP)),
            }
        }
        Ok(())
    }

    /// The mount whose source may have been something else at some moment since it was held.
    pub fn replaced(&self) -> Option<&Mount> {
        let has_moved = self
            .watch
            .as_ref()
            .is_some_and(|it| it.read_events().is_ok());
        let is_replaced = |(mount, id): &&(Mount, Option<FileId>)| {
            let is_other = id.is_some() && File::at(mount.source.clone()).id() != *id;
            !is_free_of_links(&mount.source) || self.watch.is_some() && is_other
        };
        let replaced = self.sources.iter().find(is_replaced);
        let moved = self.sources.first().filter(|_| has_moved);
        replaced.or(moved).map(|(mount, _)| mount)
    }
}

impl Drop for HeldSources {
    fn drop(&mut self) {
        self.ledger.release(&self.holder);
    }
}

/// Whether a container with `mounts` can put something else in the place of the source of `other`.
pub fn can_replace(mounts: &[Mount], other: &Mount) -> bool {
    let source = &other.source;
    let is_above = |it: &Mount| it.source != *source && is_under(source, &it.source);
    mounts.iter().any(|it| it.is_writable && is_above(it))
}

/// Whether a container of the run's can do that to `mount`.
pub fn is_replaceable(mount: &Mount, ledger: &Ledger) -> bool {
    ledger.has_container_where(|it| can_replace(&it.mounts, mount))
}

/// A mount of `container` that puts a source at risk which the daemon will resolve again without a
/// request: its own source, or one below it.
pub fn replaceable_before_restart<'a>(
    container: &'a Container,
    ledger: &Ledger,
) -> Option<&'a Mount> {
    container.mounts.iter().find(|mount| {
        let is_at_risk = container.restarts
            && (can_replace(&container.mounts, mount) || is_replaceable(mount, ledger));
        is_at_risk || reaches_a_restarting_container(mount, ledger)
    })
}

fn reaches_a_restarting_container(mount: &Mount, ledger: &Ledger) -> bool {
    let own = std::slice::from_ref(mount);
    ledger.has_container_where(|other| {
        other.restarts && other.mounts.iter().any(|it| can_replace(own, it))
    })
}
