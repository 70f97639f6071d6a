//! Resolves a path as the caller would, to descriptors and a path that is free of links.

mod cache;
mod naming;
pub mod proc_access;
mod resolve;
mod resolved;
mod walk;

pub use cache::NameCache;
pub use naming::{DIRECTORY, climbs};
pub use resolve::Resolver;
pub use resolved::{At, Resolved, found};
pub use walk::Last;
