//! Reads git's settings, in the syntax of `git-config(1)`. Where this and git could disagree, it gives up.

use std::path::{Path, PathBuf};

use super::settings::{LARGEST, Sink};
use crate::scene::{Scene, path_in, read_regular, resolve};

/// Includes can form a loop.
const MOST_FILES: usize = 32;

pub fn read(content: &[u8], sink: Sink) -> Option<()> {
    let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
    if text.contains('\0') {
        return None;
    }
    let (mut rest, mut section) = (text.trim_start_matches('\u{feff}'), String::new());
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
                sink(&format!("{section}.{name}"), &value)?;
            }
        }
    }
}

fn take_name(rest: &mut &str, also: &str) -> Option<String> {
    let after =
        rest.trim_start_matches(|character: char| character.is_ascii_alphanumeric() || also.contains(character));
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

/// The further places that the user's and the workspace's settings have git run things from.
#[derive(Default)]
pub struct Named {
    pub hooks: Vec<PathBuf>,
    pub includes: Vec<PathBuf>,
}

impl Named {
    pub fn find(scene: &Scene) -> Self {
        let in_home = |rest: &str| scene.home.as_ref().map(|home| home.join(rest));
        let config = path_in("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(|config| config.join("git/config"));
        let users = [path_in("GIT_CONFIG_GLOBAL"), in_home(".gitconfig"), config].into_iter().flatten();
        let own = scene.git_directories.iter().flat_map(|git| [git.join("config"), git.join("config.worktree")]);
        let (mut pending, mut named): (Vec<_>, _) = (users.chain(own).collect(), Self::default());
        for _ in 0..MOST_FILES {
            let Some(file) = pending.pop() else { break };
            let from = |base: &Path, value: &str| {
                resolve(&value.strip_prefix("~/").and_then(in_home).unwrap_or_else(|| base.join(value)))
            };
            read(&read_regular(&file, LARGEST).unwrap_or_default(), &mut |key, value| {
                if key == "core.hookspath" && !value.is_empty() {
                    named.hooks.push(from(&scene.workspace, value));
                } else if key.starts_with("include") && key.ends_with(".path") {
                    named.includes.push(from(file.parent()?, value));
                    pending.extend(named.includes.last().cloned());
                }
                (named.hooks.len() + named.includes.len() < MOST_FILES).then_some(())
            });
        }
        named
    }
}
