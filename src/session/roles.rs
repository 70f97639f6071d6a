//! What the supervisor tells the session about programs.

use super::door::Door;
use crate::request::{Command, File, Programs};
use crate::role::Exec;

impl Door<'_> {
    /// The caller's exec of `command` is verified, and its program has not run yet. This gives the
    /// process its role. `file` is the one that was judged; `None` if another has started.
    pub fn assign_role(&self, command: &Command, file: Option<&File>) {
        // What is at a path now proves nothing about what the kernel found there.
        let unseen = File {
            path: command.executable.clone().unwrap_or_default(),
            found: None,
        };
        let program = self.session.context.identify(&Exec {
            command,
            file: file.unwrap_or(&unseen),
            caller: self.caller,
        });
        Programs::of_run().started(self.caller.pid(), program);
    }
}
