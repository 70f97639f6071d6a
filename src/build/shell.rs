//! Part of the build script: writes the tables that `data.rs` includes.

use std::fmt::Write;
use std::path::Path;

use toml::{Table, Value};

use super::{Result, read};

pub fn index(out: &Path) -> Result<()> {
    let programs = serde_json::to_string(&read(Path::new("policies/programs.toml"))?)?;
    let mut code = format!("pub const PROGRAMS: &str = {programs:?};\n");
    code += &indexed(
        "WRAPPERS",
        "wrapper",
        with_parents(read(Path::new("policies/wrappers.toml"))?),
    )?;
    code += &indexed(
        "LANGUAGES",
        "language",
        read(Path::new("policies/inline.toml"))?,
    )?;
    Ok(std::fs::write(out.join("shell.rs"), code)?)
}

/// Tells each table that has subcommands its own key, and adds `a` where only `a b` is written.
fn with_parents(mut tables: Table) -> Table {
    for key in tables.keys().cloned().collect::<Vec<_>>() {
        for parent in key.match_indices(' ').map(|(end, _)| &key[..end]) {
            let table = tables
                .entry(parent)
                .or_insert_with(|| Table::from_iter([("acts".into(), true.into())]).into());
            table
                .as_table_mut()
                .map(|table| table.insert("parent_key".into(), parent.into()));
        }
    }
    tables
}

/// A list of the tables as JSON, and a function that finds a table's position by its parent's key and its name.
fn indexed(list: &str, function: &str, tables: Table) -> Result<String> {
    let (mut texts, mut arms) = (Vec::new(), String::new());
    for (key, mut value) in tables {
        let table = value
            .as_table_mut()
            .ok_or_else(|| format!("{key} is no table"))?;
        let (parent, name) = key.rsplit_once(' ').unwrap_or(("", &key));
        let also = table.remove("also");
        let names = std::iter::once(name).chain(
            also.as_ref()
                .and_then(Value::as_str)
                .unwrap_or("")
                .split_whitespace(),
        );
        let names: Vec<_> = names.map(|name| format!("{name:?}")).collect();
        writeln!(
            arms,
            "({parent:?}, {}) => {},",
            names.join(" | "),
            texts.len()
        )?;
        table.remove("examples");
        texts.push(serde_json::to_string(table)?);
    }
    Ok(format!(
        "pub static {list}: [&str; {}] = {texts:?};\n#[deny(unreachable_patterns)]\n\
         pub fn {function}(parent: &str, name: &str) -> Option<usize> {{\n\
         Some(match (parent, name) {{\n{arms}_ => return None }})\n}}\n",
        texts.len()
    ))
}
