//! `guard policy allow`, `ask`, `deny`, `forget` and `reload`: changes that live runs take up.

use crate::approval::control::Client;
use crate::approval::control::protocol::Call;
use crate::audit::Run;
use crate::policy::{self, List, Options, Policy, Rule, Target};
use crate::text::{self, counted};
use crate::workspace::Workspace;

use super::workspace_option::WorkspaceOption;

#[derive(clap::Args)]
pub struct Args {
    /// Such as 'shell(git push *)'; `allow` also takes the name of a built-in policy
    #[arg(required = true, value_name = "RULE")]
    rules: Vec<String>,
    /// For all your workspaces [default: for this repository and its worktrees]
    #[arg(long, conflicts_with = "project")]
    user: bool,
    /// In .guard/policy.toml, to share it with the project
    #[arg(long)]
    project: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn add(list: List, args: Args) -> anyhow::Result<String> {
    let workspace = &args.workspace.find()?;
    let texts: Vec<_> = args.rules.iter().map(|it| it.trim().to_owned()).collect();
    let target = match (args.user, args.project) {
        (true, _) => Target::User,
        (_, true) => Target::Project,
        _ => Target::Local,
    };
    let edit = || target.add(list, &texts, workspace);
    let has_changed = match target {
        Target::Project => policy::keeping_trust(workspace, edit)?,
        _ => edit()?,
    };
    // A remembered answer outranks a rule, and this is the user's later word.
    policy::forget_opposite(list, &texts, workspace)?;
    let policy = Policy::load(&Options::default(), workspace, None)?;
    policy.notices.iter().for_each(text::tell);
    let overruled = texts
        .iter()
        .filter_map(|text| overruling(&policy, list, text, workspace));
    overruled.for_each(text::tell);

    let file = text::show(target.path(workspace)?.display());
    let verb = if has_changed { "is now" } else { "was already" };
    let line = |text| format!("{} {} {verb} in {file}\n", list.name(), text::show(text));
    let lines: String = texts.iter().map(line).collect();
    Ok(lines + &reload(workspace, target == Target::Project)?)
}

/// Says so if the same rule also stands in a stricter list.
fn overruling(policy: &Policy, list: List, text: &str, workspace: &Workspace) -> Option<String> {
    let (rules, rule) = (policy.rules(), Rule::parse(text, workspace).ok()?);
    let stricter = match list {
        List::Allow => &[("denies", &rules.deny), ("asks about", &rules.ask)][..],
        List::Ask => &[("denies", &rules.deny)],
        List::Deny => &[],
    };
    stricter.iter().find_map(|(verb, set)| {
        let entry = set.entries().iter().find(|entry| entry.rule == rule)?;
        Some(format!(
            "{} {verb} {rule}, and that comes first",
            entry.origin()
        ))
    })
}

/// Removes a remembered answer, or what `add` has put in the user's file for this repository.
pub fn forget(rule: &str, workspace: &Workspace) -> anyhow::Result<String> {
    let was_a_rule = Target::Local.remove(rule.trim(), workspace)?;
    let forgotten = format!("forgot {}\n", text::show(rule));
    match policy::forget(rule, workspace) {
        _ if was_a_rule => Ok(forgotten + &reload(workspace, false)?),
        result => result.map(|()| forgotten),
    }
}

/// Has each live run read its rules again. Those in this workspace read `.guard/` too if
/// `with_workspace`.
pub fn reload(workspace: &Workspace, with_workspace: bool) -> anyhow::Result<String> {
    let (mut count, mut failures) = (0, Vec::new());
    for run in Run::all(workspace)? {
        match reload_one(&run, || with_workspace && run.is_in(workspace)) {
            Ok(has_reloaded) => count += u64::from(has_reloaded),
            Err(error) => failures.push(format!("run {} keeps its old rules: {error:#}", run.id)),
        }
    }
    anyhow::ensure!(
        failures.is_empty(),
        "later runs will have the new rules, but {}",
        failures.join("; ")
    );
    Ok(match count {
        0 => String::new(),
        _ => format!("{} read the rules again\n", counted(count, "live run")),
    })
}

fn reload_one(run: &Run, with_workspace: impl Fn() -> bool) -> anyhow::Result<bool> {
    let Some(mut client) = Client::connect(&run.directory)? else {
        return Ok(false);
    };
    let workspace = with_workspace();
    match client.call(&Call::Reload { workspace }) {
        Err(_) if !run.is_live() => Ok(false),
        result => result.map(|_| true),
    }
}
