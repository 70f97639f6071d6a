//! Keeps the agent's files off the paths on which hooks look for programs and libraries.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::command::catalogue::kinds;
use crate::inspect::{Context, Place};

use crate::workspace;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What all hooks inherit.
pub struct Inheritance {
    pub environment: Vec<(OsString, OsString)>,
    /// Its `PATH`.
    path: OsString,
}

impl Inheritance {
    pub fn new(context: &Context) -> Self {
        let key = context
            .policy
            .model
            .as_ref()
            .and_then(|model| model.api_key_env.as_deref())
            .map(OsStr::new);
        let inherited = std::env::vars_os().filter(|(name, _)| Some(name.as_os_str()) != key);
        let mut environment: Vec<_> = inherited
            .filter_map(
                |(name, value)| match kinds::listed("search").any(|known| known == name) {
                    true => Some((name, without_agents_places(&value, context)?)),
                    false => Some((name, value)),
                },
            )
            .collect();
        let path = environment
            .iter()
            .find(|(name, _)| name == "PATH")
            .map_or(SYSTEM_PATH.into(), |(_, path)| path.clone());
        environment.push(("PATH".into(), path.clone()));
        Self { environment, path }
    }

    /// The file that `name` starts. To put another before it takes a person, as any change on
    /// `PATH` does.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        workspace::find_program(name.as_ref(), Path::new("/"), Some(&self.path))
    }
}

/// Whether the agent may put files beside `file` unasked.
pub fn has_open_directory(file: &Path, context: &Context) -> bool {
    is_open(&workspace::resolve(file).with_file_name("sibling"), context)
}

fn is_open(path: &Path, context: &Context) -> bool {
    !matches!(context.places.at(path), Place::Guard | Place::Outside)
}

/// `None` if nothing is left.
fn without_agents_places(value: &OsStr, context: &Context) -> Option<OsString> {
    let kept: Vec<_> = std::env::split_paths(value)
        .filter(|entry| {
            let (resolved, links) = workspace::trace(Path::new("/"), entry);
            entry.is_absolute()
                && !links
                    .iter()
                    .chain([&resolved.join("program")])
                    .any(|path| is_open(path, context))
        })
        .collect();
    std::env::join_paths(kept)
        .ok()
        .filter(|joined| !joined.is_empty())
}
