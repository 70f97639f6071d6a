//! The glob in `edit(GLOB)`, `read(GLOB)` and `egress(unix:GLOB)`.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::text::braces;
use crate::text::wildcard::{self, Glob};
use crate::workspace::{Workspace, is_under, resolve_where};

/// A glob without braces, from the root on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern {
    pub segments: Vec<Glob>,
}

/// The names in `path`.
pub fn components(path: &Path) -> impl Iterator<Item = &[u8]> + Clone {
    path.as_os_str()
        .as_bytes()
        .split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
}

fn literally(path: &Path) -> impl Iterator<Item = Glob> {
    components(path).map(|name| Glob::Literal(name.to_vec()))
}

impl PathPattern {
    /// The patterns that `glob` stands for.
    pub fn parse(glob: &str, workspace: &Workspace) -> Result<Vec<Self>, String> {
        if glob.starts_with('$') {
            return Err(
                "variables are not expanded; write `~/` for HOME, or `\\$` for the character"
                    .into(),
            );
        }
        if glob.starts_with('!') {
            return Err("a rule cannot be negated; put it in another list, or write `\\!` for the character".into());
        }
        if glob.contains('\\') && is_from_windows(glob) {
            return Err(
                "a backslash only escapes the next character; separate names with `/`".into(),
            );
        }
        let mut patterns = Vec::with_capacity(1);
        for alternative in braces::expand_glob(glob)? {
            patterns.extend(Self::parse_one(
                &alternative,
                glob.trim_end_matches('/').contains('/'),
                workspace,
            )?);
            // Web frameworks name directories `[id]`, and people paste such paths as they are.
            if alternative.contains('[') && !alternative.contains('\\') {
                patterns.extend(Self::parse_one(
                    &alternative.replace('[', "\\["),
                    glob.contains('/'),
                    workspace,
                )?);
            }
        }
        Ok(patterns)
    }

    /// `None` for a path under HOME when there is no HOME.
    fn parse_one(
        glob: &str,
        is_anchored: bool,
        workspace: &Workspace,
    ) -> Result<Option<Self>, String> {
        let (base, rest) = match glob.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (workspace.home.as_deref(), rest)
            }
            Some(rest) if rest.contains('/') => {
                return Err("`~name` is not expanded; write the whole path".into());
            }
            _ if glob.starts_with('/') => (Some(Path::new("/")), glob),
            _ => (Some(&*workspace.root), glob),
        };
        let Some(base) = base else { return Ok(None) };
        let mut segments =
            Vec::with_capacity(components(base).count() + rest.split('/').count() + 2);
        segments.extend(literally(base));
        if !is_anchored && !matches!(glob.trim_end_matches('/'), "~" | "" | "." | "..") {
            segments.push(Glob::Many);
        }
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." if segments.last().is_none_or(|last| last.literal().is_some()) => {
                    drop(segments.pop())
                }
                ".." => return Err("`..` cannot follow a wildcard".into()),
                "**" => segments.push(Glob::Many),
                _ => segments.push(Glob::parse(name)?),
            }
        }
        if glob.ends_with('/') && glob != "/" {
            segments.push(Glob::Many);
        }
        Ok(Some(Self { segments }))
    }

    pub fn matches(&self, path: &Path) -> bool {
        wildcard::matches_all(&self.segments, components(path))
    }

    /// The directory or file before the first wildcard, and the segments after it.
    pub fn split(&self) -> (PathBuf, &[Glob]) {
        let (names, mut path) = (
            self.segments.iter().map_while(Glob::literal),
            Vec::with_capacity(128),
        );
        for name in names.clone() {
            path.push(b'/');
            path.extend_from_slice(name);
        }
        let fixed = if path.is_empty() {
            "/".into()
        } else {
            OsString::from_vec(path).into()
        };
        (fixed, &self.segments[names.count()..])
    }

    /// Whether `path` is the directory in which the wildcards begin, or one on the way to it.
    pub fn hangs_on(&self, path: &Path) -> bool {
        let (fixed, rest) = self.split();
        !rest.is_empty() && fixed.starts_with(path)
    }

    /// Makes a pattern that ends in a plain name match what lies under that name too.
    pub fn include_contents(&mut self) {
        if self
            .segments
            .last()
            .is_none_or(|last| last.literal().is_some())
        {
            self.segments.push(Glob::Many);
        }
    }

    /// The same pattern with the links in its fixed part followed, if there are any. With `wary`, a
    /// link that an agent may have left in an earlier run is not followed, since it would point the
    /// rule at something else.
    pub fn through_links(
        &self,
        workspace: &Workspace,
        wary: bool,
        missing: &mut MissingDirectories,
    ) -> Option<Self> {
        let (fixed, rest) = self.split();
        let follows = |link: &Path| {
            let is_whole_rule = rest.is_empty() && link == fixed;
            !wary || (!is_in_reach(link, workspace) && (!is_whole_rule || keeps_its_name(link)))
        };
        let known = [Some(&workspace.root), workspace.home.as_ref()]
            .into_iter()
            .flatten();
        let base = known
            .map(PathBuf::as_path)
            .find(|base| is_under(&fixed, base))
            .unwrap_or(Path::new("/"));
        if !missing.meets_a_link(base, &fixed) {
            return None;
        }
        let resolved = resolve_where(base, fixed.strip_prefix(base).ok()?, &follows);
        (resolved != fixed).then(|| Self {
            segments: literally(&resolved).chain(rest.iter().cloned()).collect(),
        })
    }

    /// Whether it names what it matches: by its name, by the start of it as in `.env*`, or by one
    /// of `directories`.
    pub fn spells_out(&self, directories: &[String]) -> bool {
        let names_it = |last: &Glob| last.literal().is_some() || last.affixes().0.len() >= 3;
        self.segments.last().is_none_or(names_it)
            || directories.iter().any(|directory| {
                directory.starts_with('/') && self.split().0.starts_with(directory)
            })
    }
}

/// `src\config` or `src\**`.
fn is_from_windows(glob: &str) -> bool {
    let is_name =
        |rest: &str| rest.starts_with(|next: char| next.is_ascii_alphabetic() && next != 'x');
    glob.replace("\\\\", "").split('\\').skip(1).any(is_name)
        || (glob.ends_with("\\**") && !glob.contains('/'))
}

/// The directories that were found missing while a policy was read. Many rules lie under few of
/// them.
#[derive(Debug, Default)]
pub struct MissingDirectories(FxHashSet<Vec<u8>>);

impl MissingDirectories {
    /// Whether there is a link on the way from `base` to `path`.
    fn meets_a_link(&mut self, base: &Path, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        let ends = memchr::memchr_iter(b'/', path)
            .chain([path.len()])
            .filter(|end| *end > base.as_os_str().len());
        for way in ends.map(|end| &path[..end]) {
            if self.0.contains(way) {
                return false;
            }
            match Path::new(OsStr::from_bytes(way)).read_link() {
                Ok(_) => return true,
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                Err(_) => {
                    self.0.insert(way.to_vec());
                    return false;
                }
            }
        }
        false
    }
}

/// In the workspace or a temporary directory.
fn is_in_reach(link: &Path, workspace: &Workspace) -> bool {
    let is_shared = |directory: &Path| {
        directory
            .metadata()
            .is_ok_and(|metadata| metadata.mode() & 0o002 != 0)
    };
    let mut directories = link
        .ancestors()
        .skip(1)
        .take_while(|directory| Some(*directory) != workspace.home.as_deref());
    link.starts_with(&workspace.root) || directories.any(is_shared)
}

/// As a dotfile manager links `~/.bashrc` to `dotfiles/bashrc`.
fn keeps_its_name(link: &Path) -> bool {
    let name = |path: &Path| {
        path.file_name()
            .map(|name| name.to_string_lossy().trim_start_matches('.').to_owned())
    };
    link.read_link()
        .is_ok_and(|target| name(&target) == name(link))
}

/// The glob that matches only `path`, written from the workspace or HOME where it lies there.
pub fn glob_of(path: &Path, workspace: &Workspace) -> String {
    let escape = |path: &Path| wildcard::escape(path.as_os_str().as_bytes(), "*?[{}");
    if let Ok(inner) = path.strip_prefix(&workspace.root) {
        let text = escape(inner);
        let is_plain = text.contains('/') && !text.starts_with(['~', '$', '!', ' ', '"', '\'']);
        return if is_plain {
            text
        } else {
            format!("./{text}").trim_end_matches('/').to_owned()
        };
    }
    match workspace
        .home
        .as_ref()
        .and_then(|home| path.strip_prefix(home).ok())
    {
        Some(inner) => format!("~/{}", escape(inner))
            .trim_end_matches('/')
            .to_owned(),
        None => escape(path),
    }
}
