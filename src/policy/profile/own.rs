//! The profiles that the user keeps in `agents/` in the config directory.

use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::agent::Agent;
use super::known::{self, Own, USERS};
use super::peers;
use crate::command::catalogue::kinds;
use crate::policy::load::file::Source;
use crate::policy::{Rule, suggestion};
use crate::workspace::Workspace;

const VERSION: u32 = 1;
const MOST_FILES: usize = 1000;

/// What is wrong, with a text of the file near which it is.
type Fault = (String, String);

/// Reads them, unless that has been done. A broken one stops every run, since it may be what marks
/// an agent's login as a credential.
pub fn load(workspace: &Workspace) -> anyhow::Result<()> {
    let (None, Some(config)) = (USERS.get(), &workspace.config_dir) else {
        return Ok(());
    };
    let directory = config.join("agents");
    let mut profiles = Vec::<Own>::new();
    for path in files_in(&directory, workspace).with_context(|| directory.display().to_string())? {
        // It may be a link that leads out of the directory.
        workspace.protect(&path);
        let Some(source) = Source::read(&path)? else {
            continue;
        };
        let written: Agent = source.parse()?;
        let credentials = written.credentials.clone();
        let agent = complete(written, &profiles, workspace).map_err(|(near, why)| {
            let start = source.text.find(&near).unwrap_or(0);
            source.error(start..start, why)
        })?;
        profiles.push(Own {
            path,
            agent,
            credentials,
        });
    }
    USERS.get_or_init(|| profiles);
    Ok(())
}

fn files_in(directory: &Path, workspace: &Workspace) -> anyhow::Result<Vec<PathBuf>> {
    let entries = match directory.read_dir() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        // The config directory is closed, and loading the policy says so if that matters.
        Err(error) if error.kind() == PermissionDenied && !directory.exists() => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    workspace.protect(directory);
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors keep their locks and backups under names that start with a dot.
        if name.ends_with(".toml") && !name.starts_with('.') {
            files.push(entry.path());
        }
    }
    if files.len() > MOST_FILES {
        bail!("it holds more than {MOST_FILES} profiles");
    }
    files.sort();
    Ok(files)
}

/// Checks `agent`, and adds the built-in profile that it extends.
fn complete(mut agent: Agent, earlier: &[Own], workspace: &Workspace) -> Result<Agent, Fault> {
    match agent.version {
        Some(VERSION) => {}
        None => {
            return fault(
                "",
                format!("`version` is missing; begin with `version = {VERSION}`"),
            );
        }
        Some(other) => {
            let why = format!("this guard reads version {VERSION}, not {other}; update guard");
            return fault("version", why);
        }
    }
    check_lists(&agent, workspace)?;
    if let Some(name) = agent.extends {
        let file = known::files().find(|file| file.eq_ignore_ascii_case(name.0));
        let Some(mut whole) = file.and_then(known::built_in).cloned() else {
            let advice = suggestion::closest(name.0, &Vec::from_iter(known::files()));
            return fault(
                "extends",
                format!("no built-in profile is `{}`; {advice}", name.0),
            );
        };
        if !agent.name.0.is_empty() {
            return fault(
                "name",
                "with `extends` the agent keeps its name; remove `name`",
            );
        }
        whole.extend(agent);
        agent = whole;
    }
    if agent.name.0.trim().is_empty() {
        return fault("", "`name` is missing; it is what messages call the agent");
    } else if agent.programs.is_empty() && agent.packages.is_empty() {
        return fault(
            "",
            "`programs` is missing; it lists the names that start the agent",
        );
    }
    let is_same = |other: &&Own| {
        let mut programs = agent.programs.iter();
        other.agent.name.0 == agent.name.0 || programs.any(|it| other.agent.programs.contains(it))
    };
    match earlier.iter().find(is_same) {
        Some(other) => fault(
            "",
            format!(
                "{} is for the same agent; merge the two",
                other.path.display()
            ),
        ),
        None => Ok(agent),
    }
}

fn check_lists(agent: &Agent, workspace: &Workspace) -> Result<(), Fault> {
    for program in agent.programs.iter() {
        if program.is_empty() || program.contains(['/', ' ']) {
            return fault(
                program,
                format!("`{program}` is no program's name; leave out its directory and arguments"),
            );
        } else if kinds::runs_code(program) || kinds::is_a("launcher", program) {
            return fault(
                program,
                format!("`{program}` runs other programs too; name the agent's script or package"),
            );
        }
    }
    let Agent {
        state,
        shared_state,
        credentials,
        runs_later,
        probes,
        ..
    } = agent;
    let lists = [
        state,
        shared_state,
        credentials,
        runs_later,
        &probes.at_start,
        &probes.chores,
    ];
    let lists = lists.into_iter().chain(agent.provider_credentials.values());
    if let Some(path) = lists
        .flat_map(|list| list.iter())
        .find(|path| !is_pattern(path))
    {
        let why = "start it with `/`, `~/`, `**/` or `$VARIABLE`, and end a directory with `/`, not with `**`";
        return fault(path, format!("`{path}` is no pattern for paths; {why}"));
    }
    let hosts = [&agent.hosts, &probes.hosts]
        .into_iter()
        .chain(agent.providers.values());
    for host in hosts.flat_map(|list| list.iter()) {
        let rule = format!("egress({})", peers::with_port(&peers::with_any_value(host)));
        if host.contains("://") || Rule::parse(&rule, workspace).is_err() {
            return fault(
                host,
                format!(
                    "`{host}` is no host; write `api.example.com`, `*.example.com` or `localhost:8080`"
                ),
            );
        }
    }
    for rule in agent.allow.iter() {
        Rule::parse(rule, workspace).or_else(|error| fault(rule, error))?;
    }
    for addition in &agent.arguments {
        let is_setting =
            |text: &str| text.find('=').is_some_and(|at| at > 0) && !text.starts_with('-');
        if let Some(text) = addition.variables.iter().find(|text| !is_setting(text)) {
            return fault(text, format!("`{text}` is not NAME=VALUE"));
        } else if addition.words.is_empty() && addition.variables.is_empty() {
            return fault("words", "`words` is empty");
        }
    }
    Ok(())
}

fn is_pattern(path: &str) -> bool {
    let has_root = ["/", "~/", "**/", "$"]
        .iter()
        .any(|start| path.starts_with(start));
    has_root && !path.starts_with("${") && !path.ends_with("**")
}

fn fault<T>(near: &str, why: impl ToString) -> Result<T, Fault> {
    Err((near.into(), why.to_string()))
}
