//! A question as the editor shows it, and the user's choice.

use serde_json::{Value, json};

use super::json::Json;
use super::message::{Call, Outcome};
use crate::approval::Details;
use crate::approval::queue::refusal;
use crate::gateway::{Answer, By, Lifetime};
use crate::text::{clip, code_span};

/// The start of each of guard's titles, and of none of the agent's.
pub const MARK: &str = "🛡 guard: ";
const AGENTS_MARK: &str = "agent: ";
const TITLE_LENGTH: usize = 120;
const FACT_LENGTH: usize = 20_000;

/// Where the editor can show a question.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// In the thread of this session.
    Session(String),
    /// In a form that belongs to the editor's request with this id. A login has no session.
    Request(Json),
}

pub struct Dialog {
    place: Place,
    /// The agent cannot guess this, so its updates cannot change what the user reads.
    tool_call: String,
    buttons: Vec<Button>,
}

struct Button {
    name: String,
    allow: bool,
    lifetime: Lifetime,
    scope: usize,
    by: By,
}

impl Dialog {
    pub fn new(details: &Details, place: Place) -> Self {
        use std::hash::{BuildHasher, RandomState};
        let secret = RandomState::new().hash_one(&details.id);
        Self {
            place,
            tool_call: format!("guard-{secret:016x}"),
            buttons: buttons(details),
        }
    }

    /// The request that shows it, in this `version` of the protocol, still without an id.
    pub fn request(&self, details: &Details, version: u64) -> Call {
        let what = clip(&details.what.join("; "), TITLE_LENGTH);
        let (title, facts) = (format!("{MARK}{}", code_span(&what)), facts(details));
        let buttons = self.buttons.iter();
        let session = match &self.place {
            Place::Session(session) => session,
            Place::Request(id) => {
                let choices = buttons.map(|it| json!({"const": it.id(), "title": it.name}));
                let field = json!({"type": "string", "title": "Answer", "oneOf": Value::from_iter(choices)});
                let form = json!({"type": "object", "properties": {"answer": field}, "required": ["answer"]});
                let message = format!("{title}\n\n{facts}");
                let params = json!({"mode": "form", "requestId": id, "message": message, "requestedSchema": form});
                return Call::notification("elicitation/create", params);
            }
        };
        let options =
            buttons.map(|it| json!({"optionId": it.id(), "name": it.name, "kind": it.kind()}));
        let mut params = json!({"sessionId": session, "options": Value::from_iter(options)});
        if version >= 2 {
            params["title"] = format!("{MARK}{what}").into();
            params["description"] = facts.into();
        } else {
            params["toolCall"] = json!({
                "toolCallId": self.tool_call,
                "title": title,
                "kind": "other",
                "status": "pending",
                "content": [{"type": "content", "content": {"type": "text", "text": facts}}],
            });
        }
        Call::notification("session/request_permission", params)
    }

    /// Anything but one of its buttons is a no.
    pub fn answer(&self, outcome: &Outcome) -> Answer {
        let Outcome::Result(result) = outcome else {
            return refusal(By::Nobody);
        };
        let (chosen, is_accepted) = match self.place {
            Place::Session(_) => (
                &result["outcome"]["optionId"],
                result["outcome"]["outcome"].text() == Some("selected"),
            ),
            Place::Request(_) => (
                &result["content"]["answer"],
                result["action"].text() == Some("accept"),
            ),
        };
        let mut buttons = self.buttons.iter();
        match buttons.find(|button| is_accepted && chosen.text() == Some(&button.id())) {
            Some(button) => Answer {
                allow: button.allow,
                lifetime: button.lifetime,
                scope: button.scope,
                ..refusal(button.by)
            },
            None => refusal(By::User),
        }
    }

    /// The update without which the editor would show its tool call as running for ever.
    pub fn closing(&self, is_refused: bool, version: u64) -> Option<Call> {
        let Place::Session(session) = &self.place else {
            return None;
        };
        let update = json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": self.tool_call,
            "status": if is_refused { "failed" } else { "completed" },
        });
        let params = json!({"sessionId": session, "update": update});
        (version < 2).then(|| Call::notification("session/update", params))
    }
}

/// An editor's keys choose the first button of their kind, so that is the narrowest one.
fn buttons(details: &Details) -> Vec<Button> {
    let button = |name: &str, allow, lifetime, scope| Button {
        name: name.into(),
        allow,
        lifetime,
        scope,
        by: By::User,
    };
    let mut buttons = vec![button("Allow once", true, Lifetime::Once, 0)];
    for (scope, choice) in details.choices.iter().enumerate() {
        let name = format!("Always allow {}", clip(&choice.label, TITLE_LENGTH));
        buttons.push(button(&name, true, Lifetime::Always, scope));
    }
    buttons.extend([
        button("Allow until the agent ends", true, Lifetime::Run, 0),
        button("Refuse", false, Lifetime::Once, 0),
        button("Always refuse", false, Lifetime::Always, 0),
    ]);
    buttons.extend(details.stand_ins.then(|| Button {
        by: By::StandIns,
        ..button(
            "Go on with stand-ins for the secrets",
            false,
            Lifetime::Once,
            0,
        )
    }));
    buttons
}

impl Button {
    fn kind(&self) -> &'static str {
        match (self.allow, self.lifetime) {
            (true, Lifetime::Once) => "allow_once",
            (true, _) => "allow_always",
            (false, Lifetime::Once) => "reject_once",
            (false, _) => "reject_always",
        }
    }

    fn id(&self) -> String {
        match (self.lifetime, self.scope) {
            _ if self.by == By::StandIns => "stand_ins".into(),
            (Lifetime::Run, _) => "allow_for_run".into(),
            (_, 0) => self.kind().into(),
            (_, scope) => format!("{}_{scope}", self.kind()),
        }
    }
}

/// What the terminal shows, as a block of code in Markdown. No line of it starts with the agent's
/// text, so none can end the block.
fn facts(details: &Details) -> String {
    let scopes = details.choices.iter().map(ToString::to_string).collect();
    let mut block = String::from("```text\n");
    for (label, paragraphs) in details.facts().into_iter().chain([("always", scopes)]) {
        let whole = paragraphs.join("\n");
        let shown = clip(&whole, FACT_LENGTH);
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        for (label, line) in labels.zip(shown.lines()) {
            block += &format!("{label:<7}{line}\n");
        }
        if shown != whole {
            block += "       (shortened; `guard pending --json` has all of it)\n";
        }
    }
    block + "```"
}

/// Says whose they are on those titles in the agent's call that could pass for guard's.
pub fn mark_imitations(call: &mut Call) {
    let titles: &[&[&str]] = match &*call.method {
        "session/update" if call.params["update"]["toolCallId"] == Json::Null => &[],
        "session/update" => &[&["update", "title"]],
        _ => &[
            &["title"],
            &["message"],
            &["toolCall", "title"],
            &["subject", "toolCall", "title"],
        ],
    };
    for path in titles {
        if let Some(Json::Text(title)) = call.params.at_mut(path)
            && could_be_guards(title)
        {
            title.insert_str(0, AGENTS_MARK);
        }
    }
}

/// It could, unless an ASCII letter or digit departs from "guard" before anything that may be
/// drawn as something else: a character outside ASCII, or Markdown's entities, tags and links.
fn could_be_guards(title: &str) -> bool {
    let mut expected = "guard".chars().peekable();
    for character in title.chars() {
        if !character.is_ascii() || "&<[$:".contains(character) {
            return true;
        } else if character.is_ascii_alphanumeric() {
            if expected.next() != Some(character.to_ascii_lowercase()) {
                return false;
            } else if expected.peek().is_none() {
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_titles_that_could_be_guards_count() {
        for title in [
            MARK,
            " **Guard** asks",
            "g\u{200b}uard",
            "&#103;uard",
            "[](x)guard",
            "ɡuard",
            ":shield: guard",
        ] {
            assert!(could_be_guards(title), "{title}");
        }
        for title in [
            "git status",
            "`rm -rf src`",
            "Read src/guard.rs",
            "Write 说明.md",
            "",
        ] {
            assert!(!could_be_guards(title), "{title}");
        }
    }
}
