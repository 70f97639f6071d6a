//! The system's policy, which alone can lock something.

use std::os::unix::ffi::OsStrExt;

use super::file::List;
use super::layer::Stack;
use crate::policy::{Entry, Policy, Rule};
use crate::sys::nss;
use crate::text::wildcard;
use crate::workspace::{self, Workspace};

impl Policy {
    /// Takes the locks of `stack`, whose other keys have been merged.
    pub(super) fn add_locks(&mut self, stack: &Stack, workspace: &Workspace) -> anyhow::Result<()> {
        for layer in &stack.layers {
            if let Some(table) = &layer.file.lock {
                self.locks.add(table.get_ref(), &layer.source, self.mode)?;
            }
        }
        let mut layers = stack.layers.iter().rev();
        match layers.find_map(|layer| Some((&layer.source, layer.file.mode.as_ref()?))) {
            Some((source, name)) => {
                let checked = self.locks.check_mode(self.mode);
                checked.map_err(|locked| source.error(name.span(), locked))?;
            }
            None => self.mode = self.locks.default_mode(),
        }
        self.locks.hold(|| {
            let texts = stack.layers.iter().map(|layer| layer.source.text.clone());
            let defaults = Self::default().to_string();
            [defaults].into_iter().chain(texts).collect()
        });
        if !self.locks.is_empty() {
            self.restrict_in_own_home(workspace);
        }
        if let Err(locked) = self.locks.check_saved_approvals() {
            if !self.answers.saved(true).is_empty() {
                let notice = format!("what you allowed \"always\" does not apply: {locked}");
                self.notices.push(notice);
            }
            self.answers.bar_approvals(locked.to_string(), workspace)?;
        }
        Ok(())
    }

    /// With another `HOME`, the system's rules on `~` would leave the user's real files alone.
    fn restrict_in_own_home(&mut self, workspace: &Workspace) {
        let (rules, mut in_home) = (self.rules(), Vec::new());
        for (list, set) in [(List::Ask, &rules.ask), (List::Deny, &rules.deny)] {
            let entries = set
                .entries()
                .iter()
                .filter(|it| it.rule.to_string().contains("(~/"));
            in_home.extend(entries.map(|entry| (list, entry.clone())));
        }
        let home = in_home.first().and_then(|_| nss::home_of_account());
        let Some(home) = home.filter(|home| workspace.home != Some(workspace::resolve(home)))
        else {
            return;
        };
        let start = format!(
            "({}/",
            wildcard::escape(home.as_os_str().as_bytes(), "*?[{}")
        );
        for (list, entry) in in_home {
            let text = entry.rule.to_string().replacen("(~/", &start, 1);
            if let Ok(rule) = Rule::parse(&text, workspace) {
                self.add_rule(list, Entry { rule, ..entry }, workspace);
            }
        }
    }

    /// Fails if a later `stack` would undo a lock, or has one of its own.
    pub(super) fn check_locks(&self, stack: &Stack, is_trusted: bool) -> anyhow::Result<()> {
        for layer in &stack.layers {
            let source = &layer.source;
            let is_known = self.layers.iter().any(|name| **name == *source.name);
            if let Some(table) = layer.file.lock.as_ref().filter(|_| !is_known) {
                let message = "[lock] holds only in /etc/guard/policy.toml and what that extends";
                return Err(source.error(table.span(), message));
            }
            // What is not trusted can only tighten anyway.
            if is_trusted {
                self.locks.check_layer(source)?;
            }
        }
        Ok(())
    }
}
