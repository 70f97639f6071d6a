//! Recognises a private key under a name that does not give it away.
//!
//! Only a small file can be one, and each is looked at once in a run. So most opens cost a
//! comparison or a look at a table, and the others one more read.

use std::hash::BuildHasher;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memchr::memmem;
use rustc_hash::FxBuildHasher;

use super::reading::kind_of;
use crate::inspect::{Context, Place};
use crate::request::{File, Kind, Request};
use crate::secrets::secret_parts_of_text;
use crate::workspace::{read_start, read_unmoved};

/// From a line of age's to an RSA key of 8,192 bits with its certificates.
const SMALLEST: u64 = 64;
const LARGEST: usize = 16 << 10;
/// What lies here belongs to the system, or is no file at all.
const SYSTEM: [&[u8]; 4] = [b"/usr/", b"/nix/store/", b"/sys/", b"/proc/"];

/// A digest of each file in which no key was found. A later one takes an earlier one's place.
static HARMLESS: [AtomicU64; 1 << 15] = [const { AtomicU64::new(0) }; _];

/// Must come before the reading of `file` is judged. `opened` is that file, if it is open already.
pub fn look_for_key(context: &Context, file: &File, size: u64, opened: Option<BorrowedFd>) {
    let path = file.path.as_os_str().as_encoded_bytes();
    if !(SMALLEST..=LARGEST as u64).contains(&size)
        || file.kind() != Some(Kind::Regular)
        || SYSTEM.iter().any(|top| path.starts_with(top))
    {
        return;
    }
    let digest = FxBuildHasher.hash_one((file.id(), size));
    let slot = &HARMLESS[digest as usize % HARMLESS.len()];
    if slot.load(Relaxed) == digest {
        return;
    }
    let mut buffer = [0; LARGEST];
    let read = opened.and_then(|fd| nix::sys::uio::pread(fd, &mut buffer[..size as usize], 0).ok());
    let is_key = match read {
        Some(length) => holds_key(&buffer[..length]),
        // Also for a descriptor with `O_DIRECT`, which takes only whole blocks.
        None => match read_unmoved(file, LARGEST as u64) {
            Ok(content) => holds_key(&content),
            Err(_) => return,
        },
    };
    if !is_key {
        slot.store(digest, Relaxed);
    } else if is_private(context, &file.path) && !context.workspace.provenance.is_new(file) {
        context.places.credentials().note_key(file);
    }
}

/// The same for a file that no process is opening.
pub fn look_for_key_at(context: &Context, file: &File) {
    if let Ok(found) = file.path.symlink_metadata() {
        look_for_key(context, file, found.len(), None);
    }
}

/// Whether `source` is a key that would count as none, or be allowed, under the name `target`.
pub fn exposes_key(context: &Context, source: &File, target: &Path) -> bool {
    let is_opened = || {
        let reading = Request::Read(File {
            path: target.to_owned(),
            found: source.found,
        });
        context.policy.rules().allow.find(&reading).is_some()
    };
    let is_exposed = source.kind() == Some(Kind::Regular)
        && !context.workspace.provenance.is_made(source)
        && (!is_private(context, target) || is_opened())
        && is_private(context, &source.path)
        && read_start(&source.path, LARGEST as u64).is_ok_and(|start| holds_key(&start));
    if is_exposed {
        context.places.credentials().note_key(source);
    }
    is_exposed
}

/// Whether a key at `path` is the user's own, and no fixture or part of a package.
fn is_private(context: &Context, path: &Path) -> bool {
    let file = File {
        path: path.to_owned(),
        found: None,
    };
    context.places.credentials().key_beside(path).is_some()
        && !context.workspace.provenance.is_tracked(path)
        && kind_of(context, path).is_none()
        && !matches!(
            context.places.of(&file),
            Place::BuildOutput | Place::Cache | Place::AgentState
        )
}

fn holds_key(content: &[u8]) -> bool {
    /// Code that merely names the header has nothing so long after it.
    const SHORTEST_BODY: usize = 40;
    const AGE: &[u8] = b"AGE-SECRET-KEY-1";
    let has_body = |marker: &[u8], header: &[u8]| {
        memmem::find_iter(content, marker).any(|at| {
            let start = memmem::rfind(&content[..at + marker.len()], header).unwrap_or(at);
            let parts = secret_parts_of_text(&content[start..]);
            let body = parts.first().filter(|part| start + part.start < at + 200);
            body.is_some_and(|part| part.len() >= SHORTEST_BODY)
        })
    };
    content.starts_with(b"PuTTY-User-Key-File-")
        || has_body(b"PRIVATE KEY", b"-----BEGIN")
        || has_body(AGE, AGE)
}
