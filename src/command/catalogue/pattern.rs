//! The patterns of the catalogue, such as `** delete|rm -f|--force !--cached`. `docs/commands.md`
//! has their grammar.

use serde::Deserialize;

use super::choice::Choice;
use super::context::{CommandContext, Condition};
use crate::command::options::{Arguments, Word};

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    /// What the operands must be, in order.
    steps: Vec<Step>,
    /// What must (`true`) or must not hold besides. Conditions come last, since they can cost
    /// system calls.
    tests: Vec<(bool, Test)>,
}

#[derive(Debug)]
enum Step {
    Word(Choice),
    /// Any number of operands, none of which is one of these.
    Skip(Choice),
    End,
}

#[derive(Debug)]
enum Test {
    Flag {
        names: Vec<String>,
        value: Option<Choice>,
    },
    Operand(Choice),
    Holds(Condition),
}

/// A pattern's match.
#[derive(Clone, Copy, Debug, Default)]
pub struct Match {
    /// The position in `argv` of the word that tells most of why it matches.
    pub telling: Option<usize>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut steps, mut tests) = (Vec::new(), Vec::new());
        for term in text.split_whitespace() {
            let (is_wanted, body) = term
                .strip_prefix('!')
                .map_or((true, term), |body| (false, body));
            if let Some(condition) = body
                .strip_prefix('<')
                .and_then(|body| body.strip_suffix('>'))
            {
                tests.push((is_wanted, Test::Holds(condition.parse()?)));
            } else if body.starts_with('-') && body != "-" && !body.starts_with("-|") {
                let (names, value) = body
                    .split_once('=')
                    .map_or((body, None), |(names, value)| (names, Some(value)));
                let names = names.split('|').map(String::from).collect();
                tests.push((
                    is_wanted,
                    Test::Flag {
                        names,
                        value: value.map(Choice::new),
                    },
                ));
            } else if !is_wanted {
                tests.push((false, Test::Operand(Choice::new(body))));
            } else {
                steps.push(match body {
                    "$" => Step::End,
                    "**" => Step::Skip(Choice::default()),
                    _ => body.strip_prefix("**!").map_or_else(
                        || Step::Word(Choice::new(body)),
                        |barred| Step::Skip(Choice::new(barred)),
                    ),
                });
            }
        }
        tests.sort_by_key(|(_, test)| matches!(test, Test::Holds(_)));
        Ok(Self { steps, tests })
    }
}

impl Pattern {
    pub fn asks_about_input(&self) -> bool {
        self.tests
            .iter()
            .any(|(_, test)| matches!(test, Test::Holds(Condition::Fed(_))))
    }

    pub fn find(&self, arguments: &Arguments, context: &CommandContext) -> Option<Match> {
        let mut telling = follow(&self.steps, &arguments.operands, None)?;
        for (is_wanted, test) in &self.tests {
            let holds = match test {
                Test::Operand(choice) => arguments
                    .operands
                    .iter()
                    .any(|word| choice.matches(word.text)),
                Test::Flag { names, value } => {
                    let found = arguments
                        .flags
                        .iter()
                        .filter(|flag| flag.is_any(names))
                        .find(|flag| match value {
                            Some(choice) => {
                                flag.value.is_some_and(|value| choice.matches(value.text))
                            }
                            None => !flag.is_off(),
                        });
                    telling = found.map(|flag| flag.name.at).or(telling);
                    found.is_some()
                }
                Test::Holds(condition) => {
                    // No single word spells out what is fed to a command, or where it strikes.
                    telling =
                        telling.filter(|_| !is_wanted || matches!(condition, Condition::Unwatched));
                    context.holds(condition, arguments)
                }
            };
            if holds != *is_wanted {
                return None;
            }
        }
        Some(Match { telling })
    }
}

/// The first match of any of `patterns`.
pub fn find_any(
    patterns: &[Pattern],
    arguments: &Arguments,
    context: &CommandContext,
) -> Option<Match> {
    patterns
        .iter()
        .find_map(|pattern| pattern.find(arguments, context))
}

/// Matches `steps` against the start of `operands`, and gives the position of the last word that a
/// step named.
fn follow(steps: &[Step], operands: &[Word], telling: Option<usize>) -> Option<Option<usize>> {
    match steps {
        [] => Some(telling),
        [Step::End, ..] => operands.is_empty().then_some(telling),
        [Step::Word(choice), steps @ ..] => {
            let (word, operands) = operands
                .split_first()
                .filter(|(word, _)| choice.matches(word.text))?;
            follow(
                steps,
                operands,
                if choice.is_any() {
                    telling
                } else {
                    Some(word.at)
                },
            )
        }
        [Step::Skip(barred), steps @ ..] => {
            // Retrying only the last skip keeps the time linear in the number of operands.
            let next_skip = steps
                .iter()
                .position(|step| matches!(step, Step::Skip(_)))
                .unwrap_or(steps.len());
            let (run, later) = steps.split_at(next_skip);
            let mut rest = operands;
            loop {
                if let Some(telling) = follow(run, rest, telling) {
                    return follow(later, rest.get(run.len()..).unwrap_or_default(), telling);
                }
                rest = rest
                    .split_first()
                    .filter(|(word, _)| !barred.matches(word.text))?
                    .1;
            }
        }
    }
}
