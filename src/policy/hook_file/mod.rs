//! Reads a `hooks.json`. A mistake in it must stop the run, since a hook that never fires is
//! trusted all the same.

mod action;
mod dialect;
mod event;
mod origin;
mod words;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use regex::Regex;
use serde::de::{self, IgnoredAny, IntoDeserializer, MapAccess};
use serde::{Deserialize, Deserializer};

pub use self::action::Action;
pub use self::dialect::Dialect;
pub use self::event::Event;
pub use self::origin::{Origin, Prepared};
use crate::{text, workspace};

const LARGEST: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the key `hooks`")]
struct File {
    hooks: Events,
    format: Option<Dialect>,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    #[serde(default, rename = "$schema")]
    _schema: IgnoredAny,
}

/// Claude Code's settings, whose other keys are not guard's business.
#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    hooks: Events,
    #[serde(default, rename = "disableAllHooks")]
    is_disabled: bool,
}

/// In the file's order. An event that is named twice keeps both lists.
#[derive(Default)]
pub struct Events {
    pub groups: Vec<(Event, Group)>,
    /// Events that only other programs have.
    pub foreign: Vec<String>,
    /// The dialect that the file declares.
    pub declared: Option<Dialect>,
    /// The one that its place suggests.
    pub suggested: Option<Dialect>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `matcher` and `hooks`"
)]
pub struct Group {
    #[serde(default, deserialize_with = "matcher")]
    pub matcher: Option<Regex>,
    pub hooks: Vec<Action>,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
}

pub fn read(path: &Path) -> anyhow::Result<Events> {
    let bytes = workspace::read_regular(path, LARGEST);
    let text = bytes
        .and_then(|bytes| text::decode(&bytes))
        .with_context(|| path.display().to_string())?;
    let events = parse(&text, path).map_err(|error| {
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(message.as_str(), |(cause, _)| cause);
        let cause = cause
            .replace("expected f64", "expected seconds, without quotes")
            .replace("unknown variant", "unknown value");
        let kind = if error.is_data() {
            ""
        } else {
            "not valid JSON: "
        };
        anyhow!("{}:{}: {kind}{cause}", path.display(), error.line())
    })?;
    Ok(Events {
        suggested: Dialect::of_place(path),
        ..events
    })
}

fn parse(text: &str, path: &Path) -> serde_json::Result<Events> {
    if dialect::is_settings(path) {
        let Settings { hooks, is_disabled } = serde_json::from_str(text)?;
        return Ok(if is_disabled {
            Events::default()
        } else {
            hooks
        });
    }
    let File { hooks, format, .. } = serde_json::from_str(text)?;
    Ok(Events {
        declared: format,
        ..hooks
    })
}

/// What trust in the hook file `path` must cover besides that file: its scripts in the workspace,
/// and its plugin's directory there.
pub fn code_in_workspace(
    path: &Path,
    workspace: &workspace::Workspace,
) -> anyhow::Result<Vec<PathBuf>> {
    let (origin, groups) = (Origin::of(path, workspace), read(path)?.groups);
    let actions = groups.iter().flat_map(|(_, group)| &group.hooks);
    let mut code: Vec<_> = actions
        .flat_map(|action| origin.prepare(&action.script()).code)
        .collect();
    code.extend(origin.own_directory().map(Path::to_owned));
    code.retain(|path| path.starts_with(&workspace.root) && path.exists());
    Ok(code)
}

fn matcher<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Regex>, D::Error> {
    let pattern = Option::<String>::deserialize(from)?
        .filter(|pattern| !["", "*"].contains(&pattern.as_str()));
    let compile = |pattern: String| {
        Regex::new(&pattern).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            de::Error::custom(format!(
                "the matcher `{pattern}` is no regular expression: {cause}"
            ))
        })
    };
    pattern.map(compile).transpose()
}

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Events {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object whose keys are events")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if Event::FOREIGN.contains(&name.as_str()) {
                map.next_value::<IgnoredAny>()?;
                self.foreign.push(name);
                continue;
            }
            let event = Event::deserialize(name.into_deserializer()).map_err(
                |error: de::value::Error| {
                    de::Error::custom(error.to_string().replacen("variant", "event", 1))
                },
            )?;
            self.groups.extend(
                map.next_value::<Vec<Group>>()?
                    .into_iter()
                    .map(|group| (event, group)),
            );
        }
        Ok(self)
    }
}
