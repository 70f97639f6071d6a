//! The system's policy, which alone can lock something.

use super::layer::Stack;
use crate::policy::Policy;
use crate::workspace::Workspace;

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
        if let Err(locked) = self.locks.check_saved_approvals() {
            if !self.answers.saved(true).is_empty() {
                let notice = format!("what you allowed \"always\" does not apply: {locked}");
                self.notices.push(notice);
            }
            self.answers.bar_approvals(locked.to_string(), workspace)?;
        }
        Ok(())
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
