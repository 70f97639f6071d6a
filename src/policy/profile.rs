//! What a known agent needs.

use std::ffi::OsString;

// SKELETON: the whole file.

#[derive(Debug)]
pub struct Profile {
    pub name: String,
}

impl Profile {
    /// The profile of the agent that `argv` starts, if it is a known one.
    pub fn of(_argv: &[OsString]) -> Option<Self> {
        None
    }

    /// The command line to launch in place of `argv`, and a notice for the user if it differs.
    pub fn adjust(&self, argv: &[OsString]) -> (Vec<OsString>, Option<String>) {
        (argv.to_vec(), None)
    }
}
