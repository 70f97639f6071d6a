//! Opens and examines files without following links.

mod content;
mod file_at;
pub mod git;
mod opener;
mod stamp;

pub use content::Content;
pub use file_at::FileAt;
pub use opener::Opener;
pub use stamp::{Identity, Stamp, now};
