//! Opens and examines files without following links.

mod content;

pub mod git;
mod opener;

pub use content::{Content, LARGEST_MERGED};

pub use opener::Opener;

pub use crate::workspace::{FileAt, Identity, Stamp, digest, now};
