//! Which rule gives a program the real value of a secret, or keeps it from it.

use super::{Entry, Policy};
use crate::request::Program;

impl Policy {
    /// A real value is put in place while its program is held by the tracer, which cannot wait.
    pub(super) fn check_secret_rules(&self) -> anyhow::Result<()> {
        if let Some(entry) = self.rules().ask.on_secrets().next() {
            let (origin, rule) = (entry.origin(), &entry.rule);
            anyhow::bail!("{origin}: the rule `{rule}` cannot ask; allow it or deny it");
        }
        Ok(())
    }

    /// Whether any rule could give a secret.
    pub fn gives_secrets(&self) -> bool {
        self.secret_allowances().next().is_some()
    }

    fn secret_allowances(&self) -> impl Iterator<Item = &Entry> {
        self.rules()
            .allow
            .on_secrets()
            .chain(self.needs.on_secrets())
    }

    /// The allow rules on the secret `name`, whomever they hold for.
    pub fn rules_giving(&self, name: &str) -> impl Iterator<Item = &Entry> {
        let rules = self.secret_allowances();
        rules.filter(move |entry| entry.rule.names_secret(name))
    }

    /// The same for deny rules.
    pub fn rules_withholding(&self, name: &str) -> impl Iterator<Item = &Entry> {
        let rules = self.rules().deny.on_secrets();
        rules.filter(move |entry| entry.rule.names_secret(name))
    }

    /// The rule that allows `program` the secret `name`. A deny rule beats it.
    pub fn rule_giving(&self, name: &str, program: &Program) -> Option<&Entry> {
        self.rules_giving(name)
            .find(|entry| entry.rule.holds_for(program))
    }

    /// The rule that denies `program` the secret `name`.
    pub fn rule_withholding(&self, name: &str, program: &Program) -> Option<&Entry> {
        self.rules_withholding(name)
            .find(|entry| entry.rule.holds_for(program))
    }

    /// Whether every process of the run gets the secret `name`.
    pub fn gives_to_all(&self, name: &str) -> bool {
        self.rules_giving(name).any(|it| it.rule.is_for_everyone())
            && self.rules_withholding(name).next().is_none()
    }

    /// Whether the secret `name` is not even sent to its hosts.
    pub fn withholds_from_all(&self, name: &str) -> bool {
        self.rules_withholding(name)
            .any(|entry| entry.rule.is_for_everyone())
    }
}
