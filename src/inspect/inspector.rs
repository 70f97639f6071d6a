//! The trait that every inspector implements.

use super::Finding;
use crate::request::{Caller, Command, Request, Tool};

/// Judges requests.
pub trait Inspector: Send + Sync {
    /// The name that its findings carry.
    fn name(&self) -> &'static str;

    /// Whether it wants to see requests of this tool. Asked once, when the run starts.
    fn is_enabled(&self, tool: Tool) -> bool;

    /// Whether it sees each request once, as it was made. Otherwise it sees each part of it: every
    /// command that a script will run, both ends of a rename.
    fn sees_whole_requests(&self) -> bool {
        false
    }

    /// What it finds. An error denies the request. Call [`Caller::will_wait`] before anything slow.
    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>>;

    /// An allowed exec has succeeded. What an inspector learns from a command, it learns here.
    #[doc(hidden)]
    fn started(&self, _command: &Command, _caller: &dyn Caller) {}
}
