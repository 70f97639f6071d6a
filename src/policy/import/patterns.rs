//! Other tools' patterns, written as the arguments of guard's rules.
//!
//! Where no argument means the same, one that `tightens` (asks or denies) matches more than its
//! source, and one that allows matches less.

use crate::policy::rule::is_assignment;
use crate::text::wildcard::escape;

/// Past this many wildcards inside words or names, further ones no longer stand for several.
const MOST_SPLITS: usize = 4;
/// Exactly one word. A bare `*` would be any number of them.
const ONE_WORD: &str = "''*";

/// A command in which `*` also crosses spaces, and a final `:*` means any arguments.
pub fn command(pattern: &str, tightens: bool) -> Vec<String> {
    let pattern = match pattern.strip_suffix(":*") {
        // People write `npm run test:*` for `npm run test:unit` too, though it does not match that.
        Some(start) if tightens && start.contains(" run ") => {
            return [format!("{start} *"), format!("{start}:* *")].into();
        }
        Some(start) => format!("{} *", start.trim_end()),
        None => pattern.to_owned(),
    };
    let words: Vec<_> = pattern
        .split(' ')
        .skip_while(|word| is_assignment(word))
        .collect();
    // Only as the last word and the only wildcard can a `*` stand for no word at all.
    let may_be_empty = tightens || pattern.matches('*').count() == 1 && pattern.ends_with(" *");
    let forms = words.iter().enumerate().map(|(position, &word)| {
        if word == "*" && position > 0 && !may_be_empty {
            vec![format!("{ONE_WORD} *")]
        } else {
            crossing(word, " * ", "* ", " *")
        }
    });
    let lines = combinations(forms, " ");
    // A leading `*` may also stand for no word at all.
    let starts_open = words
        .first()
        .is_some_and(|word| word.starts_with('*') && *word != "*");
    let shorter = lines
        .iter()
        .filter(|_| starts_open)
        .filter_map(|line| line.strip_prefix("* "))
        .map(String::from);
    shorter.chain(lines.clone()).collect()
}

/// Whether a command's words may miss what `pattern` finds in its text: a phrase inside one quoted
/// word, a variable that the shell replaces, or more wildcards than [`command`] spells out.
pub fn depends_on_text(pattern: &str) -> bool {
    let after_wildcard = pattern.split_once('*').map_or("", |(_, rest)| rest);
    after_wildcard.trim_matches(['*', ' ']).contains(' ')
        || pattern.contains(['$', '`'])
        || pattern.contains(['\'', '"']) && pattern.contains('*')
}

/// Any command with `pattern` inside one of its words, as the shell that is given the agent's line.
pub fn text_of_line(pattern: &str) -> String {
    let pattern = pattern.strip_suffix(":*").unwrap_or(pattern);
    let text = escape(pattern.trim_matches(['*', ' ']).as_bytes(), " '\"|&;<>()");
    format!("* *{text}* *")
}

/// Where the relative forms of Claude Code's paths start, each as the start of a glob.
pub struct Anchors {
    /// For `x` and `./x`.
    pub project: String,
    /// For `/x`.
    pub settings: String,
}

/// Claude Code's paths, which are those of `.gitignore` after an anchor.
pub fn gitignore(pattern: &str, tightens: bool, anchors: &Anchors) -> Vec<String> {
    let mut globs = Vec::new();
    if let Some(absolute) = pattern.strip_prefix("//") {
        globs.push(format!("/{absolute}"));
    } else if let Some(inner) = pattern.strip_prefix('/') {
        globs.push(format!("{}/{inner}", anchors.settings));
    } else if pattern == "~" || pattern.starts_with("~/") {
        globs.push(pattern.to_owned());
    } else {
        let inner = pattern.trim_start_matches("./");
        let name = if tightens {
            inner.trim_end_matches("/**")
        } else {
            pattern
        };
        let name = name.trim_end_matches('/');
        let floats = !name.contains('/') && !["**", ".", "..", ""].contains(&name);
        let depth = if floats { "**/" } else { "" };
        globs.push(format!("{}/{depth}{inner}", anchors.project));
    }
    // Braces are plain characters there, but whoever denies `*.{pem,key}` means a choice.
    let literal = globs[0].replace('{', "\\{").replace('}', "\\}");
    if !tightens {
        return vec![literal];
    }
    globs.extend((literal != globs[0]).then_some(literal));
    globs.into_iter().map(with_contents).collect()
}

/// A pattern that matches a directory includes what is in it. Guard's do so only by a plain name.
fn with_contents(glob: String) -> String {
    let last = glob.rsplit('/').next().unwrap_or_default();
    match last {
        "**" => glob,
        "*" => glob + "*",
        _ if last.contains(['*', '?', '[']) => glob + "/**",
        _ => glob,
    }
}

/// Axon's paths: `*` crosses `/`, and all else is literal. A leading `*` allows only within the
/// workspace.
pub fn fnmatch(pattern: &str, tightens: bool) -> Vec<String> {
    let start = match pattern.chars().next() {
        Some('/' | '~') => "",
        Some('*') if tightens => "/",
        _ => "./",
    };
    let escaped = escape(pattern.trim_start_matches("./").as_bytes(), "?[{}");
    let names = escaped.split('/').map(|name| match name {
        "*" | "**" => vec!["**".to_owned()],
        _ => crossing(name, "/**/", "**/", "/**"),
    });
    combinations(names, "/")
        .into_iter()
        .map(|glob| format!("{start}{glob}"))
        .collect()
}

/// A directory and all that is in it.
pub fn directory(path: &str) -> String {
    let path = path
        .strip_prefix('/')
        .filter(|rest| rest.starts_with('/'))
        .unwrap_or(path);
    format!(
        "{}/**",
        escape(path.trim_end_matches('/').as_bytes(), "*?[{}")
    )
}

/// The forms of one word or name whose `*` may stand for several: `inside`, `before` and `after`
/// mean "any number".
fn crossing(word: &str, inside: &str, before: &str, after: &str) -> Vec<String> {
    let core = word.trim_matches('*');
    if core.is_empty() || word.contains(['\'', '"']) {
        return vec![word.to_owned()];
    }
    let start = if word.starts_with('*') {
        format!("{before}*")
    } else {
        String::new()
    };
    let end = if word.ends_with('*') {
        format!("*{after}")
    } else {
        String::new()
    };
    let mut forms = vec![format!("{start}{core}{end}")];
    forms.extend(
        core.contains('*')
            .then(|| format!("{start}{}{end}", core.replace('*', &format!("*{inside}*")))),
    );
    forms
}

fn combinations(choices: impl Iterator<Item = Vec<String>>, separator: &str) -> Vec<String> {
    let mut lines = vec![Vec::new()];
    for mut forms in choices {
        if forms.len() == 1 || lines.len() >= 1 << MOST_SPLITS {
            forms.truncate(1);
            lines.iter_mut().for_each(|line| line.extend(forms.clone()));
        } else {
            lines = forms
                .iter()
                .flat_map(|form| {
                    lines
                        .iter()
                        .map(|line| [&line[..], std::slice::from_ref(form)].concat())
                })
                .collect();
        }
    }
    lines.iter().map(|line| line.join(separator)).collect()
}
