//! What a git command's words leave to its repository: where that is, and where its remotes are.

use std::path::PathBuf;

use super::Invocation;
use super::context::read_text;
use crate::command::options::Word;
use crate::workspace::{self, Repository};

/// Further remotes, and further URLs of one, are judged at the socket.
const MOST_REMOTES: usize = 16;

impl Invocation<'_> {
    /// The repository of a git command, if there is one already.
    pub fn repository(&self) -> Option<Repository> {
        let directory =
            Some(self.directory()).filter(|path| path.is_absolute() && path.is_dir())?;
        let setting = |option: &str, variable: &str| {
            let given = self
                .outer
                .first()
                .and_then(|(_, globals)| globals.values(&[option]).last());
            let from_environment = || {
                Some(workspace::resolve(
                    &directory.join(self.variable(variable)?),
                ))
            };
            given
                .and_then(|word| self.context.path(word))
                .or_else(from_environment)
        };
        let found = match setting("--git-dir", "GIT_DIR") {
            Some(own) => Repository {
                top: directory.to_owned(),
                common: own.clone(),
                own,
            },
            None => directory.ancestors().find_map(Repository::at)?,
        };
        Some(Repository {
            top: setting("--work-tree", "GIT_WORK_TREE").unwrap_or(found.top),
            ..found
        })
    }

    /// The URLs or paths that a push or a fetch goes to. `named` is its first operand.
    pub(super) fn remotes(&self, named: Option<Word>, is_push: bool) -> Vec<String> {
        let named = named.or_else(|| self.arguments.values(&["--repo"]).last());
        if named.is_some_and(|word| self.context.is_computed(word)) {
            return Vec::new();
        }
        let repository = self.repository();
        let settings = Settings::read(self, repository.as_ref());
        let branch = repository.as_ref().and_then(branch).unwrap_or_default();
        let preferred = [
            format!("branch.{branch}.pushremote"),
            "remote.pushdefault".into(),
            format!("branch.{branch}.remote"),
        ];
        let default = preferred
            .iter()
            .skip(if is_push { 0 } else { 2 })
            .find_map(|key| settings.all(key).pop());
        let names = match named {
            Some(word) => vec![String::from_utf8_lossy(word.text).into_owned()],
            None if !is_push && self.has_option(&["--all"]) => settings
                .named("remote.", ".url")
                .map(|(name, _)| name.into())
                .collect(),
            None => vec![default.unwrap_or("origin").to_owned()],
        };
        names
            .iter()
            .take(MOST_REMOTES)
            .flat_map(|name| settings.urls(name, is_push))
            .collect()
    }

    /// Whether a push or a fetch goes only to remotes that the workspace had before the run.
    pub(super) fn keeps_to_old_remotes(&self, named: Option<Word>, is_push: bool) -> bool {
        let old = Settings(self.context.workspace.named_by_git().remotes.clone());
        let names = old.named("remote.", ".url").take(MOST_REMOTES);
        let known: Vec<_> = names
            .flat_map(|(name, _)| old.urls(name, is_push))
            .collect();
        self.remotes(named, is_push)
            .iter()
            .all(|url| known.contains(url))
    }

    /// The git directories on this machine that a push writes to.
    pub(super) fn receiving_directories(&self) -> impl Iterator<Item = PathBuf> {
        let candidates =
            |path: PathBuf| [path.join(".git"), path.with_added_extension("git"), path];
        let is_repository =
            |path: &PathBuf| path.join("HEAD").is_file() && path.join("objects").is_dir();
        let found = self
            .push_targets()
            .into_iter()
            .flatten()
            .filter_map(move |path| candidates(path).into_iter().find(is_repository));
        found.map(|path| workspace::resolve(&path))
    }

    /// For a push: the paths of the repositories that it goes to. `None` for one on another
    /// machine.
    pub fn push_targets(&self) -> Vec<Option<PathBuf>> {
        if self.entry.name != "git push" {
            return Vec::new();
        }
        let as_path = |url: &String| {
            let path = url.strip_prefix("file://").unwrap_or(url);
            Some(workspace::resolve(&self.directory().join(path))).filter(|_| !path.contains(':'))
        };
        let targets: Vec<_> = self
            .remotes(self.arguments.operands.first().copied(), true)
            .iter()
            .map(as_path)
            .collect();
        if targets.is_empty() {
            vec![None]
        } else {
            targets
        }
    }
}

fn branch(repository: &Repository) -> Option<String> {
    Some(
        read_text(&repository.own.join("HEAD"))?
            .trim()
            .strip_prefix("ref: refs/heads/")?
            .to_owned(),
    )
}

/// Git's settings as keys and values; later ones win.
struct Settings(Vec<(String, String)>);

impl Settings {
    fn read(invocation: &Invocation, repository: Option<&Repository>) -> Self {
        let home = invocation.context.workspace.home.iter();
        let global =
            home.flat_map(|home| [home.join(".config/git/config"), home.join(".gitconfig")]);
        let files = global.chain(repository.map(|repository| repository.common.join("config")));
        let mut settings = Vec::new();
        for text in files.filter_map(|path| read_text(&path)) {
            workspace::read_git_settings(text.as_bytes(), &mut |key, value| {
                settings.push((key.to_owned(), value.to_owned()));
                Some(())
            });
        }
        for (_, globals) in &invocation.outer {
            let given = globals
                .values(&["-c"])
                .filter_map(|word| str::from_utf8(word.text).ok()?.split_once('='));
            settings.extend(given.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        Self(settings)
    }

    fn all(&self, key: &str) -> Vec<&str> {
        self.0
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value.as_str())
            .collect()
    }

    /// The settings `SECTION.NAME.KEY`, as names and values.
    fn named(&self, section: &str, key: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(name, value)| {
            let (name, end) = name.strip_prefix(section)?.rsplit_once('.')?;
            end.eq_ignore_ascii_case(&key[1..])
                .then_some((name, value.as_str()))
        })
    }

    fn urls(&self, remote: &str, is_push: bool) -> Vec<String> {
        let lists = ["pushurl", "url"].map(|key| self.all(&format!("remote.{remote}.{key}")));
        let urls = lists
            .into_iter()
            .skip(usize::from(!is_push))
            .find(|urls| !urls.is_empty());
        let rewritten = |url: &str, key: &str| {
            let rewrites = self
                .named("url.", key)
                .filter(|(_, start)| url.starts_with(start));
            rewrites
                .max_by_key(|(_, start)| start.len())
                .map(|(base, start)| format!("{base}{}", &url[start.len()..]))
        };
        let rewrite = |url: &str| {
            let for_push = rewritten(url, ".pushinsteadof").filter(|_| is_push);
            for_push
                .or_else(|| rewritten(url, ".insteadof"))
                .unwrap_or_else(|| url.to_owned())
        };
        urls.unwrap_or_else(|| vec![remote])
            .into_iter()
            .take(MOST_REMOTES)
            .map(rewrite)
            .collect()
    }
}
