//! What a record of the audit log holds, short of its place in the chain. Every text that can come
//! from the agent is masked here.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Not;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::gateway::{By, Decision, Outside, Verdict};
use crate::inspect::Level;
use crate::request::json::{Form, Json};
use crate::request::{Request, Role};
use crate::{secrets, text};

/// A JSON object, with more escaped than JSON asks for, so that the log is safe to `cat`.
#[derive(Clone)]
pub struct Record(Vec<u8>);

/// A request with its final verdict, before it is masked and encoded.
pub struct Decided {
    pub time: Timestamp,
    pub pid: u32,
    /// For a command: the nearest ancestor that has a record.
    pub parent: Option<u32>,
    pub request: Request,
    pub verdict: Verdict,
}

impl Decided {
    pub fn record(&self) -> Record {
        let parent = matches!(self.request, Request::Shell(_)).then_some(self.parent);
        Record::verdict(self.pid, parent, &self.request, &self.verdict)
    }
}

#[derive(Serialize)]
struct VerdictFields<'a> {
    pid: u32,
    /// Only a command has the field, which may be null.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    beneficiary: Option<Cow<'a, str>>,
    #[serde(flatten)]
    request: Json<'a>,
    decision: Decision,
    asked: bool,
    by: By,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: Cow<'a, str>,
    #[serde(skip_serializing_if = "Not::not")]
    silent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    outside: Option<Outside>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subjects: Vec<Json<'a>>,
    findings: Vec<Finding<'a>>,
}

#[derive(Serialize)]
struct Finding<'a> {
    inspector: Cow<'a, str>,
    id: Cow<'a, str>,
    level: Level,
    reason: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    impact: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Event<'a> {
    pid: u32,
    tool: &'a str,
    event: &'a str,
    input: Value,
    decision: Decision,
    asked: bool,
    by: By,
    findings: [(); 0],
    #[serde(flatten)]
    details: Value,
}

impl Record {
    fn new(fields: &impl Serialize) -> Self {
        let json = serde_json::to_string(fields).expect("a record's keys are strings");
        // Without a branch, the compiler checks many bytes at once.
        let is_plain = json
            .bytes()
            .fold(true, |all, byte| all & (byte < 0x7f) & (byte != b'#'));
        Self(
            if is_plain {
                json
            } else {
                text::inert_json(&json)
            }
            .into(),
        )
    }

    fn verdict(
        pid: u32,
        parent: Option<Option<u32>>,
        request: &Request,
        verdict: &Verdict,
    ) -> Self {
        let is_whole = verdict
            .subjects
            .iter()
            .all(|subject| match (subject, request) {
                (Request::Shell(part), Request::Shell(whole)) => part.argv == whole.argv,
                _ => subject == request,
            });
        let subjects = verdict.subjects.iter().filter(|_| !is_whole);
        let findings = verdict.findings.iter().map(|finding| Finding {
            inspector: mask_wording(&finding.inspector),
            id: mask_wording(&finding.id),
            level: finding.level,
            reason: mask_wording(&finding.reason),
            confidence: (finding.confidence < 1.0).then_some(finding.confidence),
            impact: finding.impact.as_deref().map(secrets::mask),
        });
        Self::new(&VerdictFields {
            pid,
            parent,
            role: verdict.role,
            beneficiary: verdict.beneficiary.as_deref().map(secrets::mask),
            request: Json::new(request, Form::Masked),
            decision: verdict.decision,
            asked: verdict.asked,
            by: verdict.by,
            reason: mask_repeated(&verdict.reason),
            silent: verdict.silent,
            outside: verdict.outside,
            subjects: subjects.map(|part| Json::new(part, Form::Masked)).collect(),
            findings: findings.collect(),
        })
    }

    /// A record about the run itself, with the fields of `details`. It has those of a verdict too,
    /// so that one filter can read every line.
    pub fn event(pid: u32, event: &str, input: Value, details: Value) -> Self {
        Self::new(&Event {
            pid,
            tool: "run",
            event,
            input,
            decision: Decision::Allow,
            asked: false,
            by: By::Guard,
            findings: [],
            details,
        })
    }

    pub fn note(pid: u32, id: &str, text: &str) -> Self {
        Self::event(
            pid,
            "note",
            json!({"id": id, "text": secrets::mask(text)}),
            json!({}),
        )
    }

    /// Makes it stand for `count` repeats.
    pub fn counted(mut self, count: u64) -> Self {
        self.0.pop();
        self.0.extend(format!(r#","count":{count}}}"#).bytes());
        self
    }

    /// The object's members, without its braces.
    pub fn members(&self) -> &[u8] {
        &self.0[1..self.0.len() - 1]
    }
}

/// Text that is part of the program holds no secret, and most findings' is.
#[expect(clippy::ptr_arg, reason = "whether it is borrowed is what matters")]
fn mask_wording<'a>(text: &'a Cow<'static, str>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(fixed) => (*fixed).into(),
        Cow::Owned(text) => mask_repeated(text),
    }
}

/// For text that tends to be the same in one record after another, such as the rule that allows a
/// whole tree. The last few texts that held no secret are not searched again.
fn mask_repeated(text: &str) -> Cow<'_, str> {
    const REMEMBERED: usize = 4;
    const LONGEST: usize = 1024;
    thread_local!(static CLEAN: RefCell<VecDeque<String>> = RefCell::default());
    CLEAN.with_borrow_mut(|clean| {
        if clean.iter().any(|known| known == text) {
            return text.into();
        }
        let masked = secrets::mask(text);
        if masked == text && text.len() <= LONGEST {
            clean.truncate(REMEMBERED - 1);
            clean.push_front(text.into());
        }
        masked
    })
}

/// A request's `tool` and `input`, as its record has them.
pub fn describe(request: &Request) -> Value {
    json!(Json::new(request, Form::Masked))
}
