//! Writes the built-in profiles in the form that `policy::profile::known` reads.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Table, Value};

use super::Result;

pub fn write(out: &Path, profiles: &BTreeMap<String, Table>) -> Result<()> {
    let mut code = format!("static BUILT_IN: [BuiltIn; {}] = [", profiles.len());
    for (file, table) in profiles {
        let [programs, packages] = ["programs", "packages"].map(|key| {
            let names = table
                .get(key)
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            Vec::from_iter(names.filter_map(Value::as_str))
        });
        let json = serde_json::to_string(table)?;
        code += &format!(
            "BuiltIn {{ file: {file:?}, programs: &{programs:?}, packages: &{packages:?}, json: {json:?}, parsed: OnceLock::new() }},"
        );
    }
    Ok(std::fs::write(out.join("agents.rs"), code + "];")?)
}
