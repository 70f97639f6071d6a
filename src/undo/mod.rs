//! Keeps each file's earlier state, and puts it back.
//!
//! - `capture` runs before each change: it records the change, and keeps what would be lost.
//! - `format` is what a run stores: the journal file, its records, and the kept files.
//! - `diff` reads a journal back, and compares it with the files as they are now.
//! - `restore` plans an undo from that comparison, and carries it out.
//! - `files` is how all of them open and examine files without following links.

mod capture;
mod diff;
mod files;
mod format;
mod restore;

pub use capture::{Journal, Kept};
pub use diff::changes::{Change, Selection};
pub use diff::comparison::Comparison;
pub use diff::patch::Patch;
pub use files::FileAt;
pub use restore::plan::{Action, Obstacle, Plan};
pub use restore::{Report, Undo};
