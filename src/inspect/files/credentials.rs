//! Which files are credentials.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use crate::inspect::patterns::data::{self, CREDENTIALS, Entry, Patterns};
use crate::inspect::patterns::entry_set::EntrySet;
use crate::inspect::patterns::trie::{Extent, Hit, PathTrie};
use crate::inspect::{Finding, Level};
use crate::request::{File, Kind};
use crate::workspace::{Workspace, read_unmoved};

/// A larger file counts as holding a secret, unread.
const LARGEST: u64 = 16 << 20;

pub struct Credentials {
    entries: EntrySet,
    /// The launched agent's own.
    own: (Patterns, OnceLock<PathTrie<()>>),
}

impl Credentials {
    pub fn new(workspace: &Workspace, own: Patterns) -> Self {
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
            own: (own, OnceLock::new()),
        }
    }

    /// What speaks against reading `file`. A directory counts only `with_contents`, since listing it shows no secret.
    pub fn finding(
        &self,
        file: &File,
        with_contents: bool,
        workspace: &Workspace,
    ) -> Option<Finding> {
        match file.kind() {
            Some(Kind::BlockDevice) => Some(Finding::new(
                Level::Confirm,
                "credential.disk",
                "a disk holds every file on it, credentials included",
            )),
            Some(Kind::Directory) if !with_contents => None,
            Some(Kind::Symlink) => None,
            _ => Some(self.entries.finding(
                &self.identify(file, with_contents, workspace)?,
                &file.path,
                workspace,
            )),
        }
    }

    pub fn has_name(&self, path: &Path, workspace: &Workspace) -> bool {
        !self.entries.find(path, false, workspace).is_empty()
    }

    /// For a credential, whether it would count as one under the name `target` too.
    pub fn stays_covered(
        &self,
        source: &File,
        target: &Path,
        workspace: &Workspace,
    ) -> Option<bool> {
        if matches!(source.kind(), Some(Kind::Directory | Kind::Symlink)) {
            return None;
        }
        self.identify(source, false, workspace).map(|before| {
            let is_as_strict = |after: &Entry| {
                after.level == before.value.level && after.holds == before.value.holds
            };
            self.by_name(target, false, workspace)
                .any(|after| is_as_strict(after.value))
        })
    }

    fn identify(
        &self,
        file: &File,
        with_contents: bool,
        workspace: &Workspace,
    ) -> Option<Hit<&'static Entry>> {
        let may_be_directory = with_contents && matches!(file.kind(), None | Some(Kind::Directory));
        self.by_name(&file.path, may_be_directory, workspace)
            .find(|hit| {
                let Entry { level, holds, .. } = hit.value;
                // Guard keeps a removed file by a link, and the file may be one that the run made.
                let is_new = *level != Some(Level::Deny) && workspace.is_new(file);
                let is_secret = || {
                    read_unmoved(file, LARGEST)
                        .map_or(true, |content| holds_secret(&content, holds))
                };
                match hit.extent {
                    Extent::Ancestor => {
                        holds.is_empty() && hit.floats_at.is_none() && is_a_tools_own(&file.path)
                    }
                    Extent::File if file.kind() == Some(Kind::Directory) => false,
                    _ => !is_new && (holds.is_empty() || is_secret()),
                }
            })
    }

    fn by_name(
        &self,
        path: &Path,
        and_ancestors: bool,
        workspace: &Workspace,
    ) -> impl Iterator<Item = Hit<&'static Entry>> {
        let mut hits = self.entries.find(path, and_ancestors, workspace);
        if !hits.is_empty()
            && self
                .own
                .1
                .get_or_init(|| data::trie_of(&self.own.0, workspace))
                .covers(path)
        {
            hits.clear();
        }
        hits.retain(|hit| hit.floats_at.is_none() || !workspace.is_tracked(path));
        hits.into_iter()
    }
}

/// `~/.aws` and `~/.config/gcloud`, but not `/etc`, `~/.config` or `~/.cache`, which hold much else.
fn is_a_tools_own(directory: &Path) -> bool {
    let is_shared = [".config", ".cache", ".local", ".local/share", ".cargo"]
        .iter()
        .any(|name| directory.ends_with(name));
    !is_shared
        && directory
            .iter()
            .any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether a line gives one of `words` a value, or has a URL with a password.
fn holds_secret(content: &[u8], words: &[Cow<str>]) -> bool {
    let text = encoding_rs::UTF_8.decode(content).0.to_ascii_lowercase();
    let after = |line: &str, word: &str, test: fn(&str) -> bool| line.split(word).skip(1).any(test);
    text.lines().any(|line| {
        after(line, "://", has_password)
            || words
                .iter()
                .any(|word| after(line, &word.to_ascii_lowercase(), has_value))
    })
}

/// `rest` follows a word such as `token`.
fn has_value(rest: &str) -> bool {
    if rest.starts_with("-----") {
        return true;
    }
    let rest =
        rest.trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
    let rest = rest.trim_start_matches(['"', '\'', ' ', '\t']);
    let value = rest
        .strip_prefix(['=', ':', '>'])
        .or_else(|| rest.strip_prefix("value="));
    value.is_some_and(|value| is_literal(value.trim_matches(['"', '\'', ' ', '\t', ','])))
}

/// `rest` follows a URL's scheme.
fn has_password(rest: &str) -> bool {
    let authority = rest.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
    authority
        .rsplit_once('@')
        .and_then(|(user, _)| user.split_once(':'))
        .is_some_and(|(_, password)| is_literal(password))
}

/// Not a switch, a structure, or a reference to a variable or a command.
fn is_literal(value: &str) -> bool {
    !(matches!(
        value,
        "" | "true" | "false" | "null" | "{" | "[" | "{}" | "[]"
    ) || ["$", "{{", "<", "`"]
        .iter()
        .any(|start| value.starts_with(start)))
}
