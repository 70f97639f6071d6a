//! The grammar of POSIX shells, with bash's additions.
//!
//! The parser takes any bytes, never backtracks and never fails: it steps over what it cannot read, and says so.

mod cursor;
mod escapes;
mod statements;
mod words;

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use cursor::Parser;
pub use escapes::unescape;

/// A parsed script.
pub struct Script<'a> {
    pub steps: Vec<Step<'a>>,
    /// It has no syntax error, and is not nested too deeply.
    pub is_sound: bool,
    pub is_too_deep: bool,
}

impl Script<'_> {
    pub fn is_one_word(&self) -> bool {
        let [Step { pipeline, .. }] = &self.steps[..] else {
            return false;
        };
        matches!(&pipeline[..], [Statement { body: Body::Simple { words, .. }, redirects }] if words.len() == 1 && redirects.is_empty())
    }
}

/// Parses a script that may nest `depth` levels.
pub fn script(text: &[u8], depth: usize) -> Script<'_> {
    let mut parser = Parser::new(text, depth);
    Script {
        steps: parser.script(),
        is_sound: parser.is_sound,
        is_too_deep: parser.is_too_deep,
    }
}

/// Parses the body of a heredoc whose delimiter was not quoted.
pub fn document(text: &[u8], depth: usize) -> Word<'_> {
    let mut parts = Vec::new();
    Parser::new(text, depth).interpolated(&mut parts, None);
    parts
}

/// A pipeline, and how it is joined to the one before.
pub struct Step<'a> {
    pub gate: Gate,
    pub is_negated: bool,
    pub in_background: bool,
    pub pipeline: Vec<Statement<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Always,
    /// `&&`.
    OnSuccess,
    /// `||`.
    OnFailure,
}

pub struct Statement<'a> {
    pub body: Body<'a>,
    pub redirects: Vec<Redirect<'a>>,
}

pub enum Body<'a> {
    Simple {
        assignments: Vec<Word<'a>>,
        words: Vec<Word<'a>>,
    },
    Group(Vec<Step<'a>>),
    Subshell(Vec<Step<'a>>),
    /// `if`, `while`, `until` and `case`: `words` are expanded and `head` runs; each of `branches` may run.
    Choice {
        words: Vec<Word<'a>>,
        head: Vec<Step<'a>>,
        branches: Vec<Vec<Step<'a>>>,
        is_loop: bool,
    },
    /// Without `items`, it goes over the positional parameters.
    For {
        name: &'a [u8],
        items: Option<Vec<Word<'a>>>,
        body: Vec<Step<'a>>,
    },
    /// `[[ ]]` and `(( ))`.
    Test(Vec<Word<'a>>),
    Function {
        name: &'a [u8],
        source: &'a [u8],
    },
}

pub struct Redirect<'a> {
    pub descriptor: u32,
    pub target: Target<'a>,
}

pub enum Target<'a> {
    Read(Word<'a>),
    Write {
        word: Word<'a>,
        truncates: bool,
    },
    /// `>&` and `<&`: another descriptor or, after `>&`, a file.
    Copy(Word<'a>),
    HereString(Word<'a>),
    Heredoc(Heredoc<'a>),
}

#[derive(Clone)]
pub struct Heredoc<'a> {
    script: &'a [u8],
    /// Where the body lies in `script`. The parser sets it when it reaches the end of the line.
    span: Rc<Cell<(usize, usize)>>,
    pub expands: bool,
    pub strips_tabs: bool,
}

impl<'a> Heredoc<'a> {
    pub fn body(&self) -> &'a [u8] {
        let (start, end) = self.span.get();
        &self.script[start..end]
    }
}

pub type Word<'a> = Vec<Part<'a>>;

pub enum Part<'a> {
    /// Unquoted text, in which braces, `~` and globs count.
    Bare(&'a [u8]),
    Quoted(Cow<'a, [u8]>),
    Expansion {
        kind: Expansion<'a>,
        source: &'a [u8],
        is_quoted: bool,
    },
    /// The `(a b)` of `name=(a b)`.
    Array(Vec<Word<'a>>),
}

pub enum Expansion<'a> {
    /// `$name`, `${name}` or `${name[index]}`; `rest` is what follows the name in the braces, such as `:-default`.
    Variable {
        name: &'a [u8],
        index: Option<&'a [u8]>,
        rest: Word<'a>,
    },
    /// `$(steps)`.
    Output(Vec<Step<'a>>),
    /// The script between backquotes, without their escapes.
    Backquoted(Vec<u8>),
    /// `<(steps)`.
    Producer(Vec<Step<'a>>),
    /// `>(steps)`.
    Consumer(Vec<Step<'a>>),
    /// Arithmetic, or a `${}` with no plain name.
    Opaque(Word<'a>),
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &[u8]) -> usize {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return 0;
    }
    text.iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
        .count()
}

/// The length of the `name=`, `name+=` or `name[index]=` that `text` starts with.
pub fn assignment_length(text: &[u8]) -> Option<usize> {
    let mut length = Some(name_length(text)).filter(|length| *length > 0)?;
    if text.get(length) == Some(&b'[') {
        length += text[length..]
            .iter()
            .take(64)
            .position(|byte| *byte == b']')?
            + 1;
    }
    length += usize::from(text.get(length) == Some(&b'+'));
    (text.get(length) == Some(&b'=')).then_some(length + 1)
}
