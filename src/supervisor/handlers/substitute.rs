//! Gives a file the content that was judged, where the caller could still change its own.

use std::fs::{File, FileTimes};
use std::io::{Read, Write};
use std::os::fd::AsFd;

use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::debug::OrLog;
use crate::supervisor::call::Call;
use crate::supervisor::drafts::LARGEST_CONTENT;
use crate::supervisor::path::Resolved;
use crate::supervisor::serve::Result;
use crate::sys::fs;

pub fn read(call: &Call, source: &Resolved) -> Option<Vec<u8>> {
    let open = || source.open(libc::O_RDONLY | libc::O_NONBLOCK);
    let opened = source
        .is(libc::S_IFREG)
        .then(|| call.caller.with_rights(open).ok())??;
    let mut content = Vec::new();
    File::from(opened)
        .take(LARGEST_CONTENT + 1)
        .read_to_end(&mut content)
        .ok()?;
    (content.len() as u64 <= LARGEST_CONTENT).then_some(content)
}

/// A locked file without a name, beside `file`.
pub fn blank_draft(call: &Call, file: &Resolved) -> Option<File> {
    let make = || {
        fs::open(
            file.entry()?.0,
            ".",
            libc::O_TMPFILE | libc::O_RDWR,
            0o600,
            0,
        )
    };
    let blank = File::from(call.caller.creating(make).ok()?);
    (call.drafts.has_room() && blank.try_lock().is_ok()).then_some(blank)
}

/// Stands for the rename of `source` onto `file`. The caller may still have `source` open for
/// writing, so what takes the place is a new file with `content`.
pub fn install(
    call: &Call,
    content: &[u8],
    source: &Resolved,
    file: &Resolved,
    flags: u32,
) -> Result<()> {
    let original = source.existing()?;
    let (directory, _) = file.entry()?;
    let (old_directory, old_name) = source.entry()?;
    let name = format!(".guard-{}-{}", std::process::id(), call.caller.tid);
    let like = File::from(source.pin()?).metadata()?;
    let times = FileTimes::new()
        .set_accessed(like.accessed()?)
        .set_modified(like.modified()?);
    // The run must not open the copy to write while it has its first name.
    let _lock = call
        .pending
        .try_lock_also(&file.path.with_file_name(&name))?;
    call.caller.with_rights(|| {
        let mut copy = File::from(fs::open(
            directory,
            &*name,
            libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL,
            0o600,
            0,
        )?);
        fs::set_owner(copy.as_fd(), original.owner, original.group).or_log();
        let mut fill_and_move = || -> Result<()> {
            copy.write_all(content)?;
            fchmod(&copy, Mode::from_bits_truncate(original.mode))?;
            copy.set_times(times)?;
            Ok(call
                .pending
                .moving(|| fs::rename((directory, name.as_bytes()), file.entry()?, flags))?)
        };
        match fill_and_move() {
            Ok(()) => Ok(unlinkat(
                old_directory,
                old_name,
                UnlinkatFlags::NoRemoveDir,
            )?),
            failed => {
                unlinkat(directory, &*name, UnlinkatFlags::NoRemoveDir)?;
                failed
            }
        }
    })
}
