//! What a known agent needs: the data in `policies/agents/`, and the choice among it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Rule;
use crate::request::{Process, Request};
use crate::text;
use crate::workspace::{Workspace, program_on_path, resolve};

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
    processes: Words,
    state: Words,
    credentials: Words,
    hosts: Words,
    base_urls: Words,
    providers: BTreeMap<&'static str, Words>,
    any_provider: bool,
    allow: Vec<String>,
    probes: Probes,
    arguments: Vec<Addition>,
}

/// What an agent tries by itself, and does as well without.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "'de: 'static")]
pub struct Probes {
    /// Files that it reads or changes as it starts.
    pub at_start: Words,
    /// Files that it changes at any time, as when it updates itself.
    pub chores: Words,
    helpers: Words,
    hosts: Words,
}

/// Arguments without which an agent would not work under guard, or would get out of it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Addition {
    words: Words,
    why: &'static str,
    unless: Words,
    replaces: Words,
}

/// The profile of the launched agent.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The agent's name, for people.
    pub name: &'static str,
    agent: &'static Agent,
    /// Where in the command line the agent is named.
    position: usize,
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
                name: agent.name,
                agent,
                position,
            });
        }
        None
    }

    /// The command line to launch in place of `argv`, and a notice for the user if it differs.
    pub fn adjust(&self, argv: &[OsString]) -> (Vec<OsString>, Option<String>) {
        let (before, after) = argv.split_at(self.position + 1);
        let (options, operands) = after.split_at(
            after
                .iter()
                .position(|word| word == "--")
                .unwrap_or(after.len()),
        );
        let is_given = |option: &&str| options.iter().any(|word| word == option);
        let added: Vec<_> = self
            .agent
            .arguments
            .iter()
            .filter(|addition| !addition.unless.iter().any(is_given))
            .collect();
        let kept = added.iter().fold(options.to_vec(), |options, addition| {
            without(&options, &addition.replaces)
        });
        let words = added
            .iter()
            .flat_map(|addition| &addition.words)
            .map(OsString::from);
        let notes: Vec<_> = added
            .iter()
            .map(|addition| format!("`{}` ({})", addition.words.join(" "), addition.why))
            .collect();
        let notice = (!notes.is_empty())
            .then(|| format!("starting {} with {}", self.name, notes.join(" and ")));
        (
            before
                .iter()
                .cloned()
                .chain(words)
                .chain(kept)
                .chain(operands.iter().cloned())
                .collect(),
            notice,
        )
    }

    /// Allow rules for its hosts, those that the environment names included, and for its own
    /// commands.
    pub fn rules(&self) -> Vec<String> {
        let shared = AGENTS.get("providers").filter(|_| self.agent.any_provider);
        let peers = [self.agent]
            .into_iter()
            .chain(shared)
            .flat_map(Agent::peers);
        peers
            .map(|peer| format!("egress({peer})"))
            .chain(self.agent.allow.clone())
            .collect()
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

    /// Whether the first of `lineage` is the agent itself, and not a command that it runs. This
    /// goes by names, which anything can take, so it may only decide between a question and a
    /// refusal.
    pub fn is_agent_itself(&self, lineage: &[Process]) -> bool {
        let is_agent = |process: &Process| is_among(process, &self.agent.processes);
        let own = lineage
            .iter()
            .take_while(|process| is_agent(process))
            .count();
        lineage.len() == 1 || (own > 0 && !lineage[own..].iter().any(is_agent))
    }

    /// Whether the first of `lineage` is a program that the agent runs for its own purposes.
    pub fn is_helper(&self, lineage: &[Process]) -> bool {
        let helpers = &self.agent.probes.helpers;
        lineage
            .split_first()
            .is_some_and(|(first, above)| is_among(first, helpers) && self.is_agent_itself(above))
    }
}

/// Whether the name of `process` fits one of `names`, in which `*` is a wildcard.
fn is_among(process: &Process, names: &[&str]) -> bool {
    names.iter().any(|name| text::fits(name, &process.name))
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
            agent.programs.contains(&name)
                || agent.packages.iter().any(|package| {
                    word == *package
                        || word.split_once(package).is_some_and(|(before, after)| {
                            let is_installed = ["/node_modules/", "/share/"]
                                .iter()
                                .any(|place| before.ends_with(place));
                            is_installed && after.starts_with(['/', '-'])
                        })
                })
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

/// `words` without `options` and their values.
fn without(words: &[OsString], options: &[&str]) -> Vec<OsString> {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let mut rests = options
            .iter()
            .filter_map(|option| word.to_str()?.strip_prefix(option));
        match rests.find(|rest| rest.is_empty() || rest.starts_with('=')) {
            Some("") => drop(words.next()),
            Some(_) => {}
            None => kept.push(word.clone()),
        }
    }
    kept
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
            let rules = Profile {
                name: agent.name,
                agent,
                position: 0,
            }
            .rules();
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
