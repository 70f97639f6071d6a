//! What guard knows about programs: the data in `policies/commands/`, and the matching of commands against it.

use crate::request::{Caller, Command, Request};
use crate::scene::Scene;

// SKELETON: the whole file.

/// The position in `argv` of the first word after the program's global options: 3 for `git -C x push`.
pub fn after_global_options(_command: &Command) -> usize {
    1
}

/// Whether the catalogue has an entry for this program.
pub fn knows(_program: &str) -> bool {
    false
}

/// What a command will go on to do, as far as its words show.
#[derive(Debug, Default)]
pub struct Effects {
    /// Destinations that it names. They are judged with the command.
    pub destinations: Vec<Request>,
    /// Files that it names, to read or to change. `guard check` judges them; a run judges them at their own calls.
    pub files: Vec<Request>,
    /// What else an approval of it covers: its registry, the credential for its remote, what it needs to change.
    pub needs: Vec<Request>,
    /// Trees in which an approval of it covers changes, as for `rm -r`.
    pub trees: Vec<std::path::PathBuf>,
}

/// The destinations that `command` names. Asked for every exec, so it is quick for programs that name none.
pub fn destinations(_command: &Command, _scene: &Scene, _caller: &dyn Caller) -> Vec<Request> {
    Vec::new()
}

/// All effects of `command`. Asked only under `guard check`, and where a question or a rule decides.
pub fn effects(_command: &Command, _scene: &Scene, _caller: &dyn Caller) -> Effects {
    Effects::default()
}
