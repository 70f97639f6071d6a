//! The one brace expander, for the words of a script and for the globs of rules: `a{b,c}` stands
//! for `ab` and `ac`.

/// The most patterns that the braces of one glob may stand for, and the most text.
const MOST_GLOBS: usize = 256;
const MOST_BYTES: usize = 64 << 10;

/// A piece of a word. Each brace and comma that is not quoted is a piece of its own.
pub trait Piece: Clone {
    /// Whether it is this brace or comma.
    fn is(&self, syntax: u8) -> bool;

    /// The items that it stands for when it is alone in braces, as `1..3` is in `{1..3}`.
    fn sequence(&self) -> Option<Vec<Self>> {
        None
    }
}

/// The words that `pieces` stand for, in bash's order; `None` if there are over `most`. The limit
/// shrinks with each group, which also bounds the recursion.
pub fn expand<P: Piece>(pieces: &[P], most: usize) -> Option<Vec<Vec<P>>> {
    // Bash leaves a leading `{}` alone, for the sake of `find`.
    let start = usize::from(matches!(pieces, [open, close, ..] if open.is(b'{') && close.is(b'}')));
    let first = (start..pieces.len()).find_map(|open| Some((open, group_at(&pieces[open..])?)));
    let Some((open, (length, choices))) = first else {
        return (most > 0).then(|| vec![pieces.to_vec()]);
    };
    let most_of_a_choice = most.checked_sub(choices.len())? + 1;
    let ends = expand(&pieces[open + length..], most / choices.len())?;
    let mut words = Vec::new();
    for choice in &choices {
        for middle in expand(choice, most_of_a_choice)? {
            words.extend(
                ends.iter()
                    .map(|end| [&pieces[..open], &middle, end].concat()),
            );
            if words.len() > most {
                return None;
            }
        }
    }
    Some(words)
}

/// If `pieces` start with a group, its length and its choices. Braces without a comma are text.
fn group_at<P: Piece>(pieces: &[P]) -> Option<(usize, Vec<Vec<P>>)> {
    pieces.first().filter(|first| first.is(b'{'))?;
    if let [_, range, close, ..] = pieces
        && close.is(b'}')
        && let Some(items) = range.sequence()
    {
        return Some((3, items.into_iter().map(|item| vec![item]).collect()));
    }
    let mut choices = Vec::new();
    let mut start = 1;
    let mut depth = 0;
    for (at, piece) in pieces.iter().enumerate().skip(1) {
        if depth == 0 && (piece.is(b',') || (piece.is(b'}') && start > 1)) {
            choices.push(pieces[start..at].to_vec());
            start = at + 1;
            if piece.is(b'}') {
                return Some((start, choices));
            }
        } else if piece.is(b'{') {
            depth += 1;
        } else if piece.is(b'}') && depth > 0 {
            depth -= 1;
        }
    }
    None
}

/// The text of a glob up to a brace or comma of a group, or that brace or comma.
#[derive(Clone)]
struct GlobPiece<'a> {
    text: &'a str,
    is_syntax: bool,
}

impl Piece for GlobPiece<'_> {
    fn is(&self, syntax: u8) -> bool {
        self.is_syntax && self.text.as_bytes() == [syntax]
    }
}

/// The globs that `glob` stands for. A backslash quotes the next character, and is kept.
pub fn expand_glob(glob: &str) -> Result<Vec<String>, String> {
    let syntax = syntax_in(glob)?;
    if syntax.is_empty() {
        return Ok(vec![glob.into()]);
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    for end in syntax
        .iter()
        .flat_map(|at| [*at, at + 1])
        .chain([glob.len()])
    {
        let is_syntax = pieces.len() % 2 == 1;
        pieces.push(GlobPiece {
            text: &glob[start..end],
            is_syntax,
        });
        start = end;
    }
    (glob.len() <= MOST_BYTES)
        .then(|| expand(&pieces, MOST_GLOBS))
        .flatten()
        .map(|words| {
            Vec::from_iter(
                words
                    .iter()
                    .map(|word| word.iter().map(|piece| piece.text).collect()),
            )
        })
        .filter(|globs| globs.iter().map(String::len).sum::<usize>() <= MOST_BYTES)
        .ok_or(format!(
            "its braces stand for over {MOST_GLOBS} patterns or 64 KB; split the rule"
        ))
}

/// The positions of the braces and commas that make groups, in order.
fn syntax_in(glob: &str) -> Result<Vec<usize>, &'static str> {
    let mut syntax = Vec::new();
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut bytes = glob.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, open.last_mut()) {
            (b'\\', _) => drop(bytes.next()),
            (b'{', _) => open.push(vec![at]),
            (b',', Some(group)) => group.push(at),
            (b'}', Some(group)) => {
                if group.len() > 1 {
                    syntax.extend(group.iter().chain([&at]));
                }
                open.pop();
            }
            _ => {}
        }
    }
    if !open.is_empty() {
        return Err("a `{` is not closed; write `\\{` for the character");
    }
    syntax.sort_unstable();
    Ok(syntax)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A glob, and what it stands for.
    fn globs() -> impl Strategy<Value = (String, Vec<String>)> {
        let text = r"([aé]|\\[{,}]|\{a\}){0,2}".prop_map(|text| (text.clone(), vec![text]));
        text.prop_recursive(3, 8, 2, |inner| {
            (inner.clone(), inner, any::<bool>()).prop_map(
                |((a, firsts), (b, seconds), is_group)| {
                    if is_group {
                        return (format!("{{{a},{b}}}"), [firsts, seconds].concat());
                    }
                    let pairs = firsts
                        .iter()
                        .flat_map(|a| seconds.iter().map(move |b| format!("{a}{b}")));
                    (a + &b, pairs.collect())
                },
            )
        })
    }

    proptest! {
        #![proptest_config(crate::text::seeded(500))]

        #[test]
        fn a_glob_stands_for_its_choices((glob, expected) in globs()) {
            prop_assert_eq!(expand_glob(&glob), Ok(expected));
        }
    }

    #[test]
    fn the_limits_are_exact_and_quick() {
        assert_eq!(expand_glob(&"{a,b}".repeat(8)).unwrap().len(), MOST_GLOBS);
        assert_eq!(expand_glob("{a},b}").unwrap(), ["{a},b}"]);
        let nested = "{a,".repeat(300) + &"}".repeat(300);
        let long = "{a,b}".repeat(8) + &"a".repeat(300);
        for glob in ["{a,b}".repeat(10_000), nested, long, "{a,b".into()] {
            assert!(expand_glob(&glob).is_err());
        }
    }
}
