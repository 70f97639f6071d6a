//! The peers that a command's words name.

use super::address;
use super::effect::{Action, Effect};
use crate::command::catalogue::Invocation;
use crate::command::catalogue::context::read_text;
use crate::command::options::Word;
use crate::request::{Direction, Peer};
use crate::text::fits;

/// Further peers of one command are judged at the socket.
const MOST_PEERS: usize = 64;
const SSH_PORT: u16 = 22;

impl Invocation<'_> {
    pub(super) fn peers(&self) -> Vec<Peer> {
        let mut peers = Vec::new();
        for (action, words) in self.selections(Effect::may_name_destination) {
            let found: Vec<_> = if let Action::GitFetch | Action::GitPush = action {
                let direction = if action == Action::GitPush {
                    Direction::Upload
                } else {
                    Direction::Download
                };
                let urls = self.remotes(words.first().copied(), action == Action::GitPush);
                urls.iter()
                    .filter_map(|url| address::of_location(url, direction))
                    .collect()
            } else {
                words
                    .into_iter()
                    .filter_map(|word| peer_of(action, word))
                    .collect()
            };
            for peer in found.into_iter().take(MOST_PEERS) {
                let is_ssh = peer.port.is_none_or(|port| port == SSH_PORT)
                    && self.entry.uses.iter().any(|name| name == "_ssh");
                let peer = if is_ssh {
                    self.through_ssh_settings(peer)
                } else {
                    peer
                };
                if !peers.contains(&peer) {
                    peers.push(peer);
                }
            }
        }
        peers
    }

    /// The peer behind a name from `~/.ssh/config`. The port is left open where an option may set
    /// it.
    fn through_ssh_settings(&self, peer: Peer) -> Peer {
        let settings = self
            .context
            .workspace
            .home
            .as_ref()
            .and_then(|home| read_text(&home.join(".ssh/config")));
        let setting = |key| ssh_setting(settings.as_deref()?, peer.host.as_deref()?, key);
        let may_be_set = self.has_option(&["-p", "-P", "-e", "-o", "-F", "--rsh", "--port"]);
        let port = setting("port")
            .map_or(Some(SSH_PORT), |port| port.parse().ok())
            .filter(|_| !may_be_set);
        let real = setting("hostname")
            .zip(peer.direction)
            .and_then(|(name, direction)| address::of_authority(name, port, direction));
        real.unwrap_or(Peer { port, ..peer })
    }
}

/// The first value of `key` in a block for `host`.
fn ssh_setting<'a>(settings: &'a str, host: &str, key: &str) -> Option<&'a str> {
    let mut applies = true;
    for (name, value) in settings
        .lines()
        .filter_map(|line| line.trim().split_once([' ', '\t', '=']))
    {
        let value = value.trim_matches([' ', '\t', '=', '"']);
        if name.eq_ignore_ascii_case("host") || name.eq_ignore_ascii_case("match") {
            applies = value
                .split_whitespace()
                .any(|name| fits(name.to_ascii_lowercase(), host.as_bytes()));
        } else if applies && name.eq_ignore_ascii_case(key) {
            return Some(value);
        }
    }
    None
}

fn peer_of(action: Action, word: Word) -> Option<Peer> {
    // A host that is computed is no valid name.
    let text = str::from_utf8(word.text).ok()?;
    match action {
        Action::Url => address::of_url(text, Direction::Download),
        Action::Fetch => address::of_address(text, Direction::Download),
        Action::Send => address::of_address(text, Direction::Upload),
        Action::Host if text.contains("://") => address::of_url(text, Direction::Both),
        Action::Host => address::of_authority(text, None, Direction::Both)
            .filter(|_| text.parse::<u16>().is_err()),
        Action::From => remote_peer(word, Direction::Download),
        Action::To => remote_peer(word, Direction::Upload),
        Action::Pull => address::of_image(text, Direction::Download),
        Action::Push => address::of_image(text, Direction::Upload),
        _ => None,
    }
}

pub fn remote_peer(word: Word, direction: Direction) -> Option<Peer> {
    address::of_location(str::from_utf8(word.text).ok()?, direction)
}
