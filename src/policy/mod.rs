//! What the user allows: layers, rules, trust and remembered answers.

use std::path::{Path, PathBuf};

use crate::request::Request;
use crate::scene::Scene;

// SKELETON: the whole file.

/// How much guard asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Plan,
    AllowList,
    Manual,
    Smart,
    #[default]
    #[value(alias = "default")]
    AcceptEdits,
    DontAsk,
    #[value(alias = "yolo")]
    AutoRun,
    Headless,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{self:?}")
    }
}

/// The options that `run` and `check` share.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    #[arg(long)]
    pub mode: Option<Mode>,
    #[arg(long, value_name = "NAME|FILE")]
    pub policy: Vec<String>,
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    #[arg(long, value_name = "RULE")]
    pub ask: Vec<String>,
    #[arg(long, value_name = "RULE")]
    pub deny: Vec<String>,
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

/// A rule such as `shell(git push *)`. Its `Display` is the text that a user would write.
#[derive(Clone, Debug)]
pub struct Rule(String);

impl Rule {
    pub fn parse(text: &str, _scene: &Scene) -> anyhow::Result<Self> {
        Ok(Self(text.into()))
    }

    /// The narrowest rule that matches `request`.
    pub fn exactly(request: &Request, _scene: &Scene) -> Self {
        Self(request.to_string())
    }

    /// `edit(PATH/**)`, which also matches `path` itself.
    pub fn edits_under(path: &Path, _scene: &Scene) -> Self {
        Self(format!("edit({}/**)", path.display()))
    }

    pub fn matches(&self, _request: &Request) -> bool {
        false
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// The `[records]` table. Only trusted layers can set it.
#[derive(Clone, Debug)]
pub struct Records {
    /// Whether undo data is kept.
    pub undo: bool,
    /// The most undo data that one run keeps, in megabytes.
    pub undo_limit_mb: u64,
    /// Runs older than this are pruned.
    pub keep_days: u64,
    /// The oldest runs are pruned while all together are larger than this, in megabytes.
    pub keep_mb: u64,
}

impl Default for Records {
    fn default() -> Self {
        Self { undo: true, undo_limit_mb: 4096, keep_days: 30, keep_mb: 10_240 }
    }
}

/// All layers, merged.
#[derive(Debug, Default)]
pub struct Policy {
    pub mode: Mode,
    pub watch_reads: bool,
    /// Hook files from trusted layers, the two default `hooks.json` included where they exist.
    pub hook_files: Vec<PathBuf>,
    pub model: Option<crate::model::Settings>,
    pub records: Records,
    /// Lines to tell the user once at start.
    pub notices: Vec<String>,
}

impl Policy {
    /// Loads every layer. `profile` is the launched agent's.
    pub fn load(options: &Options, _scene: &Scene, _profile: Option<&Profile>) -> anyhow::Result<Self> {
        Ok(Self { mode: options.mode.unwrap_or_default(), watch_reads: true, ..Self::default() })
    }

    /// Identifies the merged policy in the audit log.
    pub fn hash(&self) -> String {
        String::new()
    }

    /// Whether the agent inherits this variable: not if `[env]` removes it, or it holds guard's model key.
    pub fn passes_variable(&self, _name: &std::ffi::OsStr) -> bool {
        true
    }
}

mod profile;
pub use profile::Profile;
