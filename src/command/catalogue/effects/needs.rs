//! An entry's `covers`: what a command needs although its words do not name it.

use std::path::PathBuf;

use super::effect::{Cover, Need};
use super::{Effects, Needed, Users, address, egress, writing};
use crate::command::catalogue::context::read_text;
use crate::request::{Destination, Direction, File, Peer, Request};
use crate::workspace::{self, Workspace};

impl Cover {
    pub fn add_to(&'static self, effects: &mut Effects, workspace: &Workspace) {
        let words = &self.words;
        match self.need {
            Need::Helper => effects.helpers.extend(words.iter().cloned()),
            Need::Told => effects.told.extend(words.iter().cloned()),
            Need::Signals => effects.signals = true,
            Need::Containers => effects.containers = true,
            _ => {}
        }
        let users = match self.need {
            Need::Install => Users::Descendants,
            _ if self.by.is_empty() => Users::Tool,
            _ => Users::Only(&self.by),
        };
        let requests = self.requests(workspace).into_iter();
        effects
            .needs
            .extend(requests.map(|request| Needed { request, users }));
    }

    fn requests(&self, workspace: &Workspace) -> Vec<Request> {
        let words = &self.words;
        let paths = words.iter().filter_map(|word| path_of(word, workspace));
        match self.need {
            Need::Read => paths.map(|path| Request::Read(File::at(path))).collect(),
            Need::Write | Need::Install => paths.map(writing).collect(),
            Need::Reach => {
                let destinations = words.iter().filter_map(|word| destination(word, workspace));
                destinations.collect()
            }
            Need::Mirror => {
                let files = paths.flat_map(files_at).filter_map(|path| read_text(&path));
                let variables = words.iter().filter_map(|name| std::env::var(name).ok());
                let texts: Vec<_> = files.chain(variables).collect();
                let peers = texts.iter().flat_map(|text| peers_in(text));
                peers.map(egress).collect()
            }
            _ => Vec::new(),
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
