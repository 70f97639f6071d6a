//! An entry's `covers`: what a command needs although its words do not name it.

use std::path::PathBuf;

use super::effect::{Cover, Need};
use super::{Effects, address, egress, writing};
use crate::command::catalogue::context::read_text;
use crate::request::{Destination, Direction, File, Peer, Request};
use crate::workspace::{self, Workspace};

impl Cover {
    pub fn add_to(&self, effects: &mut Effects, workspace: &Workspace) {
        let Self(need, words) = self;
        let paths = words.iter().filter_map(|word| path_of(word, workspace));
        match need {
            Need::Read => effects
                .needs
                .extend(paths.map(|path| Request::Read(File::at(path)))),
            Need::Write => effects.needs.extend(paths.map(writing)),
            Need::Reach => effects
                .needs
                .extend(words.iter().filter_map(|word| destination(word, workspace))),
            Need::Mirror => {
                let files = paths.flat_map(files_at).filter_map(|path| read_text(&path));
                for text in files.chain(words.iter().filter_map(|name| std::env::var(name).ok())) {
                    effects.needs.extend(peers_in(&text).map(egress));
                }
            }
            Need::Helper => effects.helpers.extend(words.iter().cloned()),
            Need::Told => effects.told.extend(words.iter().cloned()),
            Need::Signals => effects.signals = true,
        }
    }
}

fn destination(word: &str, workspace: &Workspace) -> Option<Request> {
    Some(match word.strip_prefix("unix:") {
        Some(path) => Request::Egress(Destination::Unix(path_of(path, workspace)?)),
        None => egress(Peer {
            host: Some(word.into()),
            ..Peer::default()
        }),
    })
}

/// Variables come from guard's own environment, since the agent chooses the command's.
fn path_of(word: &str, workspace: &Workspace) -> Option<PathBuf> {
    let path = match word.split_at_checked(1)? {
        ("~", rest) => workspace.home.as_ref()?.join(rest.trim_start_matches('/')),
        ("$", variable) => workspace::path_in(variable)?,
        ("/", _) => word.into(),
        _ => return None,
    };
    Some(workspace::resolve(&path))
}

/// The files in a directory, or else `path` itself.
fn files_at(path: PathBuf) -> Vec<PathBuf> {
    path.read_dir().map_or_else(
        |_| vec![path],
        |entries| entries.flatten().map(|entry| entry.path()).collect(),
    )
}

/// The peers of the URLs in a settings file of any format.
fn peers_in(text: &str) -> impl Iterator<Item = Peer> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', ',', '|', '<', '>', '=']));
    words.filter_map(|url| address::of_url(url, Direction::Download))
}
