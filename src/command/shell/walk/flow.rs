//! Lists, pipelines, conditions, loops and functions.

use super::scope::{self, PARAMETERS};
use super::{Jump, MOST_LEVELS, Walker};
use crate::command::shell::syntax::{self, Body, Gate, Statement, Step, Word};
use crate::command::shell::value::{Stream, Value};

/// A loop over more words than this is walked once, with a computed variable.
const MOST_ROUNDS: usize = 16;

impl Walker<'_> {
    /// Walks a script in the current shell, and returns its output, as do all that follow.
    pub(super) fn script(&mut self, code: &Value, input: &Stream) -> Stream {
        if !self.spend(code.text.len()) {
            return Stream::default();
        }
        let script = syntax::script(&code.text, MOST_LEVELS.saturating_sub(self.frame.level));
        if script.is_too_deep {
            self.give_up::<()>();
        }
        if code.is_computed && script.is_one_word() {
            // Nothing of it is known, as in `eval "$x"`.
            Stream::default()
        } else if script.is_sound && !code.is_computed {
            self.within(|_| {}, |walker| walker.steps(&script.steps, input))
        } else {
            self.maybe(|walker| walker.steps(&script.steps, input))
        }
    }

    /// Walks what may not run.
    pub(super) fn maybe(&mut self, walk: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let mark = self.scope.mark();
        let output = self.within(|frame| frame.conditions += 1, walk);
        self.scope.mark_unknown_since(mark);
        Stream {
            text: None,
            ..output
        }
    }

    /// Walks what cannot change the shell that starts it.
    pub(super) fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let (mark, jump) = (self.scope.mark(), self.jump);
        let output = walk(self);
        self.scope.restore(mark);
        self.jump = jump;
        output
    }

    /// What follows `&&` is expected to run, unless it follows a test. What follows `||` is not.
    pub(super) fn steps(&mut self, steps: &[Step], input: &Stream) -> Stream {
        let (mut output, mut expects_success) = (Stream::empty(), true);
        for step in steps {
            let is_expected =
                step.gate == Gate::Always || (step.gate == Gate::OnSuccess && expects_success);
            let walk = |walker: &mut Self| walker.pipeline(step, input);
            output.append(&if is_expected {
                walk(self)
            } else {
                self.maybe(walk)
            });
            let succeeds = !self.was_test && !step.is_negated;
            expects_success = if step.gate == Gate::OnFailure {
                expects_success || succeeds
            } else {
                is_expected && succeeds
            };
        }
        output
    }

    fn pipeline(&mut self, step: &Step, input: &Stream) -> Stream {
        if let ([statement], false) = (&step.pipeline[..], step.in_background) {
            return self.statement(statement, input);
        }
        let mut piped = None;
        for (position, statement) in step.pipeline.iter().enumerate() {
            let (is_piped, input) = (
                position + 1 < step.pipeline.len(),
                piped.as_ref().unwrap_or(input),
            );
            piped = Some(self.within(
                |frame| {
                    (frame.forks, frame.is_captured) =
                        (frame.forks + 1, frame.is_captured || is_piped)
                },
                |walker| walker.subshell(|walker| walker.statement(statement, input)),
            ));
        }
        piped.unwrap_or_default()
    }

    fn statement(&mut self, statement: &Statement, input: &Stream) -> Stream {
        if !self.spend(0) {
            return Stream::default();
        }
        self.redirected(statement, input, |walker, input| {
            walker.body(&statement.body, input)
        })
    }

    fn body(&mut self, body: &Body, input: &Stream) -> Stream {
        let (mut output, jump) = (Stream::empty(), self.jump);
        match body {
            Body::Simple { assignments, words } => return self.simple(assignments, words, input),
            Body::Group(steps) => return self.steps(steps, input),
            Body::Subshell(steps) => return self.subshell(|walker| walker.steps(steps, input)),
            Body::Choice {
                words,
                head,
                branches,
                ..
            } => {
                self.fields_of_all(words, input);
                output = self.steps(head, input);
                for branch in branches {
                    output.append(&self.maybe(|walker| walker.steps(branch, input)));
                }
            }
            Body::For { name, items, body } => {
                output = self.iterate(name, items.as_deref(), body, input)
            }
            Body::Test(words) => _ = self.fields_of_all(words, input),
            Body::Function { name, source } => {
                if self.spend(source.len()) {
                    self.scope.define(name, source);
                }
            }
        }
        if self.jump == Jump::OutOfLoop
            && matches!(body, Body::For { .. } | Body::Choice { is_loop: true, .. })
        {
            self.jump = jump;
        }
        self.was_test = matches!(body, Body::Test(_));
        output
    }

    fn iterate(
        &mut self,
        name: &[u8],
        items: Option<&[Word]>,
        body: &[Step],
        input: &Stream,
    ) -> Stream {
        let items = match items {
            Some(words) => self.fields_of_all(words, input),
            None => self
                .values_of(PARAMETERS)
                .unwrap_or_else(|| vec![scope::unknown(name)]),
        };
        let round = |walker: &mut Self, item: Value| {
            walker.scope.set(name, vec![item]);
            walker.steps(body, input)
        };
        if items.len() > MOST_ROUNDS {
            let item = Value {
                sources: Value::joined(&items, b"").sources,
                ..scope::unknown(name)
            };
            return self.maybe(|walker| round(walker, item));
        }
        let mut output = Stream::empty();
        for item in items {
            output.append(&if item.is_computed {
                self.maybe(|walker| round(walker, item))
            } else {
                round(self, item)
            });
        }
        output
    }

    /// `words` start with the function's name.
    pub(super) fn call(&mut self, source: &Value, words: &[Value], input: &Stream) -> Stream {
        if let Some((_, outer)) = self.calls.iter().find(|(name, _)| *name == words[0].text) {
            // Nothing ends this recursion, and each round starts further processes.
            if self.frame.forks > outer.forks
                && self.frame.conditions == outer.conditions
                && self.jump == Jump::None
            {
                self.note(self.pseudo_command("fork-bomb"));
            }
            return Stream::default();
        }
        let (mark, parameters) = (self.scope.mark(), self.values_of(PARAMETERS));
        let jump = std::mem::replace(&mut self.jump, Jump::None);
        self.scope.set(PARAMETERS, words[1..].to_vec());
        let output = self.within(
            |frame| frame.conditions += usize::from(jump != Jump::None),
            |walker| {
                walker.calls.push((words[0].text.clone(), walker.frame));
                let output = walker.script(source, input);
                walker.calls.pop();
                output
            },
        );
        // Its variables may have been local.
        self.scope.mark_unknown_since(mark);
        self.scope.set(
            PARAMETERS,
            parameters.unwrap_or_else(|| vec![scope::unknown(PARAMETERS)]),
        );
        self.jump = if self.jump == Jump::OutOfShell {
            self.jump
        } else {
            jump
        };
        output
    }
}
