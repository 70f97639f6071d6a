//! The end of a rule that says whom it holds for: `by agent`, `by pytest`, `by npm alone`.

use super::path::{MissingDirectories, PathPattern};
use super::strictness::Strictness;
use crate::command::catalogue::kinds;
use crate::request::{Label, Program, Trust};
use crate::text::wildcard::Glob;
use crate::workspace::Workspace;

const FORMS: &str =
    "write `by agent`, `by model`, `by command`, `by PROGRAM` or `by PROGRAM alone`";

#[derive(Clone, Debug)]
pub enum By {
    Agent,
    /// What the model does directly: through the agent's own tools, a shell or a file utility.
    Model,
    /// Everything but the agent.
    Command,
    /// A program and all that it starts.
    Program(Named),
    /// A program and its helpers.
    Alone(Named),
}

#[derive(Clone, Debug)]
pub enum Named {
    Name(Glob),
    File(Vec<PathPattern>),
}

/// Splits a rule's text into what it is about, and what follows its `by`.
pub fn split(text: &str) -> (&str, Option<&str>) {
    let end = match text.rfind(')') {
        Some(bracket) => bracket + 1,
        None if text.contains('(') => text.len(),
        None => text.find(char::is_whitespace).unwrap_or(text.len()),
    };
    let (rule, rest) = (&text[..end], text[end..].trim_start());
    let (word, who) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    if word.eq_ignore_ascii_case("by") {
        (rule, Some(who.trim()))
    } else {
        (text, None)
    }
}

/// Whether `by NAME` would mean the program of this name, and nothing else.
pub fn can_name(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-+@".contains(letter);
    !name.is_empty() && name.chars().all(is_plain) && role_named(name).is_none()
}

fn role_named(word: &str) -> Option<By> {
    match &*word.to_ascii_lowercase() {
        "agent" => Some(By::Agent),
        "model" => Some(By::Model),
        "command" => Some(By::Command),
        _ => None,
    }
}

impl By {
    pub fn parse(text: &str, workspace: &Workspace) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [word] => role_named(word)
                .map_or_else(|| Named::parse(word, workspace).map(Self::Program), Ok),
            [word, last] if last.eq_ignore_ascii_case("alone") => {
                role_named(word).map_or_else(|| Named::parse(word, workspace).map(Self::Alone), Ok)
            }
            _ => Err(format!("`by` takes one program; {FORMS}")),
        }
    }

    pub fn holds_for(&self, program: &Program, strictness: Strictness) -> bool {
        let is_wide = strictness == Strictness::Wide;
        match self {
            Self::Agent => program.is_agent(),
            Self::Command => !program.is_agent(),
            // It may have been started by anything.
            _ if is_wide && program.starters.is_none() => true,
            Self::Model if is_wide => acts_for_model(program),
            Self::Model => acts_for_model(program) && (program.is_agent() || is_installed(program)),
            _ if !is_wide && program.tampered.is_raised() => false,
            Self::Program(named) => {
                let starters = program.starters.iter().flatten();
                let mut labels = program.labels.iter().chain(starters);
                labels.any(|label| named.matches(label, strictness))
            }
            Self::Alone(named) => program.principals().any(|principal| {
                let is_named = |label: &_| named.matches(label, strictness);
                principal.labels.iter().any(|label| is_named(label))
                    && (is_wide || acts_as(program, principal))
            }),
        }
    }

    /// Whether `program` is the very one that it names.
    pub fn names(&self, program: &Program) -> bool {
        let (Self::Program(named) | Self::Alone(named)) = self else {
            return false;
        };
        let mut labels = program.labels.iter();
        labels.any(|label| named.matches(label, Strictness::Narrow))
    }
}

/// Whether it is the agent, a shell that runs a line, or a program that only shows or changes the
/// files that it is told to.
pub fn acts_for_model(program: &Program) -> bool {
    let name = program.name();
    program.is_agent() || kinds::is_a("shell", name) || kinds::is_a("utility", name)
}

fn is_installed(program: &Program) -> bool {
    program.trust() == Trust::Installed
}

/// A helper must be as well installed as its tool: a project's `ssh` is none of git's.
fn acts_as(program: &Program, tool: &Program) -> bool {
    let on_the_way = program.principals();
    !program.is_relay
        && program.trust_as(tool) >= Some(Trust::Project)
        && on_the_way
            .take_while(|helper| !std::ptr::eq(*helper, tool))
            .all(|helper| helper.trust_at_exec >= tool.trust_at_exec)
}

impl Named {
    fn parse(word: &str, workspace: &Workspace) -> Result<Self, String> {
        if word.contains([',', '"', '\'', '|']) {
            return Err(format!(
                "`{word}` is no name of a program; write one rule for each, without quotes"
            ));
        }
        if !word.contains('/') {
            return Glob::parse(word).map(Self::Name);
        }
        let mut patterns = PathPattern::parse(word, workspace)?;
        let resolved: Vec<_> = patterns
            .iter()
            .filter_map(|pattern| {
                pattern.through_links(workspace, true, &mut MissingDirectories::default())
            })
            .collect();
        patterns.extend(resolved);
        Ok(Self::File(patterns))
    }

    fn matches(&self, label: &Label, strictness: Strictness) -> bool {
        let is_wide = strictness == Strictness::Wide;
        match self {
            Self::Name(name) => (is_wide || label.is_proven) && name.matches(label.name.as_bytes()),
            Self::File(patterns) => {
                (is_wide || label.is_intact)
                    && patterns.iter().any(|pattern| pattern.matches(&label.file))
            }
        }
    }
}
