//! Finds what inline code in another language plainly does: the trees that it removes and the
//! commands that it runs. It reads calls and simple expressions. What else the code does is judged
//! at its system calls.

mod expression;
mod language;
mod tokens;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::value::Value;
use crate::command::data::Words;
use expression::{Evaluator, expressions, is_one_of};
pub use language::LANGUAGES;
use language::Language;
use tokens::Token;

/// How many tokens of a call's arguments are read, how many calls and assignments, and how deeply
/// nested code.
const LONGEST_CALL: usize = 128;
const MOST_STATEMENTS: usize = 1024;
const MOST_LEVELS: usize = 2;

pub enum Operation {
    Script(Value),
    /// It has at least one word.
    Command(Vec<Value>),
    RemoveTree(Value),
    Remove(Value),
    Read(Value),
    Write(Value),
    /// The name of a catalogue entry that says what the code is, such as `fork-bomb`.
    PseudoCommand(&'static str),
}

struct Reader<'a> {
    evaluator: Evaluator<'a>,
    /// The modules of `Language::imported` that the code mentions, with their calls.
    imported: Vec<&'a Words>,
    /// What `import a as b` has renamed.
    aliases: FxHashMap<&'a [u8], &'a [u8]>,
    makes_temporaries: bool,
    lists_files: bool,
    level: usize,
}

pub fn operations(language: &str, code: &[u8], home: &Value) -> Vec<Operation> {
    LANGUAGES
        .get(language)
        .map(|language| read(language, code, home, 0))
        .unwrap_or_default()
}

fn read(language: &'static Language, code: &[u8], home: &Value, level: usize) -> Vec<Operation> {
    let tokens = tokens::split(language, code);
    let mentions = |word: &[u8]| memmem::find(code, word).is_some();
    let mut reader = Reader {
        evaluator: Evaluator {
            language,
            home,
            variables: Default::default(),
        },
        imported: language
            .imported
            .iter()
            .filter(|(module, _)| mentions(module.as_bytes()))
            .map(|(_, calls)| calls)
            .collect(),
        aliases: FxHashMap::default(),
        makes_temporaries: language.temporary.iter().any(mentions),
        lists_files: language.lists.iter().any(mentions),
        level,
    };
    let mut operations =
        Vec::from_iter(is_bomb(language, &tokens).then_some(Operation::PseudoCommand("fork-bomb")));
    let signs = language.signs.iter().filter(|(_, lists)| {
        lists
            .iter()
            .all(|names| has_one_of(language, &tokens, names))
    });
    operations.extend(signs.map(|(name, _)| Operation::PseudoCommand(name)));
    let mut assignments = 0..MOST_STATEMENTS;
    for position in 0..tokens.len() {
        let (before, rest) = (
            tokens[..position].last(),
            &tokens[position..tokens.len().min(position + LONGEST_CALL)],
        );
        match rest {
            _ if operations.len() >= MOST_STATEMENTS => break,
            [Token::Command(script), ..] => operations.push(Operation::Script(script.clone())),
            [Token::Sign(b'|'), Token::Text(script), ..]
            | [
                Token::Text(script),
                Token::Sign(b'|'),
                Token::Name(b"getline"),
                ..,
            ] if language.pipes && !before.is_some_and(|before| before.is(b'|')) => {
                operations.push(Operation::Script(script.clone()));
            }
            // Neither a comparison nor a keyword argument sets a variable.
            [_, Token::Sign(b'='), Token::Sign(b'='), ..] => {}
            [_, Token::Sign(b'='), ..] if matches!(before, Some(Token::Sign(b',' | b'('))) => {}
            [Token::Name(name), Token::Sign(b'='), value @ ..] => {
                reader.assign(name, value, assignments.next().is_some())
            }
            [
                Token::Name(name),
                Token::Name(b"as"),
                Token::Name(alias),
                ..,
            ] => _ = reader.aliases.insert(alias, name),
            [Token::Name(b"for"), Token::Name(name), ..] => reader.assign(name, &[], false),
            [
                Token::Name(name),
                Token::Sign(b'('),
                Token::Text(_),
                Token::Sign(b')'),
                after @ ..,
            ] if is_one_of(name, &language.same) => {
                operations.extend(reader.method(&rest[..4], after));
            }
            // A word in a regular expression is no call.
            [Token::Name(_), Token::Sign(b'/' | b'|'), ..] => {}
            [Token::Name(name), arguments @ ..]
                if !matches!(
                    before,
                    Some(Token::Name(b"def" | b"function" | b"sub" | b"import"))
                ) =>
            {
                operations.extend(reader.call(name, arguments));
            }
            _ => {}
        }
    }
    operations
}

impl<'a> Reader<'a> {
    fn assign(&mut self, name: &'a [u8], tokens: &[Token], is_read: bool) {
        let values = expressions(tokens, false)
            .first()
            .filter(|_| is_read)
            .map(|value| self.evaluator.values(value, 0));
        match values.filter(|values| {
            values.iter().map(|value| value.text.len()).sum::<usize>() <= expression::LONGEST_VALUE
        }) {
            Some(values) => self.evaluator.variables.insert(name, values),
            None => self.evaluator.variables.remove(name),
        };
    }

    fn call(&self, name: &[u8], tokens: &[Token]) -> Vec<Operation> {
        let language = self.evaluator.language;
        let name = self.aliases.get(name).unwrap_or(&name);
        let is = |names| is_one_of(name, names);
        let arguments = || match tokens {
            [Token::Sign(b'('), inside @ ..] => expressions(inside, true),
            // Perl, Ruby and Lua need no parentheses.
            [Token::Text(_) | Token::Name(_), ..] => expressions(tokens, false),
            _ => Vec::new(),
        };
        let first = || {
            arguments()
                .first()
                .map(|tokens| self.evaluator.values(tokens, 0))
                .unwrap_or_default()
        };
        let paths = || {
            first().into_iter().filter(|path| {
                !(path.text.is_empty() || path.is_computed && self.makes_temporaries)
            })
        };
        let known_paths = || paths().filter(|path| !path.is_computed);
        let is_recursive = |token: &Token| matches!(token, Token::Name(b"recursive"));
        if is(&language.runs) || is(&language.runs_named) || self.imported.iter().copied().any(is) {
            Vec::from_iter(self.command(&arguments(), is(&language.runs_named)))
        } else if is(&language.removes_trees)
            || (is(&language.removes_if_recursive)
                && arguments().into_iter().flatten().any(is_recursive))
        {
            paths().map(Operation::RemoveTree).collect()
        } else if is(&language.removes) || is(&language.removes_if_recursive) {
            let evident: Vec<_> = known_paths().map(Operation::Remove).collect();
            let is_sweep = evident.is_empty() && self.lists_files && !self.makes_temporaries;
            if is_sweep {
                vec![Operation::Remove(Value::computed("$file"))]
            } else {
                evident
            }
        } else if is(&language.writes)
            || (is(&language.reads) && arguments().iter().skip(1).any(|mode| is_writing_mode(mode)))
        {
            known_paths().map(Operation::Write).collect()
        } else if is(&language.reads) {
            known_paths().map(Operation::Read).collect()
        } else if is(&language.evaluates)
            && self.level < MOST_LEVELS
            && matches!(arguments().first(), Some([Token::Text(_)]))
        {
            first()
                .iter()
                .flat_map(|code| read(language, &code.text, self.evaluator.home, self.level + 1))
                .collect()
        } else {
            Vec::new()
        }
    }

    /// `Path('a').unlink()`: `after` follows the path.
    fn method(&self, path: &[Token], after: &[Token]) -> Option<Operation> {
        let language = self.evaluator.language;
        let ([Token::Sign(b'.'), Token::Name(name), ..] | [Token::Name(name), ..]) = after else {
            return None;
        };
        let path = self
            .evaluator
            .values(path, 0)
            .pop()
            .filter(|path| !path.is_computed)?;
        if is_one_of(name, &language.path_removes) {
            Some(Operation::Remove(path))
        } else {
            is_one_of(name, &language.path_writes).then_some(Operation::Write(path))
        }
    }

    fn command(&self, arguments: &[&[Token]], is_named: bool) -> Option<Operation> {
        let (first, others) = arguments.split_first()?;
        let is_word =
            |tokens: &&&[Token]| matches!(tokens, [Token::Text(_) | Token::Sign(b'['), ..]);
        let mut words = self.evaluator.values(first, 0);
        let others: Vec<_> = others
            .iter()
            .take_while(is_word)
            .flat_map(|tokens| self.evaluator.values(tokens, 0))
            .collect();
        // The second argument of `popen` is a mode.
        if !matches!(&others[..], [mode] if matches!(&mode.text[..], b"r" | b"w")) {
            words.extend(others.into_iter().skip(usize::from(is_named)));
        }
        let has_text = arguments
            .iter()
            .copied()
            .flatten()
            .any(|token| matches!(token, Token::Text(_)));
        match &words[..] {
            [] => None,
            [only] if only.is_computed && !has_text => None,
            [script] => Some(Operation::Script(script.clone())),
            _ => Some(Operation::Command(words)),
        }
    }
}

fn is_writing_mode(tokens: &[Token]) -> bool {
    matches!(tokens.last(), Some(Token::Text(mode)) if matches!(mode.text.first(), Some(b'w' | b'a' | b'x')))
}

fn has_one_of(language: &Language, tokens: &[Token], names: &Words) -> bool {
    tokens
        .iter()
        .enumerate()
        .any(|(position, token)| match token {
            // `model.eval()` evaluates no code.
            Token::Name(name) if is_one_of(name, &language.evaluates) => {
                names.has(name)
                    && !tokens[..position]
                        .last()
                        .is_some_and(|before| before.is(b'.'))
            }
            Token::Name(name) => is_one_of(name, names),
            _ => false,
        })
}

fn is_bomb(language: &Language, tokens: &[Token]) -> bool {
    let mut squeezed = Vec::new();
    for token in tokens.iter().filter(|_| !language.bombs.is_empty()) {
        match token {
            Token::Name(name) => squeezed.extend(*name),
            Token::Sign(sign) if *sign != b'\n' => squeezed.push(*sign),
            _ => {}
        }
    }
    language
        .bombs
        .iter()
        .any(|bomb| memmem::find(&squeezed, bomb).is_some())
}
