//! What a process may do because a person or a rule allowed a request of its, or of an ancestor.

pub mod cover;
pub mod effects;
pub mod grant;
pub mod same_command;
pub mod store;
