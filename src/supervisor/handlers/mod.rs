//! One handler for each trapped call on files and processes.
//!
//! A handler copies the call's arguments once, resolves them to descriptors, has the door decide on
//! that very object, and acts on those descriptors with the caller's rights.

pub mod attributes;
mod change;
mod copy;
pub mod draft;
pub mod entries;
pub mod exec;
mod exec_check;
mod exec_secrets;
mod held_move;
pub mod identity;
pub mod open;
pub mod process;
mod read;
pub mod signal;
mod substitute;
mod terminal;
