//! What a command will go on to do, as far as its words show: the `effects` and `covers` of an
//! entry.

mod address;
mod daemon;
mod effect;
mod files;
mod needs;
mod peers;

use std::path::PathBuf;

use self::effect::Action;
pub use self::effect::{Cover, Effect, Need};
use super::Invocation;
use super::pattern::Pattern;
use crate::command::options::Word;
use crate::request::{Destination, Edit, File, Peer, Request};

/// What a command will go on to do, as far as its words show.
#[derive(Debug, Default)]
pub struct Effects {
    /// Destinations that it names. They are judged with the command.
    pub destinations: Vec<Request>,
    /// Whether those are git remotes that the workspace had before the run.
    pub has_old_remotes: bool,
    /// Files that it names, to read or to change. `guard check` judges them; a run judges them at
    /// their own calls.
    pub files: Vec<Request>,
    /// What else an approval of it covers: its registry, the credential for its remote, what it
    /// needs to change.
    pub needs: Vec<Needed>,
    /// Trees in which an approval of it covers changes, as for `rm -r`.
    pub trees: Vec<PathBuf>,
    /// Other programs that it runs as steps of its own.
    pub helpers: Vec<String>,
    /// Programs that its words tell it to run over and over, as `find -exec rm` does.
    pub told: Vec<String>,
    /// Whether sending signals is what it is for.
    pub signals: bool,
    /// Whether it has a container daemon do its work.
    pub containers: bool,
}

/// One thing that an approval covers although no word names it.
#[derive(Debug)]
pub struct Needed {
    pub request: Request,
    pub users: Users,
}

/// Who gets what a command needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Users {
    /// The tool and its helpers.
    Tool,
    /// Those of them that fit one of these patterns.
    Only(&'static [String]),
    /// All that it starts too.
    Descendants,
}

impl<'a> Invocation<'a> {
    /// Whether the condition of `cover` holds.
    pub(super) fn applies(&self, cover: &Cover) -> bool {
        let holds = |pattern: &Pattern| pattern.find(&self.arguments, &self.context).is_some();
        cover.condition.as_ref().is_none_or(holds)
    }

    pub(super) fn destinations(&self) -> Vec<Request> {
        // A server that the same script starts is not listening yet, so a run judges local ports at
        // the socket.
        let is_judged = |peer: &Peer| self.context.is_unwatched() || !address::is_loopback(peer);
        self.peers()
            .into_iter()
            .filter(is_judged)
            .map(egress)
            .collect()
    }

    pub(super) fn effects(&self) -> Effects {
        let mut effects = Effects {
            destinations: self.peers().into_iter().map(egress).collect(),
            ..Effects::default()
        };
        let mut sources = Vec::new();
        for (action, words) in self.selections(|_| true) {
            if let Action::GitFetch | Action::GitPush = action {
                effects.has_old_remotes =
                    self.keeps_to_old_remotes(words.first().copied(), action == Action::GitPush);
                effects.trees.extend(self.receiving_directories());
            }
            for word in words {
                self.add_file(action, word, &mut sources, &mut effects);
            }
        }
        for cover in self.entry.with_shared().flat_map(|entry| &entry.covers) {
            if self.applies(cover) {
                cover.add_to(&mut effects, self.context.workspace);
            }
        }
        effects.told.retain(|program| {
            self.values(&["-exec", "-execdir"])
                .contains(&program.as_bytes())
        });
        effects
    }

    /// The effects that apply, each with its words.
    fn selections(
        &self,
        is_wanted: impl Fn(&Effect) -> bool,
    ) -> impl Iterator<Item = (Action, Vec<Word<'a>>)> {
        let holds = |pattern: &Pattern| pattern.find(&self.arguments, &self.context).is_some();
        let effects = self.entry.with_shared().flat_map(|entry| &entry.effects);
        effects
            .filter(move |effect| {
                is_wanted(effect) && effect.condition.as_ref().is_none_or(holds) && !self.is_idle()
            })
            .map(|effect| (effect.action, effect.selector.select(&self.arguments)))
    }
}

fn egress(peer: Peer) -> Request {
    Request::Egress(Destination::Internet(peer))
}

fn writing(path: PathBuf) -> Request {
    Request::Edit(Edit::writing(File::at(path)))
}
