//! The secrets that a text file holds for a run.

use std::io::ErrorKind;
use std::path::Path;

use super::memory::Memory;
use crate::inspect::content::secrets::gives_a_value;
use crate::inspect::content::version::LARGEST;
use crate::inspect::patterns::data::Entry;
use crate::request::File;
use crate::secrets::files::{self, Field, Format};
use crate::workspace::{Workspace, read_unmoved};

/// A file that has other uses than keeping secrets, going by its name.
#[derive(Clone, Copy)]
pub struct Kind {
    pub entry: &'static Entry,
    pub format: Format,
    /// Only a pattern for any directory names it, and git tracks it. So it is the project's, and
    /// what is committed in it is no secret.
    pub is_the_projects: bool,
}

pub struct Text {
    pub bytes: Vec<u8>,
    pub secrets: Vec<Field>,
    /// It may hold a secret that is not among those, so no copy of it is safe to give.
    pub is_opaque: bool,
}

/// Why a file was not read.
#[derive(PartialEq, Eq)]
pub enum Unread {
    /// It is gone, or another has taken its place.
    Replaced,
    /// It is too large, no regular file, or closed to guard.
    Refused,
}

impl Text {
    pub fn read(
        file: &File,
        kind: Kind,
        workspace: &Workspace,
        memory: &Memory,
    ) -> Result<Self, Unread> {
        let read = {
            let _reading = memory.writing.read();
            read_unmoved(file, LARGEST)
        };
        match read {
            Ok(bytes) => Ok(Self::of(bytes, &file.path, kind, workspace, memory)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Unread::Replaced),
            Err(_) if File::at(file.path.clone()) != *file => Err(Unread::Replaced),
            Err(_) => Err(Unread::Refused),
        }
    }

    /// `bytes` as the content of `path`.
    pub fn of(
        bytes: Vec<u8>,
        path: &Path,
        kind: Kind,
        workspace: &Workspace,
        memory: &Memory,
    ) -> Self {
        let mut secrets = files::find(kind.format, &bytes);
        let is_opaque = !kind.is_the_projects && is_opaque(&bytes, &secrets, kind);
        secrets.retain(|field| !memory.is_own(&bytes[field.range.clone()]));
        if kind.is_the_projects && !secrets.is_empty() {
            let versions = memory.committed(path, || workspace.committed_versions(path));
            secrets.retain(|field| !is_in_any(&bytes[field.range.clone()], &versions));
        }
        Self {
            bytes,
            secrets,
            is_opaque,
        }
    }

    pub fn value(&self, field: &Field) -> &[u8] {
        &self.bytes[field.range.clone()]
    }
}

fn is_opaque(bytes: &[u8], secrets: &[Field], kind: Kind) -> bool {
    // A crash can leave zeros in a history, and shells read past them.
    if kind.format != Format::Shell && bytes.contains(&0) {
        return true;
    }
    let words = &kind.entry.holds;
    !words.is_empty() && gives_a_value(&files::hide(bytes, secrets, |_| Some("$".into())), words)
}

/// Git may have changed the line ends.
fn is_in_any(value: &[u8], versions: &[Vec<u8>]) -> bool {
    versions.iter().any(|version| {
        let mut lines = value.split(|byte| b"\r\n".contains(byte));
        lines.all(|line| memchr::memmem::find(version, line).is_some())
    })
}
