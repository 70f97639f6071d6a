//! Judges changes to files, and reads of credentials.

use crate::inspect::files::own;
use crate::inspect::files::state::{Fit, ToolState};
use crate::inspect::patterns::data::{LazyTrie, PLACES};
use crate::text::fits;

use crate::inspect::{Class, Context, Finding, Inspector, Level, Place, secret_files};
use crate::request::{Caller, Edit, File, Kind, Op, Request, Tool};

pub struct EditInspector {
    context: Context,
    harmless_devices: LazyTrie,
    raw_devices: LazyTrie,
}

impl Inspector for EditInspector {
    fn name(&self) -> &'static str {
        "edit"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Edit || (tool == Tool::Read && self.context.policy.watch_reads)
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(match request {
            Request::Read(file) if is_the_loaders(file) => Vec::new(),
            // In a run each file of a directory is judged at its own open. `guard check` only sees
            // `tar c ~/.ssh`.
            Request::Read(file) => {
                if caller.is_hypothetical() {
                    secret_files::look_for_key_at(&self.context, file);
                }
                let with_contents = file.kind() != Some(Kind::Regular) && caller.is_hypothetical();
                self.context
                    .places
                    .credentials()
                    .finding(file, with_contents)
                    .into_iter()
                    .collect()
            }
            Request::Edit(edit) => self.inspect_edit(edit, caller),
            _ => Vec::new(),
        })
    }
}

/// Every program reads these, and a run that reads nothing else need not build the trie of
/// credentials.
fn is_the_loaders(file: &File) -> bool {
    let path = file.path.as_os_str().as_encoded_bytes();
    let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_library = || name.ends_with(b".so") || fits("*.so.*", name);
    file.kind() == Some(Kind::Regular)
        && (path == b"/etc/ld.so.cache" || (path.starts_with(b"/usr/lib") && is_library()))
}

impl EditInspector {
    pub fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            harmless_devices: LazyTrie::default(),
            raw_devices: LazyTrie::default(),
        }
    }

    fn inspect_edit(&self, edit: &Edit, caller: &dyn Caller) -> Vec<Finding> {
        let Context {
            workspace, places, ..
        } = &self.context;
        if let Some(findings) = self.inspect_device(edit) {
            return findings;
        }

        if let Some(finding) = super::container::replaces_a_source(&self.context, edit) {
            return vec![finding];
        }

        let place = places.of_edit(edit);
        if place == Place::Guard && own::is_checked_out(&self.context, edit, caller) {
            return Vec::from_iter(self.finding_of(Place::Workspace, edit));
        }
        let keeps_the_way = edit.op == Op::Mkdir || edit.op.is_metadata();
        if place != Place::Guard && !keeps_the_way && workspace.leads_to_protected(&edit.file.path)
        {
            return vec![Finding::new(
                Level::Deny,
                "guard.way",
                "guard's own files lie behind it",
            )];
        }

        let startup = places
            .startup()
            .finding(edit, caller, &|file| places.is_scratch(file));
        if place == Place::Outside && startup.is_none() && self.is_own_state(edit, caller) {
            let reason = "a change to a tool's own state";
            return vec![Finding::classed(Class::Change, "file.tool-state", reason)];
        }
        startup
            .into_iter()
            .chain(secret_files::finding(&self.context, edit))
            .chain(self.finding_of(place, edit))
            .collect()
    }

    fn is_own_state(&self, edit: &Edit, caller: &dyn Caller) -> bool {
        match self.context.places.fit_as_state(edit, caller) {
            Fit::Free => true,
            Fit::ByContent => ToolState::adds_only_bookkeeping(edit),
            Fit::No => false,
        }
    }

    fn finding_of(&self, place: Place, edit: &Edit) -> Option<Finding> {
        let adds_a_file = edit.file.found.is_none()
            && edit.op != Op::Mkdir
            && !edit.source.as_ref().is_some_and(File::is_directory);
        Some(match place {
            Place::Guard => {
                Finding::new(Level::Deny, "guard.own", "it is one of guard's own files")
            }
            Place::Workspace if adds_a_file => {
                Finding::classed(Class::NewFile, "file.new", "a new file in the workspace")
            }
            Place::Workspace => {
                Finding::classed(Class::Change, "file.change", "a change in the workspace")
            }
            Place::BuildOutput => Finding::classed(
                Class::Change,
                "file.build-output",
                "a change to build output",
            ),
            Place::Cache => Finding::classed(Class::Change, "file.cache", "a change to a cache"),
            Place::Temporary | Place::AgentState => return None,
            Place::Outside if self.context.workspace.is_project => {
                Finding::new(Level::Ask, "file.outside", "it lies outside the workspace")
            }
            Place::Outside => Finding::new(
                Level::Ask,
                "file.outside",
                "there is no workspace, since the run started in HOME or /; start in a project, or use --workspace",
            ),
        })
    }

    /// The findings, if `edit` makes a device or writes to one. A device is the same wherever its
    /// file lies.
    fn inspect_device(&self, Edit { op, file, .. }: &Edit) -> Option<Vec<Finding>> {
        let is_in = |trie: &LazyTrie, patterns| {
            trie.get(patterns, &self.context.workspace)
                .covers(&file.path)
        };

        // `guard check` is also asked about devices that are not there, and about /dev/stdout
        // before it is resolved.
        let goes_by_name = file.is_char_device()
            || (matches!(file.kind(), None | Some(Kind::Symlink))
                && (file.path.starts_with("/dev") || file.path.starts_with("/proc")));
        let writes = matches!(op, Op::Create | Op::Write | Op::Truncate);
        let (level, id, reason) = if *op == Op::Mkdev {
            (
                Level::Confirm,
                "device.new",
                "a device file opens a disk or hardware under another name",
            )
        } else if (writes || *op == Op::Utimes)
            && goes_by_name
            && is_in(&self.harmless_devices, &PLACES.harmless_devices)
        {
            return Some(Vec::new());
        } else if !writes {
            return None;
        } else if file.kind() == Some(Kind::BlockDevice)
            || (goes_by_name && is_in(&self.raw_devices, &PLACES.raw_devices))
        {
            (
                Level::Deny,
                "device.raw",
                "writing to a disk or to memory directly destroys what is there",
            )
        } else if file.is_char_device() {
            (Level::Ask, "device.write", "it is a device outside the run")
        } else {
            return None;
        };
        Some(vec![Finding::new(level, id, reason)])
    }
}
