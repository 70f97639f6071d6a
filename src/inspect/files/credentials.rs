//! Which files are credentials. Each kind is an `[[entry]]` in `policies/credentials.toml`, and a
//! new kind needs no code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::inspect::content::secrets::holds_secret;
use crate::inspect::patterns::data::{self, CREDENTIALS, Entry, LazyTrie, Patterns};
use crate::inspect::patterns::entry_set::EntrySet;
use crate::inspect::patterns::trie::{Extent, Hit};
use crate::inspect::secret_files::memory::Memory;
use crate::inspect::secret_files::text::{self, Text};
use crate::inspect::{Finding, Level};
use crate::request::{File, Kind};
use crate::secrets::files::Format;
use crate::workspace::{FileSet, Workspace};

/// What editors and people add to the name of a file that they keep aside.
const BACKUP_ENDINGS: [&str; 6] = ["~", ".bak", ".backup", ".old", ".orig", ".save"];
/// Vim keeps these open and rewrites them in place, and they are no text.
const SWAP_ENDINGS: [&str; 3] = [".swp", ".swo", ".swx"];

pub struct Credentials {
    entries: EntrySet,
    /// The launched agent's own. They are credentials even if it has only logged in during the run.
    own: Patterns,
    own_trie: LazyTrie,
    /// The files in which a private key has been found, whatever their names.
    keys: OnceLock<FileSet>,
    pub memory: Memory,
}

impl Credentials {
    pub fn new(workspace: &Arc<Workspace>, own: Patterns) -> Self {
        let variable = |name: &str| match name {
            "GUARD_STATE" => vec![workspace.state_dir.clone()],
            "GIT_DIRS" => workspace.git_directories.clone(),
            "GIT_INCLUDES" => workspace.named_by_git().includes.clone(),
            _ => data::paths_in(name),
        };
        let entries = EntrySet::new(
            &CREDENTIALS,
            "policies/credentials.toml",
            workspace,
            &variable,
        );
        Self {
            entries,
            own,
            own_trie: LazyTrie::default(),
            keys: OnceLock::new(),
            memory: Memory::default(),
        }
    }

    /// What speaks against reading `file`. A directory counts only `with_contents`, since listing
    /// it shows no secret.
    pub fn finding(&self, file: &File, with_contents: bool) -> Option<Finding> {
        match file.kind() {
            Some(Kind::BlockDevice) => Some(Finding::new(
                Level::Confirm,
                "credential.disk",
                "a disk holds every file on it, credentials included",
            )),
            Some(Kind::Directory) if !with_contents => None,
            Some(Kind::Symlink) => None,
            _ => {
                let hit = self.identify(file, with_contents);
                let hit = hit.or_else(|| self.as_key(file))?;
                Some(self.entries.finding(&hit, &file.path))
            }
        }
    }

    /// Whether a file at `path` is a credential more often than not.
    pub fn usually_is_one(&self, path: &Path) -> bool {
        self.hits(path, false).iter().any(|hit| !hit.value.seldom)
    }

    /// For a credential, whether it would count as one under the name `target` too.
    pub fn stays_covered(&self, source: &File, target: &Path) -> Option<bool> {
        if matches!(source.kind(), Some(Kind::Directory | Kind::Symlink)) {
            return None;
        }
        let before = self.identify(source, false)?.value;
        let format_at = |path| self.text_kind(path).map(|kind| kind.format);
        let is_alike = |after: &Hit<&Entry>| {
            after.value.level == before.level
                && after.value.holds == before.holds
                && !self.is_the_projects(after, target)
        };
        // A copy hides what its format knows as secrets, so it could show those of another format.
        let is_read_alike = format_at(target).is_none_or(|it| Some(it) == format_at(&source.path));
        let stays_text = format_at(target).is_some() || format_at(&source.path).is_none();
        Some(is_read_alike && stays_text && self.hits(target, false).iter().any(is_alike))
    }

    /// What a file at `path` is, if it is text of which a run can have a copy.
    pub fn text_kind(&self, path: &Path) -> Option<text::Kind> {
        self.as_text(self.hits(path, false).first()?, path)
    }

    /// Whether `path` is one of the launched agent's own credentials.
    pub fn is_the_agents(&self, path: &Path) -> bool {
        let own = self.own_trie.get(&self.own, &self.entries.workspace);
        own.covers(path)
    }

    pub fn note_key(&self, file: &File) {
        if let Some(id) = file.id() {
            self.keys.get_or_init(FileSet::default).insert(id);
        }
    }

    /// The pattern by which a private key in the directory of `path` would count.
    pub fn key_beside(&self, path: &Path) -> Option<Hit<&'static Entry>> {
        let hits = self.entries.find(&path.with_file_name("key.pem"), false);
        hits.into_iter().next()
    }

    fn as_key(&self, file: &File) -> Option<Hit<&'static Entry>> {
        let is_key = self.keys.get()?.contains(file.id()?);
        is_key.then(|| self.key_beside(&file.path))?
    }

    fn identify(&self, file: &File, with_contents: bool) -> Option<Hit<&'static Entry>> {
        let may_be_directory = with_contents && matches!(file.kind(), None | Some(Kind::Directory));
        let mut hits = self.hits(&file.path, may_be_directory).into_iter();
        hits.find(|hit| self.counts(hit, file))
    }

    fn counts(&self, hit: &Hit<&'static Entry>, file: &File) -> bool {
        let Entry { holds, format, .. } = hit.value;
        match hit.extent {
            Extent::Ancestor => {
                let is_named_alone = holds.is_empty() && format.is_none();
                is_named_alone && hit.floats_at.is_none() && is_a_tools_own(&file.path)
            }
            Extent::File if file.is_directory() => false,
            _ => match (self.as_text(hit, &file.path), file.kind()) {
                (Some(kind), Some(Kind::Regular)) => self.has_secrets(file, kind),
                (Some(_), None | Some(Kind::CharDevice(..))) => false,
                _ => {
                    !self.is_the_projects(hit, &file.path)
                        && !self.is_new(hit.value, file)
                        && (holds.is_empty() || holds_secret(file, holds))
                }
            },
        }
    }

    /// Guard puts secrets back into files that the run has made too.
    fn has_secrets(&self, file: &File, kind: text::Kind) -> bool {
        match Text::read(file, kind, &self.entries.workspace, &self.memory) {
            Ok(text) => {
                !text.secrets.is_empty() || text.is_opaque && !self.is_new(kind.entry, file)
            }
            Err(_) => true,
        }
    }

    /// Guard keeps a removed file by a link, and the file may be one that the run made.
    fn is_new(&self, entry: &Entry, file: &File) -> bool {
        entry.level != Some(Level::Deny)
            && self.entries.workspace.provenance.is_new(file)
            && entry.id != "credential.agent"
            && !self.is_the_agents(&file.path)
    }

    fn as_text(&self, hit: &Hit<&'static Entry>, path: &Path) -> Option<text::Kind> {
        let format = hit.value.format?;
        let is_swap = without_ending(path, &SWAP_ENDINGS).is_some();
        (!is_swap).then(|| text::Kind {
            entry: hit.value,
            format,
            is_the_projects: self.is_the_projects(hit, path),
        })
    }

    fn is_the_projects(&self, hit: &Hit<&Entry>, path: &Path) -> bool {
        hit.floats_at.is_some()
            && hit.value.format != Some(Format::Git)
            && self.entries.workspace.provenance.is_tracked(path)
    }

    fn hits(&self, path: &Path, and_ancestors: bool) -> Vec<Hit<&'static Entry>> {
        let mut hits = self.entries.find(path, and_ancestors);
        if let Some(original) = without_ending(path, &BACKUP_ENDINGS) {
            let of_original = self.entries.find(original, false).into_iter();
            hits.extend(of_original.filter(|hit| hit.value.format.is_some()));
        }
        // A file is read once for each kind.
        hits.dedup_by(|next, kept| next.value == kept.value && next.value.format.is_some());
        hits
    }
}

fn without_ending<'a>(path: &'a Path, endings: &[&str]) -> Option<&'a Path> {
    let path = path.as_os_str().as_bytes();
    let mut rests = endings.iter().map(|end| path.strip_suffix(end.as_bytes()));
    let rest = rests.find_map(|rest| rest.filter(|rest| !rest.ends_with(b"/")))?;
    Some(OsStr::from_bytes(rest).as_ref())
}

/// `~/.aws` and `~/.config/gcloud`, but not `/etc`, `~/.config` or `~/.cache`, which hold much
/// else.
fn is_a_tools_own(directory: &Path) -> bool {
    let is_shared = [".config", ".cache", ".local", ".local/share", ".cargo"]
        .iter()
        .any(|name| directory.ends_with(name));
    !is_shared
        && directory
            .iter()
            .any(|name| name.as_encoded_bytes().starts_with(b"."))
}
