//! Lists, pipelines, compound statements and redirections.

use std::rc::Rc;

use super::cursor::{Parser, is_delimiter};
use super::{
    Body, Gate, Heredoc, Part, Redirect, Statement, Step, Target, Word, assignment_length,
    name_length,
};

impl<'a> Parser<'a> {
    pub fn script(&mut self) -> Vec<Step<'a>> {
        let mut steps = self.list();
        // A `)` or `fi` that closes nothing.
        while self.peek().is_some() {
            self.is_sound = false;
            self.take(self.keyword().len().max(1));
            steps.extend(self.list());
        }
        steps
    }

    /// Steps up to the word or operator that closes a list.
    pub fn list(&mut self) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        self.skip_lines();
        while !self.is_at_end_of_list() {
            let (first, start) = (steps.len(), self.at);
            steps.push(self.step(Gate::Always));
            while let Some(gate) = self.gate() {
                self.skip_lines();
                steps.push(self.step(gate));
            }
            if self.eat("&") {
                let job = Statement {
                    body: Body::Subshell(steps.split_off(first)),
                    redirects: Vec::new(),
                };
                steps.push(Step {
                    gate: Gate::Always,
                    is_negated: false,
                    in_background: true,
                    pipeline: vec![job],
                });
            } else if !self.is_at_end_of_list() && !self.eat(";") && self.peek() != Some(b'\n') {
                self.is_sound = false;
                self.take(usize::from(self.at == start));
            }
            self.skip_lines();
        }
        steps
    }

    fn is_at_end_of_list(&self) -> bool {
        matches!(self.rest(), [] | [b')', ..] | [b';', b';' | b'&', ..])
            || matches!(
                self.keyword(),
                b"}" | b"then" | b"elif" | b"else" | b"fi" | b"do" | b"done" | b"esac"
            )
    }

    fn gate(&mut self) -> Option<Gate> {
        if self.eat("&&") {
            Some(Gate::OnSuccess)
        } else {
            self.eat("||").then_some(Gate::OnFailure)
        }
    }

    fn step(&mut self, gate: Gate) -> Step<'a> {
        let mut step = Step {
            gate,
            is_negated: false,
            in_background: false,
            pipeline: Vec::with_capacity(1),
        };
        loop {
            match self.keyword() {
                b"!" => step.is_negated = true,
                b"coproc" => step.in_background = true,
                // With options, `time` is read as the program of that name.
                b"time" if !self.rest().starts_with(b"time -") => {}
                _ => break,
            }
            self.take(self.keyword().len());
            self.skip_blanks();
        }
        step.pipeline.extend(self.nested(Self::statement));
        while !self.rest().starts_with(b"||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines();
            step.pipeline.extend(self.nested(Self::statement));
        }
        step
    }

    fn statement(&mut self) -> Statement<'a> {
        let Some(body) = self.compound() else {
            return self.simple();
        };
        self.skip_blanks();
        Statement {
            body,
            redirects: std::iter::from_fn(|| self.redirect()).collect(),
        }
    }

    fn compound(&mut self) -> Option<Body<'a>> {
        if self.is_at_arithmetic() {
            return Some(Body::Test(vec![self.arithmetic()]));
        }
        if self.eat("(") {
            let steps = self.list();
            self.expect(")");
            return Some(Body::Subshell(steps));
        }
        let parse = match self.keyword() {
            b"{" => |parser: &mut Self| Body::Group(parser.list_until("}")),
            b"if" => Self::conditional,
            b"while" | b"until" => Self::repetition,
            b"for" | b"select" => Self::iteration,
            b"case" => Self::case,
            b"[[" => Self::test,
            b"function" => Self::function,
            _ => return self.is_at_function().then(|| self.function()),
        };
        self.take(self.keyword().len());
        self.skip_blanks();
        Some(parse(self))
    }

    fn list_until(&mut self, keyword: &str) -> Vec<Step<'a>> {
        let steps = self.list();
        self.expect_keyword(keyword);
        steps
    }

    fn conditional(&mut self) -> Body<'a> {
        let head = self.list_until("then");
        let mut branches = vec![self.list()];
        while self.eat_keyword("elif") {
            branches.extend([self.list_until("then"), self.list()]);
        }
        if self.eat_keyword("else") {
            branches.push(self.list());
        }
        self.expect_keyword("fi");
        Body::Choice {
            words: Vec::new(),
            head,
            branches,
            is_loop: false,
        }
    }

    fn repetition(&mut self) -> Body<'a> {
        Body::Choice {
            words: Vec::new(),
            head: self.list(),
            branches: vec![self.loop_body()],
            is_loop: true,
        }
    }

    fn iteration(&mut self) -> Body<'a> {
        if self.rest().starts_with(b"((") {
            return Body::Choice {
                words: vec![self.arithmetic()],
                head: Vec::new(),
                branches: vec![self.loop_body()],
                is_loop: true,
            };
        }
        let name = self.take(name_length(self.rest()));
        self.skip_lines();
        let items = self.eat_keyword("in").then(|| self.words());
        Body::For {
            name,
            items,
            body: self.loop_body(),
        }
    }

    fn loop_body(&mut self) -> Vec<Step<'a>> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        if self.eat_keyword("{") {
            return self.list_until("}");
        }
        self.expect_keyword("do");
        self.list_until("done")
    }

    fn case(&mut self) -> Body<'a> {
        let (mut words, mut branches) = (vec![self.word()], Vec::new());
        self.skip_lines();
        self.expect_keyword("in");
        self.skip_lines();
        while self.keyword() != b"esac" {
            self.eat("(");
            words.extend(self.words());
            while self.eat("|") {
                words.extend(self.words());
            }
            self.expect(")");
            branches.push(self.list());
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                break;
            }
            self.skip_lines();
        }
        self.expect_keyword("esac");
        Body::Choice {
            words,
            head: Vec::new(),
            branches,
            is_loop: false,
        }
    }

    fn test(&mut self) -> Body<'a> {
        let mut words = Vec::new();
        while self.keyword() != b"]]" && self.peek().is_some() {
            let word = self.word();
            self.take(usize::from(word.is_empty()));
            words.push(word);
            self.take_while(|byte| byte.is_ascii_whitespace());
        }
        self.expect_keyword("]]");
        Body::Test(words)
    }

    fn is_at_function(&self) -> bool {
        let name = self
            .rest()
            .iter()
            .take_while(|byte| !is_delimiter(**byte) && !b"=$'\"\\`".contains(byte))
            .count();
        name > 0 && parentheses_length(&self.rest()[name..]).is_some()
    }

    fn function(&mut self) -> Body<'a> {
        let name = self.take_while(|byte| !is_delimiter(byte));
        self.take(parentheses_length(self.rest()).unwrap_or(0));
        self.skip_lines();
        let start = self.at;
        self.nested(Self::statement);
        Body::Function {
            name,
            source: &self.text[start..self.at],
        }
    }

    fn simple(&mut self) -> Statement<'a> {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            redirects.extend(std::iter::from_fn(|| self.redirect()));
            let is_assignment = words.is_empty() && assignment_length(self.rest()).is_some();
            let word = self.word();
            if word.is_empty() {
                break;
            }
            if is_assignment {
                &mut assignments
            } else {
                &mut words
            }
            .push(word);
            self.skip_blanks();
        }
        self.is_sound &= assignments.len() + words.len() + redirects.len() > 0;
        Statement {
            body: Body::Simple { assignments, words },
            redirects,
        }
    }

    fn redirect(&mut self) -> Option<Redirect<'a>> {
        let rest = self.rest();
        let prefix = match rest {
            [b'&', b'>', ..] => 1,
            [b'{', name @ ..] if name.get(name_length(name)) == Some(&b'}') => {
                name_length(name) + 2
            }
            _ => rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        let default = match &rest[prefix..] {
            [b'<' | b'>', b'(', ..] => return None,
            [b'<', ..] => 0,
            [b'>', ..] => 1,
            _ => return None,
        };
        let descriptor = match self.take(prefix) {
            b"" | b"&" => default,
            number => str::from_utf8(number)
                .ok()
                .and_then(|number| number.parse().ok())
                .unwrap_or(u32::MAX),
        };
        let operators = ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];
        let operator = operators.into_iter().find(|operator| self.eat(operator))?;
        self.skip_blanks();
        let word = self.word();
        self.is_sound &= !word.is_empty();
        self.skip_blanks();
        let target = match operator {
            "<" => Target::Read(word),
            "<&" | ">&" => Target::Copy(word),
            "<<<" => Target::HereString(word),
            "<<" | "<<-" => self.heredoc(&word, operator == "<<-"),
            _ => Target::Write {
                word,
                truncates: matches!(operator, ">" | ">|"),
            },
        };
        Some(Redirect { descriptor, target })
    }

    fn heredoc(&mut self, word: &Word<'a>, strips_tabs: bool) -> Target<'a> {
        let (mut delimiter, mut expands) = (Vec::new(), true);
        for part in word {
            expands &= !matches!(
                part,
                Part::Quoted(_)
                    | Part::Expansion {
                        is_quoted: true,
                        ..
                    }
            );
            delimiter.extend_from_slice(match part {
                Part::Bare(text) | Part::Expansion { source: text, .. } => text,
                Part::Quoted(text) => text,
                Part::Array(_) => b"",
            });
        }
        let heredoc = Heredoc {
            script: self.text,
            span: Rc::default(),
            expands,
            strips_tabs,
        };
        self.heredocs.push((heredoc.clone(), delimiter));
        Target::Heredoc(heredoc)
    }
}

/// The length of the `()` that `text` starts with, blanks included.
fn parentheses_length(text: &[u8]) -> Option<usize> {
    let after = text
        .trim_ascii_start()
        .strip_prefix(b"(")?
        .trim_ascii_start()
        .strip_prefix(b")")?;
    Some(text.len() - after.len())
}
