//! What a git command's words leave to its repository: where that is, and where its remotes are.

use std::path::{Path, PathBuf};

use super::context::read_text;
use super::{Invocation, head};
use crate::command::options::Word;
use crate::text::wildcard::{self, Glob};
use crate::workspace::{self, Repository};

/// Further remotes, and further URLs of one, are judged at the socket.
const MOST_REMOTES: usize = 16;
/// The most settings that are read from the environment.
const MOST_GIVEN: usize = 256;
/// Includes can form a loop.
const MOST_INCLUDES: usize = 64;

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

    /// The settings that its words and its environment give, as keys and values. Those that guard
    /// cannot read have an empty key.
    pub(super) fn given_settings(&self) -> Vec<(String, String)> {
        let mut settings = self.settings_in_environment();
        let globals = self.outer.iter().map(|(_, globals)| globals);
        let of_clone = Some(&self.arguments).filter(|_| self.entry.name == "git clone");
        for options in globals.chain(of_clone) {
            let given = options.values(&["-c", "--config"]);
            settings.extend(given.map(|word| setting_in(&String::from_utf8_lossy(word.text))));
            for word in options.values(&["--config-env"]) {
                let (key, variable) = setting_in(&String::from_utf8_lossy(word.text));
                settings.push((key, self.text_of(&variable).unwrap_or_default()));
            }
        }
        settings
    }

    /// Without those that are the user's own.
    fn settings_in_environment(&self) -> Vec<(String, String)> {
        let environment = self.context.caller.environment();
        let value = |name: &str| {
            let found = environment.iter().find(|(key, _)| key == name);
            found.map(|(_, value)| value.to_string_lossy().into_owned())
        };
        let is_users = |name: &str| value(name) == std::env::var(name).ok();
        let mut settings = Vec::new();
        for number in 0.. {
            let names = ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
            let Some(key) = value(&names[0]) else { break };
            if number == MOST_GIVEN {
                settings.push((String::new(), key));
                break;
            }
            if !names.iter().all(|name| is_users(name)) {
                settings.push((key, value(&names[1]).unwrap_or_default()));
            }
        }
        let parameters = "GIT_CONFIG_PARAMETERS";
        if let Some(text) = value(parameters).filter(|_| !is_users(parameters)) {
            match shlex::split(&text) {
                Some(words) => settings.extend(words.iter().map(|word| setting_in(word))),
                None => settings.push((String::new(), text)),
            }
        }
        settings
    }

    fn text_of(&self, variable: &str) -> Option<String> {
        Some(self.variable(variable)?.to_string_lossy().into_owned())
    }

    /// The URLs or paths that a push or a fetch goes to. `named` is its first operand.
    pub(super) fn remotes(&self, named: Option<Word>, is_push: bool) -> Vec<String> {
        let named = named.or_else(|| self.arguments.values(&["--repo"]).last());
        if named.is_some_and(|word| self.context.is_computed(word)) {
            return Vec::new();
        }
        let repository = self.repository();
        let branch = repository
            .as_ref()
            .and_then(|found| head::branch(&found.own));
        let branch = branch.unwrap_or_default();
        let settings = Settings::read(self, repository.as_ref(), &branch);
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

/// `KEY=VALUE`, or `KEY` for true.
fn setting_in(text: &str) -> (String, String) {
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    (key.into(), value.into())
}

/// Git's settings as keys and values; later ones win.
struct Settings(Vec<(String, String)>);

/// Reads files of settings, and those that they include, in git's order.
struct Reader<'a> {
    home: Option<&'a Path>,
    repository: Option<&'a Repository>,
    branch: &'a str,
    settings: Vec<(String, String)>,
    includes: usize,
    /// The URLs of remotes that an earlier pass has found, for `hasconfig:`.
    urls: Vec<String>,
}

impl Reader<'_> {
    fn read(&mut self, file: &Path) {
        let text = read_text(file).unwrap_or_default();
        workspace::read_git_settings(text.as_bytes(), &mut |key, value| {
            self.add(key, value, file.parent()?);
            Some(())
        });
    }

    fn add(&mut self, key: &str, value: &str, directory: &Path) {
        self.settings.push((key.to_owned(), value.to_owned()));
        let (section, rest) = key.split_once('.').unwrap_or_default();
        let (condition, name) = rest.rsplit_once('.').unwrap_or(("", rest));
        let is_included = name.eq_ignore_ascii_case("path")
            && (section.eq_ignore_ascii_case("include")
                || section.eq_ignore_ascii_case("includeif") && self.holds(condition, directory));
        if is_included && self.includes < MOST_INCLUDES {
            self.includes += 1;
            let path = value.strip_prefix(":(optional)").unwrap_or(value);
            self.read(&self.locate(path, directory));
        }
    }

    fn locate(&self, path: &str, directory: &Path) -> PathBuf {
        match (path.strip_prefix("~/"), self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => directory.join(path),
        }
    }

    /// The condition of an `includeIf` in a file in `directory`.
    fn holds(&self, condition: &str, directory: &Path) -> bool {
        let (kind, pattern) = condition.split_once(':').unwrap_or_default();
        let rest = if pattern.ends_with('/') { "**" } else { "" };
        match (kind, self.repository) {
            ("onbranch", _) => fits_path(&format!("{pattern}{rest}"), self.branch),
            ("hasconfig", _) => pattern
                .strip_prefix("remote.*.url:")
                .is_some_and(|pattern| self.urls.iter().any(|url| fits_path(pattern, url))),
            ("gitdir" | "gitdir/i", Some(repository)) => {
                let start = match pattern.strip_prefix("./") {
                    Some(below) => directory.join(below),
                    None if pattern.starts_with(['/', '~']) => self.locate(pattern, directory),
                    None => format!("**/{pattern}").into(),
                };
                let mut texts = [
                    format!("{}{rest}", start.display()),
                    repository.own.display().to_string(),
                ];
                if kind == "gitdir/i" {
                    texts
                        .iter_mut()
                        .for_each(|text| text.make_ascii_lowercase());
                }
                fits_path(&texts[0], &texts[1])
            }
            _ => false,
        }
    }
}

/// As git's `wildmatch` with `WM_PATHNAME`.
fn fits_path(pattern: &str, path: &str) -> bool {
    let name = |name| match name {
        "**" => Ok(Glob::Many),
        "*" => Glob::parse("?*"),
        _ => Glob::parse(name),
    };
    let names: Result<Vec<_>, _> = pattern.split('/').map(name).collect();
    names.is_ok_and(|names| wildcard::matches_all(&names, path.split('/').map(str::as_bytes)))
}

impl Settings {
    fn read(invocation: &Invocation, repository: Option<&Repository>, branch: &str) -> Self {
        let home = invocation.variable("HOME").map(PathBuf::from);
        let home = home.or_else(|| invocation.context.workspace.home.clone());
        let files = Self::files(invocation, home.as_deref(), repository);
        let given = invocation.given_settings();
        let mut reader = Reader {
            home: home.as_deref(),
            repository,
            branch,
            settings: Vec::new(),
            includes: 0,
            urls: Vec::new(),
        };
        loop {
            files.iter().for_each(|file| reader.read(file));
            for (key, value) in &given {
                reader.add(key, value, invocation.directory());
            }
            let settings = Self(std::mem::take(&mut reader.settings));
            let asks_for_urls = settings.named("includeif.hasconfig:", ".path").count() > 0;
            let urls = settings.named("remote.", ".url").map(|(_, url)| url.into());
            let urls: Vec<_> = urls.take(MOST_REMOTES).collect();
            if !asks_for_urls || urls.is_empty() || !reader.urls.is_empty() {
                return settings;
            }
            (reader.urls, reader.includes) = (urls, 0);
        }
    }

    fn files(
        invocation: &Invocation,
        home: Option<&Path>,
        repository: Option<&Repository>,
    ) -> Vec<PathBuf> {
        let named = |name| Some(invocation.directory().join(invocation.variable(name)?));
        let mut files = Vec::new();
        if invocation.variable("GIT_CONFIG_NOSYSTEM").is_none() {
            files.push(named("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
        }
        if let Some(global) = named("GIT_CONFIG_GLOBAL") {
            files.push(global);
        } else {
            let config = named("XDG_CONFIG_HOME").or(home.map(|home| home.join(".config")));
            files.extend(config.map(|config| config.join("git/config")));
            files.extend(home.map(|home| home.join(".gitconfig")));
        }
        if let Some(repository) = repository {
            files.push(repository.common.join("config"));
            files.push(repository.own.join("config.worktree"));
        }
        files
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
