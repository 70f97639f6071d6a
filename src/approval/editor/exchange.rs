//! Decides what becomes of each message between the editor and the agent. Nothing here touches a
//! descriptor: messages come in, and bytes and events go out.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde_json::json;

use super::conversation::{Conversation, Purpose};
use super::json::Json;
use super::message::{self, Call, Code, Message, Outcome, Response, Unreadable};
use super::{capabilities, dialog};
use crate::text::clip;

const MOST_AGENT_REQUESTS: usize = 4096;
/// An agent that has this much to read gets no more errors until it has caught up.
const MOST_ERROR_BYTES: usize = 1 << 20;
const LONGEST_QUOTE: usize = 200;

/// What the relay must act on before it writes anything out.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// The user has sent a prompt with this text.
    Prompt(String),
    /// The user has stopped this session's work.
    Cancelled(String),
    /// The editor has responded to guard's request with this id.
    Responded(u64, Outcome),
    /// A message was not passed on, for this reason.
    Refused(String),
    /// The agent has printed a line that is no message.
    Printed(String),
}

#[derive(Default)]
pub struct Exchange {
    pub to_editor: Vec<u8>,
    pub to_agent: Vec<u8>,
    pub events: Vec<Event>,
    pub conversation: Conversation,
    /// What the agent's profile adds to the parameters of each session.
    pub session_settings: Option<Json>,
    /// The editor sees only ids from this one counter. So none of the agent's is ever guard's, and
    /// the agent learns nothing of guard's.
    pub last_id: u64,
    /// The agent's own ids for its open requests, by those that the editor sees.
    agents_ids: BTreeMap<u64, Json>,
    /// Requests that an earlier process of the agent has answered. This one has got the first.
    repeats: VecDeque<Call>,
    /// The editor's calls, while they wait for those.
    behind_repeats: Vec<u8>,
    error_bytes: usize,
    extensions: &'static [&'static str],
}

impl Exchange {
    /// `extensions` are patterns for further methods that the agent may call.
    pub fn new(extensions: &'static [&'static str]) -> Self {
        Self {
            extensions,
            ..Self::default()
        }
    }

    /// Brings the agent to where an earlier process was, one request at a time, unknown to the editor.
    pub fn repeat(&mut self, requests: Vec<Call>) {
        self.repeats = requests.into();
        self.send_next_repeat();
    }

    fn send_next_repeat(&mut self) {
        match self.repeats.front_mut() {
            Some(request) => {
                capabilities::limit_offer(&request.method, &mut request.params);
                if Purpose::of(&request.method) == Purpose::Initialize {
                    self.conversation.editor_called(request);
                }
                message::write(request, &mut self.to_agent);
            }
            None => self.to_agent.append(&mut self.behind_repeats),
        }
    }

    /// Whether some of the editor's calls have yet to reach `to_agent`.
    pub fn is_holding_back(&self) -> bool {
        !self.behind_repeats.is_empty()
    }

    /// Sends a request of guard's own, and returns its id.
    pub fn request(&mut self, call: Call) -> u64 {
        self.last_id += 1;
        let id = Some(Json::Number(self.last_id.into()));
        self.send_to_editor(&Call { id, ..call });
        self.last_id
    }

    /// Tells the editor that a request needs no response any more.
    pub fn withdraw(&mut self, id: u64) {
        let params = json!({"requestId": id});
        self.send_to_editor(&Call::notification("$/cancel_request", params));
    }

    pub fn send_to_editor(&mut self, message: &impl Serialize) {
        message::write(message, &mut self.to_editor);
    }

    pub fn editor_sent(&mut self, message: Result<Message, Unreadable>) {
        match message {
            Ok(Message::Call(call)) => self.editor_called(call),
            Ok(Message::Response(response)) => self.editor_responded(response),
            Err(line) => {
                self.send_to_editor(&Response::error(line.request, line.code, &line.why));
                // Whoever waits for it would otherwise wait for ever.
                if let Some(id) = line.response {
                    self.editor_responded(Response::error(id, Code::Internal, &line.why));
                }
            }
        }
    }

    fn editor_called(&mut self, mut call: Call) {
        capabilities::limit_offer(&call.method, &mut call.params);
        self.conversation.editor_called(&call);
        if let (Purpose::OpenSession, Some(settings)) =
            (Purpose::of(&call.method), &self.session_settings)
        {
            call.params.merge(settings);
        }
        if Purpose::of(&call.method) == Purpose::Prompt {
            // The other blocks are files and pictures, which anyone may have written.
            let blocks = call.params["prompt"].items().iter();
            let typed = blocks.filter(|block| block["type"].text() == Some("text"));
            let texts: Vec<_> = typed.filter_map(|block| block["text"].text()).collect();
            self.events.push(Event::Prompt(texts.join("\n")));
        } else if call.method == "session/cancel"
            && let Some(session) = call.params["sessionId"].text()
        {
            self.events.push(Event::Cancelled(session.into()));
        }
        if self.repeats.is_empty() {
            message::write(&call, &mut self.to_agent);
        } else {
            message::write(&call, &mut self.behind_repeats);
        }
    }

    fn editor_responded(&mut self, Response { id, outcome }: Response) {
        let Some(number) = id.number() else {
            return;
        };
        match self.agents_ids.remove(&number) {
            Some(id) => message::write(&Response { id, outcome }, &mut self.to_agent),
            None => self.events.push(Event::Responded(number, outcome)),
        }
    }

    /// Returns the agent's response, if `line` was one.
    pub fn agent_sent(&mut self, line: &[u8]) -> Option<Response> {
        match Message::parse(line) {
            Ok(Message::Call(call)) => self.agent_called(call),
            Ok(Message::Response(response)) => return self.agent_responded(response),
            Err(unreadable) => {
                self.events.push(if unreadable.code == Code::Parse {
                    let head = &line[..line.len().min(4 * LONGEST_QUOTE)];
                    Event::Printed(String::from_utf8_lossy(head).into_owned())
                } else {
                    Event::Refused(format!("a line of the agent's, since {}", unreadable.why))
                });
                self.refuse(unreadable.request, unreadable.code, &unreadable.why);
                let error = Response::error(unreadable.response?, Code::Internal, &unreadable.why);
                return self.agent_responded(error);
            }
        }
        None
    }

    fn agent_called(&mut self, mut call: Call) {
        if !capabilities::is_permitted(&call.method, self.extensions) {
            let method = clip(&call.method, LONGEST_QUOTE);
            let why = format!("`{method}`, since the editor does not act for the agent");
            if let Some(id) = call.id {
                self.refuse(id, Code::MethodNotFound, &format!("refused {why}"));
            }
            return self.events.push(Event::Refused(why));
        }
        if call.method == "$/cancel_request" {
            let mut requests = self.agents_ids.iter();
            let own = requests.find(|(_, id)| **id == call.params["requestId"]);
            if let Some((&number, _)) = own {
                self.withdraw(number);
            }
            return;
        }
        dialog::mark_imitations(&mut call);
        self.conversation.agent_called(&call);
        match call.id.take() {
            None => self.send_to_editor(&call),
            Some(id) if self.agents_ids.len() == MOST_AGENT_REQUESTS => {
                let why = format!("at most {MOST_AGENT_REQUESTS} requests can wait for the editor");
                self.refuse(id, Code::Internal, &why);
            }
            Some(id) => {
                let number = self.request(call);
                self.agents_ids.insert(number, id);
            }
        }
    }

    fn agent_responded(&mut self, mut response: Response) -> Option<Response> {
        let (Outcome::Result(body) | Outcome::Error(body)) = &mut response.outcome;
        capabilities::limit_response(body);
        self.conversation
            .agent_responded(&response.id, &response.outcome);
        let repeated = self.repeats.front().and_then(|request| request.id.as_ref());
        if repeated == Some(&response.id) {
            self.repeats.pop_front();
            self.send_next_repeat();
            return None;
        }
        self.send_to_editor(&response);
        Some(response)
    }

    fn refuse(&mut self, id: Json, code: Code, why: &str) {
        let before = self.to_agent.len();
        self.error_bytes = self.error_bytes.min(before);
        if self.error_bytes < MOST_ERROR_BYTES {
            message::write(&Response::error(id, code, why), &mut self.to_agent);
            self.error_bytes += self.to_agent.len() - before;
        }
    }
}
