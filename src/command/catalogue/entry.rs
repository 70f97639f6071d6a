//! One entry of the catalogue, as the build script wrote it. `docs/commands.md` describes each key.

use serde::Deserialize;

use super::effects::{Cover, Effect};

use super::pattern::Pattern;

/// What guard knows about a program or a subcommand, or what several of them share.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// One that starts with `_` is no program, and only other entries name it.
    pub name: String,
    pub source: String,

    pub class: CommandClass,
    pub style: Style,
    pub subcommands: bool,
    pub setuid: bool,
    pub scratch: bool,
    pub values: Vec<String>,
    pub switches: Vec<String>,
    pub help: Vec<String>,
    pub dry: Option<Vec<String>>,
    pub uses: Vec<String>,
    pub verbs: Option<String>,
    pub speaks: Option<String>,
    pub read_only: Vec<Pattern>,
    pub ordinary: Vec<Pattern>,
    /// The most severe first.
    pub rules: Vec<Rule>,
    pub effects: Vec<Effect>,
    pub covers: Vec<Cover>,
}

/// What a command is when no rule matches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommandClass {
    ReadOnly,
    #[default]
    Ordinary,
    Unknown,
}

/// How a program reads its options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    /// Too many options to list: one that the entry does not name may or may not take a value.
    #[default]
    Open,
    /// As `Open`, but `-name` is one option, and the same as `--name`.
    Go,
    /// `getopt_long`: options anywhere, clustered or abbreviated. Only those in `values` take a
    /// value.
    Gnu,
    /// As `Gnu`, but the first operand ends the options.
    Posix,
}

/// One way in which a command is dangerous.
#[derive(Debug, Deserialize)]
pub struct Rule {
    pub id: String,
    pub level: Severity,
    pub reason: String,
    /// It matches if any of these does, or if there are none.
    #[serde(default)]
    pub when: Vec<Pattern>,
    #[serde(default)]
    pub unless: Vec<Pattern>,
    /// It holds only if something of value would be lost in this way.
    pub loses: Option<Loss>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ask,
    Confirm,
    Deny,
}

/// Which files a command destroys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// The operands that are not directories.
    Files,
    /// The operands, with all that is in them.
    Trees,
    /// What `find` comes up with.
    Found,
    /// What git does not track.
    Untracked,
    /// The uncommitted changes to the files that a git command names.
    Edits,
    /// All uncommitted changes, and the commits that `HEAD` leaves behind.
    Commits,
    /// The commits between the revision that it names and `HEAD`.
    History,
    /// The commits that the branch which it names leaves behind, as it is moved or deleted.
    Tip,
    /// The stashes that it names.
    Stashes,
    /// The branches or tags that it names.
    References,
}
