//! Reads git's settings, in the syntax of `git-config(1)`. Where this and git could disagree, it
//! gives up.

use std::path::{Path, PathBuf};

use crate::workspace::{path_in, read_regular, resolve};

/// Includes can form a loop.
const MOST_FILES: usize = 32;
/// A larger file names nothing.
const LARGEST: u64 = 16 << 20;
/// Each key repeats its section's name, so a small file can spell out far more text than it holds.
const MOST_TEXT: usize = 16 << 20;

/// The files and remotes that the system's, the user's and the workspace's settings name, under whatever
/// condition.
#[derive(Debug, Default)]
pub struct NamedFiles {
    pub hooks: Vec<PathBuf>,
    pub includes: Vec<PathBuf>,
    /// The user's own ignore rules.
    pub excludes: Option<PathBuf>,
    /// `core.ignoreCase`, which git sets on a file system that does.
    pub ignores_case: bool,
    /// The settings that say where remotes are, as keys and values.
    pub remotes: Vec<(String, String)>,
}

impl NamedFiles {
    pub(super) fn find(
        home: Option<&Path>,
        top: &Path,
        git_directories: impl Iterator<Item = PathBuf>,
    ) -> Self {
        let in_home = |rest: &str| home.map(|home| home.join(rest));
        let config = path_in("XDG_CONFIG_HOME")
            .or_else(|| in_home(".config"))
            .map(|config| config.join("git"));
        let in_config = |name: &str| config.as_ref().map(|config| config.join(name));
        let users = [
            Some("/etc/gitconfig".into()),
            Some("/usr/local/etc/gitconfig".into()),
            path_in("GIT_CONFIG_SYSTEM"),
            in_config("config"),
            in_home(".gitconfig"),
            path_in("GIT_CONFIG_GLOBAL"),
        ]
        .into_iter()
        .flatten();
        let own = git_directories.flat_map(|git| [git.join("config"), git.join("config.worktree")]);
        let mut pending: Vec<_> = users.chain(own).collect();
        pending.reverse();
        let mut named = Self {
            excludes: in_config("ignore"),
            ..Self::default()
        };
        while let Some(file) = pending.pop() {
            let from = |base: &Path, value: &str| {
                // With this, git does without a file that is missing, and takes it once it is there.
                let value = value.strip_prefix(":(optional)").unwrap_or(value);
                resolve(
                    &value
                        .strip_prefix("~/")
                        .and_then(in_home)
                        .unwrap_or_else(|| base.join(value)),
                )
            };
            read_git_settings(
                &read_regular(&file, LARGEST).unwrap_or_default(),
                &mut |key, value| {
                    match key {
                        _ if value.is_empty()
                            || named.hooks.len() + named.includes.len() >= MOST_FILES => {}
                        _ if key.starts_with("remote.") || key.starts_with("url.") => {
                            named.remotes.push((key.to_owned(), value.to_owned()));
                        }
                        "core.ignorecase" => named.ignores_case = is_true(value),
                        "core.hookspath" => named.hooks.push(from(top, value)),
                        "core.excludesfile" => named.excludes = Some(from(top, value)),
                        _ if key.starts_with("include") && key.ends_with(".path") => {
                            named.includes.push(from(file.parent()?, value));
                            pending.extend(named.includes.last().cloned());
                        }
                        _ => {}
                    }
                    Some(())
                },
            );
        }
        named
    }
}

fn is_true(value: &str) -> bool {
    matches!(&*value.to_ascii_lowercase(), "true" | "yes" | "on" | "1")
}

/// Gives `sink` each key, with its section and name in lower case, and its value. Returns `None` at
/// malformed text, past [`MOST_TEXT`], or when `sink` does.
pub fn read_git_settings(
    content: &[u8],
    sink: &mut dyn FnMut(&str, &str) -> Option<()>,
) -> Option<()> {
    let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
    if text.contains('\0') {
        return None;
    }
    let (mut rest, mut section) = (text.trim_start_matches('\u{feff}'), String::new());
    let mut room = MOST_TEXT;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n']);
        match rest.chars().next() {
            None => return Some(()),
            Some('#' | ';') => rest = rest.split_once('\n').unwrap_or_default().1,
            Some('[') => section = take_section(&mut rest)?,
            Some(_) => {
                let name = take_name(&mut rest, "-")?;
                rest = rest.trim_start_matches([' ', '\t']);
                let value = match rest.chars().next() {
                    None | Some('\n') => "true".to_owned(),
                    Some('=') => take_value(&mut rest)?,
                    Some(_) => return None,
                };
                room = room.checked_sub(
                    section.len() + name.len() + value.len() + size_of::<(String, String)>(),
                )?;
                sink(&format!("{section}.{name}"), &value)?;
            }
        }
    }
}

fn take_name(rest: &mut &str, also: &str) -> Option<String> {
    let after = rest.trim_start_matches(|character: char| {
        character.is_ascii_alphanumeric() || also.contains(character)
    });
    let name = &rest[..rest.len() - after.len()];
    *rest = after;
    (!name.is_empty()).then(|| name.to_ascii_lowercase())
}

/// `[name]` or `[name "subsection"]`.
fn take_section(rest: &mut &str) -> Option<String> {
    *rest = &rest[1..];
    let mut section = take_name(rest, "-.")?;
    if let Some(quoted) = rest.trim_start_matches([' ', '\t']).strip_prefix('"') {
        let mut characters = quoted.chars();
        section.push('.');
        loop {
            match characters.next().filter(|character| *character != '\n')? {
                '"' => break,
                '\\' => section.push(characters.next().filter(|character| *character != '\n')?),
                character => section.push(character),
            }
        }
        *rest = characters.as_str();
    }
    *rest = rest.strip_prefix(']')?;
    Some(section)
}

/// From the `=` to the end of the line, which a backslash continues.
fn take_value(rest: &mut &str) -> Option<String> {
    let (mut characters, mut value, mut is_quoted) = (rest[1..].chars(), String::new(), false);
    while let Some(character) = characters.next().filter(|character| *character != '\n') {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => {
                characters.find(|character| *character == '\n');
                break;
            }
            '\\' => match characters.next()? {
                '\n' => {}
                'n' => value.push('\n'),
                't' => value.push('\t'),
                'b' => value.push('\u{8}'),
                escaped @ ('\\' | '"') => value.push(escaped),
                _ => return None,
            },
            _ => value.push(character),
        }
    }
    *rest = characters.as_str();
    (!is_quoted).then(|| value.trim_matches([' ', '\t']).to_owned())
}
