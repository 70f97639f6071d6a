//! Gives a file the content that was judged, where the caller could still change its own.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::readlinkat;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::draft;
use crate::inspect::content::LARGEST;
use crate::supervisor::call::Call;
use crate::supervisor::drafts::{Attributes, unfinished_name};
use crate::supervisor::path::Resolved;
use crate::supervisor::serve::Result;
use crate::sys::{fs, procfs};

/// What a regular file holds, or its draft; or where a link leads.
pub fn read(call: &Call, source: &Resolved) -> Option<Vec<u8>> {
    if source.is(libc::S_IFLNK) {
        return Some(
            readlinkat(source.pin().ok()?, "")
                .ok()?
                .into_encoded_bytes(),
        );
    }
    if let Some((draft, _)) = draft::of(call, source) {
        return draft.content();
    }
    let open = || source.open(libc::O_RDONLY | libc::O_NONBLOCK);
    let opened = source
        .is(libc::S_IFREG)
        .then(|| call.caller.with_rights(open).ok())??;
    read_all(opened)
}

/// What the file holds that `fd` has open, whatever flags that has.
pub fn read_opened(fd: &OwnedFd) -> Option<Vec<u8>> {
    read_all(procfs::reopen(fd, libc::O_RDONLY | libc::O_NONBLOCK, 0).ok()?)
}

fn read_all(opened: OwnedFd) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    File::from(opened)
        .take(LARGEST + 1)
        .read_to_end(&mut content)
        .ok()?;
    (content.len() as u64 <= LARGEST).then_some(content)
}

pub fn attributes_of(call: &Call, source: &Resolved) -> Result<Attributes> {
    Ok(match draft::of(call, source) {
        Some((draft, _)) => draft.attributes()?,
        None => Attributes::of(&source.pin()?.into())?,
    })
}

/// Puts a new file with `content` at `file`, by a rename with these `flags`, where `source` was to
/// go. The caller may have `source` open for writing, or know it by another name.
pub fn install(
    call: &Call,
    content: &[u8],
    source: &Resolved,
    file: &Resolved,
    flags: u32,
) -> Result<()> {
    let attributes = attributes_of(call, source)?;
    let (directory, _) = file.entry()?;
    let name = unfinished_name();
    // The run must not open the copy to write while it has its first name.
    let _lock = call
        .pending
        .try_lock_also(&file.path.with_file_name(&name))?;
    call.caller.with_rights(|| {
        let making = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
        let mut copy = File::from(fs::open(directory, &*name, making, 0o600, 0)?);
        let mut fill_and_move = || -> Result<()> {
            copy.write_all(content)?;
            attributes.give_to(&copy)?;
            let rename = || fs::rename((directory, name.as_bytes()), file.entry()?, flags);
            Ok(call.pending.moving(rename)?)
        };
        fill_and_move().or_else(|error| {
            unlinkat(directory, &*name, UnlinkatFlags::NoRemoveDir)?;
            Err(error)
        })
    })
}
