//! Holds the imports to the order in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

#[test]
fn each_module_imports_only_from_the_rows_below_it() {
    let rows = include_str!("../docs/architecture.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `"));
    let modules = |row: &'static str| row.split('|').next().unwrap().split('`').step_by(2);
    let rows: BTreeMap<_, _> = rows
        .zip(0..)
        .flat_map(|(row, at)| modules(row).map(move |name| (name, at)))
        .collect();
    let (top, import) = (
        Path::new("src"),
        Regex::new(r"\bcrate::(\w+|\{[^}]*)").unwrap(),
    );
    let mut upwards = Vec::new();
    for file in walkdir::WalkDir::new(top)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let own = Path::new(file.path().iter().nth(1).unwrap())
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap();
        let text = std::fs::read_to_string(file.path()).unwrap();
        for paths in import.captures_iter(&text).filter(|_| own != "layers") {
            let others = paths[1]
                .split(['{', ','])
                .filter_map(|path| path.trim().split("::").next());
            let others = others.filter(|other| *other != own && !other.is_empty());
            let is_below =
                |other: &&str| rows.get(own).is_some_and(|row| rows.get(other) > Some(row));
            let wrong = others.filter(|other| !is_below(other));
            upwards.extend(wrong.map(|other| format!("{} imports {other}", file.path().display())));
        }
    }
    assert!(upwards.is_empty(), "{upwards:#?}");
}
