//! What a known agent needs: the data in `policies/agents/`, and the choice among it.

mod sandbox;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use serde::Deserialize;

pub use self::sandbox::Replacement;
use self::sandbox::Sandbox;
use super::Rule;
use crate::command::catalogue;
use crate::request::Request;
use crate::text;
use crate::workspace::{Workspace, program_on_path, read_regular, read_start, resolve};

static AGENTS: LazyLock<BTreeMap<&str, Agent>> = LazyLock::new(|| {
    let text = include_str!(concat!(env!("OUT_DIR"), "/agents.json"));
    serde_json::from_str(text).expect("a test loads policies/agents/")
});

/// Programs that start the one named among their arguments, with the words that may come between.
const LAUNCHERS: [&str; 18] = [
    "env", "nice", "nohup", "timeout", "stdbuf", "node", "bun", "bunx", "npx", "npm", "pnpm",
    "pnpx", "yarn", "uv", "uvx", "pipx", "python", "python3",
];
const LAUNCHERS_WORDS: [&str; 5] = ["exec", "dlx", "x", "run", "tool"];

type Words = Vec<&'static str>;

/// One file of `policies/agents/`. docs/agents.md explains the fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Agent {
    name: &'static str,
    programs: Words,
    packages: Words,
    helpers: Words,
    state: Words,
    shared_state: Words,
    credentials: Words,
    hosts: Words,
    base_urls: Words,
    providers: BTreeMap<&'static str, Words>,
    secrets: BTreeMap<&'static str, Words>,
    any_provider: bool,
    allow: Vec<String>,
    probes: Probes,
    arguments: Vec<Addition>,
    sandbox: Option<Sandbox>,
    acp: Acp,
}

/// How it is run by an editor, over the Agent Client Protocol.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "'de: 'static")]
struct Acp {
    arguments: Words,
    extensions: Words,
}

/// What an agent tries by itself, and does as well without.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "'de: 'static")]
pub struct Probes {
    /// Files that it reads or changes as it starts.
    pub at_start: Words,
    /// Files that it changes at any time, as when it updates itself.
    pub chores: Words,
    hosts: Words,
}

/// Arguments without which an agent would not work under guard, or would get out of it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Addition {
    words: Words,
    why: &'static str,
    unless: Words,
    /// The last version that is known to lack the option.
    absent_in: Option<&'static str>,
}

/// The profile of the launched agent.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The agent's name, for people.
    pub name: &'static str,
    agent: &'static Agent,
    /// The command line that it was chosen for, and where that names the agent.
    argv: Vec<OsString>,
    position: usize,
    /// Set by [`Self::replace_sandbox`], for all clones.
    replacement: Arc<OnceLock<Replacement>>,
}

impl Profile {
    /// The profile of the agent that `argv` starts, if it is a known one.
    pub fn of(argv: &[OsString]) -> Option<Self> {
        for (position, word) in argv.iter().enumerate() {
            let text = word.to_str()?;
            let name = text.rsplit('/').next().unwrap_or(text);
            let is_setting = text.starts_with('-')
                || text.contains('=')
                || text.starts_with(|c: char| c.is_ascii_digit());
            let is_launcher = LAUNCHERS.contains(&name) || name.starts_with("python3.");
            if is_launcher || (position > 0 && (is_setting || LAUNCHERS_WORDS.contains(&text))) {
                continue;
            }
            let installed = || Agent::at(resolve(&program_on_path(Path::new(word))?).to_str()?);
            let agent = Agent::at(text).or_else(installed)?;
            return Some(Self {
                argv: argv.to_vec(),
                position,
                ..Self::new(agent)
            });
        }
        None
    }

    fn new(agent: &'static Agent) -> Self {
        Self {
            name: agent.name,
            agent,
            argv: Vec::new(),
            position: 0,
            replacement: Arc::default(),
        }
    }

    /// The profiles of all known agents.
    pub fn all() -> impl Iterator<Item = Self> {
        let agents = AGENTS.values().filter(|agent| !agent.name.is_empty());
        agents.map(Self::new)
    }

    /// The profile of the agent that this program is a part of.
    pub fn of_program(name: &str, file: &Path) -> Option<Self> {
        Self::all().find(|profile| profile.includes(name, file))
    }

    /// Whether this program is a part of the agent, and not a tool that comes with it, such as `rg`.
    pub fn includes(&self, name: &str, file: &Path) -> bool {
        self.agent.programs.contains(&name)
            || file.to_str().is_some_and(|path| self.agent.has_file(path))
                && !catalogue::knows(name)
    }

    /// Whether `file` is the one that the command line names, or lies among the same packages.
    pub fn lies_at(&self, file: &Path) -> bool {
        self.file().is_some_and(|own| {
            let packages = own
                .ancestors()
                .filter(|path| path.ends_with("node_modules"));
            file.starts_with(packages.last().unwrap_or(&own))
        })
    }

    fn file(&self) -> Option<PathBuf> {
        Some(resolve(&program_on_path(
            self.argv.get(self.position)?.as_ref(),
        )?))
    }

    /// The agent's own options, and the words from `--` on.
    fn options(&self) -> (&[OsString], &[OsString]) {
        let after = self.argv.get(self.position + 1..).unwrap_or_default();
        after.split_at(
            after
                .iter()
                .position(|word| word == "--")
                .unwrap_or(after.len()),
        )
    }

    /// Whether the command line has it speak the Agent Client Protocol.
    pub fn speaks_acp(&self) -> bool {
        let mut options = self.options().0.iter();
        options.any(|word| self.agent.acp.arguments.iter().any(|it| word == it))
    }

    /// Patterns for its own methods of that protocol, which only show something or ask the user.
    pub fn acp_extensions(&self) -> &'static [&'static str] {
        &self.agent.acp.extensions
    }

    /// Works out what takes the place of the agent's own sandbox, if it has one.
    pub fn replace_sandbox(&self, workspace: &Workspace) -> anyhow::Result<Option<&Replacement>> {
        if let Some(sandbox) = self.agent.sandbox {
            let replacement = sandbox.replace(self.options().0, workspace)?;
            self.replacement.get_or_init(|| replacement);
        }
        Ok(self.replacement.get())
    }

    /// Whether this version of the agent would stop at the option of `addition`.
    fn lacks(&self, addition: &Addition) -> bool {
        let Some(last_without) = addition.absent_in else {
            return false;
        };
        let file = self.file();
        let manifest = file
            .iter()
            .flat_map(|file| file.ancestors().take(3))
            .find_map(|top| {
                let text = read_regular(&top.join("package.json"), 1 << 20).ok()?;
                let manifest: serde_json::Value = serde_json::from_slice(&text).ok()?;
                self.agent
                    .packages
                    .contains(&manifest["name"].as_str()?)
                    .then_some((top, manifest))
            });
        let pinned = self.argv[self.position]
            .to_str()
            .and_then(|word| word.rsplit_once('@'));
        let version = manifest
            .as_ref()
            .and_then(|(_, manifest)| manifest["version"].as_str());
        let version = version
            .or(pinned.map(|(_, version)| version))
            .and_then(numbers_of);
        if version.is_some_and(|version| Some(version) <= numbers_of(last_without)) {
            return true;
        }
        // For the versions in between, the compiled program tells.
        let option = addition.words[0].trim_start_matches('-');
        let programs = match &manifest {
            Some((top, _)) => self.compiled_programs(top),
            None => Vec::from_iter(file.clone()),
        };
        programs
            .iter()
            .find_map(|program| mentions(program, option))
            == Some(false)
    }

    /// Where the npm package at `top` may keep the real program.
    fn compiled_programs(&self, top: &Path) -> Vec<PathBuf> {
        let name = top.file_name().unwrap_or_default().to_string_lossy();
        let scope = top.parent().unwrap_or(top);
        let nested = top
            .join("node_modules")
            .join(scope.file_name().unwrap_or_default());
        let machine = if cfg!(target_arch = "x86_64") {
            "x64"
        } else {
            "arm64"
        };
        let platform = format!("{name}-linux-{machine}");
        let packages = [
            scope.join(&platform),
            nested.join(&platform),
            top.to_owned(),
        ];
        let vendor = format!("vendor/{}-unknown-linux-musl", std::env::consts::ARCH);
        let places = packages.iter().map(|package| package.join(&vendor));
        places
            .flat_map(|place| ["bin", &name].map(|directory| place.join(directory).join(&*name)))
            .collect()
    }

    /// The command line to launch in place of `argv`, and a notice for the user if it differs.
    pub fn adjust(&self, argv: &[OsString]) -> (Vec<OsString>, Option<String>) {
        let (options, operands) = self.options();
        let is_given = |option: &&str| options.iter().any(|word| word == option);
        let mut argv = argv[..=self.position].to_vec();
        let mut notes = Vec::new();
        for addition in &self.agent.arguments {
            if !addition.unless.iter().any(is_given) && !self.lacks(addition) {
                argv.extend(addition.words.iter().map(OsString::from));
                notes.push(format!("`{}` ({})", addition.words.join(" "), addition.why));
            }
        }
        let replacement = self.replacement.get();
        argv.extend_from_slice(replacement.map_or(options, |it| &it.options));
        argv.extend_from_slice(operands);
        notes.extend(replacement.and_then(|it| it.note.clone()));
        let notice = (!notes.is_empty())
            .then(|| format!("starting {} with {}", self.name, notes.join(" and ")));
        (argv, notice)
    }

    /// Rules for its hosts, those that the environment names included.
    pub fn hosts(&self) -> impl Iterator<Item = String> + use<> {
        let shared = AGENTS.get("providers").filter(|_| self.agent.any_provider);
        let peers = [self.agent]
            .into_iter()
            .chain(shared)
            .flat_map(Agent::peers);
        peers.map(|peer| format!("egress({peer})"))
    }

    /// Allow rules for its hosts, which hold for the agent alone, and for its own commands.
    pub fn rules(&self) -> Vec<String> {
        let hosts = self.hosts().map(|rule| format!("{rule} by agent"));
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let secrets = self.agent.secrets.iter().filter(|(name, _)| is_set(name));
        let secrets = secrets.flat_map(|(_, names)| names);
        let secrets = secrets.map(|name| format!("secret({name}) by agent"));
        hosts
            .chain(secrets)
            .chain(self.agent.allow.clone())
            .collect()
    }

    /// Patterns for the state that only the agent and its helpers change.
    pub fn own_state(&self) -> &'static [&'static str] {
        &self.agent.state
    }

    /// Patterns for the part of its state that its shells change too.
    pub fn shared_state(&self) -> &'static [&'static str] {
        &self.agent.shared_state
    }

    /// Patterns for the files that hold its login.
    pub fn logins(&self) -> &'static [&'static str] {
        &self.agent.credentials
    }

    /// Patterns for the files that it keeps its state in.
    pub fn state(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.agent.state.iter().copied()
    }

    /// Patterns for its own credentials.
    pub fn credentials(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.agent.credentials.iter().copied()
    }

    /// What it tries by itself.
    pub fn probes(&self) -> &'static Probes {
        &self.agent.probes
    }

    /// Whether the agent runs this program for its own purposes.
    pub fn has_helper(&self, program: &str) -> bool {
        let mut helpers = self.agent.helpers.iter();
        helpers.any(|pattern| text::fits(pattern, program))
    }
}

fn numbers_of(version: &str) -> Option<(u64, u64)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Whether the compiled `program` holds the text `word`. `None` if it is no compiled program.
fn mentions(program: &Path, word: &str) -> Option<bool> {
    const PIECE: u64 = 1 << 20;
    if read_start(program, 4).ok()? != b"\x7fELF" {
        return None;
    }
    let (mut file, mut piece) = (std::fs::File::open(program).ok()?, Vec::new());
    while file.by_ref().take(PIECE).read_to_end(&mut piece).ok()? > 0 {
        if memchr::memmem::find(&piece, word.as_bytes()).is_some() {
            return Some(true);
        }
        piece.drain(..piece.len().saturating_sub(word.len()));
    }
    Some(false)
}

impl Agent {
    fn peers(&self) -> Vec<String> {
        let value = |variable: &&str| {
            std::env::var(variable)
                .ok()
                .filter(|value| !value.is_empty())
        };
        let chosen = self
            .providers
            .iter()
            .filter(|(variable, _)| value(variable).is_some())
            .flat_map(|(_, hosts)| hosts);
        let named = self
            .base_urls
            .iter()
            .filter_map(value)
            .filter_map(|url| host_and_port(&url));
        self.hosts
            .iter()
            .chain(chosen)
            .map(|host| format!("{host}:443"))
            .chain(named)
            .collect()
    }

    /// The agent that a program's name, a package's name or a path into that package stands for.
    fn at(word: &str) -> Option<&'static Self> {
        let unversioned = word
            .rsplit_once('@')
            .filter(|(name, version)| !name.is_empty() && !version.contains('/'));
        let word = unversioned.map_or(word, |(name, _)| name);
        let name = word.rsplit('/').next().unwrap_or(word);
        AGENTS.values().find(|agent| {
            agent.programs.contains(&name) || agent.packages.contains(&word) || agent.has_file(word)
        })
    }

    /// Whether `path` leads into one of its packages.
    fn has_file(&self, path: &str) -> bool {
        let mut around = self
            .packages
            .iter()
            .filter_map(|package| path.rsplit_once(package));
        around.any(|(before, after)| {
            let is_installed = before.ends_with("/node_modules/") || before.ends_with("/share/");
            is_installed && after.starts_with(['/', '-']) && !after.contains("/node_modules/")
        })
    }
}

impl Probes {
    /// Whether `request` is for one of its telemetry or update hosts.
    pub fn lists_host(&self, request: &Request, workspace: &Workspace) -> bool {
        let mut rules = self
            .hosts
            .iter()
            .filter_map(|host| Rule::parse(&format!("egress({host})"), workspace).ok());
        rules.any(|rule| rule.matches(request))
    }
}

fn host_and_port(url: &str) -> Option<String> {
    let url = url::Url::parse(&if url.contains("://") {
        url.to_owned()
    } else {
        format!("http://{url}")
    })
    .ok()?;
    let host = url.host_str().filter(|host| !host.contains('*'))?;
    Some(format!("{host}:{}", url.port_or_known_default()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::{Destination, Peer};

    #[test]
    fn every_profiles_rules_parse_and_no_probe_is_an_api_host() {
        let workspace = Workspace::at("/".into(), None, None).unwrap();
        let lookup = |host: &str| {
            let host = Some(host.replace('*', "x"));
            Request::Egress(Destination::Internet(Peer {
                host,
                port: Some(443),
                ..Peer::default()
            }))
        };
        for agent in AGENTS.values() {
            let rules = Profile::new(agent).rules();
            let rules: Vec<_> = rules
                .iter()
                .map(|rule| Rule::parse(rule, &workspace).unwrap())
                .collect();
            for probe in agent.probes.hosts.iter().map(|host| lookup(host)) {
                assert!(
                    agent.probes.lists_host(&probe, &workspace)
                        && !rules.iter().any(|rule| rule.matches(&probe))
                );
            }
        }
    }
}
