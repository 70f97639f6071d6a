//! The files that an undo has begun to put back. However it ends, the next one must not take them
//! for later work.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{NodeId, Store};
use crate::audit::Run;

/// Their nodes' numbers, with spaces between them, in a file of the run that is being undone.
/// The default has no file, and notes nothing.
#[derive(Default)]
pub struct Unfinished {
    file: Option<File>,
    length: usize,
    nodes: Vec<NodeId>,
}

impl Unfinished {
    /// `None` if no undo has begun on `run`.
    pub fn read(run: &Run) -> Option<Vec<NodeId>> {
        let text = std::fs::read_to_string(Store::progress_path(run)).ok()?;
        Some(text.split_whitespace().flat_map(str::parse).collect())
    }

    pub fn open(run: &Run) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(Store::progress_path(run))?;
        Ok(Self {
            length: file.metadata()?.len() as usize,
            file: Some(file),
            nodes: Self::read(run).unwrap_or_default(),
        })
    }

    pub fn begin(&mut self, node: NodeId) -> io::Result<()> {
        self.finish(node);
        self.nodes.push(node);
        self.save()
    }

    /// Takes effect with the next write.
    pub fn finish(&mut self, node: NodeId) {
        self.nodes.retain(|&other| other != node);
    }

    pub fn close(&mut self, is_whole: impl Fn(NodeId) -> bool) -> io::Result<()> {
        self.nodes.retain(|&node| !is_whole(node));
        self.save()
    }

    /// In one write that covers all that was there, so that a kill leaves the old list or the new.
    fn save(&mut self) -> io::Result<()> {
        let list: String = self.nodes.iter().map(|node| format!("{node} ")).collect();
        self.length = self.length.max(list.len());
        let text = format!("{list:<0$}", self.length);
        self.file
            .as_ref()
            .map_or(Ok(()), |file| file.write_all_at(text.as_bytes(), 0))
    }
}
