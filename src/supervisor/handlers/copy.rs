//! Gives a reader a copy in memory in the place of its file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;

use crate::request::Caller;
use crate::supervisor::call::Call;
use crate::supervisor::drafts::Attributes;
use crate::supervisor::serve::Result;
use crate::supervisor::trace::Original;
use crate::sys::{fs, procfs};

const MOST_SHARED: usize = 4;

/// The latest copies, each with a digest of its file and content. Readers of one file share its
/// copy, so that they see each other's locks.
static SHARED: Mutex<VecDeque<(blake3::Hash, File)>> = Mutex::new(VecDeque::new());

/// A descriptor that reads `content`, and otherwise shows what `real` would.
pub fn open(call: &Call, real: OwnedFd, content: &[u8], flags: i32) -> Result<OwnedFd> {
    let (stat, flags) = (
        fs::stat(&real)?,
        flags & (libc::O_NONBLOCK | libc::O_APPEND),
    );
    let path = procfs::name_of(&real)?.into();
    let attributes = Attributes::of(&real.into())?;
    let mut digest = blake3::Hasher::new();
    for number in [stat.device, stat.inode] {
        digest.update(&number.to_ne_bytes());
    }
    let digest = digest.update(content).finalize();
    let mut shared = SHARED.lock();
    let earlier = shared.iter().position(|(known, _)| *known == digest);
    let copy = match earlier.and_then(|position| shared.remove(position)) {
        Some((_, copy)) => copy,
        None => sealed(content)?,
    };
    // Guard owns the copy, and may have had the file only by its group.
    let mode = attributes.mode | libc::S_IRUSR;
    Attributes { mode, ..attributes }.give_to(&copy)?;
    let handed = procfs::reopen(&copy, flags, 0)?;
    shared.push_front((digest, copy));
    shared.truncate(MOST_SHARED);
    call.pending.note_surrogate(Original {
        path,
        stat: Some(stat),
        has_draft: false,
        is_for_all_threads: call.caller.program().is_agent(),
    });
    Ok(handed)
}

fn sealed(content: &[u8]) -> io::Result<File> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut copy = File::from(memfd_create("guard-copy", flags)?);
    copy.write_all(content)?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
    fcntl(&copy, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(copy)
}
