//! Compose's variables: `${NAME:-default}`, from the environment and from `.env`.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::workspace::read_regular;
use crate::{secrets, text};

const LARGEST_FILE: u64 = 1 << 20;
/// No name, path or port is longer.
const LONGEST_VALUE: usize = 4096;

#[derive(Default)]
pub struct Variables(pub FxHashMap<String, String>);

impl Variables {
    /// Adds those that are not set yet. What is foreseen can come back to the run in a denial, so
    /// secrets are left out.
    pub fn add_file(&mut self, path: &Path) {
        let content = read_regular(path, LARGEST_FILE).and_then(|bytes| text::decode(&bytes));
        for line in content.unwrap_or_default().lines().rev() {
            let line = line.trim().trim_start_matches("export ");
            let Some((name, value)) = line.split_once('=') else {
                continue;
            };
            if !line.starts_with('#') && secrets::mask(line) == line {
                let value = value.split(" #").next().unwrap_or_default();
                let value = value.trim().trim_matches(['"', '\'']);
                self.0.entry(name.trim().into()).or_insert(value.into());
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|it| &**it).filter(|it| !it.is_empty())
    }

    /// `None` where guard cannot tell what Compose will make of it.
    pub fn expand(&self, mut text: &str) -> Option<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            let (value, after) = if let Some(after) = rest.strip_prefix('$') {
                ("$", after)
            } else if let Some(braced) = rest.strip_prefix('{') {
                let (inner, after) = braced.split_once('}')?;
                let (name, form) =
                    inner.split_at(inner.find(|it| !is_in_name(it)).unwrap_or(inner.len()));
                (self.substitute(name, form)?, after)
            } else {
                let (name, after) =
                    rest.split_at(rest.find(|it| !is_in_name(it)).unwrap_or(rest.len()));
                (self.get(name)?, after)
            };
            expanded.extend([before, value]);
            text = after;
            if expanded.len() > LONGEST_VALUE {
                return None;
            }
        }
        Some(expanded + text).filter(|it| it.len() <= LONGEST_VALUE)
    }

    fn substitute<'a>(&'a self, name: &str, form: &'a str) -> Option<&'a str> {
        let form = form.strip_prefix(':').unwrap_or(form);
        if form.contains('$') || form.starts_with('+') {
            return None;
        }
        self.get(name).or(form.strip_prefix('-'))
    }
}
