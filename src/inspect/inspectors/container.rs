//! Judges what a request has a container daemon do.

use std::path::Path;

use crate::container::{Daemon, locate};
use crate::inspect::{Class, Context, Finding, Inspector, Level, Place};
use crate::request::{Action, Caller, Edit, Extent, File, Kind, Op, Request, Tool, Verb};

pub struct ContainerInspector(pub Context);

impl Inspector for ContainerInspector {
    fn name(&self) -> &'static str {
        "container"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Container
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let actions = request.container_actions().iter();
        Ok(actions.map(|it| self.finding(it, caller)).collect())
    }
}

impl ContainerInspector {
    fn finding(&self, action: &Action, caller: &dyn Caller) -> Finding {
        let (level, id, reason) = match action.extent {
            Extent::Own => return harmless(action),
            Extent::Guard => (
                Level::Deny,
                "container.guard",
                "the mount would expose guard's own files",
            ),
            Extent::Policy => (
                Level::Confirm,
                "container.policy",
                "that container can change the workspace's policy",
            ),
            Extent::Outside | Extent::Inherited => match action.mounted_path() {
                Some(path) => self.about_mount(path, action.verb == Verb::Mount, caller),
                None => about(action),
            },
        };
        // To enter a container is asked about already.
        if action.extent == Extent::Inherited && level == Level::Ask {
            return harmless(action);
        }
        Finding::new(level, id, reason)
    }

    fn about_mount(&self, path: &Path, writes: bool, caller: &dyn Caller) -> Objection {
        let Context {
            workspace, places, ..
        } = &self.0;
        let file = File::at(path.to_owned());
        let is_the_runs = workspace.contains(path)
            || places.of(&file) == Place::Temporary && workspace.provenance.is_new(&file);
        let confirm = |id, reason| (Level::Confirm, id, reason);
        if locate::is_relayed(&Daemon::Unix(path.to_owned())) {
            let reason = "with the daemon's socket, the container can do anything on this machine, \
                and guard cannot see it";
            confirm("container.socket", reason)
        } else if !is_the_runs {
            let reason = "the mount lies outside the workspace, and guard cannot see or undo what \
                the container does there";
            confirm("container.outside", reason)
        } else if !matches!(file.kind(), None | Some(Kind::Regular | Kind::Directory)) {
            confirm(
                "container.special",
                "the mount is a socket, a pipe or a device",
            )
        } else if places.credentials().finding(&file, false).is_some() {
            confirm("container.credential", "the mount is a credential")
        } else if writes && self.runs_later(file, caller) {
            let reason = "the container could change a file that later runs outside guard";
            confirm("container.startup", reason)
        } else if writes {
            let reason = "guard cannot see or undo what the container reads and changes in the \
                mount, secrets and git's hooks included";
            (Level::Ask, "container.mount", reason)
        } else {
            let reason = "guard cannot see what the container reads in the mount, secrets included";
            (Level::Ask, "container.read", reason)
        }
    }

    fn runs_later(&self, file: File, caller: &dyn Caller) -> bool {
        let places = &self.0.places;
        let is_scratch = |file: &File| places.is_scratch(file);
        let edit = Edit::new(Op::Write, file);
        self.0.workspace.in_git_directory(&edit.file.path)
            || !edit.file.is_directory()
                && (places.startup().finding(&edit, caller, &is_scratch))
                    .is_some_and(|finding| finding.level >= Level::Confirm)
    }
}

type Objection = (Level, &'static str, &'static str);

fn harmless(action: &Action) -> Finding {
    match action.verb {
        Verb::List | Verb::Inspect => {
            Finding::classed(Class::ReadOnly, "container.read-only", "it changes nothing")
        }
        _ => Finding::classed(
            Class::Ordinary,
            "container.own",
            "it stays among what the run made",
        ),
    }
}

fn about(action: &Action) -> Objection {
    use Level::{Ask, Confirm};
    match action.verb {
        Verb::Remove if action.object.starts_with("volume ") => (
            Confirm,
            "container.volume",
            "it destroys the data in a volume that this run did not make",
        ),
        Verb::List | Verb::Inspect | Verb::Exec | Verb::Change | Verb::Remove | Verb::Use => {
            (Ask, "container.other", "this run did not make it")
        }
        Verb::Create => (
            Ask,
            "container.subnet",
            "the network changes this machine's routes",
        ),
        Verb::Prune => (
            Confirm,
            "container.prune",
            "it removes all that is unused, whoever made it",
        ),
        Verb::Pull => (
            Ask,
            "container.pull",
            "the daemon contacts a registry, outside guard's rules on hosts",
        ),
        Verb::Build => (
            Ask,
            "container.build",
            "guard cannot see what a build runs, fetches or sends",
        ),
        Verb::Load => (
            Ask,
            "container.load",
            "the archive can replace any image by its name",
        ),
        Verb::Push => (Confirm, "container.push", "it publishes an image"),
        Verb::Login => (Ask, "container.login", "it sends a password to a registry"),
        Verb::Run | Verb::Publish | Verb::Mount | Verb::MountReadOnly => (
            Ask,
            "container.network",
            "guard cannot see what a container with a network connects to or sends",
        ),
        Verb::Restart => (
            Ask,
            "container.restart",
            "the daemon will start the container again after the run, and after a reboot",
        ),
        Verb::Privileged => (
            Confirm,
            "container.privileged",
            "a privileged container has the run of this machine, outside guard",
        ),
        Verb::Capability => (
            Confirm,
            "container.capability",
            "a further capability can lead out of the container",
        ),
        Verb::Device => (
            Confirm,
            "container.device",
            "the container gets a device of this machine",
        ),
        Verb::Namespace => (
            Confirm,
            "container.namespace",
            "the container shares a namespace with programs outside the run",
        ),
        Verb::Setting => (
            Confirm,
            "container.setting",
            "this setting can lead out of the container",
        ),
        Verb::Unknown => (
            Confirm,
            "container.unknown",
            "guard does not know what this field or endpoint does",
        ),
    }
}

/// What speaks against an edit that could put a link on the way to a mount's source, which the
/// daemon has yet to resolve.
pub fn replaces_a_source(context: &Context, edit: &Edit) -> Option<Finding> {
    if !matches!(edit.op, Op::Symlink | Op::Rename | Op::Exchange | Op::Link) {
        return None;
    }
    let (target, source) = (&edit.file, edit.source.as_ref());
    let replaces = |place: &File, comes: Option<&File>| {
        let held = context.containers.held_behind(&place.path);
        // A directory that takes the place of the source itself leads nowhere else.
        let is_plain =
            comes.is_some_and(|it| matches!(it.kind(), Some(Kind::Regular | Kind::Directory)));
        held.iter().any(|it| !is_plain || *it != place.path)
    };
    let swaps = edit.op == Op::Exchange && source.is_some_and(|it| replaces(it, Some(target)));
    (swaps || replaces(target, source)).then(|| {
        let reason = "a container that is about to start has it as a mount; remove that first";
        Finding::new(Level::Deny, "container.source", reason)
    })
}
