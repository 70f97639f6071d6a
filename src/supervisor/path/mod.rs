//! Resolves a path as the caller would.

pub mod cache;
pub mod proc_access;
pub mod resolve;
pub mod resolved;
