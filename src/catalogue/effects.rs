//! What a command will go on to do, as far as its words show: the `effects` and `covers` of an entry.

use std::path::PathBuf;

use serde::Deserialize;

use super::arguments::{Arguments, Word};
use super::pattern::Pattern;
use super::{Invocation, destination};
use crate::request::{Destination, Direction, Edit, File, FileId, Found, Kind, Op, Peer, Request, Stage};
use crate::scene;

/// What a command will go on to do, as far as its words show.
#[derive(Debug, Default)]
pub struct Effects {
    /// Destinations that it names. They are judged with the command.
    pub destinations: Vec<Request>,
    /// Files that it names, to read or to change. `guard check` judges them; a run judges them at their own calls.
    pub files: Vec<Request>,
    /// What else an approval of it covers: its registry, the credential for its remote, what it needs to change.
    pub needs: Vec<Request>,
    /// Trees in which an approval of it covers changes, as for `rm -r`.
    pub trees: Vec<PathBuf>,
    /// Other programs that it runs as steps of its own.
    pub helpers: Vec<String>,
    /// Whether sending signals is what it is for.
    pub signals: bool,
}

/// `ACTION WORDS [if PATTERN]`: what a command does with some of its words.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Effect {
    action: Action,
    selector: Selector,
    condition: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Read,
    /// Reads the file after an `@`, as in `curl -d @file`.
    Attach,
    Write,
    /// Writes there, or into it if it is a directory.
    Place,
    Remove,
    Chmod,
    Tree,
    /// A URL with its scheme.
    Url,
    /// A URL that may lack its scheme.
    Fetch,
    Send,
    /// `user@host`.
    Host,
    /// A place to copy from, or to: a URL, a bucket, `host:path` or a local path.
    From,
    To,
    Pull,
    Push,
    GitFetch,
    GitPush,
}

#[derive(Debug)]
enum Selector {
    /// The operands from this one on, counted from 0.
    From(usize),
    Only(usize),
    Last,
    AllButLast,
    Values(Vec<String>),
    /// What follows this start of an operand, as in `of=FILE`.
    After(String),
    /// The operands before the first option, as for `find`.
    Leading,
}

/// `KIND WORD...`: what an approval covers beyond the command's own words.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Cover(Need, Vec<String>);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Need {
    Read,
    Write,
    Reach,
    /// The URLs in these files and variables of the user's.
    Mirror,
    Helper,
    Signals,
}

fn keyword<T: serde::de::DeserializeOwned>(word: Option<&str>) -> Result<T, String> {
    serde_json::from_value(word.into()).map_err(|error| error.to_string())
}

impl TryFrom<String> for Effect {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (text, condition) = text.split_once(" if ").map_or((&*text, None), |(text, rest)| (text, Some(rest)));
        let (action, words) = text.split_once(' ').ok_or("an effect needs an action and its words")?;
        let position = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        let selector = match words {
            "*" => Some(Selector::From(0)),
            "leading" => Some(Selector::Leading),
            "last" => Some(Selector::Last),
            "..last" => Some(Selector::AllButLast),
            _ if words.starts_with('-') => Some(Selector::Values(words.split('|').map(String::from).collect())),
            _ if words.ends_with('=') => Some(Selector::After(words.into())),
            _ => {
                words.strip_suffix("..").and_then(position).map(Selector::From).or(position(words).map(Selector::Only))
            }
        };
        Ok(Self {
            action: keyword(Some(action))?,
            selector: selector.ok_or_else(|| format!("`{words}` selects no words"))?,
            condition: condition.map(|pattern| pattern.to_owned().try_into()).transpose()?,
        })
    }
}

impl TryFrom<String> for Cover {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        Ok(Self(keyword(words.next())?, words.map(String::from).collect()))
    }
}

impl Effect {
    fn is_harmful(&self) -> bool {
        matches!(self.action, Action::Remove | Action::Write | Action::Tree | Action::To)
    }

    pub fn may_name_destination(&self) -> bool {
        use Action::*;
        !matches!(self.action, Read | Attach | Write | Place | Remove | Chmod | Tree)
    }
}

impl Selector {
    fn select<'a>(&self, arguments: &Arguments<'a>) -> Vec<Word<'a>> {
        let operands = arguments.operands.iter().copied();
        match self {
            Self::From(start) => operands.skip(*start).collect(),
            Self::Only(position) => operands.skip(*position).take(1).collect(),
            Self::Leading => {
                let first = arguments.operands.first().map_or(0, |word| word.at);
                let is_path =
                    |(offset, word): &(usize, Word)| word.at == first + offset && !matches!(word.text, b"!" | b"(");
                operands.enumerate().take_while(is_path).map(|(_, word)| word).collect()
            }
            Self::Last => operands.rev().take(1).collect(),
            Self::AllButLast => operands.take(arguments.operands.len().saturating_sub(1)).collect(),
            Self::Values(names) => arguments.values(names).collect(),
            Self::After(start) => operands
                .filter_map(|word| Some(Word { text: word.text.strip_prefix(start.as_bytes())?, ..word }))
                .collect(),
        }
    }
}

impl<'a> Invocation<'a> {
    pub(super) fn destinations(&self) -> Vec<Request> {
        // A server that the same script starts is not listening yet, so a run judges local ports at the socket.
        let is_judged = |peer: &Peer| self.situation.is_unwatched() || !destination::is_loopback(peer);
        self.peers().into_iter().filter(is_judged).map(egress).collect()
    }

    pub(super) fn effects(&self) -> Effects {
        let mut effects =
            Effects { destinations: self.peers().into_iter().map(egress).collect(), ..Effects::default() };
        let mut sources = Vec::new();
        for (action, words) in self.selections(|_| true) {
            words.into_iter().for_each(|word| self.add_file(action, word, &mut sources, &mut effects));
        }
        for Cover(need, words) in self.entry.with_shared().flat_map(|entry| &entry.covers) {
            self.add_need(*need, words, &mut effects);
        }
        effects
    }

    /// Whether the entry says which of the words are the paths that it removes or overwrites.
    pub fn names_its_victims(&self) -> bool {
        self.entry.effects.iter().any(Effect::is_harmful)
    }

    /// The paths that it removes or overwrites. `None` for one that is not evident.
    pub fn victims(&self) -> Vec<Option<PathBuf>> {
        let mut words: Vec<_> = self.selections(Effect::is_harmful).flat_map(|(_, words)| words).collect();
        words.sort_by_key(|word| word.at);
        words.dedup_by_key(|word| word.at);
        let is_copy = self.entry.effects.iter().any(|effect| effect.action == Action::To);
        let is_evident = |word: &Word| {
            !self.situation.is_computed(*word) && !(is_copy && remote_peer(*word, Direction::Upload).is_some())
        };
        words.into_iter().map(|word| Some(word).filter(is_evident).and_then(|word| self.situation.path(word))).collect()
    }

    /// The effects that apply, each with its words.
    fn selections(&self, is_wanted: impl Fn(&Effect) -> bool) -> impl Iterator<Item = (Action, Vec<Word<'a>>)> {
        let holds = |pattern: &Pattern| pattern.find(&self.arguments, &self.situation).is_some();
        let effects = self.entry.with_shared().flat_map(|entry| &entry.effects);
        effects
            .filter(move |effect| is_wanted(effect) && effect.condition.as_ref().is_none_or(holds) && !self.is_idle())
            .map(|effect| (effect.action, effect.selector.select(&self.arguments)))
    }

    fn peers(&self) -> Vec<Peer> {
        let mut peers: Vec<Peer> = Vec::new();
        for (action, words) in self.selections(Effect::may_name_destination) {
            let found: Vec<_> = if let Action::GitFetch | Action::GitPush = action {
                let direction = if action == Action::GitPush { Direction::Upload } else { Direction::Download };
                let urls = self.remotes(words.first().copied(), action == Action::GitPush);
                urls.iter().filter_map(|url| destination::of_location(url, direction)).collect()
            } else {
                words.into_iter().filter_map(|word| peer_of(action, word)).collect()
            };
            for peer in found {
                // The port of `ssh -p`, `scp -P` and their kin, or of the user's settings, is not in the word.
                let peer = Peer { port: peer.port.filter(|port| *port != 22), ..peer };
                if peers.len() < MOST_PEERS && !peers.contains(&peer) {
                    peers.push(peer);
                }
            }
        }
        peers
    }

    /// `sources` gathers what is read or moved, for a later `place`.
    fn add_file(&self, action: Action, word: Word, sources: &mut Vec<(Op, File)>, effects: &mut Effects) {
        let word = match action {
            Action::Attach => match memchr::memchr2(b'@', b'<', word.text) {
                Some(at) => {
                    Word { text: word.text[at + 1..].split(|byte| *byte == b';').next().unwrap_or_default(), ..word }
                }
                None => return,
            },
            Action::From | Action::To if remote_peer(word, Direction::Both).is_some() => return,
            _ => word,
        };
        let Some(path) = self.situation.path(word).filter(|_| word.text != b"-") else { return };
        let followed = || scene::resolve(&path);
        match action {
            Action::Read | Action::Attach | Action::From => {
                sources.push((Op::Write, File { path: path.clone(), found: None }));
                effects.files.push(Request::Read(self.existing(followed())));
            }
            Action::Write => effects.files.push(writing(followed())),
            Action::Chmod => effects.files.push(Request::Edit(Edit::new(Op::Chmod, self.existing(followed())))),
            Action::Remove if self.entry.effects.iter().any(|effect| effect.action == Action::Place) => {
                sources.push((Op::Rename, self.existing(path)));
            }
            Action::Remove => {
                let file = self.existing(path);
                let op = if file.kind() == Some(Kind::Directory) { Op::Rmdir } else { Op::Unlink };
                effects.files.push(Request::Edit(Edit::new(op, file)));
            }
            Action::Place | Action::To => {
                let is_directory = word.text.ends_with(b"/") || path.is_dir();
                if sources.is_empty() {
                    effects.files.push(writing(path.clone()));
                }
                for (op, source) in sources.drain(..) {
                    let name = source.path.file_name().filter(|_| is_directory);
                    let target = name.map_or_else(|| path.clone(), |name| followed().join(name));
                    effects.trees.extend(source.path.is_dir().then(|| target.clone()));
                    effects.files.push(match op {
                        Op::Rename => Request::Edit(Edit { source: Some(source), ..Edit::new(op, File::at(target)) }),
                        _ => writing(scene::resolve(&target)),
                    });
                }
            }
            Action::Tree => effects.trees.push(path),
            _ => {}
        }
    }

    /// The file at `path`. Under `guard check`, an operand counts as existing.
    fn existing(&self, path: PathBuf) -> File {
        let file = File::at(path);
        let assumed = Found { kind: Kind::Regular, id: FileId::default() };
        File { found: file.found.or((self.situation.command.stage == Stage::Check).then_some(assumed)), ..file }
    }

    fn add_need(&self, need: Need, words: &[String], effects: &mut Effects) {
        let home = self.situation.scene.home.as_ref();
        let paths = words.iter().filter_map(|word| match word.strip_prefix("~/") {
            Some(rest) => Some(scene::resolve(&home?.join(rest))),
            None => word.starts_with('/').then(|| scene::resolve(word.as_ref())),
        });
        match need {
            Need::Read => effects.needs.extend(paths.map(|path| Request::Read(File::at(path)))),
            Need::Write => effects.needs.extend(paths.map(writing)),
            Need::Reach => effects.needs.extend(words.iter().map(|word| match word.strip_prefix("unix:") {
                Some(path) => Request::Egress(Destination::Unix(scene::resolve(path.as_ref()))),
                None => egress(Peer { host: Some(word.clone()), ..Peer::default() }),
            })),
            Need::Mirror => {
                // Guard's own environment, since the agent chooses the command's.
                let files =
                    paths.filter_map(|path| crate::text::decode(&scene::read_regular(&path, 1 << 20).ok()?).ok());
                for text in files.chain(words.iter().filter_map(|name| std::env::var(name).ok())) {
                    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
                    let urls = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', ',', '|', '<', '>', '=']));
                    let peers = urls.filter_map(|url| destination::of_url(url, Direction::Download));
                    effects.needs.extend(peers.map(egress));
                }
            }
            Need::Helper => effects.helpers.extend(words.iter().cloned()),
            Need::Signals => effects.signals = true,
        }
    }
}

/// Further peers of one command are judged at the socket.
const MOST_PEERS: usize = 64;

fn peer_of(action: Action, word: Word) -> Option<Peer> {
    // A host that is computed is no valid name.
    let text = str::from_utf8(word.text).ok()?;
    match action {
        Action::Url => destination::of_url(text, Direction::Download),
        Action::Fetch => destination::of_address(text, Direction::Download),
        Action::Send => destination::of_address(text, Direction::Upload),
        Action::Host if text.contains("://") => destination::of_url(text, Direction::Both),
        Action::Host => destination::of_authority(text, None, Direction::Both).filter(|_| text.parse::<u16>().is_err()),
        Action::From => remote_peer(word, Direction::Download),
        Action::To => remote_peer(word, Direction::Upload),
        Action::Pull => destination::of_image(text, Direction::Download),
        Action::Push => destination::of_image(text, Direction::Upload),
        _ => None,
    }
}

fn remote_peer(word: Word, direction: Direction) -> Option<Peer> {
    destination::of_location(str::from_utf8(word.text).ok()?, direction)
}

fn egress(peer: Peer) -> Request {
    Request::Egress(Destination::Internet(peer))
}

fn writing(path: PathBuf) -> Request {
    let file = File::at(path);
    Request::Edit(Edit::new(if file.found.is_some() { Op::Write } else { Op::Create }, file))
}
