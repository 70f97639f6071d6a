//! `guard approve` and `guard deny`.

use anyhow::Context;

use crate::approval::control::Client;
use crate::approval::control::protocol::{self, Call, Ruling};
use crate::audit::Run;
use crate::gateway::Lifetime;
use crate::workspace::Workspace;

/// Say yes to a waiting question
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  guard approve 5d1c09e2-1\n  guard approve 5d1c09e2-1 --scope always --choice 1"
)]
pub struct ApproveArgs {
    #[command(flatten)]
    target: Target,
}

/// Say no to a waiting question
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  guard deny 5d1c09e2-1\n  guard deny 5d1c09e2-1 --message 'use git rm'"
)]
pub struct DenyArgs {
    #[command(flatten)]
    target: Target,
    /// Tell the agent why, or what to do instead
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Give the program a copy of the file, with stand-ins for its secrets
    #[arg(long, conflicts_with = "message")]
    stand_ins: bool,
}

#[derive(clap::Args)]
struct Target {
    /// The question, as `guard pending` lists it
    id: String,
    /// How long the answer holds
    #[arg(long, default_value = "once")]
    scope: Lifetime,
    /// Which of the question's choices a lasting answer applies to; 0 is the narrowest
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    choice: usize,
}

pub fn approve(args: ApproveArgs) -> anyhow::Result<()> {
    answer(Call::Approve, args.target, None, false)
}

pub fn deny(args: DenyArgs) -> anyhow::Result<()> {
    answer(Call::Deny, args.target, args.message, args.stand_ins)
}

fn answer(
    call: fn(Ruling) -> Call,
    target: Target,
    message: Option<String>,
    stand_ins: bool,
) -> anyhow::Result<()> {
    let Target { id, scope, choice } = target;
    let run = Run::all(&Workspace::find(None)?)?
        .into_iter()
        .find(|run| protocol::run_of(&id) == Some(&run.id));
    let run =
        run.with_context(|| format!("no question `{id}`; `guard pending` lists those that wait"))?;
    let client = Client::connect(&run.directory)?;
    let mut client = client.with_context(|| format!("the run of question `{id}` has ended"))?;
    client.call(&call(Ruling {
        id,
        scope: Some(scope),
        choice,
        message,
        stand_ins,
    }))?;
    Ok(())
}
