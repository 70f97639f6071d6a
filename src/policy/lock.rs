//! What the system policy's `[lock]` keeps later layers from changing.
//!
//! A lock goes by a key's place in the file, so it holds for any key without further code.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use super::load::file::{self, LockTable, Source};
use super::{Mode, suggestion};
use crate::text::{self, toml_string};

/// Whatever a layer adds to these only restricts the agent further.
const RESTRICTIONS: [&str; 4] = ["rules.ask", "rules.deny", "resolver", "env.remove"];
/// These are locked through their effect: the mode, the files that they bring in, and nothing.
const CHECKED_ELSEWHERE: [&str; 5] = ["mode", "hooks", "extends", "version", "lock"];

/// All that is locked.
#[derive(Clone, Debug, Default)]
pub struct Locks {
    /// The modes that may be chosen, and where that is said.
    modes: Option<(Vec<Mode>, Arc<str>)>,
    /// Dotted keys, each with where it is locked.
    keys: Vec<(String, Arc<str>)>,
    /// Policy files that give the locked values, of which later ones win.
    settings: Vec<String>,
}

/// Something would undo a lock.
#[derive(Debug)]
pub struct Locked(String);

impl Display for Locked {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Locked {}

impl Locks {
    /// Adds the locks of one of the system's files, at a time when `mode` is the system's mode.
    pub(super) fn add(
        &mut self,
        table: &LockTable,
        source: &Source,
        mode: Mode,
    ) -> anyhow::Result<()> {
        let origin = |span| Arc::from(format!("{}:{}", source.name, source.line(span)));
        if let Some(names) = &table.modes {
            let mut modes = Vec::new();
            for name in names.get_ref() {
                let named = Mode::named(name.get_ref());
                modes.push(named.map_err(|why| source.error(name.span(), why))?);
            }
            modes.retain(|mode| self.check_mode(*mode).is_ok());
            if modes.is_empty() {
                return Err(source.error(names.span(), "`modes` leaves no mode to run in"));
            }
            self.modes = Some((modes, origin(names.span())));
        }
        for key in &table.keys {
            let name = key.get_ref().trim().to_lowercase();
            check_exists(&name).map_err(|why| source.error(key.span(), why))?;
            if name == "mode" {
                self.modes = Some((vec![mode], origin(key.span())));
            } else {
                self.keys.push((name, origin(key.span())));
            }
        }
        Ok(())
    }

    /// Notes the locked values: `settings` are the texts of the defaults and of the system's files.
    pub(super) fn hold(&mut self, settings: impl FnOnce() -> Vec<String>) {
        if !self.keys.is_empty() {
            self.settings = settings();
        }
    }

    /// The mode for a system policy that chooses none.
    pub(super) fn default_mode(&self) -> Mode {
        match &self.modes {
            Some((modes, _)) if !modes.contains(&Mode::default()) => modes[0],
            _ => Mode::default(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.modes.is_none() && self.keys.is_empty()
    }

    /// Whether `mode` may be chosen.
    pub fn check_mode(&self, mode: Mode) -> Result<(), Locked> {
        match &self.modes {
            Some((modes, origin)) if !modes.contains(&mode) => {
                let names: Vec<_> = modes.iter().map(Mode::to_string).collect();
                Err(Locked(format!(
                    "the mode cannot be {mode}: it is locked to {} by {origin}",
                    names.join(", ")
                )))
            }
            _ => Ok(()),
        }
    }

    /// Whether the dotted `key` may be changed.
    pub fn check(&self, key: &str) -> Result<(), Locked> {
        let holds = |locked: &str| {
            let rest = key.strip_prefix(locked);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        match self.keys.iter().find(|(locked, _)| holds(locked)) {
            Some((_, origin)) => Err(Locked(format!("`{key}` is locked by {origin}"))),
            None => Ok(()),
        }
    }

    /// Whether an "always" may be saved and used. It is an allow rule that also beats ask rules.
    pub fn check_saved_approvals(&self) -> Result<(), Locked> {
        self.check("rules.allow").and(self.check("rules.ask"))
    }

    /// Fails if the policy file `source` changes a locked key, other than to tighten it.
    pub(super) fn check_layer(&self, source: &Source) -> anyhow::Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let places = DeTable::parse(&source.text)?;
        let settings = self.settings.iter().map(|text| text.parse());
        let settings: Vec<Table> = settings.collect::<Result<_, _>>()?;
        let mut leaves = Vec::new();
        collect_leaves(places.get_ref(), "", &mut leaves);
        let layer: Table = source.text.parse()?;
        for leaf in leaves {
            let key = leaf.get_ref();
            let held: Vec<_> = settings.iter().filter_map(|all| find(all, key)).collect();
            if let Err(locked) = self.check(key)
                && !find(&layer, key).is_some_and(|value| keeps(key, value, &held))
            {
                return Err(source.error(leaf.span(), format!("{locked}; remove it here")));
            }
        }
        Ok(())
    }
}

/// The dotted key of each value in `table` that is no table.
fn collect_leaves(table: &DeTable, start: &str, leaves: &mut Vec<Spanned<String>>) {
    for (name, value) in table {
        let key = format!("{start}{}", name.get_ref());
        match value.get_ref() {
            _ if CHECKED_ELSEWHERE.contains(&&*key) => {}
            DeValue::Table(inner) => collect_leaves(inner, &format!("{key}."), leaves),
            _ => leaves.push(Spanned::new(name.span(), key)),
        }
    }
}

fn find<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    match key.split_once('.') {
        Some((name, rest)) => find(table.get(name)?.as_table()?, rest),
        None => table.get(key),
    }
}

/// Whether `value` leaves `key` as strict as the `held` values make it.
fn keeps(key: &str, value: &Value, held: &[&Value]) -> bool {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|it| it as f64));
    let held_items = || held.iter().filter_map(|held| held.as_array()).flatten();
    match value {
        _ if RESTRICTIONS.contains(&key) => true,
        _ if key.starts_with("limits.") => held.last().is_none_or(|it| number(value) <= number(it)),
        Value::Boolean(true) if key == "reads.watch" => true,
        // Lists add up.
        Value::Array(items) => items.iter().all(|item| held_items().any(|it| it == item)),
        _ => held.last() == Some(&value),
    }
}

/// A lock on a mistyped key would lock nothing.
fn check_exists(key: &str) -> Result<(), String> {
    let mut known = file::dotted_keys();
    known.retain(|key| !key.starts_with("lock") && key != "extends" && key != "version");
    if known.iter().any(|known| known == key) {
        return Ok(());
    }
    let advice = suggestion::closest(key, &known);
    Err(format!("`{key}` is no key that can be locked; {advice}"))
}

/// As comments, so that the shown policy can be used as any layer.
impl Display for Locks {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some((modes, origin)) = &self.modes {
            let names: Vec<_> = modes
                .iter()
                .map(|it| toml_string(&it.to_string()))
                .collect();
            let (names, origin) = (names.join(", "), text::escape(origin));
            writeln!(out, "# locked by {origin}: modes = [{names}]")?;
        }
        for (key, origin) in &self.keys {
            writeln!(out, "# locked by {}: {key}", text::escape(origin))?;
        }
        Ok(())
    }
}
