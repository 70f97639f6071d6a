//! Hides secrets before text is logged, reported, shown or sent to a model.

use std::borrow::Cow;

/// Replaces each secret in `text`.
pub fn mask(text: &str) -> Cow<'_, str> {
    text.into() // SKELETON
}
