//! Files such as `.git/config` are judged by what they hold when they are renamed into place. The agent may still have
//! the file open, so what takes the place is a new file with the judged bytes.

use std::io::{Read, Write};

use nix::errno::Errno;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::supervisor::call::Call;
use crate::supervisor::path::resolved::Resolved;
use crate::sys::fs;

/// A larger file is judged like one that is written in place.
pub const LARGEST: u64 = 64 << 20;

pub fn read(call: &Call, source: &Resolved, file: &Resolved) -> Option<Vec<u8>> {
    if !source.is(libc::S_IFREG)
        || !call
            .supervisor
            .session
            .context
            .places
            .is_judged_by_content(&file.path)
    {
        return None;
    }
    let opened = call
        .as_caller(|| source.open(libc::O_RDONLY | libc::O_NONBLOCK))
        .ok()?;
    let mut content = Vec::new();
    std::fs::File::from(opened)
        .take(LARGEST + 1)
        .read_to_end(&mut content)
        .ok()?;
    (content.len() as u64 <= LARGEST).then_some(content)
}

pub fn install(
    call: &Call,
    content: &[u8],
    source: &Resolved,
    file: &Resolved,
    flags: u32,
) -> nix::Result<()> {
    let (original, (directory, _), (old_directory, old_name)) =
        (source.existing()?, file.entry()?, source.entry()?);
    let name = format!(".guard-{}-{:x}", std::process::id(), call.id());
    call.may_change_entry(source)?;
    call.as_caller(|| {
        // With the tree held alone, the agent cannot open this name to write.
        let copy = fs::open(
            directory,
            name.as_str(),
            libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL,
            0o600,
            0,
        )?;
        let _ = fs::set_owner(
            std::os::fd::AsFd::as_fd(&copy),
            original.owner,
            original.group,
        );
        let mut copy = std::fs::File::from(copy);
        let written = copy
            .write_all(content)
            .map_err(|error| error.try_into().unwrap_or(Errno::EIO));
        let moved = written
            .and_then(|()| fchmod(&copy, Mode::from_bits_truncate(original.mode)))
            .and_then(|()| fs::rename((directory, name.as_bytes()), file.entry()?, flags));
        match moved {
            Ok(()) => unlinkat(old_directory, old_name, UnlinkatFlags::NoRemoveDir),
            Err(_) => unlinkat(directory, name.as_str(), UnlinkatFlags::NoRemoveDir).and(moved),
        }
    })?;
    let created = &call.supervisor.session.context.workspace.created;
    let id = crate::supervisor::path::resolved::found(original).id;
    if created.contains(id) {
        created.remove(id);
        created.insert(
            crate::supervisor::path::resolved::found(&fs::stat_entry(directory, file.entry()?.1)?)
                .id,
        );
    }
    Ok(())
}
