//! Guard's own files, and the directories and links that lead to them.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use super::{is_under, spelling, trace};
use crate::request::{File, FileId, Kind};

/// The name of every run's control socket. No run may reach, move or link a file of this name.
pub const CONTROL_SOCKET: &str = "guard-control.sock";

#[derive(Debug, Default)]
pub struct Protected(RwLock<Lists>);

#[derive(Debug, Default)]
struct Lists {
    trees: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// A file may have had a second name before the run.
    files: Vec<FileId>,
    /// The user's hooks, and directories from which they may load more.
    code: Vec<PathBuf>,
}

impl Protected {
    /// Adds `path`, which starts from the resolved directory `base`, and returns it resolved.
    pub fn add(&self, base: &Path, path: &Path) -> PathBuf {
        let (resolved, mut links) = trace(base, path);
        let file = File::at(resolved);
        let mut lists = self.0.write();
        // A policy that is a link to /dev/null does not make that guard's.
        if !file.is_char_device() && !lists.trees.iter().any(|tree| is_under(&file.path, tree)) {
            lists.trees.push(file.path.clone());
        }
        lists
            .files
            .extend(file.id().filter(|_| file.kind() == Some(Kind::Regular)));
        lists.links.append(&mut links);
        file.path
    }

    pub fn add_code(&self, resolved: PathBuf) {
        self.0.write().code.push(resolved);
    }

    /// Policies and hook files are no code: guard reads them once, as it starts.
    pub fn is_code(&self, path: &Path) -> bool {
        let is_read_once = path.ends_with("hooks.json")
            || path
                .extension()
                .is_some_and(|ending| ending == "toml" || ending == "md");
        let lists = self.0.read();
        lists
            .code
            .iter()
            .any(|code| code == path || !is_read_once && is_under(path, code))
    }

    pub fn holds(&self, file: &File) -> bool {
        let lists = self.0.read();
        lists.trees.iter().any(|tree| lies_in(&file.path, tree))
            || file.id().is_some_and(|id| lists.files.contains(&id))
            || file
                .path
                .as_os_str()
                .as_encoded_bytes()
                .ends_with(CONTROL_SOCKET.as_bytes())
    }

    /// The files and trees that lie below `directory`, and the links there that lead to any.
    pub fn below(&self, directory: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let lists = self.0.read();
        let [trees, links] = [&lists.trees, &lists.links].map(|paths| {
            let below = paths
                .iter()
                .filter(|it| *it != directory && lies_in(it, directory));
            below.cloned().collect()
        });
        (trees, links)
    }

    pub fn is_reached_through(&self, path: &Path) -> bool {
        let lists = self.0.read();
        lists
            .trees
            .iter()
            .chain(&lists.links)
            .any(|own| lies_in(own, path))
    }
}

/// As [`is_under`], but also by another case of letters where the file system ignores that.
fn lies_in(path: &Path, tree: &Path) -> bool {
    let (bytes, top) = (
        path.as_os_str().as_encoded_bytes(),
        tree.as_os_str().as_encoded_bytes(),
    );
    let is_alike = || {
        let (start, rest) = bytes.split_at_checked(top.len())?;
        Some(matches!(rest, [] | [b'/', ..]) && start.eq_ignore_ascii_case(top))
    };
    is_under(path, tree) || is_alike() == Some(true) && spelling::ignores_case(path)
}
