//! The events that a hook can be for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Event {
    SessionStart,
    SessionEnd,
    Stop,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    BeforeShellExecution,
    AfterShellExecution,
    BeforeReadFile,
    AfterFileEdit,
    PermissionRequest,
    SubagentStart,
    SubagentStop,
}

impl Event {
    pub const COUNT: usize = Self::SubagentStop as usize + 1;

    /// Events of Goose and Claude Code that have no counterpart among syscalls. A plugin may name
    /// them.
    pub const FOREIGN: &[&str] = &[
        "PreToolUseResult",
        "Notification",
        "PreCompact",
        "PostCompact",
        "Setup",
        "PermissionDenied",
        "PostToolBatch",
        "UserPromptExpansion",
        "StopFailure",
        "TeammateIdle",
        "TaskCreated",
        "TaskCompleted",
        "ConfigChange",
        "CwdChanged",
        "DirectoryAdded",
        "FileChanged",
        "InstructionsLoaded",
        "WorktreeCreate",
        "WorktreeRemove",
        "Elicitation",
        "ElicitationResult",
        "MessageDisplay",
        "PreModelSwitch",
        "PostModelSwitch",
    ];

    pub fn has_context(self) -> bool {
        !matches!(self, Self::SessionStart | Self::SessionEnd | Self::Stop)
    }

    pub fn is_unknown_to_claude(self) -> bool {
        matches!(
            self,
            Self::BeforeShellExecution
                | Self::AfterShellExecution
                | Self::BeforeReadFile
                | Self::AfterFileEdit
        )
    }

    pub fn is_about_a_tool(self) -> bool {
        matches!(
            self,
            Self::PreToolUse
                | Self::PostToolUse
                | Self::PostToolUseFailure
                | Self::PermissionRequest
        )
    }
}
