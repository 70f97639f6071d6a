//! One of an entry's `effects`, such as `write -o|--output if !--dry`.

use serde::Deserialize;

use crate::command::catalogue::pattern::Pattern;
use crate::command::options::{Arguments, Word};

/// `ACTION WORDS [if PATTERN]`: what a command does with some of its words.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Effect {
    pub action: Action,
    pub selector: Selector,
    pub condition: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Read,
    /// Reads the file after an `@`, as in `curl -d @file`.
    Attach,
    Write,
    /// Writes there, or into it if it is a directory.
    Place,
    /// Makes a directory, with its parents, unless it is there.
    Make,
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
pub enum Selector {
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

fn keyword<T: serde::de::DeserializeOwned>(word: Option<&str>) -> Result<T, String> {
    serde_json::from_value(word.into()).map_err(|error| error.to_string())
}

impl TryFrom<String> for Effect {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (text, condition) = split_condition(&text)?;
        let (action, words) = text
            .split_once(' ')
            .ok_or("an effect needs an action and its words")?;
        let position = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        let selector = match words {
            "*" => Some(Selector::From(0)),
            "leading" => Some(Selector::Leading),
            "last" => Some(Selector::Last),
            "..last" => Some(Selector::AllButLast),
            _ if words.starts_with('-') => Some(Selector::Values(
                words.split('|').map(String::from).collect(),
            )),
            _ if words.ends_with('=') => Some(Selector::After(words.into())),
            _ => words
                .strip_suffix("..")
                .and_then(position)
                .map(Selector::From)
                .or(position(words).map(Selector::Only)),
        };
        Ok(Self {
            action: keyword(Some(action))?,
            selector: selector.ok_or_else(|| format!("`{words}` selects no words"))?,
            condition,
        })
    }
}

impl Effect {
    pub fn is_harmful(&self) -> bool {
        matches!(
            self.action,
            Action::Remove | Action::Write | Action::Tree | Action::To
        )
    }

    pub fn may_name_destination(&self) -> bool {
        use Action::*;
        !matches!(
            self.action,
            Read | Attach | Write | Place | Make | Remove | Chmod | Tree
        )
    }
}

impl Selector {
    pub fn select<'a>(&self, arguments: &Arguments<'a>) -> Vec<Word<'a>> {
        let operands = arguments.operands.iter().copied();
        match self {
            Self::From(start) => operands.skip(*start).collect(),
            Self::Only(position) => operands.skip(*position).take(1).collect(),
            Self::Leading => {
                let first = arguments.operands.first().map_or(0, |word| word.at);
                let is_path = |(offset, word): &(usize, Word)| {
                    word.at == first + offset && !matches!(word.text, b"!" | b"(")
                };
                operands
                    .enumerate()
                    .take_while(is_path)
                    .map(|(_, word)| word)
                    .collect()
            }
            Self::Last => operands.rev().take(1).collect(),
            Self::AllButLast => operands
                .take(arguments.operands.len().saturating_sub(1))
                .collect(),
            Self::Values(names) => arguments.values(names).collect(),
            Self::After(start) => operands
                .filter_map(|word| Some(word.part(word.text.strip_prefix(start.as_bytes())?)))
                .collect(),
        }
    }
}

/// `KIND WORD... [by PROGRAM...] [if PATTERN]`: what an approval covers beyond the command's own
/// words.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Cover {
    pub need: Need,
    pub words: Vec<String>,
    /// Which of the tool and its helpers get it; all of them if this is empty.
    pub by: Vec<String>,
    pub condition: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Read,
    Write,
    /// As `Write`, and for the scripts that it runs too.
    Install,
    Reach,
    /// The real values of these variables.
    Secrets,
    /// The same, and for all that it starts too.
    Shares,
    /// The URLs in these files and variables of the user's.
    Mirror,
    /// Programs that act for it, and whose execs the approval covers.
    Helper,
    /// Programs that act for it, and whose execs are judged as usual.
    Client,
    /// These programs, where its words tell it to run them.
    Told,
    Signals,
    /// What its words have a container daemon do.
    Containers,
    /// The approval brings no credential and no host.
    Steered,
    /// The same, if the run has set one of these variables.
    SteeredBy,
    /// It runs the code in these files of the project, so it gets no credential.
    Loads,
}

impl TryFrom<String> for Cover {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (text, condition) = split_condition(&text)?;
        let (text, by) = text.split_once(" by ").unwrap_or((text, ""));
        let mut words = text.split_whitespace();
        Ok(Self {
            need: keyword(words.next())?,
            words: words.map(String::from).collect(),
            by: by.split_whitespace().map(String::from).collect(),
            condition,
        })
    }
}

fn split_condition(text: &str) -> Result<(&str, Option<Pattern>), String> {
    match text.split_once(" if ") {
        Some((text, pattern)) => Ok((text, Some(pattern.to_owned().try_into()?))),
        None => Ok((text, None)),
    }
}
