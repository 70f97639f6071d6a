//! Whether a rule matches a request that it may or may not name.

/// Which way a doubt falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// For a rule that allows: it matches only what it surely names.
    Narrow,
    /// For a rule that asks or denies: it matches what it may name.
    Wide,
}
