//! One handler for each trapped call on files and processes.

pub mod attributes;
pub mod change;
pub mod drafts;
pub mod entries;
pub mod exec;
pub mod open;
pub mod read;
pub mod signal;
pub mod substitute;
pub mod terminal;
