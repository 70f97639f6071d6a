//! An editor names its project only when it opens a session, by which time the agent runs and the
//! policy is loaded. If the first session is for another project than guard was started in, this
//! run ends and hands the conversation over to a run in that project.

use std::io::{self, Write};
use std::os::fd::{IntoRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::conversation::Purpose;
use super::message::{self, Call, Message, Outcome, Response};
use crate::workspace::{Workspace, resolve};

/// With more than this before its first session, an editor stays in the workspace that it has.
const MOST_REQUESTS: usize = 256;

/// What the next run needs to go on where this one stops.
#[derive(Default, Serialize, Deserialize)]
pub struct Handover {
    #[serde(skip)]
    pub root: PathBuf,
    pub(super) last_id: u64,
    /// The requests that the agent has answered and must hear again, as lines.
    answered: Vec<u8>,
    /// What the editor has sent and got no response to.
    pub(super) input: Vec<u8>,
}

impl Handover {
    /// Puts it in a file in memory that stays open over an exec.
    pub fn store(&self) -> io::Result<RawFd> {
        let mut file = std::fs::File::from(memfd_create("guard-handover", MFdFlags::empty())?);
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file.into_raw_fd())
    }

    /// Reads and closes what [`Self::store`] has made.
    pub(super) fn load(fd: RawFd) -> io::Result<Self> {
        let stored = std::fs::read(format!("/proc/self/fd/{fd}"))?;
        nix::unistd::close(fd)?;
        Ok(serde_json::from_slice(&stored)?)
    }

    pub(super) fn answered(&self) -> Vec<Call> {
        let lines = self.answered.split(|&byte| byte == b'\n');
        let calls = lines.filter_map(|line| match Message::parse(line) {
            Ok(Message::Call(call)) => Some(call),
            _ => None,
        });
        calls.collect()
    }
}

/// Where a session's directory lies.
pub enum Location {
    InWorkspace,
    Outside(PathBuf),
    HandedOver(Handover),
}

/// Watches the conversation's beginning.
pub struct Opening {
    workspace: Arc<Workspace>,
    /// The editor's requests, and whether each has had its response. `None` once the workspace is
    /// settled.
    requests: Option<Vec<(Call, bool)>>,
    /// The directory of an older session may then be the agent's word, and not the editor's.
    has_listed_sessions: bool,
}

impl Opening {
    pub fn new(workspace: Arc<Workspace>, may_hand_over: bool) -> Self {
        Self {
            workspace,
            requests: may_hand_over.then(Vec::new),
            has_listed_sessions: false,
        }
    }

    /// For a call that opens a session, says where that is.
    pub fn editor_called(&mut self, call: &Call) -> Option<Location> {
        self.has_listed_sessions |= call.method == "session/list";
        self.requests.take_if(|it| it.len() == MOST_REQUESTS);
        if let Some(requests) = self.requests.as_mut().filter(|_| call.id.is_some()) {
            requests.push((call.clone(), false));
        }
        if Purpose::of(&call.method) != Purpose::OpenSession {
            return None;
        }
        let directory = Path::new(call.params["cwd"].text()?);
        let directory = directory.is_absolute().then(|| resolve(directory))?;
        let is_editors_choice = call.method == "session/new" || !self.has_listed_sessions;
        if is_editors_choice
            && self.requests.is_some()
            && let Some(root) = self.other_project(&directory)
        {
            return Some(Location::HandedOver(self.hand_over(root)));
        }
        Some(if self.workspace.contains(&directory) {
            Location::InWorkspace
        } else {
            Location::Outside(directory)
        })
    }

    pub fn agent_responded(&mut self, response: &Response) {
        let Some(requests) = &mut self.requests else {
            return;
        };
        let is_its_request = |(call, is_answered): &(Call, bool)| {
            !is_answered && call.id.as_ref() == Some(&response.id)
        };
        let Some(position) = requests.iter().position(is_its_request) else {
            return;
        };
        match (Purpose::of(&requests[position].0.method), &response.outcome) {
            (Purpose::OpenSession, Outcome::Result(_)) => self.requests = None,
            (Purpose::Initialize | Purpose::Login | Purpose::Configure, Outcome::Result(_)) => {
                requests[position].1 = true;
            }
            _ => drop(requests.remove(position)),
        }
    }

    /// The workspace of a run that started in `directory`, if that is a project and not this one.
    fn other_project(&self, directory: &Path) -> Option<PathBuf> {
        let own = &self.workspace;
        let other = Workspace::at(directory.to_owned(), own.home.as_deref(), None).ok()?;
        (directory.is_dir() && other.is_project && other.root != own.root).then_some(other.root)
    }

    fn hand_over(&mut self, root: PathBuf) -> Handover {
        let mut handover = Handover {
            root,
            ..Handover::default()
        };
        for (request, is_answered) in self.requests.take().into_iter().flatten() {
            if is_answered {
                message::write(&request, &mut handover.answered);
            } else {
                message::write(&request, &mut handover.input);
            }
        }
        handover
    }
}
