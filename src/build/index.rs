//! Writes named tables in the form that `command::data::Index` reads.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Table, Value};

use super::Result;

/// Writes `{kind}.rs`, an expression for the index of `tables`, each of which becomes a `kind`. The
/// index holds offsets into one text and no pointers, so the loader has nothing to relocate.
pub fn write(out: &Path, kind: &str, tables: Table) -> Result<()> {
    let mut text = String::new();
    let mut spans = Vec::new();
    let mut names = BTreeMap::new();
    for (key, mut value) in tables {
        let table = value.as_table_mut().ok_or(format!("{key} is no table"))?;
        let (parent, name) = key.split_at(key.rfind(' ').map_or(0, |space| space + 1));
        let also = table.remove("also");
        let aliases = also.as_ref().and_then(Value::as_str).unwrap_or_default();
        for name in aliases.split_whitespace().chain([name]) {
            if names
                .insert(format!("{parent}{name}"), spans.len())
                .is_some()
            {
                return Err(format!("[{key}]: {name} has another entry").into());
            }
        }
        table.remove("examples");
        spans.push(append(&mut text, &serde_json::to_string(table)?));
    }
    let names = Vec::from_iter(
        names
            .iter()
            .map(|(name, number)| (append(&mut text, name), number)),
    );
    let code = format!(
        "{{ use std::sync::OnceLock;
            static PARSED: [OnceLock<Box<{kind}>>; {}] = [const {{ OnceLock::new() }}; _];
            Index {{ text: {text:?}, tables: &{spans:?}, names: &{names:?}, parsed: &PARSED }} }}",
        spans.len()
    );
    Ok(std::fs::write(out.join(format!("{kind}.rs")), code)?)
}

fn append(text: &mut String, piece: &str) -> (usize, usize) {
    text.push_str(piece);
    (text.len() - piece.len(), text.len())
}
