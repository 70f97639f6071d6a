//! A rename that needs an answer, turned into a draft so that it shares its command's question.

use std::fs::File;
use std::io::Write;
use std::os::fd::RawFd;

use super::change::{self, Change};
use super::{open, substitute};
use crate::request::{Edit, Op};
use crate::supervisor::call::Call;
use crate::supervisor::drafts::Attributes;
use crate::supervisor::serve::Result;

/// Writes the source of `change` to a draft for its target, which the caller named by `base` and
/// `path`. Says whether it did. The source is then still to be removed.
pub fn write(
    call: &Call,
    change: &Change,
    foresee: &dyn Fn(&Change) -> Result<()>,
    base: RawFd,
    path: &[u8],
) -> Result<bool> {
    let Some((content, attributes)) = as_draft(call, change, foresee) else {
        return Ok(false);
    };
    let mut file = File::from(open::to_rewrite(call, base, path, attributes.mode)?);
    file.write_all(&content)?;
    attributes.give_to(&file)?;
    call.pending.unlock();
    Ok(true)
}

/// What to write to a draft in the place of the rename `change`, if that can wait for its answer
/// together with its command's other files.
fn as_draft(
    call: &Call,
    change: &Change,
    foresee: &dyn Fn(&Change) -> Result<()>,
) -> Option<(Vec<u8>, Attributes)> {
    let (source, file) = (change.source.as_ref()?, &change.file);
    let mut edit = Edit {
        source: Some(source.file()),
        ..Edit::new(change.op, file.file())
    };
    if change.op != Op::Rename || !source.is(libc::S_IFREG) || !call.door.goes_by_content(&edit) {
        return None;
    }
    // Writing to the file must come to the same as replacing it.
    let is_rewritable = file.stat.is_none_or(|stat| {
        stat.is(libc::S_IFREG) && stat.links == 1 && change::may_write(call, file).is_ok()
    });
    edit.content =
        substitute::read(call, source).filter(|_| is_rewritable && foresee(change).is_ok());
    let attributes = substitute::attributes_of(call, source).ok()?;
    Some((
        edit.content
            .clone()
            .filter(|_| call.door.can_gather(&edit))?,
        attributes,
    ))
}
