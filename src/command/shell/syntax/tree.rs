//! The syntax tree of a script.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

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
    /// `if`, `while`, `until` and `case`: `words` are expanded and `head` runs; each of `branches`
    /// may run.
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
    pub(super) script: &'a [u8],
    /// Where the body lies in `script`. The parser sets it when it reaches the end of the line.
    pub(super) span: Rc<Cell<(usize, usize)>>,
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
    /// `$name`, `${name}` or `${name[index]}`; `rest` is what follows the name in the braces, such
    /// as `:-default`.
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
