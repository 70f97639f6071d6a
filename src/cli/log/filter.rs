//! Which records `guard log` shows.

use std::path::{Path, PathBuf};

use memchr::memmem;
use rustc_hash::FxHashSet;

use crate::audit::Entry;
use crate::workspace::{self, Workspace};

/// A record has to pass all of them.
#[derive(clap::Args)]
pub struct Filter {
    /// Only what was denied
    #[arg(long)]
    denied: bool,
    /// Only what came to a question
    #[arg(long)]
    asked: bool,
    /// Only requests of this tool; repeatable
    #[arg(long, value_parser = ["shell", "edit", "read", "egress", "signal", "container", "run"])]
    tool: Vec<String>,
    /// Only this process and the programs that it started; repeatable
    #[arg(long)]
    pid: Vec<u32>,
    /// Only this file, or what is in this directory; repeatable
    #[arg(long)]
    path: Vec<PathBuf>,
    /// Only records that hold this text
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    #[arg(skip)]
    descendants: FxHashSet<u32>,
}

impl Filter {
    /// Puts what the user typed the way that records have it.
    pub fn resolve(&mut self, workspace: &Workspace) {
        let readings = |path: &PathBuf| {
            [false, true]
                .map(|follows| workspace::resolve_where(&workspace.cwd, path, &|_| follows))
        };
        self.path = self.path.iter().flat_map(readings).collect();
        self.grep = self
            .grep
            .take()
            .map(|text| text.replace('\\', r"\\").replace('"', r#"\""#));
    }

    pub fn is_empty(&self) -> bool {
        !self.denied
            && !self.asked
            && self.tool.is_empty()
            && self.pid.is_empty()
            && self.path.is_empty()
            && self.grep.is_none()
    }

    /// False for most lines that need not be parsed. It is several times as fast as parsing.
    pub fn may_pass(&self, line: &[u8]) -> bool {
        let has = |text: &str| memmem::find(line, text.as_bytes()).is_some();
        let is_wanted = (!self.denied || has(r#""deny""#))
            && (!self.asked || has("true"))
            && self.grep.as_deref().is_none_or(has);
        is_wanted || !self.pid.is_empty() || has(r#""event""#)
    }

    pub fn passes(&mut self, entry: &Entry, line: &[u8]) -> bool {
        let is_chosen = |pid: &u32| self.pid.contains(pid) || self.descendants.contains(pid);
        let has_process = self.pid.is_empty()
            || is_chosen(&entry.pid)
            || entry.parent.as_ref().is_some_and(is_chosen);
        if has_process && !self.pid.is_empty() {
            self.descendants.insert(entry.pid);
        }
        let is_under_a_path =
            |path: &String| self.path.iter().any(|top| Path::new(path).starts_with(top));
        has_process
            && (!self.denied || entry.is_denied())
            && (!self.asked || entry.asked)
            && (self.tool.is_empty() || self.tool.contains(&entry.tool))
            && (self.path.is_empty()
                || entry
                    .input
                    .source
                    .iter()
                    .chain([&entry.input.path])
                    .any(is_under_a_path))
            && self
                .grep
                .as_ref()
                .is_none_or(|text| memmem::find(line, text.as_bytes()).is_some())
    }
}
