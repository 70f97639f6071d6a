//! Holds the imports to the order in `docs/architecture.md`, and keeps them free of circles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

/// A module's path, such as `["supervisor", "path"]`, or that of an item in one.
type Path = Vec<String>;

/// For each file of `src/`, the paths that its code names.
static NAMED: LazyLock<BTreeMap<Path, Vec<Path>>> = LazyLock::new(|| {
    let mut named = BTreeMap::new();
    for file in walkdir::WalkDir::new("src").into_iter().flatten() {
        let name = file.path().to_str().unwrap();
        let Some(stem) = name[3..].strip_suffix(".rs") else {
            continue;
        };
        let module = split(stem.trim_end_matches("/mod"), "/");
        let is_outside = ["build", "lib", "main", "layers"].contains(&&*module[0]);
        if !is_outside && !module.iter().any(|name| name == "tests") {
            let text = std::fs::read_to_string(file.path()).unwrap();
            named.insert(module.clone(), paths_in(&text, &module));
        }
    }
    named
});

fn split(text: &str, separator: &str) -> Path {
    let names = text.split(separator).filter(|name| !name.is_empty());
    names.map(String::from).collect()
}

fn paths_in(text: &str, module: &Path) -> Vec<Path> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(code, "");
    let path = Regex::new(r"\b((?:\w+::)+)(\w+|\{[^;]*\})").unwrap();
    let item = Regex::new(r"[\w:]+").unwrap();
    let mut paths = Vec::new();
    for found in path.captures_iter(&code) {
        for last in item.find_iter(&found[2]) {
            let mut path = module.clone();
            for name in split(&[&found[1], last.as_str()].concat(), "::") {
                match &*name {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "self" => {}
                    _ => path.push(name),
                }
            }
            paths.push(path);
        }
    }
    paths
}

/// The file that defines what `path` names, even if another exports it.
fn defining_file(path: &[String]) -> Option<&'static Path> {
    let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
    let (module, named) = prefixes.find_map(|prefix| NAMED.get_key_value(prefix))?;
    let exported = named.iter().find(|other| {
        other.last() == path.get(module.len())
            && other.starts_with(module)
            && other
                .get(..=module.len())
                .is_some_and(|child| NAMED.contains_key(child))
    });
    exported.map_or(Some(module), |other| defining_file(other))
}

/// Pairs of a file and another that it imports from.
fn imports() -> BTreeSet<(&'static Path, &'static Path)> {
    let mut imports = BTreeSet::new();
    for (file, named) in NAMED.iter() {
        let others = named.iter().filter_map(|path| defining_file(path));
        imports.extend(others.filter(|to| *to != file).map(|to| (file, to)));
    }
    imports
}

#[test]
fn each_module_imports_only_from_the_rows_below_it() {
    let page = include_str!("../docs/architecture.md");
    let mut rows = BTreeMap::new();
    for (row, line) in page
        .lines()
        .filter(|line| line.starts_with("| `"))
        .enumerate()
    {
        let modules = line.split('|').nth(1).unwrap().split('`').skip(1);
        rows.extend(modules.step_by(2).map(|name| (split(name, "/"), row)));
    }
    let mut upwards = Vec::new();
    for (from, to) in imports() {
        // The two are compared where their paths part. The table orders `src/` and `src/supervisor/`.
        let common = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        if common == from.len() || common > usize::from(from[0] == "supervisor") {
            continue;
        }
        let [upper, lower] = [from, to].map(|file| rows.get(file.get(..=common)?));
        if upper.is_none() || lower <= upper {
            upwards.push(format!("{} imports {}", from.join("/"), to.join("/")));
        }
    }
    assert!(upwards.is_empty(), "{upwards:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for &(from, to) in &imports {
        targets.entry(from).or_default().push(to);
    }
    let mut circular = Vec::new();
    for &(from, to) in &imports {
        let (mut reached, mut next) = (BTreeSet::new(), vec![to]);
        while let Some(file) = next.pop() {
            let onward = targets.get(file).into_iter().flatten().copied();
            next.extend(onward.filter(|other| reached.insert(*other)));
        }
        if reached.contains(from) {
            circular.push(format!("{} imports {}", from.join("/"), to.join("/")));
        }
    }
    assert!(circular.is_empty(), "{circular:#?}");
}
