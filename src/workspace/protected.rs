//! Guard's own files, and the ways that lead to them.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use super::{CONTROL_SOCKET, below, is_under, trace};
use crate::request::{File, FileId, Kind};

#[derive(Debug, Default)]
pub struct Protected(RwLock<Lists>);

#[derive(Debug, Default)]
struct Lists {
    trees: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// A file may have had a second name before the run.
    files: Vec<FileId>,
}

impl Protected {
    /// Adds `path`, which starts from the resolved directory `base`, and returns it resolved.
    pub fn add(&self, base: &Path, path: &Path) -> PathBuf {
        let mut lists = self.0.write();
        if let Some(known) = lists
            .trees
            .iter()
            .find(|tree| below(tree, base) == Some(path))
        {
            return known.clone();
        }
        let (resolved, mut links) = trace(base, path);
        let file = File::at(resolved);
        // A policy that is a link to /dev/null does not make that guard's.
        if !matches!(file.kind(), Some(Kind::CharDevice(..)))
            && !lists.trees.iter().any(|tree| is_under(&file.path, tree))
        {
            lists.trees.push(file.path.clone());
        }
        lists.files.extend(
            file.found
                .filter(|found| found.kind == Kind::Regular)
                .map(|found| found.id),
        );
        lists.links.append(&mut links);
        file.path
    }

    pub fn holds(&self, file: &File) -> bool {
        let lists = self.0.read();
        lists.trees.iter().any(|tree| is_under(&file.path, tree))
            || file
                .found
                .is_some_and(|found| lists.files.contains(&found.id))
            || file
                .path
                .as_os_str()
                .as_encoded_bytes()
                .ends_with(CONTROL_SOCKET.as_bytes())
    }

    pub fn is_reached_through(&self, path: &Path) -> bool {
        let lists = self.0.read();
        lists
            .trees
            .iter()
            .chain(&lists.links)
            .any(|own| below(own, path).is_some())
    }
}
