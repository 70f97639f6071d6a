//! Puts secrets back into a file that the run saves, and keeps those that it removes.

use std::path::Path;
use std::sync::Arc;

use super::memory::Origin;
use super::reading::{kind_of, remember_all};
use super::text::Kind;
use super::{removed, usual};
use crate::debug::OrLog;
use crate::inspect::content::version;
use crate::inspect::{Context, Finding, Level};
use crate::policy::Rule;
use crate::request::{Edit, File, Op, Request};
use crate::secrets::files::{self, Field, Format, Withheld};

/// What a file is to hold.
pub struct Saved {
    pub bytes: Vec<u8>,
    /// The secrets whose stand-ins stay in it, since they are under another name or host.
    pub strays: Option<String>,
}

/// Whether a file at `path` gets its secrets back when it is saved.
pub fn keeps_secrets(context: &Context, path: &Path) -> bool {
    kind_of(context, path).is_some()
}

/// What `edit`'s file is to hold, if the run saves it as `written`. With `is_own`, the run has seen
/// all of that text.
pub fn save(context: &Context, edit: &Edit, written: Vec<u8>, is_own: bool) -> Saved {
    let Some(kind) = kind_of(context, &edit.file.path) else {
        return Saved {
            bytes: written,
            strays: None,
        };
    };
    let (path, memory) = (&edit.file.path, &context.places.credentials().memory);
    for file in edit.source.iter().chain([&edit.file]) {
        remember_all(context, file);
    }
    let values = files::find(kind.format, &written);
    look_further(context, &written, &values);
    for field in values.iter().filter(|_| is_own) {
        memory.note_own(&written[field.range.clone()]);
    }

    let mut origins = memory.origins();
    origins.retain(|origin| may_return(context, origin, path, kind));
    let secrets: Vec<_> = origins.iter().map(|origin| &origin.secret).collect();
    let restored = files::restore(kind.format, &written, &secrets, &[]);
    // The file had these, and would be left with their stand-ins alone.
    let lost: Vec<_> = origins
        .iter()
        .filter(|origin| origin.is_in(path) && restored.misplaced.contains(&&origin.secret))
        .filter(|origin| !restored.returned.contains(&&origin.secret))
        .map(|origin| &origin.secret)
        .collect();
    let restored = match lost.is_empty() {
        true => restored,
        false => files::restore(kind.format, &written, &secrets, &lost),
    };
    if let Some(names) = names_of(&lost, &origins) {
        memory.note_move(&restored.text, names);
    }
    Saved {
        strays: names_of(&restored.misplaced, &origins),
        bytes: restored.text,
    }
}

/// A value that is no stand-in of this run's files may be one of a variable, or of an earlier run.
fn look_further(context: &Context, written: &[u8], values: &[Field]) {
    let memory = &context.places.credentials().memory;
    let mut has_unknown = false;
    for field in values {
        let value = &written[field.range.clone()];
        let Some(secret) = context.secrets.behind(value) else {
            has_unknown |= !memory.is_own(value) && memory.origins_of(value).is_empty();
            continue;
        };
        if secret.places.contains(&(field.name.clone(), None)) && field.host.is_none() {
            memory.remember(Origin {
                secret: Withheld {
                    key: field.key.clone(),
                    value: secret.value.clone(),
                    stand_in: secret.stand_in.clone(),
                    quote: Some(b'\''),
                },
                name: field.name.clone(),
                format: Format::Env,
                file: None,
            });
        }
    }
    if has_unknown {
        for file in usual::in_project(context) {
            remember_all(context, &file);
        }
    }
    for origin in removed::load(&context.workspace.state_dir) {
        let stand_in = origin.secret.stand_in.split(['\r', '\n', '\\']).next();
        if memchr::memmem::find(written, stand_in.unwrap_or_default().as_bytes()).is_some() {
            memory.note_removed(&memory.remember(origin));
        }
    }
}

/// A secret may go to another file only if that is closed to all to whom its own is.
fn may_return(context: &Context, origin: &Origin, path: &Path, kind: Kind) -> bool {
    if origin.is_in(path) {
        return true;
    }
    let has_variables = |format| matches!(format, Format::Env | Format::Shell);
    let is_alike =
        origin.format == kind.format || has_variables(origin.format) && has_variables(kind.format);
    let Context {
        workspace, policy, ..
    } = context;
    let reading = |path: &Path| {
        let path = path.to_owned();
        Request::Read(File { path, found: None })
    };
    let (before, after) = (origin.file.as_deref().map(reading), reading(path));
    let is_new = |rule: &Rule| !before.as_ref().is_some_and(|before| rule.matches(before));
    let is_escaped = |rule: &Rule| !rule.matches(&after);
    let rules = policy.rules();
    is_alike
        && !workspace.provenance.is_tracked(path)
        && !context.places.credentials().is_the_agents(path)
        && rules.allow.find_where(&after, is_new).is_none()
        && policy.answers.approval(&after, workspace, is_new).is_none()
        && before.iter().all(|before| {
            rules.deny.find_where(before, is_escaped).is_none()
                && rules.ask.find_where(before, is_escaped).is_none()
        })
}

fn names_of(secrets: &[&Withheld], origins: &[Arc<Origin>]) -> Option<String> {
    let origins = origins.iter().filter(|it| secrets.contains(&&it.secret));
    let mut names: Vec<_> = origins.map(|origin| origin.title()).collect();
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| names.join(", "))
}

/// What speaks against `edit`, if it gives a secret another name or host.
pub fn finding(context: &Context, edit: &Edit) -> Option<Finding> {
    let content = edit.content.as_ref()?;
    let names = context.places.credentials().memory.moved_in(content)?;
    let reason = format!(
        "it puts {names} under another name or host, and only the user can move a secret; keep its name and host, or remove its value"
    );
    Some(Finding::new(Level::Confirm, Finding::MOVED_SECRET, reason))
}

/// Must see each change before it is made. A secret that it takes from its last file is stored,
/// since a backup or a stash may hold only the stand-in.
pub fn before_change(context: &Context, edit: &Edit) {
    let ends_content = matches!(edit.op, Op::Unlink | Op::Rename | Op::Write | Op::Truncate);
    if !ends_content {
        return;
    }
    let memory = &context.places.credentials().memory;
    // It may come back from under its new name.
    let source = edit.source.as_ref();
    let arriving = source.map(|source| remember_all(context, source));
    let mut leaving = remember_all(context, &edit.file);
    leaving.retain(|origin| {
        let value = &origin.secret.value;
        let is_elsewhere =
            |other: &Arc<Origin>| !other.is_in(&edit.file.path) && is_in_place(other);
        !edit.content.as_ref().is_some_and(|new| holds(new, value))
            && !arriving
                .iter()
                .flatten()
                .any(|it| it.secret.value == *value)
            && !memory.origins_of(value).iter().any(is_elsewhere)
    });
    for origin in leaving {
        // It may return to any file that has had it.
        for origin in memory.origins_of(&origin.secret.value) {
            removed::store(&context.workspace.state_dir, &origin).or_log();
            memory.note_removed(&origin);
        }
    }
}

/// At the end of a run: forgets the stored secrets that are back, and returns a warning about each
/// file whose secrets may be left only as stand-ins.
pub fn finish(context: &Context) -> Vec<String> {
    let Some(credentials) = context.places.credentials_if_used() else {
        return Vec::new();
    };
    let (memory, mut warnings) = (&credentials.memory, Vec::new());
    for origin in memory.removed() {
        if memory
            .origins_of(&origin.secret.value)
            .iter()
            .any(|it| is_in_place(it))
        {
            removed::forget(&context.workspace.state_dir, &origin).or_log();
        } else if let Some(file) = origin.file.as_ref().filter(|it| memory.was_copied(it)) {
            warnings.push(format!(
                "a secret is no longer in {}; if a backup or a stash brings its stand-in back, `guard secrets --restore FILE` replaces that",
                file.display()
            ));
        }
    }
    warnings.sort_unstable();
    warnings.dedup();
    warnings
}

fn is_in_place(origin: &Origin) -> bool {
    let content = origin
        .file
        .clone()
        .and_then(|it| version::of(&File::at(it)));
    content.is_some_and(|content| holds(&content, &origin.secret.value))
}

/// Whether `new` has a secret that `old` lacks. Whoever has that file open, or
/// knows it by another name, may not have been allowed that secret.
pub fn adds_secrets(context: &Context, old: &[u8], new: &[u8]) -> bool {
    let origins = context.places.credentials().memory.origins();
    let mut values = origins.iter().map(|origin| &origin.secret.value);
    values.any(|value| holds(new, value) && !holds(old, value))
}

/// A secret of several lines goes by the longest, since its line ends may change.
fn holds(text: &[u8], secret: &[u8]) -> bool {
    let lines = secret.split(|byte| b"\r\n\\".contains(byte));
    let longest = lines.rev().max_by_key(|line| line.len());
    memchr::memmem::find(text, longest.unwrap_or(secret)).is_some()
}
