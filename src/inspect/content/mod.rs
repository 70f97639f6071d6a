//! What is in a file.

pub mod settings;
