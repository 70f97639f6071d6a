//! What a process may do because a person or a rule allowed a request of its own or of an
//! ancestor's, and what it may not because a person has just refused it.

pub mod cover;
pub mod effects;
pub mod grant;
pub mod holding;
pub mod refusals;
pub mod same_command;
pub mod store;
