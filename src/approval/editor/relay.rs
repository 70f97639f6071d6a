//! The thread that moves messages between the editor and the agent.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;

use super::dialog::Place;
use super::exchange::{Event, Exchange};
use super::handover::{Handover, Location, Opening};
use super::message::Message;
use super::questions::Questions;
use super::streams::Peer;
use crate::approval::queue::Queue;
use crate::approval::waker::Waker;
use crate::debug::OrLog;
use crate::gateway::By;
use crate::sys::process::pidfd_send_signal;
use crate::sys::socket::is_ready;
use crate::text;

/// The agent waits while the editor has more than this to read.
const EDITORS_BACKLOG: usize = 64 << 10;
/// This is large, because an agent that waits for an answer may read nothing, and the answer must
/// still get through.
const AGENTS_BACKLOG: usize = 256 << 20;
/// So many of the agent's faulty lines are reported. The others only get their errors.
const MOST_REPORTS: usize = 200;
/// They empty the largest pipe. A process outside the run may have been given it, and write on.
const LAST_READS: usize = 256;
/// How long the editor may read nothing of the agent's last messages.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long an agent that is handed over has for each step of its end.
const GRACE: Duration = Duration::from_secs(1);

/// What the run does about the conversation.
pub trait Listener: Send {
    /// The user has sent a prompt, which the agent gets once this returns.
    fn prompted(&self, text: &str);

    /// Something that belongs in the audit log and the closing summary.
    fn warn(&self, id: &str, text: &str);
}

pub struct Relay {
    pub editor: Peer,
    pub agent: Peer,
    pub exchange: Exchange,
    pub opening: Opening,
    /// The queue, if its questions go to the editor.
    pub questions: Option<(Arc<Queue>, Questions)>,
    pub listener: Box<dyn Listener>,
    pub waker: Arc<Waker>,
    /// Raised once every process of the run has ended.
    pub is_over: Arc<AtomicBool>,
    /// What the editor had sent to an earlier run.
    pub early_input: Vec<u8>,
    pub reports: usize,
}

impl Relay {
    /// Runs until the run is over, or is to be handed over. `process` is a pidfd of the agent.
    pub fn run(mut self, process: &OwnedFd) -> Option<Handover> {
        let mut input = self.editor.lines.completed_by(&self.early_input);
        loop {
            if let Some(handover) = self.take_from_editor(input) {
                self.end_agent(process);
                self.finish();
                return Some(handover);
            }
            // It is read before the agent's pipe, so that nothing can come after the last read.
            if self.is_over.load(Ordering::Acquire) {
                for _ in 0..LAST_READS {
                    if !self.take_from_agent() {
                        break;
                    }
                }
                self.finish();
                return None;
            }
            let deadline = self.update_questions();
            self.editor.send(&mut self.exchange.to_editor);
            self.agent.send(&mut self.exchange.to_agent);
            self.pass_on_closes();
            let (has_editor_sent, has_agent_sent) = self.wait(deadline);
            if has_agent_sent {
                self.take_from_agent();
            }
            input = has_editor_sent
                .then(|| self.editor.receive())
                .flatten()
                .unwrap_or_default();
        }
    }

    /// Returns whether the editor, and whether the agent, has something to be read.
    fn wait(&mut self, deadline: Option<Instant>) -> (bool, bool) {
        let (to_editor, to_agent) = (self.exchange.to_editor.len(), self.exchange.to_agent.len());
        let room = if to_editor > 0 {
            PollFlags::POLLOUT
        } else {
            // Then only the editor's end is reported.
            PollFlags::empty()
        };
        let wanted = [
            (
                self.editor.input().filter(|_| to_agent < AGENTS_BACKLOG),
                PollFlags::POLLIN,
            ),
            (
                self.agent.input().filter(|_| to_editor < EDITORS_BACKLOG),
                PollFlags::POLLIN,
            ),
            (self.editor.output(), room),
            (
                self.agent.output().filter(|_| to_agent > 0),
                PollFlags::POLLOUT,
            ),
        ];
        let watched = wanted.iter().filter_map(|&(fd, flags)| Some((fd?, flags)));
        let (_, events) = self.waker.wait(&Vec::from_iter(watched), deadline);
        let mut events = events.into_iter();
        let [from_editor, from_agent, editors_end, _] =
            wanted.map(|(fd, _)| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
        if editors_end.intersects(PollFlags::POLLERR | PollFlags::POLLHUP | PollFlags::POLLNVAL) {
            self.editor.close_output();
        }
        (!from_editor.is_empty(), !from_agent.is_empty())
    }

    fn take_from_editor(&mut self, lines: Vec<Vec<u8>>) -> Option<Handover> {
        let mut lines = lines.into_iter();
        while let Some(line) = lines.next() {
            let message = Message::parse(&line);
            let location = match &message {
                Ok(Message::Call(call)) => self.opening.editor_called(call),
                _ => None,
            };
            match location {
                Some(Location::HandedOver(mut handover)) => {
                    let unfinished = self.editor.lines.unfinished().to_vec();
                    let unread: Vec<_> = lines.chain([unfinished]).collect();
                    handover.input.extend(unread.join(&b'\n'));
                    handover.last_id = self.exchange.last_id;
                    return Some(handover);
                }
                Some(Location::Outside(directory)) => {
                    let directory = directory.display();
                    let text = format!(
                        "the editor opened a session in {directory}, which is outside the workspace, so changes there need approval"
                    );
                    text::tell(&text);
                    self.listener.warn("editor.outside", &text);
                }
                Some(Location::InWorkspace) | None => {}
            }
            self.exchange.editor_sent(message);
            self.act_on_events();
        }
        None
    }

    /// Returns whether there was anything to read.
    fn take_from_agent(&mut self) -> bool {
        let Some(lines) = self.agent.receive() else {
            return false;
        };
        for line in lines {
            if let Some(response) = self.exchange.agent_sent(&line) {
                self.opening.agent_responded(&response);
            }
            self.act_on_events();
        }
        true
    }

    fn act_on_events(&mut self) {
        for event in std::mem::take(&mut self.exchange.events) {
            match (event, &mut self.questions) {
                (Event::Prompt(text), _) => self.listener.prompted(&text),
                (Event::Responded(id, outcome), Some((_, questions))) => {
                    questions.responded(id, &outcome, &mut self.exchange);
                }
                (Event::Cancelled(session), Some((_, questions))) => {
                    let cancelled = Place::Session(session);
                    questions.refuse_where(|place| *place == cancelled);
                }
                (Event::Refused(what), _) if self.reports < MOST_REPORTS => {
                    self.reports += 1;
                    let text = format!("kept from the editor: {what}");
                    self.listener.warn("editor.refused", &text);
                }
                (Event::Printed(line), _) if self.reports < MOST_REPORTS => {
                    self.reports += 1;
                    text::tell(format_args!("the agent printed: {line}"));
                }
                _ => {}
            }
        }
    }

    fn update_questions(&mut self) -> Option<Instant> {
        let (_, questions) = self.questions.as_mut()?;
        questions.update(&mut self.exchange)
    }

    /// The agent finds its streams closed as it would without guard.
    fn pass_on_closes(&mut self) {
        let (can_hear, can_tell) = (
            self.editor.input().is_some(),
            self.editor.output().is_some(),
        );
        if !can_hear && self.exchange.to_agent.is_empty() && !self.exchange.is_holding_back() {
            self.agent.close_output();
        }
        if !can_tell {
            self.agent.close_input();
        }
        if !can_hear || !can_tell {
            self.stop_asking();
        }
    }

    fn stop_asking(&mut self) {
        if let Some((queue, _)) = self.questions.take() {
            queue.close(By::Nobody);
        }
    }

    /// The end of its input is how an editor asks an agent to exit.
    fn end_agent(&mut self, process: &OwnedFd) {
        self.stop_asking();
        self.agent.close_output();
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if !is_ready(process, PollFlags::POLLIN, GRACE) {
                pidfd_send_signal(process.as_fd(), signal, None, 0).or_log();
            }
        }
    }

    /// Writes out what is left for the editor.
    fn finish(&mut self) {
        self.update_questions();
        self.editor.send(&mut self.exchange.to_editor);
        while !self.exchange.to_editor.is_empty()
            && let Some(output) = self.editor.output()
            && is_ready(output, PollFlags::POLLOUT, PATIENCE)
        {
            self.editor.send(&mut self.exchange.to_editor);
        }
    }
}
