//! Reads a journal back, and compares it with the files as they are now.

mod authorship;
pub mod bookkeeping;
pub mod changes;
pub mod comparison;
pub mod history;
pub mod merge;
pub mod patch;
pub mod shared;
pub mod span;
mod stores;
pub mod timeline;
