//! Inspectors judge requests. Each can raise a verdict, and none can lower one.
//!
//! They are in `inspectors`. Inspecting changes nothing that a later verdict depends on: it reads
//! who asks from `role`, whose a file is from the workspace's provenance, and what is in it from
//! `content`. `files` says what a path is, by the `patterns` in `policies/`.

mod agent_wrapper;
pub mod content;
mod context;
mod daemons;
mod files;
mod finding;
mod inspector;
mod inspectors;
mod patterns;
mod probes;
pub mod secret_files;
mod set;
pub mod telemetry;

pub use agent_wrapper::AgentWrapper;
pub use context::Context;
pub use files::places::Place;
pub use files::repositories::is_mark as is_repository_mark;
pub use files::runs_later::RunsLater;
pub use finding::{Class, Finding, InspectorKind, Level};
pub use inspector::Inspector;
pub use inspectors::adversary::AdversaryInspector;
pub use inspectors::egress::Lookups;
pub use probes::Probes;
pub use set::Inspectors;

/// For a finding from an audit log, which has only its inspector's name: whether that is of the
/// kind [`InspectorKind::BuiltIn`].
pub fn is_guards_own(inspector: &str) -> bool {
    ["shell", "edit", "egress", "signal", "container"].contains(&inspector)
}
