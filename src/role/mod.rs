//! Who asks: the agent, a tool that the user approved, or any other command.
//!
//! At each verified exec, `identify` works out a [`Program`](crate::request::Program) from the
//! `code` that starts, its `environment`, and the program that the process ran before. `Programs`
//! keeps it for the process and all that it forks. Nothing here goes by a name that a process can
//! choose, but for `review` and `subagents`, which give no rights.

mod agent;
mod changes;
mod code;
mod environment;
mod exceptions;
mod identify;
mod launch;
mod libraries;
mod review;
mod runtime;
mod subagents;

pub use code::is_in_virtual_environment;
pub use exceptions::{is_git, is_in_build, is_named, is_starting, is_step_of, is_update_check};
pub use identify::{Exec, Identifier, suppose, supposed_agent, supposed_user};
pub use launch::Launch;
pub use libraries::package_of;
pub use review::Reviews;
pub use subagents::Subagents;
