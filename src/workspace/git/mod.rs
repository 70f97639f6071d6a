//! What git ignored and tracked before the run.
//!
//! The agent can rewrite `.gitignore` and the index, and must not make the user's files look
//! worthless, or a credential look public, by that. So each of these files is read when it is first
//! needed or just before its first change, whichever comes first, and never again. A run that needs
//! none of them reads none.

mod bitmap;
mod history;
mod ignore_pattern;
mod ignore_rules;
mod index;
mod objects;
mod references;
mod repository;
mod settings;
#[cfg(test)]
mod tests;
mod tracked;
mod trees;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use self::history::{History, Version};
use self::ignore_rules::IgnoreRules;
pub use self::index::{Index, Staged, Stamp, staged_digest};
pub use self::objects::{ObjectId, ObjectKind, Objects};
pub use self::references::References;
pub use self::repository::Repository;
pub use self::settings::{NamedFiles, read_git_settings};
use self::tracked::Tracked;
use super::{OnceMap, below, is_under, resolve};
use crate::request::{Edit, File, Op};

/// In directories beyond this number, nothing counts as ignored, which can only cause a question.
const MOST_DIRECTORIES: usize = 100_000;
/// In repositories beyond this number, nothing counts as tracked. Each may hold a descriptor.
const MOST_INDEXES: usize = 64;

#[derive(Debug)]
pub struct Snapshot {
    top: PathBuf,
    repository: Option<Repository>,
    directories: OnceMap<Arc<Directory>>,
    /// By git directory.
    indexes: OnceMap<Arc<Tracked>>,
    /// By git directory too.
    histories: OnceMap<Arc<History>>,
    home: Option<PathBuf>,
    named: OnceLock<NamedFiles>,
    /// The user's own ignore file, which holds in every repository.
    global: OnceLock<IgnoreRules>,
}

#[derive(Debug)]
struct Directory {
    path: PathBuf,
    parent: Option<Arc<Directory>>,
    rules: IgnoreRules,
    /// The repository that starts here, with its `info/exclude`.
    repository: Option<(Repository, IgnoreRules)>,
    is_ignored: OnceLock<bool>,
}

impl Directory {
    /// Itself and those above it, up to the top of its repository.
    fn upwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |below| {
            below
                .parent
                .as_deref()
                .filter(|_| below.repository.is_none())
        })
    }
}

impl Snapshot {
    pub fn new(top: PathBuf, repository: Option<Repository>, home: Option<PathBuf>) -> Self {
        Self {
            top,
            repository,
            directories: OnceMap::new(),
            indexes: OnceMap::new(),
            histories: OnceMap::new(),
            home,
            named: OnceLock::new(),
            global: OnceLock::new(),
        }
    }

    pub fn named(&self) -> &NamedFiles {
        self.named.get_or_init(|| self.named_now())
    }

    pub fn named_now(&self) -> NamedFiles {
        let directories = self.repository.iter().flat_map(Repository::directories);
        NamedFiles::find(self.home.as_deref(), &self.top, directories)
    }

    /// The commits from before the run of the repository that `path` lies in, and its path there.
    /// `is_old` tells the files that the run has not written.
    pub fn history_at<'a>(
        &self,
        path: &'a Path,
        is_old: &dyn Fn(&Path) -> bool,
    ) -> Option<(Arc<History>, &'a Path)> {
        let directory = self.directory(path.parent()?)?;
        let (repository, _) = directory.upwards().last()?.repository.as_ref()?;
        let history = self.history(repository, is_old)?;
        Some((history, below(path, &repository.top)?))
    }

    fn history(
        &self,
        repository: &Repository,
        is_old: &dyn Fn(&Path) -> bool,
    ) -> Option<Arc<History>> {
        // The workspace's own references are read before their first change.
        let is_own = self
            .repository
            .as_ref()
            .is_some_and(|own| own.common == repository.common);
        let limit = if is_own { usize::MAX } else { MOST_INDEXES };
        self.histories.get_or_init(&repository.common, limit, || {
            let repository = self
                .repository
                .as_ref()
                .filter(|_| is_own)
                .unwrap_or(repository);
            Arc::new(History::new(repository, &|file| is_own || is_old(file)))
        })
    }

    fn global(&self) -> &IgnoreRules {
        self.global.get_or_init(|| {
            IgnoreRules::read(
                &self
                    .named()
                    .excludes
                    .as_deref()
                    .map(resolve)
                    .unwrap_or_default(),
            )
        })
    }

    /// Reads what `edit` is about to change, if it is one of git's files.
    pub fn before_change(
        &self,
        Edit {
            op,
            file: File { path, .. },
            ..
        }: &Edit,
    ) {
        if self.named().excludes.as_ref() == Some(path) {
            self.global();
        }
        let directory_before = |name: &str| {
            let rest = path.as_os_str().as_bytes().strip_suffix(name.as_bytes())?;
            Some(Path::new(OsStr::from_bytes(rest)))
        };
        if let Some(directory) = ["/.gitignore", "/.git", "/.git/info/exclude"]
            .into_iter()
            .find_map(directory_before)
        {
            self.directory(directory);
        }
        let is_own = |directory: &Path| {
            self.repository
                .as_ref()
                .is_some_and(|own| is_under(directory, &own.common))
        };
        if directory_before("/info/exclude").is_some_and(is_own) {
            self.directory(&self.top);
        }
        let name = path.file_name().unwrap_or_default().as_bytes();
        // `git status` changes only the index, and need not wait for the references to be read.
        if let Some(own) = &self.repository
            && !matches!(name, b"index" | b"index.lock")
            && (is_own(path) || is_under(&own.common, path))
        {
            self.history(own, &|_| true);
        }
        if (name == b"index" || name.starts_with(b"sharedindex."))
            && let Some(directory) = path.parent()
            && (is_own(directory)
                || below(directory, &self.top)
                    .is_some_and(|inner| inner.iter().any(|name| name == ".git")))
            && let Some(tracked) = self.index(directory)
            && (*op != Op::Rename || name != b"index")
        {
            // Git replaces the file, and then the open descriptor is enough. Any other change can
            // reach what that reads.
            tracked.names();
        }
    }

    pub fn matches_ignore_rules(&self, path: &Path, is_directory: bool) -> bool {
        let parent = path.parent().and_then(|parent| self.directory(parent));
        parent.is_some_and(|parent| self.is_ignored_in(&parent, path, is_directory))
    }

    fn is_ignored_in(&self, parent: &Directory, path: &Path, is_directory: bool) -> bool {
        let is_parent_ignored = || {
            let above = parent.parent.as_deref();
            above.is_some_and(|above| self.is_ignored_in(above, &parent.path, true))
        };
        if parent.repository.is_none() && *parent.is_ignored.get_or_init(is_parent_ignored) {
            return true;
        }
        let folds = self.named().ignores_case;
        let verdict = parent.upwards().find_map(|directory| {
            let inner = below(path, &directory.path)?;
            directory
                .rules
                .ignores(inner, is_directory, folds)
                .or_else(|| {
                    let (_, excludes) = directory.repository.as_ref()?;
                    excludes
                        .ignores(inner, is_directory, folds)
                        .or_else(|| self.global().ignores(inner, is_directory, folds))
                })
        });
        verdict == Some(true)
    }

    /// What the index says about the file `path`, if it is tracked.
    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        Some(self.staged(path)?.stamp)
    }

    pub fn staged(&self, path: &Path) -> Option<Staged> {
        let (top, tracked) = self.index_for(path.parent()?)?;
        tracked
            .names()
            .get(below(path, &top)?.as_os_str().as_bytes())
    }

    /// Whether `path` lies in the work tree of the workspace's repository, and not in `.git`.
    pub fn is_in_work_tree(&self, path: &Path) -> bool {
        let own = self.repository.as_ref();
        own.is_some_and(|own| is_under(path, &own.top) && !is_under(path, &own.common))
    }

    /// The history of `repository` as the run found it, if that is the workspace's own.
    pub fn history_of(&self, repository: &Repository) -> Option<Arc<History>> {
        let own = self.repository.as_ref()?;
        let is_own = own.common == repository.common && is_under(&repository.top, &own.top);
        is_own.then(|| self.history(own, &|_| true))?
    }

    pub fn tracks_any(&self, path: &Path) -> bool {
        let directory = path.parent().filter(|_| !path.is_dir()).unwrap_or(path);
        self.index_for(directory).is_some_and(|(top, tracked)| {
            let inner = below(path, &top).unwrap_or(path);
            tracked.names().may_have_any(inner)
        })
    }

    /// The top of the work tree that `directory` lies in, and what is tracked there.
    fn index_for(&self, directory: &Path) -> Option<(PathBuf, Arc<Tracked>)> {
        let directory = self.directory(directory)?;
        let (repository, _) = directory.upwards().last()?.repository.as_ref()?;
        Some((repository.top.clone(), self.index(&repository.own)?))
    }

    fn index(&self, git_directory: &Path) -> Option<Arc<Tracked>> {
        let is_own = self
            .repository
            .as_ref()
            .is_some_and(|own| own.own == git_directory);
        let limit = if is_own { usize::MAX } else { MOST_INDEXES };
        self.indexes.get_or_init(git_directory, limit, || {
            Arc::new(Tracked::open(git_directory))
        })
    }

    fn directory(&self, path: &Path) -> Option<Arc<Directory>> {
        /// The functions that go up from a directory recurse.
        const DEEPEST: usize = 128;
        if let Some(known) = self.directories.get(path) {
            return Some(known);
        }
        let parent = match below(path, &self.top)?.iter().count() {
            0 => None,
            DEEPEST.. => return None,
            _ => Some(self.directory(path.parent()?)?),
        };
        // A change to one of these files comes here first, and so waits until they have been read.
        self.directories.get_or_init(path, MOST_DIRECTORIES, || {
            let repository = if parent.is_some() {
                Repository::at(path)
            } else {
                self.repository.clone()
            };
            Arc::new(Directory {
                path: path.to_owned(),
                parent,
                rules: IgnoreRules::read(&path.join(".gitignore")),
                repository: repository.map(|found| {
                    let rules = IgnoreRules::read(&found.common.join("info/exclude"));
                    (found, rules)
                }),
                is_ignored: OnceLock::new(),
            })
        })
    }
}
