//! What a run stores for undo, and the tree of names that its records add up to.

pub mod journal_file;
pub mod record;
pub mod store;
#[cfg(test)]
mod tests;
pub mod tree;
pub mod unfinished;
