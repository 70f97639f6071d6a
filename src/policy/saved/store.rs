//! What the user has decided about one repository, kept in the config directory: trust, and
//! remembered answers.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, Serialize};

use super::files;
use crate::policy::Rule;
use crate::policy::load::file::Source;
use crate::request::Tool;
use crate::secrets;
use crate::workspace::{Revision, Workspace};

const VERSION: u32 = 2;

/// The content of a workspace's file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Saved {
    version: u32,
    /// For people who look at the file; its name is what ties it to the workspace.
    workspace: String,
    /// The digest of each trusted version of the workspace's own files, the latest last.
    #[serde(deserialize_with = "one_or_many")]
    pub trusted: Vec<String>,
    /// Rules from "always".
    pub allow: Vec<String>,
    /// Rules from "never".
    pub deny: Vec<String>,
    /// For a command in `allow`, the hosts that its question showed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hosts: BTreeMap<String, Vec<String>>,
    /// A command with a secret in it is listed masked, and recognised by these digests.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<String, Vec<String>>,
}

impl Saved {
    /// Takes in all that `other` holds.
    fn add(&mut self, other: Self) {
        for (list, more) in [
            (&mut self.trusted, other.trusted),
            (&mut self.allow, other.allow),
            (&mut self.deny, other.deny),
        ] {
            more.into_iter().for_each(|text| add(list, text));
        }
        for (lists, more) in [
            (&mut self.hosts, other.hosts),
            (&mut self.digests, other.digests),
        ] {
            for (rule, texts) in more {
                let list = lists.entry(rule).or_default();
                texts.into_iter().for_each(|text| add(list, text));
            }
        }
    }

    /// Adds an "always" (`allow`) or a "never".
    pub fn remember(&mut self, allow: bool, rule: &Rule) {
        let mut text = rule.to_string();
        if rule.tool() == Some(Tool::Shell) && rule.is_exact() && secrets::mask(&text) != text {
            text = secrets::mask(&text).into_owned();
            add(
                self.digests.entry(text.clone()).or_default(),
                digest_of(allow, rule),
            );
        }
        add(
            if allow {
                &mut self.allow
            } else {
                &mut self.deny
            },
            text.clone(),
        );
        for host in rule.hosts.iter().filter(|_| allow) {
            add(
                self.hosts.entry(text.clone()).or_default(),
                host.to_string(),
            );
        }
    }
}

/// Stands for an answer whose rule is not stored.
pub fn digest_of(allow: bool, rule: &Rule) -> String {
    blake3::hash(format!("{allow} {rule}").as_bytes())
        .to_hex()
        .to_string()
}

/// The file of a workspace, and of the same place in the other worktrees of its repository.
#[derive(Debug, Default)]
pub struct Store {
    /// `None` without a config directory.
    pub path: Option<PathBuf>,
    /// Where version 1 kept a linked worktree's own file. It is read too, until the next change
    /// moves its content.
    of_worktree: Option<PathBuf>,
}

impl Store {
    pub fn of(workspace: &Workspace) -> Self {
        let is_linked = workspace.root != workspace.main_root;
        Self {
            path: path_for(&workspace.main_root, workspace),
            of_worktree: is_linked
                .then(|| path_for(&workspace.root, workspace))
                .flatten(),
        }
    }

    /// The user's own policy for this repository, which `guard policy allow` writes.
    pub fn local_policy(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.with_extension("policy.toml"))
    }

    pub fn revision(&self) -> Option<Revision> {
        let mut files = self.path.iter().chain(&self.of_worktree);
        Some(Revision::of(&files.find_map(|path| path.metadata().ok())?))
    }

    pub fn read(&self) -> anyhow::Result<Saved> {
        let mut saved = read_at(self.path.as_deref())?;
        saved.add(read_at(self.of_worktree.as_deref())?);
        Ok(saved)
    }

    /// Changes the file, so that concurrent runs lose nothing of each other's.
    pub fn update<T>(
        &self,
        workspace: &Workspace,
        change: impl FnOnce(&mut Saved) -> T,
    ) -> anyhow::Result<T> {
        let path = self.path.as_deref().context(files::NO_CONFIG_DIRECTORY)?;
        self.update_at(path, workspace, change)
            .with_context(|| format!("cannot save {}", path.display()))
    }

    fn update_at<T>(
        &self,
        path: &Path,
        workspace: &Workspace,
        change: impl FnOnce(&mut Saved) -> T,
    ) -> anyhow::Result<T> {
        let _lock = files::lock(workspace)?;
        let before = self.read()?;
        let mut saved = before.clone();
        let result = change(&mut saved);
        if saved != before {
            let text = toml::to_string_pretty(&Saved {
                version: VERSION,
                workspace: workspace.main_root.display().to_string(),
                ..saved
            })?;
            ensure!(
                text.len() as u64 <= crate::policy::load::file::LARGEST,
                "it would be too large to read again"
            );
            files::replace(path, text.as_bytes())?;
            if let Some(old) = self.of_worktree.as_ref().filter(|old| old.exists()) {
                std::fs::remove_file(old)?;
            }
        }
        Ok(result)
    }
}

fn path_for(root: &Path, workspace: &Workspace) -> Option<PathBuf> {
    let digest = blake3::hash(root.as_os_str().as_bytes()).to_hex();
    let directory = workspace.config_dir.as_ref()?.join(files::DIRECTORY);
    Some(directory.join(format!("{}.toml", &digest[..32])))
}

fn read_at(path: Option<&Path>) -> anyhow::Result<Saved> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Some(source) = path.map(Source::read).transpose()?.flatten() else {
        return Ok(Saved::default());
    };
    let Versioned { version } = source.parse()?;
    ensure!(
        (1..=VERSION).contains(&version),
        "{}: this guard reads versions up to {VERSION}, not {version}; update guard",
        source.name
    );
    source.parse()
}

/// Version 1 held one digest, and no list.
fn one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Digests {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Digests::deserialize(input)? {
        Digests::One(digest) => vec![digest],
        Digests::Many(digests) => digests,
    })
}

/// Puts `text` at the end of `list`, which holds nothing twice.
pub fn add(list: &mut Vec<String>, text: String) {
    list.retain(|known| *known != text);
    list.push(text);
}
