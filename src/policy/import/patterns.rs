//! Other tools' patterns, written as the arguments of guard's rules.

use crate::policy::rule::is_assignment;
use crate::text::wildcard::escape;

/// Past this many wildcards inside words or names, further ones no longer stand for several.
const MOST_SPLITS: usize = 4;

/// A command in which `*` also crosses spaces, and a final `:*` means any arguments.
pub fn command(pattern: &str) -> Vec<String> {
    let pattern = match pattern.strip_suffix(":*") {
        // `npm run test:*` is written both for `npm run test --watch` and for `npm run test:unit`.
        Some(start) if start.contains(" run ") => {
            return [format!("{start} *"), format!("{start}:* *")].into();
        }
        Some(start) => format!("{} *", start.trim_end()),
        None => pattern.to_owned(),
    };
    let mut words = pattern
        .split(' ')
        .skip_while(|word| is_assignment(word))
        .peekable();
    let starts_open = words
        .peek()
        .is_some_and(|word| word.starts_with('*') && *word != "*");
    let lines = combinations(words.map(|word| crossing(word, " * ", "* ", " *")), " ");
    // A leading `*` may also stand for no word at all.
    let shorter = lines
        .iter()
        .filter(|_| starts_open)
        .filter_map(|line| line.strip_prefix("* "))
        .map(String::from);
    shorter.chain(lines.clone()).collect()
}

/// Claude Code's paths: `//x` is absolute, `/x` starts at the project, and a directory includes
/// what is in it.
pub fn gitignore(pattern: &str, tightens: bool) -> Vec<String> {
    let glob = match pattern.strip_prefix('/') {
        Some(absolute) if absolute.starts_with('/') => absolute.to_owned(),
        Some(inner) => format!("./{inner}"),
        None => pattern.to_owned(),
    };
    vec![if tightens && glob.ends_with("/*") {
        glob + "*"
    } else {
        glob
    }]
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
