//! Keeps each file's earlier state, and puts it back.
//!
//! - `capture` runs before each change: it records the change, and keeps what would be lost.
//! - `format` is what a run stores: the journal file, its records, and the kept files.
//! - `diff` reads a journal back, and compares it with the files as they are now.
//! - `restore` plans an undo from that comparison, and carries it out.
//! - `files` is how all of them open and examine files without following links.
//!
//! From outside: a [`Timeline`] lists a run's [`Checkpoint`]s, each of which gives a [`Span`] of its
//! history. A [`Comparison`] of a span lists its [`Change`]s, each with a [`Patch`]. An [`Undo`]
//! makes a [`Plan`] for a span and a [`Selection`] of paths, and performs it. All of that works
//! whether or not the run is live.

mod capture;
mod diff;
mod files;
mod format;
mod restore;

pub use capture::{Journal, Kept};
pub use diff::bookkeeping::{in_git_directory, is_bookkeeping};
pub use diff::changes::{Change, Selection};
pub use diff::comparison::Comparison;
pub use diff::patch::Patch;
pub use diff::span::Span;
pub use diff::timeline::{Checkpoint, Timeline};
pub use files::FileAt;
pub use restore::plan::Plan;
pub use restore::step::{Action, Obstacle};
pub use restore::{Report, Undo};
