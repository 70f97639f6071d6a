//! Which of the catalogue's rules a command matches.

use super::entry::{CommandClass, Entry, Rule, Severity};
use super::pattern::{Match, find_any};
use super::{Invocation, index};
use crate::command::options::{Arguments, Guess, Word};

/// Verbs stand near the start. Later operands are names and text.
const MOST_VERB_WORDS: usize = 7;

/// What the catalogue says about a command.
#[derive(Debug)]
pub struct Assessment {
    /// What it is if none of the hits holds.
    pub class: CommandClass,
    /// The most severe first.
    pub hits: Vec<Hit>,
}

/// A rule that a command matches.
#[derive(Debug)]
pub struct Hit {
    pub rule: &'static Rule,
    /// The file that the rule stands in.
    pub source: &'static str,
    /// The word that makes the command match, if a single word does.
    pub telling: Option<String>,
}

impl Invocation<'_> {
    pub fn assess(&self) -> Assessment {
        let mut hits = Vec::new();
        for (entry, globals) in &self.outer {
            self.match_rules(entry, globals, &mut hits);
        }
        let mut class = if self.is_idle() {
            if self.entry.class == CommandClass::Unknown {
                CommandClass::Unknown
            } else {
                CommandClass::ReadOnly
            }
        } else {
            self.classify(&mut hits)
        };
        if class == CommandClass::ReadOnly && self.is_local() {
            class = CommandClass::Unknown;
        }
        hits.sort_by_key(|hit| (std::cmp::Reverse(hit.rule.level), &hit.rule.id));
        hits.dedup_by_key(|hit| &hit.rule.id);
        Assessment { class, hits }
    }

    fn classify(&self, hits: &mut Vec<Hit>) -> CommandClass {
        let mut class = self.apply(self.entry, &self.arguments, hits);
        let is_decided = class.is_some();
        if self.arguments.is_guessed {
            self.apply(self.entry, &self.parse(Guess::Operand), hits);
        }
        if let Some(verbs) = self
            .entry
            .verbs
            .as_deref()
            .filter(|_| class.is_none() && hits.is_empty())
            .and_then(index::entry)
        {
            let mut operands = self.arguments.operands.clone();
            if operands.is_empty() && self.entry.class != CommandClass::Unknown {
                operands = self.parse(Guess::Operand).operands;
            }
            class = self.apply(verbs, &Arguments::of_operands(verb_words(&operands)), hits);
        }
        if let Some(language) = self
            .entry
            .speaks
            .as_deref()
            .filter(|_| !is_decided)
            .and_then(index::entry)
        {
            self.for_each_statement(|statement| {
                let known = hits.len();
                self.apply(language, statement, hits);
                hits[known..].iter_mut().for_each(|hit| hit.telling = None);
            });
        }
        class.unwrap_or(self.entry.class)
    }

    /// Adds the hits of `entry` and of the entries that it uses, unless one of them declares the
    /// command harmless.
    fn apply(
        &self,
        entry: &'static Entry,
        arguments: &Arguments,
        hits: &mut Vec<Hit>,
    ) -> Option<CommandClass> {
        let holds = |patterns| find_any(patterns, arguments, &self.context).is_some();
        for entry in entry.with_shared() {
            if holds(&entry.read_only) {
                return Some(CommandClass::ReadOnly);
            }
            if holds(&entry.ordinary) {
                return Some(CommandClass::Ordinary);
            }
        }
        for entry in entry.with_shared() {
            self.match_rules(entry, arguments, hits);
        }
        None
    }

    fn match_rules(&self, entry: &'static Entry, arguments: &Arguments, hits: &mut Vec<Hit>) {
        for rule in &entry.rules {
            if hits.iter().any(|hit| std::ptr::eq(hit.rule, rule)) {
                continue;
            }
            let found = match rule.when.as_slice() {
                // Only the name speaks against it, and a project may call its programs what it
                // likes.
                [] if rule.level == Severity::Ask
                    && rule.loses.is_none()
                    && self.is_projects_own() =>
                {
                    None
                }
                [] => Some(Match {
                    telling: Some(self.named_at),
                }),
                patterns => find_any(patterns, arguments, &self.context),
            };
            if let Some(found) =
                found.filter(|_| find_any(&rule.unless, arguments, &self.context).is_none())
            {
                let word = found
                    .telling
                    .and_then(|at| self.context.command.argv.get(at));
                let telling = word.map(|word| word.to_string_lossy().into_owned());
                hits.push(Hit {
                    rule,
                    source: &entry.source,
                    telling,
                });
            }
        }
    }
}

/// Splits `delete-bucket` and `apps:destroy` into their words, and leaves out paths and text.
fn verb_words<'a>(operands: &[Word<'a>]) -> Vec<Word<'a>> {
    let is_joint = |byte: &u8| b"-:_".contains(byte);
    let is_name = |word: &&Word| {
        word.text
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || is_joint(byte))
    };
    let names = operands.iter().take(MOST_VERB_WORDS).filter(is_name);
    names
        .flat_map(|word| word.text.split(is_joint).map(|text| word.part(text)))
        .collect()
}
