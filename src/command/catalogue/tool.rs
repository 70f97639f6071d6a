//! What a command's entry says about the program itself: which helpers it has, and what makes it
//! something else than the tool that was approved.

use super::effects::Need;
use super::{Invocation, index};
use crate::request::{Caller, Command};
use crate::text::fits;
use crate::workspace::Workspace;

/// Git's settings that neither name a program nor lead a credential elsewhere.
const INERT_SETTINGS: &str = "advice.* color.* column.* user.name user.email author.* committer.* \
    core.quotepath core.autocrlf core.eol core.safecrlf core.longpaths core.symlinks core.abbrev \
    core.filemode core.compression core.ignorecase core.preloadindex core.sparsecheckout* \
    core.untrackedcache push.* pull.* fetch.* rebase.* checkout.* clone.* commit.gpgsign gc.* \
    maintenance.* pack.* index.* feature.* init.defaultbranch log.* i18n.* safe.* status.* \
    submodule.recurse transfer.* protocol.version protocol.file.allow http.postbuffer \
    http.version http.lowspeed* diff.mnemonicprefix diff.noprefix merge.ff merge.conflictstyle \
    credential.interactive";

#[derive(Debug, Default)]
pub struct ToolEntry {
    /// Patterns for the programs that act for it.
    pub helpers: Vec<&'static str>,
    /// Variables that steer it if the run has set them.
    pub variables: Vec<&'static str>,
    /// Its words, or the settings in them, steer it.
    pub is_steered: bool,
    /// It loads code from a file of the project.
    pub loads_project_code: bool,
}

/// What the entry of `command` says, if that covers anything.
pub fn tool_entry(
    command: &Command,
    workspace: &Workspace,
    caller: &dyn Caller,
) -> Option<ToolEntry> {
    if !has_covers(&command.program) {
        return None;
    }
    let invocation = Invocation::new(command, workspace, caller);
    let outer = invocation.outer.iter().map(|(entry, _)| *entry);
    let entries = outer.chain(invocation.entry.with_shared());
    let mut tool = ToolEntry {
        is_steered: command.program == "git" && invocation.has_steering_settings(),
        ..ToolEntry::default()
    };
    for cover in entries.flat_map(|entry| &entry.covers) {
        if !invocation.applies(cover) {
            continue;
        }
        let words = cover.words.iter().map(String::as_str);
        match cover.need {
            Need::Helper | Need::Client => tool.helpers.extend(words),
            Need::SteeredBy => tool.variables.extend(words),
            Need::Steered => tool.is_steered = true,
            Need::Loads => {
                let mut directories = invocation.directory().ancestors();
                tool.loads_project_code |=
                    directories.any(|above| words.clone().any(|name| above.join(name).exists()));
            }
            _ => {}
        }
    }
    Some(tool)
}

/// Whether an approval of this program can bring more than its words show.
pub fn has_covers(program: &str) -> bool {
    index::program(program).is_some_and(|entry| {
        let mut covers = entry.with_shared().flat_map(|entry| &entry.covers);
        covers.any(|cover| !matches!(cover.need, Need::Told | Need::Signals))
    })
}

/// Whether the value of a variable or a setting only switches something off.
pub fn is_idle_value(value: &[u8]) -> bool {
    matches!(
        value,
        b"" | b"/dev/null" | b"true" | b"false" | b":" | b"cat" | b"never"
    )
}

impl Invocation<'_> {
    fn has_steering_settings(&self) -> bool {
        let steers = |(key, value): &(String, String)| {
            let key = key.to_ascii_lowercase();
            let is_inert = INERT_SETTINGS.split(' ').any(|known| fits(known, &key));
            // `false` is what switches a check of certificates off.
            let is_idle = is_idle_value(value.as_bytes()) && !key.starts_with("http.");
            !is_inert && !is_idle
        };
        self.given_settings().iter().any(steers)
    }
}
