//! The policy that all layers add up to.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::collector::Collector;
use super::live_rules::{LiveRules, RuleLists};
use super::lock::Locks;
use super::rule::{self, Name};
use super::{Answers, Limits, Mode, Profile, Resolver, RuleSet};
use crate::workspace::Workspace;

/// What to say of a rule, a hook or a review that could never apply.
pub const NEEDS_READS: &str =
    "needs reads to be watched; remove it, or set `watch = true` under [reads]";

/// The options that `run` and `check` share.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// How much guard asks [default: accept-edits]
    #[arg(long, ignore_case = true)]
    pub mode: Option<Mode>,
    /// Add a built-in policy (see `guard policy list`) or a policy file; repeatable
    #[arg(long, value_name = "NAME|FILE")]
    pub policy: Vec<String>,
    /// Allow what RULE matches, such as 'egress(*.github.com:443)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Ask about what RULE matches, such as 'edit(.github/**)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub ask: Vec<String>,
    /// Deny what RULE matches, such as 'shell(git push *)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub deny: Vec<String>,
    /// Where the agent may change files [default: the enclosing git work tree, or the current directory]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

/// The `[records]` table. Only trusted layers can set it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Records {
    /// Whether undo data is kept.
    pub undo: bool,
    /// The most undo data that one run keeps, in megabytes.
    pub undo_limit_mb: u64,
    /// Runs older than this are pruned.
    pub keep_days: u64,
    /// The oldest runs are pruned while all together are larger than this, in megabytes.
    pub keep_mb: u64,
    /// The collectors that get each audit record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub export: Vec<Collector>,
    /// The path of the key that signs a run's seal, as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<String>,
}

impl Records {
    /// The key that signs a run's seal.
    pub fn signing_key(&self, workspace: &Workspace) -> Option<PathBuf> {
        Some(workspace.locate(&workspace.cwd, self.sign.as_ref()?.as_ref()))
    }
}

impl Default for Records {
    fn default() -> Self {
        Self {
            undo: true,
            undo_limit_mb: 4096,
            keep_days: 30,
            keep_mb: 10_240,
            export: Vec::new(),
            sign: None,
        }
    }
}

/// What it takes to read the rules again.
#[derive(Debug, Default)]
pub(super) struct Origins {
    pub options: Options,
    /// The names of the workspace's `.guard/policy.toml` and of all that it extends.
    pub of_workspace: Vec<Arc<str>>,
}

/// All layers, merged.
#[derive(Debug)]
pub struct Policy {
    /// The mode that a run starts in.
    pub mode: Mode,
    /// Whether reads are trapped.
    pub watch_reads: bool,
    /// Hook files from trusted layers, the two default `hooks.json` included where they exist.
    pub hook_files: Vec<PathBuf>,
    /// The model for the adversary inspector and smart mode.
    pub model: Option<crate::model::Settings>,
    /// What runs leave behind.
    pub records: Records,
    /// What the run may use.
    pub limits: Limits,
    /// What the system's policy has locked.
    pub locks: Locks,
    /// Lines to tell the user once at start.
    pub notices: Vec<String>,
    /// The launched agent's profile.
    pub profile: Option<Profile>,
    /// The profile's rules, which allow in plan mode too.
    pub needs: RuleSet,
    pub(super) live: LiveRules,
    /// Held while the rules are read again.
    pub(super) origins: Mutex<Origins>,
    /// `[tls] pass`: the hosts whose TLS guard never opens, each as an `egress` rule.
    pub tls_pass: Vec<rule::Rule>,
    /// The resolvers.
    pub resolvers: Vec<Resolver>,
    /// The `[[secret]]` tables of trusted layers.
    pub secrets: Vec<super::secrets::Declared>,
    /// The remembered answers.
    pub answers: Answers,
    /// The variables that the agent does not inherit.
    pub(super) removed_variables: Vec<Name>,
    /// Those that an untrusted layer would remove.
    pub(super) unwanted_variables: Vec<Name>,
    /// The files and built-in policies that were merged, in order.
    pub layers: Vec<String>,
    /// How many patterns the rules of all files stand for.
    pub(super) patterns: usize,
    /// How much memory the resolvers' expressions may take.
    pub(super) regex_bytes: usize,
    pub(super) missing: rule::MissingDirectories,
    pub(super) digest: Box<blake3::Hasher>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            watch_reads: true,
            hook_files: Vec::new(),
            model: None,
            records: Records::default(),
            limits: Limits::default(),
            locks: Locks::default(),
            notices: Vec::new(),
            profile: None,
            needs: RuleSet::default(),
            live: LiveRules::default(),
            origins: Mutex::default(),
            tls_pass: Vec::new(),
            resolvers: Vec::new(),
            secrets: Vec::new(),
            answers: Answers::default(),
            removed_variables: Vec::new(),
            unwanted_variables: Vec::new(),
            layers: Vec::new(),
            patterns: 0,
            regex_bytes: 0,
            missing: rule::MissingDirectories::default(),
            digest: Box::default(),
        }
    }
}

impl Policy {
    /// The present rules. The user can replace them during a run, so keep nothing that was derived
    /// from them for longer than one request.
    pub fn rules(&self) -> &RuleLists {
        &self.live.latest().lists
    }

    /// Identifies the merged policy in the audit log: guard's version, the layers, the mode and the
    /// saved answers.
    pub fn hash(&self) -> String {
        let mut digest = self.digest.clone();
        digest
            .update(env!("CARGO_PKG_VERSION").as_bytes())
            .update(&[self.mode as u8]);
        for entries in [
            self.needs.entries(),
            &self.answers.saved(true),
            &self.answers.saved(false),
        ] {
            for entry in entries {
                digest
                    .update(entry.rule.to_string().as_bytes())
                    .update(&[0]);
            }
            digest.update(&[1]);
        }
        digest.finalize().to_hex().to_string()
    }

    /// Whether the agent inherits this variable: not if `[env]` removes it, or it holds guard's
    /// model key.
    pub fn passes_variable(&self, name: &OsStr) -> bool {
        let is_among = |patterns: &[Name]| patterns.iter().any(|pattern| pattern.matches(name));
        !is_among(&self.removed_variables)
            && (!is_among(&self.unwanted_variables) || steers_programs(name))
    }
}

/// Whether the loss of this variable can loosen something, so that an untrusted layer must not
/// remove it.
fn steers_programs(variable: &OsStr) -> bool {
    let lines = include_str!("../../policies/variables.list")
        .lines()
        .filter(|line| !line.starts_with('#'));
    lines
        .flat_map(str::split_whitespace)
        .any(|pattern| crate::text::fits(pattern, variable.as_encoded_bytes()))
}
