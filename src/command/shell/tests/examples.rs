//! The examples in the data files.

use toml::Table;

use super::{WRAPPERS, assert_all, commands, in_script, show};

use crate::command::shell::inline::LANGUAGES;

use crate::request::Stage;

fn examples(table: &toml::Value) -> impl Iterator<Item = (&str, &str)> {
    table["examples"]
        .as_table()
        .unwrap()
        .iter()
        .map(|(case, expected)| (case.as_str(), expected.as_str().unwrap()))
}

#[test]
fn each_wrapper_runs_what_its_examples_say() {
    assert_all(WRAPPERS.values().flat_map(examples), |line| {
        let mut commands = in_script(line, Stage::Check);
        // The wrapper itself comes first, unless it is `command`.
        commands.drain(..usize::from(!line.starts_with("command ")));
        show(&commands)
    });
}

#[test]
fn each_language_is_read_as_its_examples_say() {
    let languages: Table = include_str!("../../../../policies/inline.toml")
        .parse()
        .unwrap();
    let mut interpreters: Vec<_> = WRAPPERS
        .iter()
        .filter_map(|(name, table)| Some((name, table.get("code")?)))
        .collect();
    assert!(
        interpreters
            .iter()
            .all(|(_, code)| LANGUAGES.get(code["language"].as_str().unwrap()).is_some())
    );
    interpreters.retain(|(_, code)| code.get("options").is_some());
    for (language, table) in &languages {
        let (name, code) = interpreters
            .iter()
            .find(|(_, code)| code["language"].as_str() == Some(language))
            .unwrap();
        let option = code["options"].as_str().unwrap().split(' ').next().unwrap();
        assert_all(examples(table), |code| {
            show(&commands(vec![name.into(), option.into(), code.into()], Stage::Check)[1..])
        });
    }
}
