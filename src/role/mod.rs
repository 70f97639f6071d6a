//! Who asks: the launched agent, a program that it runs, or one that guard knows.
//!
//! Every question about who a caller is comes here. Most answers go by process names, which any
//! process can take.

mod launch;
mod names;
mod review;
mod subagents;

pub use launch::Launch;
pub use names::{
    is_agent, is_agents_helper, is_git, is_in_build, is_named, is_starting, is_step_of,
    is_update_check,
};
pub use review::Reviews;
pub use subagents::Subagents;
