//! Checks the data in `policies/` and turns it into forms that cost nothing until they are used.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

mod agents;
mod index;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LEVELS: [&str; 3] = ["deny", "confirm", "ask"];
const ENTRY_SETTINGS: [&str; 7] = [
    "class",
    "style",
    "subcommands",
    "verbs",
    "speaks",
    "setuid",
    "scratch",
];
const ENTRY_WORDS: [&str; 5] = ["values", "switches", "help", "dry", "uses"];
const ENTRY_PATTERNS: [&str; 4] = ["read_only", "ordinary", "effects", "covers"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=policies");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for name in [
        "places",
        "state",
        "servers",
        "credentials",
        "programs",
        "bindings",
    ] {
        let table = read(format!("policies/{name}.toml"))?;
        fs::write(
            out.join(format!("{name}.json")),
            serde_json::to_string(&table)?,
        )?;
    }
    join_startup_files(&out)?;
    agents::write(&out, &read_all("policies/agents")?)?;
    embed_files(&out)?;
    index::write(
        &out,
        "Wrapper",
        with_parents(read("policies/wrappers.toml")?),
    )?;
    index::write(&out, "Language", read("policies/inline.toml")?)?;
    index_commands(&out)
}

/// Makes one list of the files that run later, in which each entry knows where it came from.
fn join_startup_files(out: &Path) -> Result<()> {
    let mut entries = Vec::new();
    for name in ["startup", "git", "control", "shared"] {
        let source = format!("policies/{name}.toml");
        let mut file = serde_json::to_value(read(&source)?)?;
        for entry in file["entry"].as_array_mut().ok_or("no entries")? {
            entry["source"] = source.as_str().into();
            entries.push(entry.take());
        }
    }
    let list = serde_json::json!({ "entry": entries });
    Ok(fs::write(out.join("startup.json"), list.to_string())?)
}

/// Lists every file of `policies/` with its text, for `--policy NAME` and `guard policy show`.
fn embed_files(out: &Path) -> Result<()> {
    let (mut pending, mut files) = (vec![PathBuf::from("policies")], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|item| item.map(|item| pending.push(item.path())))?;
        } else if path
            .extension()
            .is_some_and(|extension| extension == "toml" || extension == "list")
        {
            files.insert(
                path.strip_prefix("policies")?.with_extension(""),
                fs::read_to_string(&path)?,
            );
        }
    }
    let files = Vec::from_iter(files);
    Ok(fs::write(
        out.join("embedded.rs"),
        format!("static FILES: [(&str, &str); {}] = {files:?};", files.len()),
    )?)
}

fn read(path: impl AsRef<Path>) -> Result<Table> {
    let path = path.as_ref();
    fs::read_to_string(path)?
        .parse()
        .map_err(|error| format!("{}: {error}", path.display()).into())
}

/// The TOML files of a directory, by their stems.
fn read_all(directory: &str) -> Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::new();
    for item in fs::read_dir(directory).into_iter().flatten() {
        let path = item?.path();
        if let Some(stem) = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".toml"))
        {
            tables.insert(stem.to_owned(), read(&path)?);
        }
    }
    Ok(tables)
}

/// Tells each wrapper that has subcommands its own key, and adds `a` where only `a b` is written.
fn with_parents(mut tables: Table) -> Table {
    for key in tables.clone().keys() {
        for parent in key.match_indices(' ').map(|(end, _)| &key[..end]) {
            let table = tables
                .entry(parent)
                .or_insert(toml::toml!(acts = true).into());
            if let Some(table) = table.as_table_mut() {
                table.insert("parent_key".into(), parent.into());
            }
        }
    }
    tables
}

/// Writes the catalogue's index, and the word lists that code asks about.
fn index_commands(out: &Path) -> Result<()> {
    let mut families = read_all("policies/commands")?;
    let lists = Lists(
        families
            .remove("words")
            .ok_or("policies/commands/words.toml is missing")?,
    );
    let mut entries = Table::new();
    for (family, table) in &families {
        let source = format!("policies/commands/{family}.toml");
        for (key, entry) in table {
            let mut entry = compile(key, entry, &lists)
                .map_err(|error| format!("{source}: [{key}]: {error}"))?;
            entry.insert("source".into(), source.as_str().into());
            if entries.insert(key.clone(), entry.into()).is_some() {
                return Err(format!("{source}: [{key}] has another entry").into());
            }
        }
    }
    index::write(out, "Entry", entries)?;
    let mut code = String::new();
    for name in [
        "switches",
        "compiled",
        "builders",
        "utilities",
        "byproducts",
        "generated",
    ] {
        let words = lists.expand(&format!("@{name}"), " ")?;
        code += &format!(
            "pub const {}: List = List({words:?});\n",
            name.to_uppercase()
        );
    }

    Ok(fs::write(out.join("words.rs"), code)?)
}

/// The entry with its word lists expanded, its rules in one list and its examples left out.
fn compile(key: &str, entry: &Value, lists: &Lists) -> Result<Table> {
    let mut compiled = Table::new();
    let mut rules = Vec::new();
    let entry = entry.as_table().ok_or("not a table")?;
    let prefix = key.trim_start_matches('_').replace(' ', ".");
    for level in LEVELS {
        for (name, rule) in entry
            .get(level)
            .map_or(Some(&Table::new()), Value::as_table)
            .ok_or("not a table")?
        {
            let mut rule =
                compile_rule(rule, lists).map_err(|error| format!("{level}.{name}: {error}"))?;
            let id = if name == "itself" {
                prefix.clone()
            } else {
                format!("{prefix}.{name}")
            };
            rule.extend([("id".into(), id.into()), ("level".into(), level.into())]);
            rules.push(Value::Table(rule));
        }
    }
    for (field, value) in entry {
        let value = match field.as_str() {
            "also" => lists.words(value)?.join(" ").into(),
            name if name == "harmless" || LEVELS.contains(&name) => continue,
            name if ENTRY_SETTINGS.contains(&name) => value.clone(),
            name if ENTRY_WORDS.contains(&name) => lists.words(value)?.into(),
            name if ENTRY_PATTERNS.contains(&name) => lists.patterns(value)?,
            name => return Err(format!("unknown key {name}").into()),
        };
        compiled.insert(field.clone(), value);
    }
    if !rules.is_empty() && !entry.contains_key("harmless") {
        return Err("an entry with rules needs `harmless` examples".into());
    }
    compiled.insert("rules".into(), rules.into());
    compiled.insert("name".into(), key.into());
    Ok(compiled)
}

fn compile_rule(rule: &Value, lists: &Lists) -> Result<Table> {
    let rule = rule.as_table().ok_or("not a table")?;
    if let Some(field) = ["reason", "match"]
        .iter()
        .find(|field| !rule.contains_key(**field))
    {
        return Err(format!("`{field}` is missing").into());
    }
    let mut compiled = Table::new();
    for (field, value) in rule {
        let value = match field.as_str() {
            "match" => continue,
            "reason" | "loses" => value.clone(),
            "when" | "unless" => lists.patterns(value)?,
            name => return Err(format!("unknown key {name}").into()),
        };
        compiled.insert(field.clone(), value);
    }
    Ok(compiled)
}

/// The named word lists of `words.toml`, which `@name` stands for.
struct Lists(Table);

impl Lists {
    fn words(&self, value: &Value) -> Result<Vec<String>> {
        let text = self.expand(value.as_str().ok_or("expected a string of words")?, " ")?;
        Ok(text.split_whitespace().map(String::from).collect())
    }

    /// One pattern or several, as a list.
    fn patterns(&self, value: &Value) -> Result<Value> {
        let patterns = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        let expanded = patterns
            .iter()
            .map(|pattern| self.expand(pattern.as_str().ok_or("expected a pattern")?, "|"));
        Ok(expanded.collect::<Result<Vec<_>>>()?.into())
    }

    fn expand(&self, text: &str, separator: &str) -> Result<String> {
        let mut pieces = text.split('@');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_at(
                piece
                    .find(|c: char| !c.is_ascii_lowercase())
                    .unwrap_or(piece.len()),
            );
            if name.is_empty() {
                expanded.push('@');
            } else {
                let list = self
                    .0
                    .get(name)
                    .ok_or_else(|| format!("no word list is named {name}"))?;
                expanded += &self.words(list)?.join(separator);
            }
            expanded += rest;
        }
        Ok(expanded)
    }
}
