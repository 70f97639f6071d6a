//! The patterns of rules such as `container(run postgres:*)` and `container(mount ./src/**)`.

use clap::ValueEnum;

use super::path::{self, PathPattern};
use super::strictness::Strictness;
use crate::container::image;
use crate::container::mounts::Mount;
use crate::request::{Action, ContainerRequest, Extent, Verb};
use crate::text::wildcard::{self, Glob};
use crate::workspace::{Workspace, is_under};

#[derive(Clone, Debug)]
pub struct ActionPattern {
    /// `None` for `*`.
    verb: Option<Verb>,
    object: Object,
}

#[derive(Clone, Debug)]
enum Object {
    Any,
    Name(Glob),
    Paths(Vec<PathPattern>),
}

/// What stands in the brackets of the narrowest rule for one part of a request.
pub fn text_of(part: &ContainerRequest, workspace: &Workspace) -> String {
    let Some(action) = part.actions.first() else {
        return String::new();
    };
    let object = match action.mounted_path() {
        Some(path) => path::glob_of(path, workspace),
        None => wildcard::escape(action.object.as_bytes(), "*?["),
    };
    format!("{} {object}", action.verb.name()).trim_end().into()
}

/// The action that a person has written as in a rule. Its object counts as someone else's.
pub fn parse_action(text: &str, workspace: &Workspace) -> Result<Action, String> {
    let (verb, object) = split_verb(text.trim())?;
    Ok(match verb {
        Verb::Mount | Verb::MountReadOnly => {
            let source = workspace.locate(&workspace.cwd, object.as_ref());
            Mount::new(&source, "/", verb == Verb::Mount).action(workspace)
        }
        Verb::List | Verb::Create | Verb::Publish => {
            Action::new(verb, object).with_extent(Extent::Own)
        }
        _ if verb.is_on_image() => Action::new(verb, image::familiar(object)),
        _ => Action::new(verb, object),
    })
}

/// The verb that `text` starts with, and the rest.
fn split_verb(text: &str) -> Result<(Verb, &str), String> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let verb = Verb::from_str(word, true).map_err(|_| {
        let names: Vec<_> = Verb::value_variants().iter().map(|it| it.name()).collect();
        let closest = crate::policy::suggestion::closest(word, &names);
        format!("unknown action `{word}`; {closest}")
    })?;
    Ok((verb, rest.trim()))
}

impl ActionPattern {
    pub fn parse(text: &str, workspace: &Workspace) -> Result<Self, String> {
        let (verb, object) = match text.strip_prefix('*') {
            Some(rest) => (None, rest.trim()),
            None => split_verb(text).map(|(verb, rest)| (Some(verb), rest))?,
        };
        let object = match object {
            "" | "*" => Object::Any,
            path if verb.is_some_and(Verb::is_mount) => {
                Object::Paths(PathPattern::parse(path, workspace)?)
            }
            name if verb.is_some_and(Verb::is_on_image) => {
                Object::Name(Glob::parse(image::without_hub(name))?)
            }
            name => Object::Name(Glob::parse(name)?),
        };
        Ok(Self { verb, object })
    }

    /// The patterns of a mount's path.
    pub fn paths(&mut self) -> Option<&mut Vec<PathPattern>> {
        match &mut self.object {
            Object::Paths(patterns) => Some(patterns),
            _ => None,
        }
    }

    pub fn matches(&self, part: &ContainerRequest, strictness: Strictness) -> bool {
        let is_wide = strictness == Strictness::Wide;
        let mut actions = part.actions.iter();
        actions.any(|it| self.has_verb(it.verb, is_wide) && self.has_object(it, is_wide))
    }

    /// A rule that allows an action also allows the lesser steps that clients take on the way to it.
    fn has_verb(&self, verb: Verb, is_wide: bool) -> bool {
        match (self.verb, verb) {
            (None, _) | (Some(Verb::Mount), Verb::MountReadOnly) => true,
            (Some(Verb::MountReadOnly), Verb::Mount) => is_wide,
            (Some(Verb::Run), Verb::Pull) => !is_wide,
            (Some(own), Verb::Inspect) if !is_wide => own.is_on_existing(),
            (Some(own), verb) => own == verb,
        }
    }

    fn has_object(&self, action: &Action, is_wide: bool) -> bool {
        match &self.object {
            Object::Any => true,
            Object::Name(pattern) => {
                let repository = image::without_tag(&action.object);
                pattern.matches(action.object.as_bytes())
                    || action.verb.is_on_image() && pattern.matches(repository.as_bytes())
            }
            // A mount of a directory above a path holds that path too.
            Object::Paths(patterns) => action.mounted_path().is_some_and(|path| {
                let holds = |it: &PathPattern| is_wide && is_under(&it.split().0, path);
                patterns.iter().any(|it| it.matches(path) || holds(it))
            }),
        }
    }

    /// Whether it names the very thing in `part`, which it matches: its verb, and for a mount or a
    /// volume also where or what that is.
    pub fn spells_out(&self, part: &ContainerRequest) -> bool {
        match (self.verb, &self.object) {
            (None, _) => false,
            (_, Object::Paths(patterns)) => patterns.iter().any(|pattern| {
                let is_anchored = pattern.split().0.parent().is_some();
                let mut paths = part.actions.iter().filter_map(Action::mounted_path);
                paths.any(|it| pattern.matches(it)) && (is_anchored || pattern.spells_out(&[]))
            }),
            (Some(Verb::Mount | Verb::MountReadOnly | Verb::Remove), Object::Any) => false,
            (Some(Verb::Remove), Object::Name(pattern)) => {
                let start = pattern.literal().map_or(pattern.affixes().0, Vec::from);
                start.starts_with(b"volume ")
            }
            _ => true,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.verb.is_some()
            && match &self.object {
                Object::Any => false,
                Object::Name(pattern) => pattern.literal().is_some(),
                Object::Paths(patterns) => patterns.iter().all(|it| it.split().1.is_empty()),
            }
    }
}
