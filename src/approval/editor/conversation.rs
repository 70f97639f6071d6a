//! Follows the editor's requests and sessions, to know where the user would see a question.

use indexmap::IndexMap;

use super::dialog::Place;
use super::json::Json;
use super::message::{Call, Outcome};

/// An agent that never responds must not fill guard's memory with the editor's help.
const MOST_REMEMBERED: usize = 4096;

/// What an editor's request is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Initialize,
    Login,
    /// It gives the agent a setting that holds for all sessions.
    Configure,
    OpenSession,
    Prompt,
    CloseSession,
    Other,
}

impl Purpose {
    pub fn of(method: &str) -> Self {
        match method {
            "initialize" => Self::Initialize,
            "authenticate" | "auth/login" => Self::Login,
            "logout" | "auth/logout" | "providers/set" | "providers/disable" => Self::Configure,
            "session/new" | "session/load" | "session/resume" | "session/fork" => Self::OpenSession,
            "session/prompt" => Self::Prompt,
            "session/close" | "session/delete" => Self::CloseSession,
            _ => Self::Other,
        }
    }
}

struct Waiting {
    id: Json,
    purpose: Purpose,
    session: Option<String>,
}

#[derive(Default)]
pub struct Conversation {
    /// The protocol's version, once the agent has agreed to it.
    pub version: u64,
    offered_version: u64,
    has_forms: bool,
    /// The editor's requests without a response, by their ids as JSON, oldest first.
    waiting: IndexMap<String, Waiting>,
    /// The open sessions. The one that was used last comes last.
    sessions: Vec<String>,
}

fn key(id: &Json) -> String {
    serde_json::to_string(id).unwrap_or_default()
}

impl Conversation {
    pub fn editor_called(&mut self, Call { id, method, params }: &Call) {
        let (purpose, session) = (Purpose::of(method), params["sessionId"].text());
        match (purpose, session) {
            (Purpose::Initialize, _) => {
                self.offered_version = params["protocolVersion"].number().unwrap_or(1);
                self.has_forms = ["clientCapabilities", "capabilities"]
                    .iter()
                    .any(|key| params[key]["elicitation"]["form"] != Json::Null);
            }
            (Purpose::Prompt, Some(session)) => self.use_session(session),
            (Purpose::CloseSession, Some(session)) => self.sessions.retain(|it| it != session),
            _ => {}
        }
        if let Some(id) = id.clone() {
            if self.waiting.len() == MOST_REMEMBERED {
                self.waiting.shift_remove_index(0);
            }
            let session = session.map(String::from);
            let waiting = Waiting {
                id,
                purpose,
                session,
            };
            self.waiting.insert(key(&waiting.id), waiting);
        }
    }

    pub fn agent_responded(&mut self, id: &Json, outcome: &Outcome) {
        let (Some(request), Outcome::Result(result)) =
            (self.waiting.shift_remove(&key(id)), outcome)
        else {
            return;
        };
        if request.purpose == Purpose::Initialize {
            let agreed = result["protocolVersion"].number().unwrap_or(1);
            self.version = agreed.min(self.offered_version);
        } else if request.purpose == Purpose::OpenSession
            && let Some(session) = result["sessionId"].text().or(request.session.as_deref())
        {
            self.use_session(session);
        }
    }

    /// Of several sessions at work, the one that has last reported a tool call is the likeliest to
    /// cause the next question.
    pub fn agent_called(&mut self, Call { params, .. }: &Call) {
        if (params["update"]["toolCallId"] != Json::Null || params["options"] != Json::Null)
            && let Some(session) = params["sessionId"].text()
            && self.sessions.iter().any(|open| open == session)
        {
            self.use_session(session);
        }
    }

    pub fn is_waiting(&self, id: &Json) -> bool {
        self.waiting.contains_key(&key(id))
    }

    /// Where a question should go now.
    pub fn place(&self) -> Option<Place> {
        let mut latest_first = self.sessions.iter().rev();
        if let Some(working) = latest_first.find(|session| self.is_working(session)) {
            return Some(Place::Session(working.clone()));
        }
        if let Some(login) = self.waiting_for(Purpose::Login).find(|_| self.has_forms) {
            return Some(Place::Request(login.id.clone()));
        }
        // While the user waits for a new thread, nobody looks at the old ones.
        let is_opening = self.waiting_for(Purpose::OpenSession).next().is_some();
        let latest = self.sessions.last().filter(|_| !is_opening);
        latest.cloned().map(Place::Session)
    }

    /// Whether the editor still shows what was put there.
    pub fn has(&self, place: &Place) -> bool {
        match place {
            Place::Session(session) => self.sessions.contains(session),
            Place::Request(id) => self.is_waiting(id),
        }
    }

    fn waiting_for(&self, purpose: Purpose) -> impl Iterator<Item = &Waiting> {
        self.waiting
            .values()
            .filter(move |it| it.purpose == purpose)
    }

    fn is_working(&self, session: &str) -> bool {
        let mut prompts = self.waiting_for(Purpose::Prompt);
        prompts.any(|prompt| prompt.session.as_deref() == Some(session))
    }

    fn use_session(&mut self, session: &str) {
        self.sessions.retain(|other| other != session);
        if self.sessions.len() == MOST_REMEMBERED {
            self.sessions.remove(0);
        }
        self.sessions.push(session.into());
    }
}
