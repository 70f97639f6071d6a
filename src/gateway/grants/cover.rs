//! The things that an approval or a refusal extends to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::command::catalogue::Users;
use crate::policy::{is_private, path_of};
use crate::request::{Destination, Edit, File, Op, Peer, Programs, Request, Traffic};

/// Requests other than commands.
#[derive(Clone, Debug, PartialEq)]
pub enum Cover {
    /// This request and those that amount to the same: other changes to the file, other connections
    /// to the peer.
    Like(Request),
    /// Changes in this directory.
    Tree(PathBuf),
    /// Reads in this directory.
    Reads(PathBuf),
    /// Renaming this temporary file onto one file beside it: the first that is tried.
    Replacement(PathBuf, Arc<OnceLock<PathBuf>>),
    /// Signals to any process but the agent and the tools.
    Signals,
    /// What a client has a container daemon do, with those of its words that the user has seen.
    Containers(Vec<OsString>),
}

impl Cover {
    /// What an approval of `request` extends to.
    pub fn of(request: Request) -> Self {
        match request {
            // A new directory holds nothing of value, and a moved one takes its entries along.
            Request::Edit(edit) if edit.op == Op::Mkdir || is_whole_tree(&edit) => {
                Self::Tree(edit.file.path)
            }
            Request::Read(file) if file.is_directory() => Self::Reads(file.path),
            request => Self::Like(request),
        }
    }

    /// For what a command needs: a directory there means all that is in it.
    pub fn of_need(request: Request) -> Self {
        match request {
            Request::Edit(edit) if edit.file.path.is_dir() => Self::Tree(edit.file.path),
            Request::Read(file) if file.path.is_dir() => Self::Reads(file.path),
            request => Self::of(request),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Like(request) => path_of(request),
            Self::Tree(path) | Self::Reads(path) | Self::Replacement(path, _) => Some(path),
            Self::Signals | Self::Containers(_) => None,
        }
    }

    /// The connection, if it is one to a host.
    pub fn host(&self) -> Option<&Request> {
        match self {
            Self::Like(request @ Request::Egress(Destination::Internet(_))) => Some(request),
            _ => None,
        }
    }

    pub fn is_removal(&self) -> bool {
        matches!(self, Self::Like(request) if is_removal(request))
    }

    pub fn includes(&self, part: &Request) -> bool {
        match (self, part) {
            (Self::Like(shown), _) => is_like(shown, part),
            (Self::Tree(top), Request::Edit(Edit { file, .. }))
            | (Self::Reads(top), Request::Read(file)) => file.path.starts_with(top),
            (
                Self::Replacement(temporary, target),
                Request::Edit(Edit {
                    op: Op::Rename,
                    file,
                    source: Some(source),
                    ..
                }),
            ) => {
                source.path == *temporary
                    && file.path.parent() == temporary.parent()
                    && *target.get_or_init(|| file.path.clone()) == file.path
            }
            (Self::Containers(_), Request::Container(_)) => true,
            (Self::Signals, Request::Signal(signal)) => !Programs::of_run()
                .program_of(signal.target.pid)
                .is_shielded(),
            _ => false,
        }
    }
}

/// Whether a cover lifts a `confirm` or an ask rule that no question showed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifts {
    Never,
    /// `rm -r` takes the hooks and keys in its tree along, but `cp -r` plants none.
    Removals,
    /// What the command needs although no word names it: who gets that, and whether it lifts. The
    /// key for `git push` is for ssh, and not for a hook or the rest of the script.
    Need(Users, bool),
    Always,
}

/// Covers with an index by path, since a command can name thousands of files and then change each.
#[derive(Clone, Debug, Default)]
pub struct Covers {
    /// Only [`Self::push`] may add to it.
    pub list: Vec<(Cover, Lifts)>,
    /// Positions in the list, by the length and the bytes of each cover's path. A cover that is not
    /// tied to a path has the empty one.
    index: BTreeMap<usize, FxHashMap<Vec<u8>, Vec<usize>>>,
}

impl Covers {
    pub fn push(&mut self, cover: Cover, lifts: Lifts) {
        let path = match cover {
            Cover::Replacement(..) => None,
            _ => cover.path(),
        };
        let key = path.map_or(&[][..], |path| {
            path.components().as_path().as_os_str().as_encoded_bytes()
        });
        self.index
            .entry(key.len())
            .or_default()
            .entry(key.into())
            .or_default()
            .push(self.list.len());
        self.list.push((cover, lifts));
    }

    /// Those whose path is a prefix of `path`, which are all that can be about it.
    fn near(&self, path: Option<&Path>) -> impl Iterator<Item = &(Cover, Lifts)> {
        let path = path.map_or(&[][..], |path| path.as_os_str().as_encoded_bytes());
        self.index
            .range(..=path.len())
            .filter_map(|(length, paths)| paths.get(&path[..*length]))
            .flatten()
            .map(|position| &self.list[*position])
    }

    pub fn including(&self, part: &Request) -> impl Iterator<Item = &(Cover, Lifts)> {
        self.near(path_of(part))
            .filter(|(cover, _)| cover.includes(part))
    }

    pub fn contains(&self, cover: &Cover) -> bool {
        self.near(cover.path()).any(|(known, _)| known == cover)
    }
}

impl FromIterator<(Cover, Lifts)> for Covers {
    fn from_iter<I: IntoIterator<Item = (Cover, Lifts)>>(list: I) -> Self {
        let mut covers = Self::default();
        for (cover, lifts) in list {
            covers.push(cover, lifts);
        }
        covers
    }
}

pub fn is_removal(request: &Request) -> bool {
    matches!(
        request,
        Request::Edit(Edit {
            op: Op::Unlink | Op::Rmdir,
            ..
        })
    )
}

/// Whether `edit` is one end of a directory's move. Only a move removes a directory that is not
/// empty.
pub fn is_whole_tree(edit: &Edit) -> bool {
    edit.source.as_ref().is_some_and(File::is_directory)
        || (edit.op == Op::Rmdir
            && edit
                .file
                .path
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_some()))
}

fn is_like(shown: &Request, part: &Request) -> bool {
    match (shown, part) {
        (Request::Edit(shown), Request::Edit(edit)) => {
            // A file that is judged by its content was approved with that content.
            let is_as_shown = !shown.op.is_metadata()
                && (shown.content.is_none() || shown.content == edit.content);
            shown.file.path == edit.file.path && (edit.op.is_metadata() || is_as_shown)
        }
        (Request::Read(shown), Request::Read(file)) => shown.path == file.path,
        (
            Request::Egress(Destination::Internet(shown)),
            Request::Egress(Destination::Internet(peer)),
        ) => {
            reaches(shown, peer)
                && (shown.traffic == Traffic::Unread || shown.traffic == peer.traffic)
        }
        (Request::Container(shown), Request::Container(part)) => {
            let is_shown = |action| shown.actions.iter().any(|it| it.is_like(action));
            part.actions.iter().all(is_shown)
        }
        (Request::Signal(shown), Request::Signal(signal)) => shown.target == signal.target,
        _ => shown == part,
    }
}

fn reaches(shown: &Peer, peer: &Peer) -> bool {
    let canonical = |peer: &Peer| peer.address.map(|address| address.to_canonical());
    let is_same_address = shown.address.is_some() && canonical(shown) == canonical(peer);
    let is_host = match (shown.host.as_deref(), peer.host.as_deref()) {
        (None, _) => is_same_address,
        (Some("localhost"), _) if canonical(peer).is_some_and(|address| address.is_loopback()) => {
            true
        }
        (Some(name), None) => {
            is_same_address
                || name
                    .parse()
                    .is_ok_and(|address| canonical(peer) == Some(address))
        }
        (Some(name), Some(host)) => {
            let is_named = name
                .strip_prefix('*')
                .map_or(name == host, |domain| host.ends_with(domain));
            // Whoever owns a public name can point it at this machine.
            is_named
                && (is_same_address || is_local_name(name) || !peer.address.is_some_and(is_private))
        }
    };
    is_host
        && shown
            .port
            .zip(peer.port)
            .is_none_or(|(shown, port)| shown == port)
}

fn is_local_name(name: &str) -> bool {
    let endings = [".localhost", ".local", ".internal", ".lan", ".home.arpa"];
    !name.starts_with('*')
        && (!name.contains('.') || endings.iter().any(|ending| name.ends_with(ending)))
}

impl Display for Cover {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Like(request) => request.fmt(out),
            Self::Tree(top) => write!(out, "change {} and what is in it", top.display()),
            Self::Reads(top) => write!(out, "read what is in {}", top.display()),
            Self::Replacement(path, _) => {
                write!(
                    out,
                    "put it in the place of one file in {}",
                    path.parent().unwrap_or(path).display()
                )
            }
            Self::Containers(_) => out.write_str("have the container daemon do what it says"),
            Self::Signals => out.write_str("send its signals"),
        }
    }
}

/// `github.com` for `api.github.com`, but not `com` or `co.uk`.
pub fn domain_of(host: &str) -> Option<&str> {
    let (_, domain) = host.split_once('.')?;
    let (name, rest) = domain.split_once('.')?;
    (name.len() > 3 || rest.len() > 2).then_some(domain)
}
