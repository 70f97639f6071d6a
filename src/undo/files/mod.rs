//! Opens and examines files without following links.

pub mod content;
pub mod git;
pub mod opener;
pub mod stamp;
