//! Reads the expression of a `find`, to tell which files it may act on.

use std::fs::Metadata;
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::request::Command;
use crate::text::wildcard::Glob;

/// A longer expression may act on any file. This also bounds the recursion.
const MOST_WORDS: usize = 256;
/// Tests and options whose result guard does not work out, with no value and with one.
const WITHOUT_VALUE: &str = "-empty -depth -xdev -mount -print -print0 -ls -prune -true -false \
    -executable -readable -writable -nouser -nogroup -noleaf -daystart";
const WITH_VALUE: &str = "-maxdepth -mindepth -mtime -mmin -atime -amin -ctime -cmin -newer -size \
    -perm -user -group -uid -gid -links -inum -regex -iregex -regextype -lname -xtype -printf";

pub enum Expression {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    /// A pattern for the file's name, or else for its path.
    Pattern {
        glob: Glob,
        is_for_name: bool,
        ignores_case: bool,
    },
    /// The letters of `-type`.
    Type(String),
    Unknown,
    /// `-delete`, or a command.
    Action,
}

/// What guard knows of a file that is no directory.
pub struct Candidate<'a> {
    pub name: &'a [u8],
    /// As `find` spells it, if that is evident.
    pub path: Option<&'a Path>,
    pub metadata: &'a Metadata,
}

impl Expression {
    /// `None` for one that guard cannot read.
    pub fn of(command: &Command) -> Option<Self> {
        if !command.computed.is_empty() || command.argv.len() > MOST_WORDS {
            return None;
        }
        let words: Option<Vec<_>> = command.argv.iter().map(|word| word.to_str()).collect();
        let is_start = |word: &&str| !word.starts_with(['-', '(', '!']);
        let mut words = words?.into_iter().skip(1).skip_while(is_start).peekable();
        read_alternatives(&mut words).filter(|_| words.next().is_none())
    }

    pub fn may_act_on(&self, file: &Candidate) -> bool {
        let mut acts = false;
        self.evaluate(file, &mut acts);
        acts
    }

    /// Its value, or `None` if that may be either.
    fn evaluate(&self, file: &Candidate, acts: &mut bool) -> Option<bool> {
        match self {
            Self::Any(terms) => evaluate_until(true, terms, file, acts),
            Self::All(terms) => evaluate_until(false, terms, file, acts),
            Self::Not(term) => term.evaluate(file, acts).map(|value| !value),
            Self::Pattern {
                glob,
                is_for_name,
                ignores_case,
            } => {
                let text = match is_for_name {
                    true => file.name,
                    false => file.path?.as_os_str().as_bytes(),
                };
                match ignores_case {
                    true => text
                        .is_ascii()
                        .then(|| glob.matches(&text.to_ascii_lowercase())),
                    false => Some(glob.matches(text)),
                }
            }
            Self::Type(letters) if file.metadata.is_file() => Some(letters.contains('f')),
            Self::Type(letters) => file.metadata.is_symlink().then(|| letters.contains('l')),
            Self::Unknown => None,
            Self::Action => {
                *acts = true;
                None
            }
        }
    }
}

/// `find` skips the terms after the first whose value is `decisive`.
fn evaluate_until(
    decisive: bool,
    terms: &[Expression],
    file: &Candidate,
    acts: &mut bool,
) -> Option<bool> {
    let mut value = Some(!decisive);
    for term in terms {
        match term.evaluate(file, acts) {
            Some(found) if found == decisive => return Some(decisive),
            Some(_) => {}
            None => value = None,
        }
    }
    value
}

fn read_alternatives<'a>(
    words: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Option<Expression> {
    let (mut alternatives, mut terms) = (Vec::new(), Vec::new());
    while let Some(word) = words.next_if(|word| *word != ")") {
        match word {
            "-o" | "-or" => alternatives.push(Expression::All(std::mem::take(&mut terms))),
            "-a" | "-and" => {}
            _ => terms.push(read_term(word, words)?),
        }
    }
    alternatives.push(Expression::All(terms));
    Some(Expression::Any(alternatives))
}

fn read_term<'a>(
    word: &str,
    words: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Option<Expression> {
    let is_among = |list: &str| list.split(' ').any(|known| known == word);
    match word {
        "!" | "-not" => Some(Expression::Not(read_term(words.next()?, words)?.into())),
        "(" => read_alternatives(words).filter(|_| words.next().is_some()),
        "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => read_pattern(word, words.next()?),
        "-type" => Some(Expression::Type(words.next()?.to_owned())),
        "-delete" => Some(Expression::Action),
        "-exec" | "-execdir" => words
            .find(|word| [";", "+"].contains(word))
            .map(|_| Expression::Action),
        _ if is_among(WITH_VALUE) => words.next().map(|_| Expression::Unknown),
        _ => is_among(WITHOUT_VALUE).then_some(Expression::Unknown),
    }
}

fn read_pattern(test: &str, pattern: &str) -> Option<Expression> {
    // `find` may read a class, an escape or a letter of another script otherwise.
    if pattern.contains(['[', '\\']) || !pattern.is_ascii() {
        return Some(Expression::Unknown);
    }
    let ignores_case = test.starts_with("-i");
    let glob = match ignores_case {
        true => Glob::parse(&pattern.to_ascii_lowercase()),
        false => Glob::parse(pattern),
    };
    Some(Expression::Pattern {
        glob: glob.ok()?,
        is_for_name: ["-name", "-iname"].contains(&test),
        ignores_case,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TERM: &str = r"(! )?(-name (a\*|\*\.b|A)|-iname a|-path (\./d/\*|\*b)|-type [fd])";

    proptest! {
        #![proptest_config(crate::text::seeded(60))]

        #[test]
        fn it_acts_on_the_files_that_find_does(terms in prop::collection::vec(TERM, 3), joints in prop::collection::vec("-o|-a", 2)) {
            let top = tempfile::tempdir().unwrap();
            std::fs::create_dir(top.path().join("d")).unwrap();
            let paths = ["./a", "./A", "./a.b", "./d/a", "./d/c.b"].map(Path::new);
            paths.iter().for_each(|path| std::fs::write(top.path().join(path), "").unwrap());
            let metadata = top.path().join("a").metadata().unwrap();
            let line = format!("find . ( {} {} {} ) {} {} -type f -delete", terms[0], joints[0], terms[1], joints[1], terms[2]);
            let command = Command { argv: line.split(' ').map(Into::into).collect(), ..Command::default() };
            let expression = Expression::of(&command).unwrap();

            std::process::Command::new("find").args(&command.argv[1..]).current_dir(&top).status().unwrap();
            for path in paths {
                let file = Candidate { name: path.file_name().unwrap().as_bytes(), path: Some(path), metadata: &metadata };
                prop_assert_eq!(expression.may_act_on(&file), !top.path().join(path).exists(), "{}: {:?}", line, path);
            }
        }
    }
}
