//! A part of a run's history.

use std::ops::Range;

use crate::audit::Run;
use crate::undo::format::Store;

/// Segments that follow each other. The default is the whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub(crate) start: u32,
    /// `None` for all that there are.
    pub(crate) end: Option<u32>,
}

impl Span {
    pub(crate) fn segments(self, run: &Run) -> Range<u32> {
        self.start..self.end.unwrap_or_else(|| Store::count(run))
    }
}
