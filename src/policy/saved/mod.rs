//! What the user has decided about a workspace, kept between runs: trust, and remembered answers.

pub mod answers;
pub mod files;
pub mod store;
pub mod trust;
