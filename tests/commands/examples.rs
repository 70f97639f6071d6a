//! The examples that each entry of `policies/commands/` carries.

use serde_json::{Value, json};
use toml::Table;

use crate::support::World;

/// A command line, and the finding that it must get; with none, the shell inspector must find
/// nothing.
type Example = (String, Option<String>);

fn examples() -> Vec<Example> {
    let lines = |table: &toml::Value, key: &str| -> Vec<String> {
        table
            .get(key)
            .map(|lines| lines.clone().try_into().unwrap())
            .unwrap_or_default()
    };
    let mut examples = Vec::new();
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/policies/commands")).unwrap()
    {
        let family: Table = std::fs::read_to_string(file.unwrap().path())
            .unwrap()
            .parse()
            .unwrap();
        for (key, entry) in &family {
            examples.extend(
                lines(entry, "harmless")
                    .into_iter()
                    .map(|line| (line, None)),
            );
            let prefix = key.trim_start_matches('_').replace(' ', ".");
            let levels = ["deny", "confirm", "ask"]
                .into_iter()
                .filter_map(|level| entry.get(level)?.as_table());
            for (name, rule) in levels.flatten() {
                let id = if name == "itself" {
                    prefix.clone()
                } else {
                    format!("{prefix}.{name}")
                };
                examples.extend(
                    lines(rule, "match")
                        .into_iter()
                        .map(|line| (line, Some(id.clone()))),
                );
            }
        }
    }
    examples
}

#[test]
fn each_example_gets_its_verdict() {
    let examples = examples();
    let input: String = examples
        .iter()
        .map(|(line, _)| format!("{}\n", json!({ "command": line })))
        .collect();
    let output = World::new()
        .guard_with_input(&["check", "--batch"], &input)
        .stdout;
    assert_eq!(output.lines().count(), examples.len());
    let mut wrong = Vec::new();
    for ((line, expected), verdict) in examples.iter().zip(output.lines()) {
        let verdict: Value = serde_json::from_str(verdict).unwrap();
        let findings = verdict["findings"].as_array().unwrap().iter();
        let serious = findings
            .filter(|finding| finding["inspector"] == "shell" && finding["level"] != "allow");
        let ids: Vec<_> = serious
            .map(|finding| finding["id"].as_str().unwrap())
            .collect();
        if !expected
            .as_deref()
            .map_or(ids.is_empty(), |id| ids.contains(&id))
        {
            wrong.push(format!("{line}: expected {expected:?}, found {ids:?}"));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} of {} examples:\n{}",
        wrong.len(),
        examples.len(),
        wrong.join("\n")
    );
}
