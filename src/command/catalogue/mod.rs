//! What guard knows about programs: the data in `policies/commands/`, and the matching of commands against it.

mod arguments;
mod assessment;
mod effects;
mod entry;
mod git;
mod index;
mod invocation;
pub mod kinds;
mod pattern;
mod situation;
mod statement;
#[cfg(test)]
mod tests;

pub use assessment::Hit;
pub use effects::Effects;
pub use entry::{Loss, Nature, Severity};
pub use index::{BUILDERS, BYPRODUCTS, COMPILED, COPIERS, GENERATED};
pub use invocation::Invocation;

use crate::request::{Caller, Command, Request};
use crate::workspace::Workspace;

/// The position in `argv` of the first word after the program's global options: 3 for `git -C x push`.
pub fn after_global_options(command: &Command) -> usize {
    let entry = index::program(&command.program).filter(|entry| entry.style == entry::Style::Open);
    entry.map_or(1, |entry| {
        arguments::Arguments::leading(arguments::words(command), entry).1
    })
}

/// Whether the catalogue has an entry for this program.
pub fn knows(program: &str) -> bool {
    index::program(program).is_some()
}

/// Whether the verdict on `command` can depend on what a script feeds to it, which its own exec does not show.
pub fn judges_input(command: &Command) -> bool {
    let is_fed = |rule: &entry::Rule| rule.when.iter().any(pattern::Pattern::asks_about_input);
    let mut entries = invocation::entry_of(command).with_shared();
    entries.any(|entry| entry.speaks.is_some() || entry.rules.iter().any(is_fed))
}

/// The destinations that `command` names. Asked for every exec, so it is quick for programs that name none.
pub fn destinations(command: &Command, workspace: &Workspace, caller: &dyn Caller) -> Vec<Request> {
    if !index::program(&command.program).is_some_and(entry::Entry::may_name_destinations) {
        return Vec::new();
    }
    Invocation::new(command, workspace, caller).destinations()
}

/// All effects of `command`. Asked only under `guard check`, and where a question or a rule decides.
pub fn effects(command: &Command, workspace: &Workspace, caller: &dyn Caller) -> Effects {
    Invocation::new(command, workspace, caller).effects()
}

/// The text of a settings file or a script, unless it is huge or no regular file.
fn read_text(path: &std::path::Path) -> Option<String> {
    const LARGEST: u64 = 8 << 20;
    let bytes = crate::workspace::read_regular(path, LARGEST).ok()?;
    Some(
        crate::text::decode(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()),
    )
}
