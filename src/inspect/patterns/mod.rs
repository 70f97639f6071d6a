//! Matches paths against the patterns in `policies/`.

pub mod data;
pub mod entry_set;
pub mod links;
mod recent;
mod scans;
#[cfg(test)]
mod tests;
pub mod trie;
