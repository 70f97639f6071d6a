//! Adds a rule to one of the user's policy files or takes it out, and keeps the file's comments,
//! layout and encoding.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::load::file::{LARGEST, List};
use super::saved::store::Store;
use super::saved::{files, trust};
use super::{Options, Policy, Rule, embedded};
use crate::debug::OrLog;
use crate::text;
use crate::workspace::{self, Workspace};

/// A policy file that guard changes for the user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The user's own for this repository, in the config directory.
    Local,
    /// The user's own for all workspaces.
    User,
    /// The workspace's `.guard/policy.toml`.
    Project,
}

impl Target {
    pub fn path(self, workspace: &Workspace) -> anyhow::Result<PathBuf> {
        let path = match self {
            Self::Local => Store::of(workspace).local_policy(),
            Self::User => workspace
                .config_dir
                .as_ref()
                .map(|it| it.join("policy.toml")),
            Self::Project => Some(trust::directory(workspace).join("policy.toml")),
        };
        path.context(files::NO_CONFIG_DIRECTORY)
    }

    /// Puts each of `texts` in `list`, and takes it out of the file's other lists. The name of a
    /// built-in policy goes in `extends`. Returns whether that changed the file.
    pub fn add(self, list: List, texts: &[String], workspace: &Workspace) -> anyhow::Result<bool> {
        for text in texts.iter().filter(|text| !is_policy(list, text)) {
            Rule::parse(text, workspace)?;
        }
        self.change(workspace, &|document| {
            for text in texts {
                if is_policy(list, text) {
                    push(array(document.as_table_mut(), "extends")?, text);
                    continue;
                }
                let rules = document.entry("rules").or_insert(Table::new().into());
                let rules = rules.as_table_like_mut().context("`rules` is no table")?;
                for other in List::ALL.into_iter().filter(|other| *other != list) {
                    remove(rules.get_mut(other.name()), text);
                }
                push(array(rules, list.name())?, text);
            }
            Ok(())
        })
    }

    /// Takes a rule or a built-in policy out. Returns whether it was there.
    pub fn remove(self, text: &str, workspace: &Workspace) -> anyhow::Result<bool> {
        if !self.path(workspace)?.exists() {
            return Ok(false);
        }
        self.change(workspace, &|document| {
            remove(document.get_mut("extends"), text);
            if let Some(rules) = document.get_mut("rules").and_then(Item::as_table_like_mut) {
                for list in List::ALL {
                    remove(rules.get_mut(list.name()), text);
                }
            }
            Ok(())
        })
    }

    fn change(
        self,
        workspace: &Workspace,
        change: &dyn Fn(&mut DocumentMut) -> anyhow::Result<()>,
    ) -> anyhow::Result<bool> {
        // A dotfile manager's link stays a link.
        let path = workspace::resolve(&self.path(workspace)?);
        ensure!(
            self != Self::Project || path.starts_with(&workspace.root),
            ".guard/policy.toml leads out of the workspace, to {}",
            path.display()
        );
        let _lock = files::lock(workspace)?;
        let old = match workspace::read_regular(&path, LARGEST) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| path.display().to_string())?),
        };
        let heading = self.heading(workspace);
        let new = changed(old.as_deref(), &heading, change)
            .with_context(|| path.display().to_string())?;
        let Some(new) = new else { return Ok(false) };
        files::replace(&path, &new).with_context(|| format!("cannot save {}", path.display()))?;
        // Only all layers together show whether a rule may stand, and one that may not would stop
        // every later run.
        if let Err(error) = Policy::load(&Options::default(), workspace, None) {
            restore(&path, old.as_deref())?;
            return Err(error.context("nothing was changed"));
        }
        Ok(true)
    }

    fn heading(self, workspace: &Workspace) -> String {
        match self {
            Self::Local => {
                let root = text::show(workspace.main_root.display());
                format!("# Your own rules for {root} and its worktrees.\n")
            }
            Self::User | Self::Project => String::new(),
        }
    }
}

fn is_policy(list: List, text: &str) -> bool {
    list == List::Allow && embedded::built_in().any(|(name, _)| name == text)
}

fn restore(path: &Path, old: Option<&[u8]>) -> anyhow::Result<()> {
    match old {
        Some(old) => files::replace(path, old),
        None => {
            std::fs::remove_file(path)?;
            // An empty `.guard` would count as one that is not trusted.
            std::fs::remove_dir(path.parent().unwrap_or(path)).or_log();
            Ok(())
        }
    }
}

/// The new bytes of a file, or `None` if `change` changes nothing. A new file starts with `heading`.
fn changed(
    old: Option<&[u8]>,
    heading: &str,
    change: &dyn Fn(&mut DocumentMut) -> anyhow::Result<()>,
) -> anyhow::Result<Option<Vec<u8>>> {
    let old_text = text::decode(old.unwrap_or_default())?;
    let mut document: DocumentMut = old_text.replace("\r\n", "\n").parse()?;
    // The library takes the comments of a file without any key for its end, not its start.
    let start = match (old, document.is_empty()) {
        (None, _) => heading.to_owned(),
        (Some(_), true) => std::mem::take(&mut document).to_string(),
        (Some(_), false) => String::new(),
    };
    let before = document.to_string();
    change(&mut document)?;
    let after = document.to_string();
    if after == before {
        return Ok(None);
    }
    let gap = if start.is_empty() || start.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    let mut new = format!("{start}{gap}{after}");
    if old_text.contains("\r\n") {
        new = new.replace('\n', "\r\n");
    }
    Ok(Some(encode_like(old.unwrap_or_default(), &new)))
}

fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xef, 0xbb, 0xbf, ..] => marked.into(),
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

fn array<'a>(table: &'a mut dyn TableLike, key: &str) -> anyhow::Result<&'a mut Array> {
    let item = table.entry(key).or_insert(Array::new().into());
    item.as_array_mut()
        .with_context(|| format!("`{key}` is no list"))
}

fn position(array: &Array, text: &str) -> Option<usize> {
    let is_it = |value: &Value| value.as_str().map(str::trim) == Some(text);
    array.iter().position(is_it)
}

fn raw(text: Option<&toml_edit::RawString>) -> String {
    text.and_then(|it| it.as_str()).unwrap_or_default().into()
}

/// Adds `text` as the others stand: on one line, or on a line of its own.
fn push(array: &mut Array, text: &str) {
    if position(array, text).is_some() {
        return;
    }
    let mut end = raw(Some(array.trailing()));
    let mut prefixes = array.iter().map(|value| raw(value.decor().prefix()));
    let mut indent = prefixes.find_map(|it| Some(it.rsplit_once('\n')?.1.to_owned()));
    drop(prefixes);
    // Without a final comma, what follows the last value belongs to that value.
    if !array.trailing_comma()
        && let Some(last) = array.iter_mut().last()
    {
        end.insert_str(0, &raw(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    if array.is_empty() {
        array.set_trailing_comma(true);
        end = if end.contains('\n') { end } else { "\n".into() };
    }
    // A comment after the last value stays on that value's line.
    let (comment, closing) = end.split_at(end.rfind('\n').unwrap_or_default());
    if closing.starts_with('\n') {
        indent.get_or_insert("    ".into());
    }
    let prefix = indent.map_or(" ".into(), |indent| format!("{comment}\n{indent}"));
    array.push_formatted(Value::from(text).decorated(prefix, ""));
    array.set_trailing(closing);
}

/// Takes `text` out of a list, and keeps the comments around it.
fn remove(list: Option<&mut Item>, text: &str) {
    let Some(array) = list.and_then(Item::as_array_mut) else {
        return;
    };
    while let Some(position) = position(array, text) {
        let removed = array.remove(position);
        let (before, after) = (raw(removed.decor().prefix()), raw(removed.decor().suffix()));
        let following = match array.get(position) {
            Some(next) => raw(next.decor().prefix()),
            None => raw(Some(array.trailing())),
        };
        let rest = after + &following;
        let is_at_end = position == array.len();
        let joined = match before.rsplit_once('\n') {
            Some((above, _)) if rest.trim_start_matches(' ').starts_with('\n') => {
                format!("{above}{rest}")
            }
            _ if rest.contains('\n') => before + rest.trim_start_matches(' '),
            None if is_at_end => rest,
            _ => before,
        };
        match array.get_mut(position) {
            Some(next) => next.decor_mut().set_prefix(joined),
            None => array.set_trailing(joined),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with(old: &str, added: &str, removed: &str) -> String {
        let change = |document: &mut DocumentMut| {
            push(array(document.as_table_mut(), "a")?, added);
            remove(document.get_mut("a"), removed);
            Ok(())
        };
        let new = changed(Some(old.as_bytes()), "", &change).unwrap();
        new.map_or(old.into(), |new| String::from_utf8(new).unwrap())
    }

    #[test]
    fn a_rule_is_added_in_the_layout_of_its_list() {
        for (old, new) in [
            ("# top", "# top\na = [\n    \"n\",\n]\n"),
            ("a = ['x'] # end\n", "a = ['x', \"n\"] # end\n"),
            (
                "a = [\n  'x', # why\n]\n",
                "a = [\n  'x', # why\n  \"n\",\n]\n",
            ),
            (
                "a = [\n\t'x' # why\n]\n",
                "a = [\n\t'x', # why\n\t\"n\"\n]\n",
            ),
            (
                "\u{feff}a = [\r\n 'x',\r\n]\r\n",
                "\u{feff}a = [\r\n 'x',\r\n \"n\",\r\n]\r\n",
            ),
        ] {
            assert_eq!(with(old, "n", ""), new);
        }
    }

    proptest! {
        #![proptest_config(text::seeded(300))]

        #[test]
        fn no_comment_and_no_other_rule_is_lost(
            gaps in prop::collection::vec(0..5usize, 1..9),
            has_comma: bool,
            removed in 0..4usize,
        ) {
            let gap = |at: usize| {
                let kinds = ["", " ", "\n  ", " # c@\n", "\n  # c@\n  "];
                kinds[gaps[at % gaps.len()]].replace('@', &at.to_string())
            };
            let count = gaps.len() / 2;
            let items: Vec<_> = (0..count).map(|at| format!("{}'r{at}'{}", gap(2 * at), gap(2 * at + 1))).collect();
            let comma = if has_comma && count > 0 { "," } else { "" };
            let old = format!("a = [{}{comma}{}]\n", items.join(","), gap(2 * count));
            let new = with(&old, "n", &format!("r{removed}"));
            let table: toml::Table = new.parse().map_err(|_| TestCaseError::fail(new.clone()))?;
            let kept = (0..count).filter(|at| *at != removed).map(|at| format!("r{at}"));
            prop_assert_eq!(&table["a"], &toml::Value::from(Vec::from_iter(kept.chain(["n".into()]))));
            prop_assert_eq!(new.matches("# c").count(), old.matches("# c").count());
        }
    }
}
