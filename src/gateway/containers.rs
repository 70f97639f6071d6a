//! What a yes to a container request, or to a container client's command, extends to.

use std::ffi::OsString;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::container::image;
use crate::request::{Action, ContainerRequest, Request, Verb};
use crate::text::wildcard;

/// Past this number nothing more is kept, which can only cause a question.
const MOST_KEPT: usize = 4096;

/// Whether a yes to `shown` also answers the same command's `later` action, which needs no
/// confirmation. A yes to starting something is none to touching what others have made.
pub fn extends_to(shown: &Action, later: &Action) -> bool {
    if stands_alone(shown) {
        return shown.is_like(later);
    }
    if !later.verb.is_on_existing() {
        return !shown.verb.is_on_existing() || shown.project.is_some();
    }
    let is_same_project = shown.project.is_some() && shown.project == later.project;
    // Clients inspect an object before they do anything else to it.
    let is_no_graver = shown.verb == later.verb || later.verb == Verb::Inspect;
    is_same_project || shown.verb.is_on_existing() && (shown.object == later.object || is_no_graver)
}

/// Whether `action` is no step in starting or managing containers.
fn stands_alone(action: &Action) -> bool {
    use Verb::*;
    matches!(action.verb, Unknown | Prune | Push | Login)
}

/// What [`extends_to`] says of `shown`, in words.
pub fn describe(shown: &Action) -> Option<String> {
    const STARTING: &str = "pull, build and run more images, with networks and workspace mounts";
    Some(match (&shown.project, shown.verb) {
        _ if stands_alone(shown) => return None,
        (Some(project), _) => {
            format!(
                "let this command pull, build and run more, and change what exists of the Compose project {project}"
            )
        }
        (None, Verb::Inspect) => format!(
            "let this command enter, change or remove {}, and inspect others",
            shown.object
        ),
        (None, verb) if verb.is_on_existing() => {
            format!(
                "let this command {} more that the run did not make",
                verb.name()
            )
        }
        (None, _) => format!("let this command {STARTING}"),
    })
}

/// The rule for any tag of the image in `part`.
pub fn wider_rule(part: &ContainerRequest) -> Option<String> {
    let action = part.actions.first().filter(|it| it.verb.is_on_image())?;
    let name = wildcard::escape(image::without_tag(&action.object).as_bytes(), "*?[");
    (!name.is_empty()).then(|| format!("container({} {name})", action.verb.name()))
}

/// The images and mounts of Compose projects that the user has said yes to. A later command that
/// starts the same again gets no more than an exec in the first containers would.
#[derive(Default)]
pub struct Projects(Mutex<FxHashSet<(String, Verb, String)>>);

fn key_of(action: &Action) -> Option<(String, Verb, String)> {
    use Verb::*;
    let project = action.project.clone()?;
    matches!(action.verb, Run | Mount | MountReadOnly | Restart | Create)
        .then(|| (project, action.verb, action.object.clone()))
}

impl Projects {
    pub fn approve(&self, subjects: &[Request]) {
        let mut approved = self.0.lock();
        let actions = subjects.iter().flat_map(Request::container_actions);
        let room = MOST_KEPT.saturating_sub(approved.len());
        approved.extend(actions.filter_map(key_of).take(room));
    }

    pub fn has(&self, action: &Action) -> bool {
        key_of(action).is_some_and(|key| self.0.lock().contains(&key))
    }

    /// What [`Self::approve`] would add, in words.
    pub fn describe(subjects: &[Request]) -> Option<String> {
        let mut actions = subjects.iter().flat_map(Request::container_actions);
        let (project, ..) = actions.find_map(key_of)?;
        Some(format!(
            "start these services of {project} again, until the run ends"
        ))
    }
}

/// Whether a client's `words`, which the user has seen or written in a rule, say that it will do
/// `part`. Only then do they settle what needs confirmation.
pub fn is_spelled_out(part: &Request, words: &[OsString]) -> bool {
    let [action] = part.container_actions() else {
        return false;
    };
    let words: Vec<_> = words.iter().filter_map(|word| word.to_str()).collect();
    let has = |wanted: &[&str]| {
        let mut names = words.iter().filter_map(|word| word.split('=').next());
        names.any(|name| wanted.contains(&name))
    };
    let has_piece = |piece: &str| {
        let mut pieces = words.iter().flat_map(|word| word.split([':', '=', ',']));
        pieces.any(|it| it.eq_ignore_ascii_case(piece))
    };
    match action.verb {
        Verb::Push => has(&["push", "--push"]),
        Verb::Prune => has(&["prune"]),
        Verb::Remove => has(&["volume", "-v", "--volumes"]),
        Verb::Privileged => has(&["--privileged"]),
        Verb::Capability | Verb::Device | Verb::Mount | Verb::MountReadOnly => {
            has_piece(&action.object)
        }
        Verb::Namespace => {
            let options = [
                "--pid",
                "--ipc",
                "--uts",
                "--userns",
                "--cgroupns",
                "--network",
                "--net",
            ];
            let is_its = |option: &&str| option[2..].get(..3) == action.object.get(..3);
            has_piece("host") && has(&Vec::from_iter(options.into_iter().filter(is_its)))
        }
        _ => false,
    }
}
