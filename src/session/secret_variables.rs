//! Secret variables in a run: stand-ins at the launch, and real values at the exec of a program
//! that may have them.

use std::ffi::OsString;

use super::denial::Denial;
use super::door::{Door, own_finding};
use super::lifecycle::Session;
use crate::command::shell;
use crate::gateway::Decision;
use crate::inspect::Level;
use crate::request::{Program, Programs, Request, Stage};
use crate::secrets::Strings;
use crate::text;

/// The line at the start names no more variables than this.
const MOST_NAMED: usize = 12;

impl Session {
    /// The environment that the agent starts with. Tells the user which variables are withheld.
    pub fn launch_environment(&self) -> Vec<(OsString, OsString)> {
        let (table, policy) = (&self.context.secrets, &self.context.policy);
        let (mut environment, mut withheld) = (self.context.read_variables(), Vec::new());
        for (name, value) in &mut environment {
            let Some(variable) = table.variables().iter().find(|it| it.name == *name) else {
                continue;
            };
            if policy.gives_to_all(&name.to_string_lossy()) {
                table.note_release();
            } else {
                value.clone_from(&variable.shown);
                withheld.push(name.clone());
            }
        }
        if !withheld.is_empty() {
            text::tell(format_args!(
                "the run gets stand-ins for {}; see `guard secrets`. \
                 For a real value, add --allow 'secret(NAME) by agent', or `by PROGRAM`",
                listed(&withheld)
            ));
        }
        environment
    }
}

fn listed(names: &[OsString]) -> String {
    let first = names.iter().take(MOST_NAMED);
    let first: Vec<_> = first.map(|name| name.to_string_lossy()).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}

impl Door<'_> {
    /// Real values can only be put in place at exec. So an allowed command that needs some, and that
    /// nobody has approved, is a question now. With nobody to ask it runs with stand-ins, and this
    /// returns a line for its stderr.
    pub fn offer_secrets(&self, request: &Request) -> Result<Option<String>, Denial> {
        let Session {
            context,
            gateway,
            approver,
            ..
        } = &**self.session;
        let Request::Shell(exec) = request else {
            return Ok(None);
        };
        if exec.stage != Stage::Exec || !context.secrets.has_unbound() {
            return Ok(None);
        }
        let command = shell::identify(exec);
        let needed = gateway.secrets_needed(&command, self.caller).variables;
        let old = self.caller.program();
        let is_carried_on = old.name == command.program || old.released.get().is_some();
        if needed.is_empty() || is_carried_on || gateway.is_approved(exec, &command, self.caller) {
            return Ok(None);
        }
        let (program, names) = (&command.program, listed(&needed));
        let reason = format!("it needs the real {names}");
        let finding = own_finding(Level::Confirm, "secret.needed", reason);
        let verdict = gateway.judge_finding(request, finding, self.caller);
        if verdict.decision == Decision::Allow
            || verdict.decision == Decision::Ask && approver.can_ask()
        {
            return self.settle(request, verdict).map(|_| None);
        }
        let text = format!(
            "{program} gets stand-ins for {names}; \
             for the real values, allow `shell({program} *)` or `secret(NAME) by {program}`"
        );
        self.warn("secret.withheld", &text);
        Ok(Some(format!("guard: {}\n", text::show(text))))
    }

    /// Whether the caller's new program could get a real value at all. This is cheap.
    pub fn may_get_secrets(&self, old: &Program) -> bool {
        let context = &self.session.context;
        let program = self.caller.program();
        context.policy.gives_secrets()
            || context.secrets.has_unbound()
                && (program.command.is_some()
                    || program.serves.is_some()
                    || old.released.get().is_some())
    }

    /// The caller's program has replaced `old`, has its role, and has not run yet. Returns what it
    /// starts with if it gets real values. `read` is called only if it may.
    pub fn give_secrets(
        &self,
        old: &Program,
        read: impl FnOnce() -> Option<Strings>,
    ) -> Option<Strings> {
        let Session {
            context, gateway, ..
        } = &**self.session;
        let program = self.caller.program();
        let mut release = gateway.approved_variables(old, self.caller);
        let anywhere = gateway.secrets_under_any_name(old, &program);
        if release.variables.is_empty() && anywhere.is_empty() {
            return None;
        }
        let mut strings = read()?;
        release.give_variables(&context.secrets, &mut strings.environment);
        // `env` passes a script's words on to its interpreter, whose exec is judged by them. And an
        // agent that starts itself again may pass text of the model's, such as a patch.
        let keeps_words = program.awaits_interpreter || program.is_agent();
        let count = if keeps_words { 0 } else { usize::MAX };
        for secret in &anywhere {
            let arguments = strings.arguments.iter_mut().skip(1).take(count);
            release.give_secret(secret, arguments.chain(&mut strings.environment));
        }
        let names = release.secrets.iter().filter_map(|it| it.names().next());
        let names: Vec<_> = names.map(OsString::from).collect();
        let is_public = |name: &OsString| context.policy.gives_to_all(&name.to_string_lossy());
        if release.secrets.is_empty()
            || !names.iter().all(is_public) && !Programs::of_run().shield_intact(&program)
        {
            return None;
        }
        if !program.is_agent() || program.is_shell || context.policy.profile.is_none() {
            context.secrets.note_release();
        }
        if old.released.get().is_none() {
            let text = format!("{} got the real {}", program.name, listed(&names));
            self.note("secret.given", &text);
        }
        program.released.get_or_init(|| release);
        Some(strings)
    }
}
