//! Keeps each file's earlier state, and puts it back.
//!
//! During a run, the `journal` writes a `record` of each change to a `tape`, follows the names in a `tree`, and puts
//! what would be lost in the `store`. Afterwards the tape is read as a `history`, and a `survey` compares that with
//! the files as they are now. From there come the list of `changes` and its `patch`, and a `plan` to `restore` the files,
//! which `work` carries out with the single changes in `hands`.

mod changes;
mod content;
mod hands;
mod history;
mod journal;
mod patch;
mod plan;
mod reach;
mod record;
mod repository;
mod restore;
mod stamp;
mod store;
mod survey;
mod tape;
#[cfg(test)]
mod tests;
mod tree;
mod unfinished;
mod work;

pub use changes::{Change, Selection};
pub use journal::{Journal, Kept};
pub use patch::Patch;
pub use plan::{Obstacle, Plan, Verb};
pub use reach::FileAt;
pub use restore::{Report, Undo};
pub use survey::Survey;
