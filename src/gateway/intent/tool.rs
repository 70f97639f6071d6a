//! A tool that needs no question to start may need one for its host, its key and its key agent in
//! turn, as `git fetch` does. That is one intent, so the first of these questions covers the rest.

use std::sync::Arc;

use crate::command::catalogue;
use crate::gateway::grants::cover::Cover;
use crate::request::{Caller, Command, Process, Program, Programs, Request, Trust};
use crate::workspace::Workspace;

/// The running tool that a request is made for.
#[derive(Clone, Debug)]
pub struct WorkingTool {
    pub program: Arc<Program>,
    pub command: Command,
    /// Its process, then that one's ancestors.
    pub lineage: Vec<Process>,
    /// The request is for a host that its words name.
    pub names_it: bool,
}

impl WorkingTool {
    /// The outermost tool that `caller` is or helps, if that names a host, needs a credential, and
    /// is known to make `request`.
    pub fn behind(request: &Request, caller: &dyn Caller, workspace: &Workspace) -> Option<Self> {
        if !matches!(request, Request::Read(_) | Request::Egress(_)) {
            return None;
        }
        let asker = caller.program();
        let principals = std::iter::successors(Some(asker.clone()), |it| it.serves.clone());
        let installed = principals.filter(|it| asker.trust_as(it) == Some(Trust::Installed));
        let (program, command, names_it) = installed
            .filter_map(|program| {
                let command = program.command.clone()?;
                let names_it = is_made_by(request, &command, caller, workspace)?;
                Some((program, command, names_it))
            })
            .last()?;
        let mut lineage = caller.lineage();
        let runs_it = |it: &Process| Arc::ptr_eq(&Programs::of_run().program_of(it.pid), &program);
        lineage.drain(..lineage.iter().rposition(runs_it)?);
        Some(Self {
            program,
            command,
            lineage,
            names_it,
        })
    }
}

/// If `command` is such a tool and makes `request`: whether its words name that.
fn is_made_by(
    request: &Request,
    command: &Command,
    caller: &dyn Caller,
    workspace: &Workspace,
) -> Option<bool> {
    let effects = catalogue::effects(command, workspace, caller);
    let needs: Vec<_> = effects.needs.into_iter().map(|it| it.request).collect();
    effects.destinations.first()?;
    needs.iter().find(|need| matches!(need, Request::Read(_)))?;
    let includes = |known: Request| Cover::of_need(known).includes(request);
    let is_named = effects.destinations.into_iter().any(includes);
    (is_named || needs.into_iter().any(includes)).then_some(is_named)
}
