//! The words of a hook's command that may name code.
//!
//! Unlike the reading of the agent's scripts, which reports what will evidently run, this must err
//! towards too much: it takes every branch, every substitution, and every quoted string as a script
//! of its own.

use std::cell::Cell;
use std::iter::Peekable;
use std::str::CharIndices;

use crate::command::catalogue::kinds;

const DEEPEST: usize = 4;
/// How much text variables may stand for in one command. A repository brings its own, and `a=$a$a`
/// doubles.
const MOST_EXPANDED: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Program,
    /// An operand of a shell or an interpreter, or what is fed to one.
    Script,
    /// An operand of any other program that is not known to take only data.
    Operand,
}

#[derive(Debug, PartialEq)]
pub struct Word {
    /// With quotes removed and variables filled in.
    pub text: String,
    pub role: Role,
    /// Where it starts in the command, unless it stands within another word.
    pub start: Option<usize>,
}

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn of(command: &str, variables: Variables) -> Vec<Word> {
    let mut words = Vec::new();
    collect(command, variables, 0, &Cell::new(MOST_EXPANDED), &mut words);
    words
}

fn collect(
    command: &str,
    variables: Variables,
    depth: usize,
    room: &Cell<usize>,
    words: &mut Vec<Word>,
) {
    let (mut rest, mut assigned) = (
        command.char_indices().peekable(),
        Vec::<(String, String)>::new(),
    );
    // The role of the next word, and the operands of the data commands so far, which a pipe may
    // make code.
    let (mut role, mut data, mut is_output, mut is_piped) =
        (Some(Role::Program), Vec::new(), false, false);
    while let Some(&(start, c)) = rest.peek() {
        if c.is_whitespace() || ";&|()`<>".contains(c) {
            rest.next();
            is_output = c == '>' || is_output && " &|".contains(c);
            if !is_output && "\n;&|()`".contains(c) {
                (role, is_piped) = (Some(Role::Program), c == '|');
            }
            continue;
        }
        let lookup = |name: &str| {
            let own = assigned
                .iter()
                .rfind(|(known, _)| known == name)
                .map(|(_, value)| value.clone());
            let value = own.or_else(|| variables(name))?;
            room.set(room.get().checked_sub(value.len())?);
            Some(value)
        };
        let (text, start) = (word(&mut rest, &lookup), (depth == 0).then_some(start));
        if depth < DEEPEST && (text.contains(['`', '(']) || role.is_some() && text.contains(' ')) {
            collect(&text, &lookup, depth + 1, room, words);
        }
        let assignment = text
            .split_once('=')
            .filter(|(name, _)| !name.contains(['/', ' ']));
        match (role, assignment) {
            _ if std::mem::take(&mut is_output) => {}
            (Some(Role::Program), Some((name, value))) => {
                assigned.push((name.into(), value.into()))
            }
            (Some(Role::Program), None) if kinds::listed("prefix").any(|prefix| prefix == text) => {
            }
            (Some(Role::Program), None) => {
                role = match kinds::runs_code(&text) || text == "." || text == "source" {
                    true => Some(Role::Script),
                    false => (!kinds::is_a("data", &text)).then_some(Role::Operand),
                };
                if is_piped && kinds::is_a("shell", &text) {
                    words.append(&mut data);
                }
                words.push(Word {
                    text,
                    role: Role::Program,
                    start,
                });
            }
            (Some(role), Some((_, value))) => words.push(Word {
                text: value.into(),
                role,
                start: None,
            }),
            (Some(role), None) => words.push(Word { text, role, start }),
            (None, _) => data.push(Word {
                text,
                role: Role::Script,
                start,
            }),
        }
    }
}

fn word(rest: &mut Peekable<CharIndices>, variables: Variables) -> String {
    let (mut text, mut quote) = (String::new(), None);
    if rest.next_if(|&(_, c)| c == '~').is_some() {
        text = variables("HOME").unwrap_or_default();
    }
    while let Some((_, c)) =
        rest.next_if(|&(_, c)| quote.is_some() || !c.is_whitespace() && !";&|()`<>".contains(c))
    {
        match (c, quote) {
            _ if quote == Some(c) => quote = None,
            ('\'' | '"', None) => quote = Some(c),
            (_, Some('\'')) => text.push(c),
            ('\\', _) => text.extend(rest.next().map(|(_, c)| c)),
            ('$', _) => text.push_str(&expansion(rest, variables)),
            _ => text.push(c),
        }
    }
    text
}

/// The value of `NAME`, `{NAME}` or `{NAME:-default}` after a dollar sign.
fn expansion(rest: &mut Peekable<CharIndices>, variables: Variables) -> String {
    let mut take = |belongs: &dyn Fn(char) -> bool| -> String {
        std::iter::from_fn(|| rest.next_if(|&(_, c)| belongs(c)).map(|(_, c)| c)).collect()
    };
    let is_braced = !take(&|c| c == '{').is_empty();
    let name = take(&|c| c.is_ascii_alphanumeric() || c == '_');
    let modifier = take(&|c| is_braced && c != '}');
    rest.next_if(|_| is_braced);
    let default = || {
        word(
            &mut modifier
                .trim_start_matches([':', '-', '='])
                .char_indices()
                .peekable(),
            variables,
        )
    };
    let is_shallow = modifier.matches('{').count() <= DEEPEST;
    variables(&name)
        .filter(|value| !value.is_empty())
        .or_else(|| is_shallow.then(default))
        .unwrap_or_default()
}

/// Makes `${NAME}` stand for the variable's whole value wherever it is written: Goose replaces it
/// as text, so commands have it in single quotes, and bare although its value may hold spaces.
pub fn quote_variable(command: &str, name: &str) -> String {
    let (variable, mut quote, mut is_escaped) = (format!("${{{name}}}"), None, false);
    let mut quoted = String::new();
    for piece in command.split_inclusive(&variable) {
        let before = piece.strip_suffix(&variable).unwrap_or(piece);
        for c in before.chars() {
            match (c, quote) {
                _ if std::mem::take(&mut is_escaped) => {}
                _ if quote == Some(c) => quote = None,
                ('\'' | '"', None) => quote = Some(c),
                ('\\', None | Some('"')) => is_escaped = true,
                _ => {}
            }
        }
        quoted.push_str(before);
        match quote {
            _ if before.len() == piece.len() => {}
            None => quoted.extend(["\"", &variable, "\""]),
            Some('\'') => quoted.extend(["'\"", &variable, "\"'"]),
            Some(_) => quoted.push_str(&variable),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn paths(command: &str) -> Vec<String> {
        let variables = |name: &str| {
            [("HOME", "/h"), ("R", "/r s")]
                .iter()
                .find(|v| v.0 == name)
                .map(|v| v.1.into())
        };
        let words = of(command, &variables).into_iter().map(|word| word.text);
        words
            .filter(|text| text.starts_with('/') && text.ends_with('x'))
            .collect()
    }

    #[test]
    fn doubling_and_nesting_end_within_the_limits() {
        assert_eq!(
            paths(&format!("a=12; {} /x", "a=$a$a; ".repeat(64))),
            ["/x"]
        );
        assert_eq!(paths(&format!("{}}}; /x", "${a:-".repeat(100_000))), ["/x"]);
    }

    #[test]
    fn code_is_found_however_it_is_named() {
        for (command, path) in [
            ("\"${R}\"/x --flag", "/r s/x"),
            ("A=1 python3 -u ~/x", "/h/x"),
            ("test -e /y && if true; then . $HOME/x; fi", "/h/x"),
            ("echo \"$(/x)\" 2>&1", "/x"),
            ("echo `/x`", "/x"),
            ("sh -c 'true; $HOME/x'", "/h/x"),
            ("D=/d; $D/x", "/d/x"),
            ("${UNSET:-$HOME/.config}/x", "/h/.config/x"),
            ("node --require=/x", "/x"),
            ("sh </x", "/x"),
            ("cat /x | sh", "/x"),
        ] {
            assert!(
                paths(command).contains(&path.to_owned()),
                "{command}: {:?}",
                paths(command)
            );
        }
    }

    #[test]
    fn data_is_not_code() {
        for command in [
            "cat /x >>/logx",
            "while [ ! -e /x ]; do sleep 1; done",
            "jq . > /x",
            "true; touch /x",
        ] {
            assert_eq!(paths(command), [""; 0], "{command}");
        }
    }

    #[test]
    fn a_variable_is_quoted_to_suit_its_place() {
        assert_eq!(
            quote_variable(r#"${R}/a "${R}" '${R}' \' ${R}"#, "R"),
            r#""${R}"/a "${R}" ''"${R}"'' \' "${R}""#
        );
    }

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn nothing_after_a_program_hides_it(command in r#"(\$\{R\}|[${}"'\\ ;|()`<>=~é/x\n])*"#) {
            let script = quote_variable(&format!("/first/x; {command}"), "R");
            prop_assert_eq!(&paths(&script)[0], "/first/x");
        }
    }
}
