//! Recognises secrets in text, and hides them.

mod mask;

pub use mask::{MASK, mask, mask_words};
