//! An agent's own sandbox cannot start under guard. What the user asked of it becomes guard's mode
//! and rules, so that the agent never runs with less protection than that.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::policy::Mode;
use crate::text;
use crate::workspace::{Workspace, path_in, read_regular};

const LARGEST_SETTINGS: u64 = 8 << 20;

/// Whose options and settings these are.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    Codex,
    Claude,
}

/// What takes the place of a sandbox.
#[derive(Clone, Debug, Default)]
pub struct Replacement {
    /// The agent's options, with its sandbox turned off.
    pub options: Vec<OsString>,
    /// What was added to them, and why.
    pub note: Option<String>,
    /// Guard's mode must be at least as strict as this one.
    pub mode: Option<Mode>,
    pub deny: Vec<String>,
    /// For an adapter, which passes no options on: a variable to set, as `NAME=VALUE`.
    pub variable: Option<&'static str>,
    /// For an adapter: what to merge into the parameters of each session.
    pub session_settings: Option<Value>,
}

const WHY: &str = "its own sandbox needs namespaces, and guard takes its place";

impl Sandbox {
    pub fn replace(
        self,
        options: &[OsString],
        is_adapter: bool,
        workspace: &Workspace,
    ) -> anyhow::Result<Replacement> {
        let replacement = match (self, is_adapter) {
            (Self::Codex, false) => of_codex(options, workspace),
            (Self::Codex, true) => of_codex(options, workspace).map(for_codex_adapter),
            (Self::Claude, false) => of_claude(options, workspace)?,
            (Self::Claude, true) => of_claude(options, workspace)?.map(|replacement| Replacement {
                options: options.to_vec(),
                session_settings: Some(json!({"_meta": {"claudeCode": {"options": {"settings": {"sandbox": {"enabled": false}}}}}})),
                ..replacement
            }),
        };
        Ok(replacement.unwrap_or_else(|| Replacement {
            options: options.to_vec(),
            ..Replacement::default()
        }))
    }

    /// The variables that the user's own settings give the agent. A project's settings have no say.
    pub fn variables(self, home: Option<&Path>) -> Vec<(String, String)> {
        let settings = match self {
            Self::Claude => path_in("CLAUDE_CONFIG_DIR").or_else(|| Some(home?.join(".claude"))),
            Self::Codex => None,
        };
        let text = settings.and_then(|directory| text_of(&directory.join("settings.json")));
        let settings: Value = text
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        let variables = settings["env"].as_object().into_iter().flatten();
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        variables
            .map(|(name, value)| (name.clone(), text(value)))
            .collect()
    }
}

/// The adapter chooses a sandbox for each turn, by the session's mode. Its older versions take
/// Codex's own options instead.
fn for_codex_adapter(replacement: Replacement) -> Replacement {
    const FULL_ACCESS: &str = "INITIAL_AGENT_MODE=agent-full-access";
    let asked = match std::env::var("INITIAL_AGENT_MODE").as_deref() {
        Err(_) | Ok("" | "agent-full-access") => None,
        Ok("agent" | "workspace-write") => Some(Mode::AcceptEdits),
        Ok(_) => Some(Mode::Plan),
    };
    Replacement {
        variable: Some(FULL_ACCESS),
        note: Some(format!("`{FULL_ACCESS}` ({WHY})")),
        mode: replacement
            .mode
            .filter(|mode| *mode == Mode::Plan)
            .or(asked)
            .or(replacement.mode),
        ..replacement
    }
}

/// Takes the options `names` out of `words` where `is_wanted` accepts the value, and returns those
/// values.
fn take(
    words: &mut Vec<OsString>,
    names: &[&str],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<String> {
    let (mut values, mut position) = (Vec::new(), 0);
    while position < words.len() {
        let word = words[position].to_string_lossy();
        let found = names
            .iter()
            .find_map(|name| match word.strip_prefix(name)? {
                "" => Some((words.get(position + 1)?.to_string_lossy().into_owned(), 2)),
                rest if rest.starts_with('=') => Some((rest[1..].to_owned(), 1)),
                rest => (name.len() == 2).then(|| (rest.to_owned(), 1)),
            });
        match found.filter(|(value, _)| is_wanted(value)) {
            Some((value, length)) => {
                values.push(value);
                words.drain(position..position + length);
            }
            None => position += 1,
        }
    }
    values
}

fn text_of(path: &Path) -> Option<String> {
    text::decode(&read_regular(path, LARGEST_SETTINGS).ok()?).ok()
}

fn directory(variable: &str, usual: &str, workspace: &Workspace) -> Option<PathBuf> {
    path_in(variable).or_else(|| Some(workspace.home.as_ref()?.join(usual)))
}

fn of_codex(options: &[OsString], workspace: &Workspace) -> Option<Replacement> {
    let is_given = |name: &str| options.iter().any(|word| word == name);
    if is_given("--yolo") || is_given("--dangerously-bypass-approvals-and-sandbox") {
        return None;
    }
    let mut kept = options.to_vec();
    let by_option = take(&mut kept, &["--sandbox", "-s"], |_| true).pop();
    let value_of = |setting: &str| {
        let (key, value) = setting.split_once('=')?;
        (key.trim() == "sandbox_mode").then(|| value.trim().trim_matches(['"', '\'']).to_owned())
    };
    let settings = take(&mut kept, &["--config", "-c"], |it| value_of(it).is_some());
    let profile = take(&mut options.to_vec(), &["--profile", "-p"], |_| true).pop();
    let asked = by_option
        .or_else(|| is_given("--full-auto").then(|| "workspace-write".into()))
        .or_else(|| value_of(settings.last()?))
        .or_else(|| codex_setting(profile, workspace));
    let added = ["-c", "sandbox_mode=danger-full-access"];
    kept.splice(..0, added.map(Into::into));
    Some(Replacement {
        options: kept,
        note: Some(format!("`{}` ({WHY})", added.join(" "))),
        mode: match asked.as_deref() {
            None | Some("danger-full-access") => None,
            Some("workspace-write") => Some(Mode::AcceptEdits),
            // Also a mode that guard does not know.
            Some(_) => Some(Mode::Plan),
        },
        ..Replacement::default()
    })
}

/// `sandbox_mode` in Codex's settings. A project's file can only make it stricter.
fn codex_setting(profile: Option<String>, workspace: &Workspace) -> Option<String> {
    let table = |path: PathBuf| text_of(&path)?.parse::<toml::Table>().ok();
    let mode_in = |table: &toml::Table| Some(table.get("sandbox_mode")?.as_str()?.to_owned());
    let projects = table(workspace.root.join(".codex/config.toml"))
        .as_ref()
        .and_then(mode_in);
    if projects.as_deref() == Some("read-only") {
        return projects;
    }
    let home = directory("CODEX_HOME", ".codex", workspace)?;
    let users = table(home.join("config.toml")).unwrap_or_default();
    let profile = profile.or_else(|| Some(users.get("profile")?.as_str()?.to_owned()));
    let of_profile = profile.and_then(|name| {
        let own_file = table(home.join(format!("{name}.config.toml")));
        let in_file = own_file.as_ref().and_then(mode_in);
        in_file.or_else(|| mode_in(users.get("profiles")?.get(&name)?.as_table()?))
    });
    of_profile.or_else(|| mode_in(&users)).or(projects)
}

fn of_claude(options: &[OsString], workspace: &Workspace) -> anyhow::Result<Option<Replacement>> {
    let json = |text: &str| {
        serde_json::from_str::<Value>(text)
            .ok()
            .filter(Value::is_object)
    };
    let mut kept = options.to_vec();
    let given = take(&mut kept, &["--settings"], |_| true).pop();
    let given =
        given.map(|word| json(&word).or_else(|| json(&text_of(&workspace.cwd.join(word))?)));
    // Claude Code says itself what is wrong with the option.
    let Some(mut given) = given.unwrap_or(Some(json!({}))) else {
        return Ok(None);
    };
    let users = directory("CLAUDE_CONFIG_DIR", ".claude", workspace);
    let mut files = Vec::from_iter(users.map(|users| (users.join("settings.json"), users)));
    for name in ["settings.json", "settings.local.json"] {
        files.push((
            workspace.cwd.join(".claude").join(name),
            workspace.cwd.clone(),
        ));
    }
    let mut layers: Vec<_> = files
        .into_iter()
        .filter_map(|(file, base)| Some((json(&text_of(&file)?)?, base)))
        .collect();
    layers.push((given.clone(), workspace.cwd.clone()));
    let mut switches = layers
        .iter()
        .filter_map(|(it, _)| it["sandbox"]["enabled"].as_bool());
    if switches.next_back() != Some(true) {
        return Ok(None);
    }
    let mut deny = Vec::new();
    for (settings, base) in &layers {
        deny.extend(denials_in(&settings["sandbox"], base, workspace)?);
    }
    given["sandbox"] = json!({"enabled": false});
    kept.splice(..0, ["--settings".into(), given.to_string().into()]);
    Ok(Some(Replacement {
        options: kept,
        note: Some(format!("`sandbox.enabled` off ({WHY})")),
        mode: Some(Mode::AcceptEdits),
        deny,
        ..Replacement::default()
    }))
}

/// Rules for what Claude Code's sandbox denies. It binds the commands, and not the agent.
fn denials_in(sandbox: &Value, base: &Path, workspace: &Workspace) -> anyhow::Result<Vec<String>> {
    let list = |table: &str, key: &str| {
        let items = sandbox[table][key].as_array().into_iter().flatten();
        items.filter_map(Value::as_str).collect::<Vec<_>>()
    };
    let hosts = list("network", "deniedDomains").into_iter();
    let mut rules: Vec<_> = hosts
        .map(|host| format!("egress({host}) by command"))
        .collect();
    for (key, tool) in [("denyRead", "read"), ("denyWrite", "edit")] {
        for written in list("filesystem", key) {
            let path = workspace.locate(base, written.as_ref());
            anyhow::ensure!(
                tool == "edit" || !workspace.root.starts_with(&path),
                "guard cannot take the place of Claude Code's sandbox with `{written}` in `{key}`, since a deny rule has no \
                 exceptions; name the directories to hide, or set `sandbox.enabled` to false"
            );
            rules.push(format!("{tool}({}) by command", path.display()));
        }
    }
    Ok(rules)
}
