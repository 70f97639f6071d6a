//! The modes, as one table.

use std::fmt::{self, Display, Formatter};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// How much guard asks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    ValueEnum,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Read only: deny every change
    Plan,
    /// Ask about whatever no rule allows
    AllowList,
    /// Also ask about unknown programs and new files
    Manual,
    /// Let a model say whether an unknown program is read-only
    Smart,
    /// Ask only about what is dangerous (also "default")
    #[default]
    #[value(alias = "default")]
    AcceptEdits,
    /// Deny what would be asked
    DontAsk,
    /// Ask only about what needs confirmation (also "yolo")
    #[value(alias = "yolo")]
    AutoRun,
    /// Like auto-run, but deny what needs confirmation
    Headless,
    /// Like allow-list, but deny whatever no rule allows
    AllowOnly,
}

/// What a request amounts to, for the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    /// A read-only command.
    ReadOnly,
    /// An ordinary command.
    Ordinary,
    /// An unknown program.
    Unknown,
    /// A change to a workspace file.
    Change,
    /// A new workspace file that git does not ignore.
    NewFile,
    /// An `ask` finding.
    Ask,
    /// A `confirm` finding, or an ask rule.
    Confirm,
}

/// A cell of the table, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// Go ahead.
    Allow,
    /// Go ahead if a model finds the command read-only, otherwise ask.
    Model,
    /// Put a question.
    Ask,
    /// Refuse.
    Deny,
}

/// One line for each `Row`, one column for each `Mode`.
const TABLE: [[Action; 9]; 7] = {
    use Action::{Allow, Ask, Deny, Model};
    [
        [Allow, Ask, Allow, Allow, Allow, Allow, Allow, Allow, Deny],
        [Deny, Ask, Allow, Allow, Allow, Allow, Allow, Allow, Deny],
        [Deny, Ask, Ask, Model, Allow, Allow, Allow, Allow, Deny],
        [Deny, Ask, Allow, Allow, Allow, Allow, Allow, Allow, Deny],
        [Deny, Ask, Ask, Allow, Allow, Allow, Allow, Allow, Deny],
        [Deny, Ask, Ask, Ask, Ask, Deny, Allow, Allow, Deny],
        [Deny, Ask, Ask, Ask, Ask, Deny, Ask, Deny, Deny],
    ]
};

impl Mode {
    /// What this mode does with a request that no rule or answer decides.
    pub fn action(self, row: Row) -> Action {
        TABLE[row as usize][self as usize]
    }

    /// Whether it lets through nothing that `other` would stop.
    pub(super) fn is_as_strict_as(self, other: Self) -> bool {
        // Plan mode also overrides allow rules, so no other mode matches it.
        (other != Self::Plan || self == Self::Plan)
            && TABLE
                .iter()
                .all(|row| row[self as usize] >= row[other as usize])
    }

    /// Reads a mode's name in any letter case, with or without its hyphen.
    pub(super) fn named(name: &str) -> Result<Self, String> {
        let letters = |name: &str| name.trim().replace(['-', '_', ' '], "").to_lowercase();
        let is_named = |mode: &&Self| {
            mode.names()
                .iter()
                .any(|known| letters(known) == letters(name))
        };
        Self::value_variants()
            .iter()
            .find(is_named)
            .copied()
            .ok_or_else(|| {
                let names: Vec<_> = Self::value_variants().iter().map(Self::to_string).collect();
                format!(
                    "unknown mode `{name}`; {}",
                    super::suggestion::closest(name, &names)
                )
            })
    }

    /// Its name, then its aliases.
    pub(super) fn names(&self) -> Vec<String> {
        let value = self.to_possible_value().unwrap_or_default();
        value.get_name_and_aliases().map(String::from).collect()
    }
}

impl Display for Mode {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.pad(self.to_possible_value().unwrap_or_default().get_name())
    }
}
