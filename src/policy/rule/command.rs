//! The words in `shell(WORDS)`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::path::{MissingDirectories, PathPattern, components};
use super::strictness::Strictness;
use crate::command::catalogue;
use crate::request::{Command, Input};
use crate::text::wildcard::{self, Glob, Piece};
use crate::workspace::{Workspace, join_as_written};

/// The most commands that a rule's pipeline may hold.
const LONGEST_PIPELINE: usize = 64;

/// Words after which a name with a colon is usual.
const SCRIPT_RUNNERS: [&str; 9] = [
    "run", "yarn", "pnpm", "rake", "rails", "artisan", "task", "console", "mvn",
];

/// A program, its words, and perhaps what is fed to it.
#[derive(Clone, Debug)]
pub struct CommandPattern {
    /// The program's name.
    pub program: Glob,
    /// Where the program must lie, for a rule that gives a path.
    location: Vec<PathPattern>,
    pub words: Vec<Glob>,
    feed: Feed,
}

#[derive(Clone, Debug)]
enum Feed {
    Anything,
    /// `WORDS <<< TEXT`.
    Text(Glob),
    /// `WORDS | WORDS`.
    Output(Vec<CommandPattern>),
}

enum Token {
    Word(Glob),
    Pipe,
    HereString,
}

impl CommandPattern {
    pub fn parse(text: &str, workspace: &Workspace) -> Result<Self, String> {
        // Claude Code's `git push:*` would match nothing here, but the scripts of `npm run test:*`
        // are named so.
        let names_scripts = |start: &str| {
            start.split(' ').any(|word| SCRIPT_RUNNERS.contains(&word)) && start.contains(' ')
        };
        if let Some(start) = text
            .strip_suffix(":*")
            .filter(|start| !names_scripts(start) && !start.ends_with('\\'))
        {
            return Err(format!(
                "`:*` is no wildcard for arguments; did you mean `shell({start} *)`? For a word that ends so, write `\\:*`"
            ));
        }
        if let Some((_, rest)) = text
            .split_once(' ')
            .filter(|(first, _)| is_assignment(first))
        {
            return Err(format!(
                "a variable is no part of a command; did you mean `shell({rest})`?"
            ));
        }
        let tokens = tokenize(text, workspace)?;
        let commands = tokens.split(|token| matches!(token, Token::Pipe));
        let mut commands = commands
            .map(|tokens| Self::of_tokens(tokens, workspace))
            .collect::<Result<Vec<_>, _>>()?;
        let mut last = commands.pop().ok_or("it names no program")?;
        if commands.len() >= LONGEST_PIPELINE {
            return Err(format!(
                "its pipeline has more than {LONGEST_PIPELINE} commands"
            ));
        }
        if !commands.is_empty() {
            last.feed = Feed::Output(commands);
        }
        Ok(last)
    }

    fn of_tokens(tokens: &[Token], workspace: &Workspace) -> Result<Self, String> {
        let (tokens, feed) = match tokens {
            [words @ .., Token::HereString, Token::Word(text)] => (words, Feed::Text(text.clone())),
            _ => (tokens, Feed::Anything),
        };
        let mut words = Vec::new();
        for token in tokens {
            let Token::Word(word) = token else {
                return Err("`<<<` takes one last word".into());
            };
            words.push(word.clone());
        }
        let program = match words.first().ok_or("it names no program")? {
            Glob::Many => Glob::Many,
            _ => words.remove(0),
        };
        let pieces = match &program {
            Glob::Literal(bytes) => bytes.iter().copied().map(Piece::Byte).collect(),
            Glob::Pattern(pieces) => pieces.clone(),
            Glob::Many => Vec::new(),
        };
        let Some(slash) = pieces.iter().rposition(|piece| *piece == Piece::Byte(b'/')) else {
            return Ok(Self {
                program,
                location: Vec::new(),
                words,
                feed,
            });
        };
        let as_glob = |piece: &Piece| piece.byte().map_or("*".into(), as_glob_byte);
        let mut location =
            PathPattern::parse(&pieces.iter().map(as_glob).collect::<String>(), workspace)?;
        location.extend(location.first().and_then(|pattern| {
            pattern.through_links(workspace, true, &mut MissingDirectories::default())
        }));
        Ok(Self {
            program: Glob::new(pieces[slash + 1..].to_vec()),
            location,
            words,
            feed,
        })
    }

    pub fn matches(&self, command: &Command, strictness: Strictness) -> bool {
        self.matches_words(command, strictness)
            && match (&self.feed, &command.input) {
                (Feed::Anything, _) => true,
                (Feed::Text(pattern), Input::Text(text)) => {
                    pattern.matches(text.trim_end_matches('\n').as_bytes())
                }
                (Feed::Output(patterns), Input::Output(sources))
                    if strictness == Strictness::Wide =>
                {
                    patterns.iter().all(|pattern| {
                        sources
                            .iter()
                            .any(|source| pattern.matches_words(source, strictness))
                    })
                }
                (Feed::Output(patterns), Input::Output(sources)) => {
                    patterns.len() == sources.len()
                        && patterns
                            .iter()
                            .zip(sources)
                            .all(|(pattern, source)| pattern.matches_words(source, strictness))
                }
                _ => false,
            }
    }

    fn matches_words(&self, command: &Command, strictness: Strictness) -> bool {
        let from = |start: usize| wildcard::matches_all(&self.words, words_from(command, start));
        self.matches_program(command, strictness)
            && (from(1) || {
                let start = catalogue::after_global_options(command);
                from(start)
                    || (strictness == Strictness::Wide
                        && self.matches_around_options(command, start))
            })
    }

    /// For a pattern that ends in `*`: options may stand between its words, and its last options
    /// anywhere. So `docker compose down *` matches `docker compose -f x down`, and `git push
    /// --force *` `git push origin --force`.
    fn matches_around_options(&self, command: &Command, start: usize) -> bool {
        let Some((Glob::Many, words)) = self.words.split_last() else {
            return false;
        };
        let is_option = |word: &[u8]| matches!(word, [b'-' | b'+', _, ..]);
        let in_order = words
            .iter()
            .rposition(|word| !word.literal().is_some_and(is_option))
            .map_or(0, |last| last + 1);
        let (in_order, anywhere) = words.split_at(in_order);
        // `reached[n]`: the words so far can be the pattern's first `n`, with options and their
        // values between them.
        let mut reached: Vec<_> = (0..=in_order.len()).map(|count| count == 0).collect();
        let mut may_be_a_value = false;
        for word in words_from(command, start) {
            let is_passed = is_option(word) || may_be_a_value;
            for count in (0..reached.len()).rev() {
                let stays = reached[count] && (is_passed || count == in_order.len());
                reached[count] =
                    stays || (count > 0 && reached[count - 1] && in_order[count - 1].matches(word));
            }
            may_be_a_value =
                is_option(word) && word[0] == b'-' && word != b"--" && !word.contains(&b'=');
        }
        let options = || words_from(command, 1).take_while(|word| *word != b"--");
        let has_letter = |letter: &u8| {
            options()
                .filter_map(short_options)
                .any(|letters| letters.contains(letter))
        };
        let is_given = |option: &Glob| match option.literal().and_then(short_options) {
            Some(letters) => letters.iter().all(has_letter),
            None => options().any(|word| option.matches(word)),
        };
        reached[in_order.len()] && anywhere.iter().all(is_given)
    }

    fn matches_program(&self, command: &Command, strictness: Strictness) -> bool {
        let identity = identity(command);
        // `python3` is `python`, but a link named `ls` is not `ls`.
        let is_honest = |name: &[u8]| {
            name.starts_with(identity)
                || identity.starts_with(name)
                || !catalogue::knows(&command.program)
        };
        let is_named = names(command).any(|name| {
            self.program.matches(name) && (strictness == Strictness::Wide || is_honest(name))
        });
        if !is_named || self.location.is_empty() {
            return is_named;
        }
        let written = command
            .argv
            .first()
            .map(Path::new)
            .filter(|word| components(word).count() > 1);
        let called = command
            .invoked_as
            .as_deref()
            .or(written)
            .map(|path| join_as_written(&command.cwd, path));
        let mut paths = called.iter().chain(&command.executable).peekable();
        // A bare name in a script may turn out to be that file.
        (strictness == Strictness::Wide && paths.peek().is_none())
            || paths.any(|path| self.location.iter().any(|pattern| pattern.matches(path)))
    }

    /// Whether it has no wildcard.
    pub fn is_exact(&self) -> bool {
        std::iter::once(&self.program)
            .chain(&self.words)
            .all(|word| word.literal().is_some())
    }

    /// Whether it names more than the program, or leaves nothing open.
    pub fn names_an_action(&self) -> bool {
        self.is_exact()
            || (self.program.literal().is_some()
                && self.words.iter().any(|word| word.literal().is_some()))
    }

    /// Whether one of its words is `word`.
    pub fn holds(&self, word: &[u8]) -> bool {
        let is_word = |pattern: &Glob| {
            pattern.literal() == Some(word) || (!word.is_empty() && pattern.affixes().0 == word)
        };
        std::iter::once(&self.program)
            .chain(&self.words)
            .any(is_word)
    }

    /// What it writes out of `command`'s arguments: its words after that program's name, each up to
    /// its first wildcard.
    pub fn words_for(&self, command: &Command) -> Vec<OsString> {
        let is_program = |word: &Glob| names(command).any(|name| word.literal() == Some(name));
        let start = self
            .words
            .iter()
            .position(is_program)
            .filter(|_| !is_program(&self.program));
        let written = |word: &Glob| {
            word.literal()
                .map_or_else(|| word.affixes().0, <[u8]>::to_vec)
        };
        let words = self.words[start.map_or(0, |position| position + 1)..]
            .iter()
            .map(written);
        words
            .filter(|word| !word.is_empty())
            .map(OsString::from_vec)
            .collect()
    }

    /// Whether it spells out `command`: it holds one of the `telling` words, or else every word and
    /// what is fed to it.
    pub fn spells_out(&self, command: &Command, telling: &[String]) -> bool {
        let is_fed = matches!(command.input, Input::Text(_) | Input::Output(_));
        let spells_feed = match &self.feed {
            Feed::Anything => !is_fed,
            Feed::Text(text) => text.literal().is_some(),
            Feed::Output(sources) => sources.iter().all(Self::names_an_action),
        };
        telling.iter().any(|word| self.holds(word.as_bytes()))
            || (spells_feed
                && self.program.literal().is_some()
                && words_from(command, 1).all(|word| self.holds(word)))
    }
}

/// The letters of `-f` or `-rf`. A longer word may well be one option, such as `-name`.
pub fn short_options(word: &[u8]) -> Option<&[u8]> {
    word.strip_prefix(b"-").filter(|letters| {
        (1..=3).contains(&letters.len()) && letters.iter().all(u8::is_ascii_alphabetic)
    })
}

/// `NAME=VALUE`.
pub fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    })
}

fn as_glob_byte(byte: u8) -> String {
    wildcard::escape(&[byte], "*?[{}$!~")
}

/// The words of `command` from position `start` on.
pub fn words_from(command: &Command, start: usize) -> impl Iterator<Item = &[u8]> + Clone {
    command.argv.iter().skip(start).map(|word| word.as_bytes())
}

/// The names that `command` goes by, its identity first.
pub fn names(command: &Command) -> impl Iterator<Item = &[u8]> + Clone {
    let paths = [
        command.argv.first().map(Path::new),
        command.invoked_as.as_deref(),
    ];
    let written = paths
        .into_iter()
        .flatten()
        .filter_map(Path::file_name)
        .map(OsStr::as_bytes);
    Some(command.program.as_bytes())
        .filter(|program| !program.is_empty())
        .into_iter()
        .chain(written)
}

fn identity(command: &Command) -> &[u8] {
    names(command).next().unwrap_or_default()
}

/// The words that match only `command`.
pub fn words_of(command: &Command) -> String {
    let line =
        |command: &Command| join(identity(command), command.argv.get(1..).unwrap_or_default());
    match &command.input {
        Input::Text(text) => format!(
            "{} <<< {}",
            line(command),
            quote(text.trim_end_matches('\n').as_bytes())
        ),
        Input::Output(sources) if sources.len() < LONGEST_PIPELINE => sources
            .iter()
            .chain([command])
            .map(line)
            .collect::<Vec<_>>()
            .join(" | "),
        _ => line(command),
    }
}

/// The words for `command`'s program and its first `count` words after the global options, with any
/// arguments.
pub fn words_starting(command: &Command, count: usize) -> Option<String> {
    let words = command
        .argv
        .get(catalogue::after_global_options(command)..)?
        .get(..count)?;
    let is_verb = |word: &OsString| {
        word.as_bytes().first().is_some_and(u8::is_ascii_alphabetic)
            && word
                .as_bytes()
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(byte))
    };
    words
        .iter()
        .all(is_verb)
        .then(|| join(identity(command), words) + " *")
}

fn join(program: &[u8], words: &[OsString]) -> String {
    std::iter::once(program)
        .chain(words.iter().map(|word| word.as_bytes()))
        .map(quote)
        .collect::<Vec<_>>()
        .join(" ")
}

fn quote(word: &[u8]) -> String {
    const SPECIAL: &str = " *'\"|&;<>";
    let escaped = wildcard::escape(word, SPECIAL);
    let is_printable = |text: &str| wildcard::escape(word, "") == text.replace('\\', r"\\");
    match std::str::from_utf8(word) {
        Ok(text) if text == escaped && !text.is_empty() && !text.starts_with('~') => escaped,
        // Quotes where they will do: masking takes an escaped blank or quote for the end of a
        // secret.
        Ok(text) if is_printable(text) && !text.contains('\'') => format!("'{text}'"),
        Ok(text) if is_printable(text) && !text.contains(['"', '\\']) => format!("\"{text}\""),
        _ if escaped.starts_with('~') => format!("\\{escaped}"),
        _ => escaped,
    }
}

/// Splits as a shell would. Only an unquoted `*` is a wildcard, and only an unquoted `~` is HOME.
fn tokenize(text: &str, workspace: &Workspace) -> Result<Vec<Token>, String> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(plain) = rest.split_whitespace().next() {
        let mut characters = rest[plain.len()..].chars();
        tokens.push(match plain {
            "*" | "**" => Token::Word(Glob::Many),
            "|" => Token::Pipe,
            "<<<" => Token::HereString,
            _ if ["&&", "||", "&", ";"].contains(&plain) => {
                return Err(format!(
                    "`{plain}` joins two commands; write one rule for each"
                ));
            }
            _ if [">", ">>", "<", "2>", "2>&1"].contains(&plain) => {
                return Err(format!(
                    "`{plain}` is no part of a command; use an `edit` or `read` rule for the file"
                ));
            }
            _ => {
                characters = rest.chars();
                Token::Word(read_word(&mut characters, workspace)?)
            }
        });
        rest = characters.as_str().trim_start();
    }
    Ok(tokens)
}

fn read_word(rest: &mut std::str::Chars, workspace: &Workspace) -> Result<Glob, String> {
    let (mut pieces, mut quote) = (Vec::new(), None);
    if let (Some(home), Some(after)) = (&workspace.home, rest.as_str().strip_prefix('~'))
        && after
            .chars()
            .next()
            .is_none_or(|next| next == '/' || next.is_whitespace())
    {
        pieces.extend(home.as_os_str().as_bytes().iter().copied().map(Piece::Byte));
        rest.next();
    }
    while let Some(character) = rest.next() {
        match (character, quote) {
            (_, None) if character.is_whitespace() => break,
            ('\'' | '"', None) => quote = Some(character),
            (_, Some(open)) if character == open => quote = None,
            ('\\', None | Some('"')) => wildcard::push_escaped(&mut pieces, rest)?,
            ('|' | ';' | '<' | '>', None) => {
                return Err(format!(
                    "`{character}` is a shell's operator; quote it, or put spaces around a pipe's `|`"
                ));
            }
            ('*', None) => pieces.push(Piece::Star),
            _ => wildcard::push_char(&mut pieces, character),
        }
    }
    quote.map_or_else(
        || Ok(Glob::new(pieces)),
        |open| Err(format!("a `{open}` is not closed")),
    )
}
