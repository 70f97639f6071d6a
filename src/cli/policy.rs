//! `guard policy`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::policy_rules;
use super::workspace_option::WorkspaceOption;
use crate::policy::{self, List, Options, Policy, Profile, embedded};
use crate::text;
use crate::workspace::Workspace;

const EXAMPLES: &str = "Examples:
  guard policy allow 'shell(git push *)'
  guard policy show --policy node
  guard policy show commands/git
  guard policy import .claude/settings.json >.guard/policy.toml
  guard policy forget 'egress(example.com:443)'";

const DEFAULTS: &str =
    "Guard's defaults; `guard policy show NAME` prints one, `guard policy show defaults` all:";

/// Add rules; show, check, trust and convert policies
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the merged policy with each rule's origin, or something from `guard policy list`
    Show {
        /// A built-in policy, a file of guard's data, or a directory of them
        name: Option<String>,
        #[command(flatten)]
        layers: Layers,
    },
    /// List the built-in policies, and the data that guard knows programs, paths and agents from
    List,
    /// Check a policy file, and what it extends
    Validate {
        file: String,
        #[command(flatten)]
        workspace: WorkspaceOption,
    },
    /// Let the workspace's .guard/ loosen the policy and run hooks, until its content changes
    Trust {
        /// Take trust back
        #[arg(long)]
        revoke: bool,
        #[command(flatten)]
        workspace: WorkspaceOption,
    },
    /// Allow what RULE matches from now on, in live runs too
    Allow(policy_rules::Args),
    /// Ask about what RULE matches from now on, in live runs too
    Ask(policy_rules::Args),
    /// Deny what RULE matches from now on, in live runs too
    Deny(policy_rules::Args),
    /// Have live runs read the rules of all policy files again
    Reload {
        #[command(flatten)]
        workspace: WorkspaceOption,
    },
    /// Remove a remembered "always" or "never", or a rule that you added for this repository
    Forget {
        /// The rule, as `guard policy show` prints it
        rule: String,
        #[command(flatten)]
        workspace: WorkspaceOption,
    },
    /// Print a policy made from Claude Code's or Axon's settings.json, or Goose's permission.yaml
    Import {
        file: PathBuf,
    },
    Suggest(super::suggest::Args),
    /// Print the JSON schema of policy files, for editors
    Schema,
}

/// The options that say which policy a run would have.
#[derive(clap::Args)]
pub(super) struct Layers {
    #[command(flatten)]
    options: Options,
    /// Include the profile of this agent, such as claude
    #[arg(long, value_name = "PROGRAM")]
    agent: Option<OsString>,
}

impl Args {
    /// Whether it changes what guard allows, or reads the records of runs.
    pub(super) fn is_for_the_user_only(&self) -> bool {
        use Action::*;
        !matches!(
            self.action,
            Show { .. } | List | Validate { .. } | Import { .. } | Schema
        )
    }
}

impl Layers {
    pub(super) fn load(self) -> anyhow::Result<(Workspace, Policy)> {
        let workspace = Workspace::find(self.options.workspace.as_deref())?;
        Profile::load_own(&workspace)?;
        let mut profile = None;
        if let Some(agent) = self.agent {
            let missing = format!(
                "no profile is for {}; see `guard policy list`",
                agent.display()
            );
            profile = Some(Profile::of(&[agent]).context(missing)?);
        }
        let policy = Policy::load(&self.options, &workspace, profile.as_ref())?;
        policy.notices.iter().for_each(text::tell);
        Ok((workspace, policy))
    }
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let output = match args.action {
        Action::Suggest(args) => return super::suggest::main(args),
        Action::Show {
            name: Some(name), ..
        } => show_data(&name)?,
        Action::Show { layers, .. } => show_merged(layers)?,
        Action::List => list(),
        Action::Validate { file, workspace } => validate(&file, &workspace.find()?)?,
        Action::Trust { revoke, workspace } => trust(&workspace.find()?, revoke)?,
        Action::Allow(args) => policy_rules::add(List::Allow, args)?,
        Action::Ask(args) => policy_rules::add(List::Ask, args)?,
        Action::Deny(args) => policy_rules::add(List::Deny, args)?,
        Action::Reload { workspace } => reload(&workspace.find()?)?,
        Action::Forget { rule, workspace } => policy_rules::forget(&rule, &workspace.find()?)?,
        Action::Import { file } => import(&file)?,
        Action::Schema => policy::schema(),
    };
    io::stdout().write_all(output.as_bytes())?;
    Ok(())
}

fn show_merged(layers: Layers) -> anyhow::Result<String> {
    let (workspace, policy) = layers.load()?;
    let workspace = text::show(workspace.root.display());
    let data = index(embedded::data(), "#");
    Ok(format!(
        "# The policy for {workspace}\n{policy}\n# {DEFAULTS}\n{data}"
    ))
}

fn show_data(name: &str) -> anyhow::Result<String> {
    let name = name
        .trim_start_matches("policies/")
        .trim_end_matches(".toml")
        .trim_end_matches('/');
    if let Some((_, text)) = embedded::built_in()
        .chain(embedded::data())
        .find(|(known, _)| *known == name)
    {
        return Ok(text.into());
    }
    let is_named = |known: &str| name == "defaults" || known.split('/').any(|part| part == name);
    let found = embedded::data().filter(|(known, _)| is_named(known));
    let text: String = found
        .map(|(name, text)| format!("# ---- {name} ----\n{text}\n"))
        .collect();
    ensure!(
        !text.is_empty(),
        "guard has nothing named `{name}`; see `guard policy list`, or use `--policy FILE`"
    );
    Ok(text)
}

/// One line for each embedded file: its name, and the first sentence of its opening comment.
fn index(files: impl Iterator<Item = (&'static str, &'static str)>, margin: &str) -> String {
    let line = |(name, text): (&str, &str)| {
        let comment: Vec<_> = text
            .lines()
            .map_while(|line| line.strip_prefix("# "))
            .collect();
        let comment = comment.join(" ");
        let about = comment
            .split(". ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        format!("{margin}  {name:<24} {about}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    files.map(line).collect()
}

fn list() -> String {
    let built_in = index(embedded::built_in(), "");
    let data = index(embedded::data(), "");
    format!("Built-in policies, for `--policy NAME` and `extends`:\n{built_in}\n{DEFAULTS}\n{data}")
}

fn validate(file: &str, workspace: &Workspace) -> anyhow::Result<String> {
    let policy = Policy::validate(file, workspace)?;
    let rules = policy.rules();
    let [allow, ask, deny] = [&rules.allow, &rules.ask, &rules.deny].map(|set| set.entries().len());
    Ok(format!(
        "{} is valid (allow: {allow}, ask: {ask}, deny: {deny}, resolvers: {})\n",
        text::show(file),
        policy.resolvers.len()
    ))
}

fn reload(workspace: &Workspace) -> anyhow::Result<String> {
    let policy = Policy::load(&Options::default(), workspace, None)?;
    policy.notices.iter().for_each(text::tell);
    let told = policy_rules::reload(workspace, true)?;
    Ok(if told.is_empty() {
        "no run is live\n".into()
    } else {
        told
    })
}

fn import(file: &Path) -> anyhow::Result<String> {
    let imported = policy::import(file, &Workspace::find(None)?)?;
    imported.notes.iter().for_each(text::tell);
    Ok(imported.to_toml())
}

fn trust(workspace: &Workspace, revoke: bool) -> anyhow::Result<String> {
    Ok(if !revoke {
        policy::trust(workspace)?
            .iter()
            .map(|file| format!("trusted {}\n", text::show(file.display())))
            .collect()
    } else if policy::distrust(workspace)? {
        "no longer trusted\n".into()
    } else {
        "nothing was trusted\n".into()
    })
}
