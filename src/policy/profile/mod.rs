//! What a known agent needs: the data in `policies/agents/` and in the user's own profiles, and the
//! choice among it.

mod agent;
mod known;
mod own;
mod peers;
mod sandbox;
mod version;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::agent::Agent;
pub use self::agent::Probes;
use self::known::Names;
use self::peers::Variables;
pub use self::sandbox::Replacement;
use super::Rule;
use crate::command::catalogue;
use crate::request::Request;
use crate::text;
use crate::workspace::{Workspace, program_on_path, resolve};

/// Programs that start the one named among their arguments, with the words that may come between.
const LAUNCHERS: [&str; 18] = [
    "env", "nice", "nohup", "timeout", "stdbuf", "node", "bun", "bunx", "npx", "npm", "pnpm",
    "pnpx", "yarn", "uv", "uvx", "pipx", "python", "python3",
];
const LAUNCHERS_WORDS: [&str; 5] = ["exec", "dlx", "x", "run", "tool"];
/// With one of these, an agent prints something and exits.
const INQUIRIES: [&str; 3] = ["--help", "-h", "--version"];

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
    needs: Arc<OnceLock<Needs>>,
}

/// The part of a profile that depends on the environment.
#[derive(Debug)]
struct Needs {
    peers: Vec<String>,
    logins: Vec<&'static str>,
    secrets: Vec<&'static str>,
}

/// The origin of the rules that take the place of an agent's own sandbox.
pub(super) fn sandbox_source(profile: &Profile) -> std::sync::Arc<str> {
    format!("the sandbox of {}", profile.name).into()
}

impl Profile {
    /// Reads the user's own profiles, which the other functions then know too.
    pub fn load_own(workspace: &Workspace) -> anyhow::Result<()> {
        own::load(workspace)
    }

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
            let installed = || agent_at(resolve(&program_on_path(Path::new(word))?).to_str()?);
            let agent = agent_at(text).or_else(installed)?;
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
            name: agent.name.0,
            agent,
            argv: Vec::new(),
            position: 0,
            replacement: Arc::default(),
            needs: Arc::default(),
        }
    }

    /// The profiles of all known agents.
    pub fn all() -> impl Iterator<Item = Self> {
        let users = known::users().iter().map(|own| &own.agent);
        let built_in = known::files().filter_map(known::built_in);
        users.chain(built_in).map(Self::new)
    }

    /// Patterns for the logins that the user's own profiles name.
    pub fn own_credentials() -> impl Iterator<Item = &'static str> {
        let users = known::users().iter();
        users.flat_map(|own| own.credentials.iter().copied())
    }

    /// Patterns for the files that those profiles' agents run in later sessions.
    pub fn own_startup_files() -> impl Iterator<Item = &'static str> {
        let users = known::users().iter();
        users.flat_map(|own| own.agent.runs_later.iter().copied())
    }

    /// The file that it comes from, if it is the user's own.
    pub fn source(&self) -> Option<&'static Path> {
        let mut users = known::users().iter();
        Some(&users.find(|own| std::ptr::eq(&own.agent, self.agent))?.path)
    }

    /// The profile of the agent that this program is a part of.
    pub fn of_program(name: &str, file: &Path) -> Option<Self> {
        known::find(|names| is_part(names, name, file)).map(Self::new)
    }

    /// Whether this program is a part of the agent, and not a tool that comes with it, such as `rg`.
    pub fn includes(&self, name: &str, file: &Path) -> bool {
        is_part(Names::of(self.agent), name, file)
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
        let options = self.options().0.iter().filter_map(|word| word.to_str());
        let words: Vec<_> = options.flat_map(|word| word.splitn(2, '=')).collect();
        let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        (has_any(&self.agent.acp.arguments) || self.is_adapter()) && !has_any(&INQUIRIES)
    }

    /// Whether the command line names an adapter, which starts the agent in its own way.
    fn is_adapter(&self) -> bool {
        let adapters = Names {
            programs: &self.agent.acp.adapters,
            packages: &self.agent.acp.adapters,
        };
        let is_one = |word: &Path| word.to_str().is_some_and(|word| adapters.include(word));
        let word = self
            .argv
            .get(self.position)
            .filter(|_| !adapters.programs.is_empty());
        word.is_some_and(|word| is_one(word.as_ref()) || self.file().is_some_and(|it| is_one(&it)))
    }

    /// What an editor's sessions must be opened with, to turn the agent's own sandbox off.
    pub fn acp_session_settings(&self) -> Option<serde_json::Value> {
        self.replacement.get()?.session_settings.clone()
    }

    /// Patterns for its own methods of that protocol, which only show something or ask the user.
    pub fn acp_extensions(&self) -> &'static [&'static str] {
        &self.agent.acp.extensions
    }

    /// Works out what takes the place of the agent's own sandbox, if it has one.
    pub fn replace_sandbox(&self, workspace: &Workspace) -> anyhow::Result<Option<&Replacement>> {
        if let Some(sandbox) = self.agent.sandbox {
            let replacement = sandbox.replace(self.options().0, self.is_adapter(), workspace)?;
            self.replacement.get_or_init(|| replacement);
        }
        Ok(self.replacement.get())
    }

    /// The command line to launch in place of `argv`, and a notice for the user if it differs.
    pub fn adjust(&self, argv: &[OsString]) -> (Vec<OsString>, Option<String>) {
        let (options, operands) = self.options();
        let is_given = |option: &&str| options.iter().any(|word| word == option);
        let mut argv = argv[..=self.position].to_vec();
        let (mut notes, mut variables) = (Vec::new(), Vec::new());
        for addition in self.agent.arguments.iter().filter(|_| !self.is_adapter()) {
            let named = self.argv[self.position].to_str();
            if !addition.unless.iter().any(is_given)
                && !version::lacks(self.agent, addition, named, self.file())
            {
                argv.extend(addition.words.iter().map(OsString::from));
                variables.extend_from_slice(&addition.variables);
                let added = [&addition.variables[..], &addition.words]
                    .concat()
                    .join(" ");
                notes.push(format!("`{added}` ({})", addition.why.0));
            }
        }
        let replacement = self.replacement.get();
        argv.extend_from_slice(replacement.map_or(options, |it| &it.options));
        argv.extend_from_slice(operands);
        variables.extend(replacement.and_then(|it| it.variable));
        if !variables.is_empty() {
            argv.splice(
                ..0,
                ["/usr/bin/env"]
                    .into_iter()
                    .chain(variables)
                    .map(OsString::from),
            );
        }
        notes.extend(replacement.and_then(|it| it.note.clone()));
        let notice = (!notes.is_empty())
            .then(|| format!("starting {} with {}", self.name, notes.join(" and ")));
        (argv, notice)
    }

    fn needs(&self) -> &Needs {
        self.needs.get_or_init(|| {
            let (agent, home) = (self.agent, crate::sys::nss::home_directory());
            let settings = agent.sandbox.map(|whose| whose.variables(home.as_deref()));
            let variables = Variables::with(settings.unwrap_or_default());
            let shared = agent
                .any_provider
                .then(|| known::built_in("providers"))
                .flatten();
            let peers = shared
                .into_iter()
                .chain([agent])
                .flat_map(|it| peers::of(it, &variables));
            let logins = variables.choose(&agent.provider_credentials);
            Needs {
                peers: peers.collect(),
                logins: logins.chain(agent.credentials.iter().copied()).collect(),
                secrets: variables.choose(&agent.secrets).collect(),
            }
        })
    }

    /// Rules for its hosts, those that the environment names included.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        let peers = self.needs().peers.iter();
        peers.map(|peer| format!("egress({peer})"))
    }

    /// Allow rules for its hosts, which hold for the agent alone, and for its own commands.
    pub fn rules(&self) -> Vec<String> {
        let hosts = self.hosts().map(|rule| format!("{rule} by agent"));
        let secrets = self.needs().secrets.iter();
        let secrets = secrets.map(|name| format!("secret({name}) by agent"));
        let commands = self.agent.allow.iter().map(|&rule| rule.into());
        hosts.chain(secrets).chain(commands).collect()
    }

    /// Patterns for the state that only the agent and its helpers change.
    pub fn own_state(&self) -> &'static [&'static str] {
        &self.agent.state
    }

    /// Patterns for the part of its state that its shells change too.
    pub fn shared_state(&self) -> &'static [&'static str] {
        &self.agent.shared_state
    }

    /// Patterns for the files that hold its login, and that of the cloud that it is told to use.
    pub fn logins(&self) -> &[&'static str] {
        &self.needs().logins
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

/// The agent that a program's name, a package's name or a path into that package stands for.
fn agent_at(word: &str) -> Option<&'static Agent> {
    known::find(|names| names.include(word))
}

fn is_part(names: Names, name: &str, file: &Path) -> bool {
    names.programs.contains(&name)
        || file.to_str().is_some_and(|path| names.has_file(path)) && !catalogue::knows(name)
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
        for file in known::files().chain(["providers"]) {
            let agent = known::built_in(file).unwrap();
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
