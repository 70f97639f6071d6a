//! Who gets the real value of a secret variable: a program that a `secret(NAME)` rule holds for,
//! and an approved command whose entry names the variable.

use std::ffi::OsString;
use std::sync::Arc;

use super::grants::cover::Lifts;
use super::grants::grant::Grant;
use super::grants::holding::{Claimant, Holding, Share};
use super::state::Gateway;
use crate::command::catalogue::SecretNeeds;
use crate::request::{Caller, Command, Program, Trust};
use crate::role;
use crate::secrets::{Release, Secret};

impl Gateway {
    /// The variables that `command` needs, and that the caller would give it with stand-ins.
    pub fn secrets_needed(&self, command: &Command, caller: &dyn Caller) -> Release {
        let (table, policy) = (&self.context.secrets, &self.context.policy);
        if !table.has_unbound() {
            return Release::default();
        }
        let needs = SecretNeeds::of(command, &self.context.workspace, caller);
        if needs.is_empty() {
            return Release::default();
        }
        let program = role::suppose(&command.program, &caller.program());
        let is_open = |name: &OsString| {
            let name = name.to_string_lossy();
            policy.rule_giving(&name, &program).is_none()
                && policy.rule_withholding(&name, &program).is_none()
        };
        let environment = caller.environment().into_iter();
        let needed = environment.filter(|(name, value)| {
            needs.includes(name) && table.unbound_variable(name, value).is_some() && is_open(name)
        });
        Release {
            variables: needed.map(|(name, _)| name).collect(),
            is_shared: needs.is_shared,
            secrets: Vec::new(),
        }
    }

    /// The same in words, for a question.
    pub(super) fn describe_secrets(
        &self,
        command: &Command,
        caller: &dyn Caller,
    ) -> Option<String> {
        let needed = self.secrets_needed(command, caller);
        let names: Vec<_> = needed
            .variables
            .iter()
            .map(|it| it.to_string_lossy())
            .collect();
        let further = match needed.is_shared {
            true => " and all that it starts",
            false => "",
        };
        let (program, names) = (&command.program, names.join(", "));
        (!names.is_empty()).then(|| format!("give {program}{further} the real {names}"))
    }

    /// Whether an answer or a rule has approved `command`, whose `exec` is under way.
    pub fn is_approved(&self, exec: &Command, command: &Command, caller: &dyn Caller) -> bool {
        let lineage = caller.lineage();
        let is_its = |grant: &Grant, holding: &Holding| {
            matches!(holding, Holding::Promised) && grant.is_for(command)
        };
        self.grants.find(|| &lineage, Some(exec), is_its).is_some()
    }

    /// The variables that an approval gives the caller's new program, which has replaced `old`.
    pub fn approved_variables(&self, old: &Program, caller: &dyn Caller) -> Release {
        let program = caller.program();
        let mut release = self.own_variables(&program, caller).unwrap_or_else(|| {
            let mut tools = program.principals().skip(1).filter(|tool| {
                !program.is_relay && program.trust_as(tool) == Some(Trust::Installed)
            });
            let shared = old.released.get().filter(|release| release.is_shared);
            let inherited = shared.or_else(|| tools.find_map(|tool| tool.released.get()));
            inherited.cloned().unwrap_or_default()
        });
        release.secrets.clear();
        release.variables.retain(|name| {
            let name = name.to_string_lossy();
            self.context
                .policy
                .rule_withholding(&name, &program)
                .is_none()
        });
        release
    }

    fn own_variables(&self, program: &Program, caller: &dyn Caller) -> Option<Release> {
        let command = program.command.as_ref()?;
        let needed = Some(self.secrets_needed(command, caller));
        let needed = needed.filter(|needed| !needed.variables.is_empty())?;
        // The user has approved the launched command by typing it.
        if program.is_agent() {
            return Some(needed);
        }
        let claimant = Claimant {
            program,
            naming: None,
        };
        let gives_credentials = |grant: &Grant, holding: &Holding| {
            holding
                .program()
                .is_some_and(|holder| std::ptr::eq(holder, program))
                && grant.is_for(command)
                && holding.share_of_command(command, false, Lifts::Always, claimant) == Share::All
        };
        let lineage = caller.lineage();
        let grant = self.grants.find(|| &lineage, None, gives_credentials);
        grant.map(|_| needed)
    }

    /// The secrets that `program` may have under any name: by a rule, or because `old` shares them.
    pub fn secrets_under_any_name(&self, old: &Program, program: &Program) -> Vec<Arc<Secret>> {
        let policy = &self.context.policy;
        let shared = old.released.get().filter(|release| release.is_shared);
        let shared = shared.map_or(&[][..], |release| &release.secrets);
        if !policy.gives_secrets() && shared.is_empty() {
            return Vec::new();
        }
        self.context.secrets.select(|secret| {
            let mut places = secret.places.iter();
            if places.all(|(name, file)| file.is_none() && policy.gives_to_all(name)) {
                // The run has never seen its stand-in.
                return false;
            }
            let is_given = |name| policy.rule_giving(name, program).is_some();
            let is_withheld = |name| policy.rule_withholding(name, program).is_some();
            let is_shared = shared.iter().any(|it| it.stand_in == secret.stand_in);
            (is_shared || secret.names().any(is_given)) && !secret.names().any(is_withheld)
        })
    }
}
