//! What guard knows about programs: the data in `policies/commands/`, and the matching of commands
//! against it.

mod assessment;
mod choice;
mod context;
mod effects;
mod entry;
mod git;
mod grammar;
mod head;
mod index;
mod invocation;
pub mod kinds;
pub mod npx;
mod pattern;
mod statement;
#[cfg(test)]
mod tests;
mod tool;
mod variables;

pub use assessment::Hit;
pub use effects::{Effects, Users};
pub use entry::{CommandClass, Loss, Severity};
pub use index::{BUILDERS, BYPRODUCTS, COMPILED, GENERATED, UTILITIES};
pub use invocation::Invocation;
pub use tool::{ToolEntry, has_covers, is_idle_value, tool_entry};
pub use variables::SecretNeeds;

use super::options::{self, Arguments, Guess};
use crate::request::{Caller, Command, Request};
use crate::workspace::Workspace;

/// The position in `argv` of the first word after the program's global options: 3 for `git -C x
/// push`.
pub fn after_global_options(command: &Command) -> usize {
    let entry = index::program(&command.program).filter(|entry| entry.style == entry::Style::Open);
    let Some(entry) = entry else { return 1 };
    let mut rest = &options::words(command)[..];
    Arguments::default().take_options(&mut rest, entry, Guess::Value);
    rest.first()
        .map_or(command.argv.len().max(1), |word| word.at)
}

/// Whether the catalogue has an entry for this program.
pub fn knows(program: &str) -> bool {
    index::program(program).is_some()
}

/// Whether `program` reads or changes whichever files its words name, as `cat` and `cp` do.
pub fn acts_on_operands(program: &str) -> bool {
    index::program(program)
        .is_some_and(|entry| entry.class == CommandClass::ReadOnly || !entry.effects.is_empty())
}

/// Whether the verdict on `command` can depend on what a script feeds to it, which its own exec
/// does not show.
pub fn judges_input(command: &Command) -> bool {
    let is_fed = |rule: &entry::Rule| rule.when.iter().any(pattern::Pattern::asks_about_input);
    let mut entries = invocation::entry_of(command).with_shared();
    entries.any(|entry| entry.speaks.is_some() || entry.rules.iter().any(is_fed))
}

/// The destinations that `command` names. Asked for every exec, so it is quick for programs that
/// name none.
pub fn destinations(command: &Command, workspace: &Workspace, caller: &dyn Caller) -> Vec<Request> {
    if !index::program(&command.program).is_some_and(entry::Entry::may_name_destinations) {
        return Vec::new();
    }
    Invocation::new(command, workspace, caller).destinations()
}

/// All effects of `command`. Asked only under `guard check`, and where a question or a rule
/// decides.
pub fn effects(command: &Command, workspace: &Workspace, caller: &dyn Caller) -> Effects {
    Invocation::new(command, workspace, caller).effects()
}
