//! What a command line will run, and what is known about each program.

pub mod catalogue;
mod data;
pub mod options;
pub mod page;
pub mod shell;
