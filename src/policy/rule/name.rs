//! A pattern for a single name, as in `[env]`.

use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::os::unix::ffi::OsStrExt;

use crate::text::braces;
use crate::text::wildcard::Glob;

/// A variable's name with wildcards, such as `AWS_*`.
#[derive(Clone, Debug)]
pub struct Name(String, Vec<Glob>);

impl Name {
    /// Reads a pattern.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_list = text.contains(',') && !text.contains('{');
        if text.is_empty() || is_list || text.contains(['=', '$', ' ', '"', '\'', '(', ')']) {
            return Err(format!(
                "`{text}` is no name of a variable; write one name or pattern, such as \"AWS_*\""
            ));
        }
        let patterns = braces::expand_glob(text)?
            .iter()
            .map(|name| Glob::parse(name))
            .collect::<Result<_, _>>()?;
        Ok(Self(text.into(), patterns))
    }

    /// The pattern that matches only `name`.
    pub fn exactly(name: &str) -> Self {
        Self(name.into(), vec![Glob::Literal(name.into())])
    }

    /// Whether it matches `name`.
    pub fn matches(&self, name: &OsStr) -> bool {
        self.1
            .iter()
            .any(|pattern| pattern.matches(name.as_bytes()))
    }
}

impl Display for Name {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
