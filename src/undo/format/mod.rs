//! What a run stores for undo, and the tree of names that its records add up to.

pub mod journal_file;
mod record;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod unfinished;

pub use journal_file::{Extent, JournalFile, Status, StatusByte};
pub use record::Record;
pub use store::{KeptAs, Store};
pub use tree::{Lookup, Name, NodeId, Original, OriginalId, ROOT, Slot, Tree};
pub use unfinished::Unfinished;
