//! Reads a journal back, and compares it with the files as they are now.

pub mod changes;
pub mod comparison;
pub mod history;
pub mod patch;
