//! Which tool a hook was written for. The three share a file format, and differ in a hook's input.

use std::path::Path;

use serde::Deserialize;

use crate::request::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Guard,
    Claude,
    Goose,
}

/// What only a script for each dialect holds, in the order in which they are looked for.
const TELLING: [(Dialect, &[&str]); 3] = [
    (
        Dialect::Guard,
        &["GUARD_WORKSPACE", "tool_input.argv", "tool_input.op"],
    ),
    (Dialect::Goose, &["developer__"]),
    (
        Dialect::Claude,
        &[
            "CLAUDE_PROJECT_DIR",
            "hook_event_name",
            ".file_path",
            "\"file_path",
            "'file_path",
            "\"Bash",
            "'Bash",
            "= Bash",
            "Bash)",
            "\"Write",
            "'Write",
            "Write)",
            "Write|",
        ],
    ),
];

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Guard, Self::Claude, Self::Goose];

    pub fn title(self) -> &'static str {
        match self {
            Self::Guard => "guard",
            Self::Claude => "Claude Code",
            Self::Goose => "Goose",
        }
    }

    /// Its names for `tool`. For edits, the one that writes a whole file comes first.
    pub fn names(self, tool: Tool) -> &'static [&'static str] {
        match (self, tool) {
            (Self::Guard, Tool::Shell) => &["shell"],
            (Self::Guard, Tool::Edit) => &["edit", "write"],
            (Self::Guard, Tool::Read) => &["read"],
            (Self::Guard, Tool::Egress) => &["egress"],
            (Self::Guard, Tool::Signal) => &["signal"],
            (Self::Guard, Tool::Container) => &["container"],
            (Self::Claude, Tool::Shell) => &["Bash"],
            (Self::Claude, Tool::Edit) => &["Write", "Edit", "MultiEdit"],
            (Self::Claude, Tool::Read) => &["Read"],
            (Self::Goose, Tool::Shell) => &["developer__shell"],
            (Self::Goose, Tool::Edit) => &[
                "developer__write",
                "developer__edit",
                "developer__text_editor",
            ],
            (Self::Claude | Self::Goose, _) => &[],
        }
    }

    /// The dialect of a file that lies where one of the other tools keeps its hooks.
    pub(super) fn of_place(file: &Path) -> Option<Self> {
        let plugin = file.parent().and_then(Path::parent).unwrap_or(file);
        let lies_in = |name: &str| file.iter().rev().take(5).any(|part| part == name);
        if is_settings(file) {
            Some(Self::Claude)
        } else if lies_in(".agents") {
            Some(Self::Goose)
        } else {
            let is_plugin = file.ends_with("hooks/hooks.json");
            let is_claudes = file.parent().is_some_and(|it| it.ends_with(".claude"))
                || is_plugin && plugin.join(".claude-plugin").is_dir();
            is_claudes.then_some(Self::Claude)
        }
    }

    /// The dialect that the words of a hook's code show, among those that its matcher leaves.
    pub fn of_code(code: &str, among: &[Self]) -> Option<Self> {
        let is_shown = |(dialect, words): &&(Self, &[&str])| {
            among.contains(dialect) && words.iter().any(|word| code.contains(word))
        };
        TELLING.iter().find(is_shown).map(|(dialect, _)| *dialect)
    }
}

/// Whether `file` is named like Claude Code's settings, of which hooks are only a part.
pub(super) fn is_settings(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with("settings.json") || name == "settings.local.json"
}
