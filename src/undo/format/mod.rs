//! What a run stores for undo, and the tree of names that its records add up to.

mod compact;
pub mod journal_file;
mod record;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod unfinished;

pub use compact::compact;
pub use journal_file::{Extent, JournalFile, Status, StatusByte};
pub use record::{Record, Rewind};
pub use store::{Blob, Store, link_name, missing};
pub use tree::{Lookup, Name, NodeId, Original, OriginalId, ROOT, Slot, Stored, Tree};
pub use unfinished::Unfinished;
