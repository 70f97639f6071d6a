//! Goose's `permission.yaml`.

use anyhow::{Context, bail, ensure};
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

use super::Imported;
use super::entry::whole_file_tool;
use crate::policy::{List, suggestion};
use crate::request::Tool;

const LISTS: [(&str, List); 3] = [
    ("always_allow", List::Allow),
    ("ask_before", List::Ask),
    ("never_allow", List::Deny),
];
const DEEPEST: usize = 32;

pub fn read(text: &str) -> anyhow::Result<Imported> {
    check_shape(text)?;
    let documents = YamlLoader::load_from_str(text)?;
    let sections = documents.iter().filter_map(Yaml::as_hash).flatten();
    let (user, others): (Vec<_>, Vec<_>) = sections.partition(|(name, _)| name_of(name) == "user");
    ensure!(
        !user.is_empty(),
        "found neither JSON with `permissions` (Claude Code, Axon) nor YAML with `user` (Goose)"
    );
    let mut imported = Imported::default();
    imported.notes.extend(
        others
            .iter()
            .map(|(name, _)| format!("no equivalent for the section `{}`", name_of(name))),
    );
    for (_, lists) in user {
        for (name, tools) in lists.as_hash().context("`user` holds no lists")? {
            let name = name_of(name);
            let Some((_, list)) = LISTS.iter().find(|(known, _)| *known == name) else {
                bail!(
                    "unknown key `{name}` under `user`; {}",
                    suggestion::closest(&name, &LISTS.map(|(name, _)| name))
                );
            };
            ensure!(tools.is_array() || tools.is_null(), "`{name}` is no list");
            for tool in tools
                .as_vec()
                .into_iter()
                .flatten()
                .filter(|tool| !tool.is_null())
                .map(name_of)
            {
                add_tool(&mut imported, *list, &tool);
            }
        }
    }
    Ok(imported)
}

fn add_tool(imported: &mut Imported, list: List, tool: &str) {
    let tightens = list != List::Allow;
    let name = tool.strip_prefix("developer__").unwrap_or(tool);
    match name {
        "shell" => imported.add_rule(list, "shell(*)".into()),
        "write" | "edit" | "text_editor" => {
            imported.add(list, tool, Ok(whole_file_tool(Tool::Edit, tightens)));
        }
        _ => imported.add(list, tool, Err("guard has no such tool".into())),
    }
    // Goose's earlier editor also shows files.
    if name == "text_editor" && tightens {
        for rule in whole_file_tool(Tool::Read, tightens).rules {
            imported.add_rule(list, rule);
        }
    }
}

fn name_of(value: &Yaml) -> String {
    value
        .as_str()
        .map_or_else(|| format!("{value:?}"), |name| name.trim().to_lowercase())
}

/// The loader copies what an alias names and recurses as deep as the file nests. Goose writes
/// neither.
fn check_shape(text: &str) -> anyhow::Result<()> {
    use TokenType::{Alias, BlockEnd, BlockMappingStart, BlockSequenceStart};
    use TokenType::{FlowMappingEnd, FlowMappingStart, FlowSequenceEnd, FlowSequenceStart};
    let mut depth = 0usize;
    for token in Scanner::new(text.chars()) {
        match token.1 {
            Alias(name) => bail!(
                "line {}: aliases such as `*{name}` are not read; write the list out",
                token.0.line()
            ),
            BlockMappingStart | BlockSequenceStart | FlowMappingStart | FlowSequenceStart => {
                depth += 1
            }
            BlockEnd | FlowMappingEnd | FlowSequenceEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(
            depth <= DEEPEST,
            "line {}: nested more than {DEEPEST} deep",
            token.0.line()
        );
    }
    Ok(())
}
