//! Which files are credentials. Each kind is an `[[entry]]` in `policies/credentials.toml`, and a
//! new kind needs no code.

use std::path::Path;
use std::sync::Arc;

use crate::inspect::content::secrets::holds_secret;
use crate::inspect::patterns::data::{self, CREDENTIALS, Entry, LazyTrie, Patterns};
use crate::inspect::patterns::entry_set::EntrySet;
use crate::inspect::patterns::trie::{Extent, Hit};
use crate::inspect::{Finding, Level};
use crate::request::{File, Kind};
use crate::workspace::Workspace;

pub struct Credentials {
    pub(super) entries: EntrySet,
    /// The launched agent's own. They are credentials even if it has only logged in during the run.
    own: Patterns,
    own_trie: LazyTrie,
}

impl Credentials {
    pub fn new(workspace: &Arc<Workspace>, own: Patterns) -> Self {
        let variable = |name: &str| {
            if name == "GUARD_STATE" {
                vec![workspace.state_dir.clone()]
            } else {
                data::paths_in(name)
            }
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
            _ => Some(
                self.entries
                    .finding(&self.identify(file, with_contents)?, &file.path),
            ),
        }
    }

    /// For a credential, whether it would count as one under the name `target` too.
    pub fn stays_covered(&self, source: &File, target: &Path) -> Option<bool> {
        if matches!(source.kind(), Some(Kind::Directory | Kind::Symlink)) {
            return None;
        }
        let before = self.identify(source, false)?.value;
        Some(
            self.by_name(target, false).iter().any(|after| {
                after.value.level == before.level && after.value.holds == before.holds
            }),
        )
    }

    fn identify(&self, file: &File, with_contents: bool) -> Option<Hit<&'static Entry>> {
        let workspace = &self.entries.workspace;
        let may_be_directory = with_contents && matches!(file.kind(), None | Some(Kind::Directory));
        self.by_name(&file.path, may_be_directory)
            .into_iter()
            .find(|hit| {
                let Entry { level, holds, .. } = hit.value;
                // Guard keeps a removed file by a link, and the file may be one that the run made.
                let is_new = *level != Some(Level::Deny)
                    && workspace.provenance.is_new(file)
                    && hit.value.id != "credential.agent"
                    && !self.own_trie.get(&self.own, workspace).covers(&file.path);
                match hit.extent {
                    Extent::Ancestor => {
                        holds.is_empty() && hit.floats_at.is_none() && is_a_tools_own(&file.path)
                    }
                    Extent::File if file.is_directory() => false,
                    _ => !is_new && (holds.is_empty() || holds_secret(file, holds)),
                }
            })
    }

    fn by_name(&self, path: &Path, and_ancestors: bool) -> Vec<Hit<&'static Entry>> {
        let mut hits = self.entries.find(path, and_ancestors);
        hits.retain(|hit| {
            hit.floats_at.is_none() || !self.entries.workspace.provenance.is_tracked(path)
        });
        hits
    }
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
