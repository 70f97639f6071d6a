//! Who gets a copy with stand-ins, and what is in it.

use std::path::Path;
use std::sync::Arc;

use super::memory::Origin;
use super::text::{Kind, Text, Unread};
use crate::command::catalogue::kinds;
use crate::inspect::{Context, Finding, InspectorKind, Level};
use crate::policy::acts_for_model;
use crate::request::{File, Program};
use crate::secrets::Found;
use crate::secrets::files::{self, Field, Format, Withheld};

/// What a program can have of a file with secrets, if no rule or answer gives it the real one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// A copy serves it as well as the file.
    Copy,
    /// It will use a secret, so it may fail with a copy.
    CopyIfNeedBe,
    /// Git must see a tracked file as it is. It would take a copy for a change, and commit that.
    Real,
}

/// `None` if a copy would not answer all of `findings`.
pub fn offer(
    context: &Context,
    file: &File,
    findings: &[Finding],
    program: &Program,
) -> Option<Offer> {
    let kind = kind_of(context, &file.path)?;
    let mut serious = findings.iter().filter(|it| it.level > Level::Allow);
    let is_about_text = |it: &Finding| it.kind == InspectorKind::BuiltIn && it.id == kind.entry.id;
    if !serious.next().is_some_and(is_about_text) || !serious.all(is_about_text) {
        return None;
    }
    let text = match read(context, file, kind) {
        Ok(text) if !text.is_opaque => text,
        // The copy is made from the file that the caller has opened.
        Err(Unread::Replaced) => return Some(Offer::Copy),
        _ => return None,
    };
    let is_git = program.genuine_name() == Some("git");
    if is_git && kind.format != Format::Git && context.workspace.provenance.is_tracked(&file.path) {
        return Some(Offer::Real);
    }
    let is_bound =
        |field: &Field| field.host.is_some() || !context.secrets.hosts_of(&field.name).is_empty();
    let mut unbound = text.secrets.iter().filter(|field| !is_bound(field));
    Some(
        match unbound.any(|field| uses(program, kind.format, field)) {
            true => Offer::CopyIfNeedBe,
            false => Offer::Copy,
        },
    )
}

/// Whether `program` will do more with `secret` than show it or pass it on. A program that lies
/// about its name only loses a question by that.
fn uses(program: &Program, format: Format, secret: &Field) -> bool {
    if format == Format::Git {
        // Much reads git's settings, and little needs a password from them.
        return match &*secret.name.to_ascii_lowercase() {
            "extraheader" | "proxy" => program.fits("git-remote-http*"),
            "smtppass" | "pass" => program.fits("git-send-email") || program.fits("git-imap-send"),
            _ => false,
        };
    }
    // As in `vim.basic` and `emacs-nox`.
    let name = program.name().split(['.', '-']).next().unwrap_or_default();
    !(acts_for_model(program) || program.is_shell || kinds::is_a("viewer", name))
}

/// The copy of `path`, which holds `bytes`. `None` if it could have a secret left in it.
pub fn copy(context: &Context, path: &Path, bytes: Vec<u8>) -> Option<Vec<u8>> {
    let kind = kind_of(context, path)?;
    let text = parse(context, path, kind, bytes);
    context.places.credentials().memory.note_copied(path);
    (!text.is_opaque).then(|| hidden(context, path, kind, &text))
}

/// What the run is to take `path` to hold, when it writes to that file.
pub fn as_shown(context: &Context, path: &Path, bytes: Vec<u8>) -> Vec<u8> {
    match kind_of(context, path) {
        Some(kind) => hidden(context, path, kind, &parse(context, path, kind, bytes)),
        None => bytes,
    }
}

fn hidden(context: &Context, path: &Path, kind: Kind, text: &Text) -> Vec<u8> {
    files::hide(&text.bytes, &text.secrets, |field| {
        register(context, path, text, field)?;
        let origin = remember(context, path, kind, text, field);
        Some(origin.secret.stand_in.clone())
    })
}

/// Adds the secrets of `file` to the run's table, and says whether it has any.
pub fn register_all(context: &Context, file: &File) -> bool {
    let Some(kind) = kind_of(context, &file.path) else {
        return false;
    };
    read(context, file, kind).is_ok_and(|text| {
        hidden(context, &file.path, kind, &text);
        !text.secrets.is_empty()
    })
}

/// `None` if the value is itself a stand-in.
fn register(context: &Context, path: &Path, text: &Text, field: &Field) -> Option<()> {
    let found = Found {
        name: &field.name,
        value: text.value(field),
        meaning: None,
        file: Some(path),
        hosts: field.host.as_slice(),
    };
    let meaning = files::meaning(&text.bytes, field);
    let meaning = meaning.as_deref();
    context
        .secrets
        .register(Found { meaning, ..found })
        .map(drop)
}

/// Remembers the secrets of `file`, so that they can return. That binds none of them.
pub(super) fn remember_all(context: &Context, file: &File) -> Vec<Arc<Origin>> {
    let kind = file.found.and_then(|_| kind_of(context, &file.path));
    let Some((kind, Ok(text))) = kind.map(|kind| (kind, read(context, file, kind))) else {
        return Vec::new();
    };
    let secrets = text.secrets.iter();
    secrets
        .filter(|field| context.secrets.behind(text.value(field)).is_none())
        .map(|field| remember(context, &file.path, kind, &text, field))
        .collect()
}

fn remember(context: &Context, path: &Path, kind: Kind, text: &Text, field: &Field) -> Arc<Origin> {
    let stand_in = context.secrets.stand_in(text.value(field));
    context.places.credentials().memory.remember(Origin {
        secret: Withheld::new(&text.bytes, field, stand_in),
        name: field.name.clone(),
        format: kind.format,
        file: Some(path.to_owned()),
    })
}

pub(super) fn kind_of(context: &Context, path: &Path) -> Option<Kind> {
    context.places.credentials().text_kind(path)
}

fn read(context: &Context, file: &File, kind: Kind) -> Result<Text, Unread> {
    let memory = &context.places.credentials().memory;
    Text::read(file, kind, &context.workspace, memory)
}

fn parse(context: &Context, path: &Path, kind: Kind, bytes: Vec<u8>) -> Text {
    let memory = &context.places.credentials().memory;
    Text::of(bytes, path, kind, &context.workspace, memory)
}
