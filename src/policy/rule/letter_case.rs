//! Where a file system ignores the case of letters, so do the rules that ask or deny.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::{Pattern, Rule, Strictness};
use crate::request::{Edit, File, Request};
use crate::text::wildcard::{Glob, Piece};
use crate::workspace::spelling::folded;

/// `rule` for folded paths, if it restricts paths.
pub fn folded_rule(rule: &Rule) -> Option<Rule> {
    let mut rule = Some(rule)
        .filter(|rule| rule.strictness == Strictness::Wide)?
        .clone();
    let Pattern::Paths(patterns) = &mut rule.pattern else {
        return None;
    };
    for glob in patterns
        .iter_mut()
        .flat_map(|pattern| &mut pattern.segments)
    {
        match glob {
            Glob::Literal(name) => *name = folded(name),
            Glob::Pattern(pieces) => pieces.iter_mut().for_each(fold_piece),
            Glob::Many => {}
        }
    }
    Some(rule)
}

fn fold_piece(piece: &mut Piece) {
    match piece {
        Piece::Byte(byte) => byte.make_ascii_lowercase(),
        Piece::Class {
            ranges,
            negated: false,
        } => {
            let capitals =
                ('A'..='Z').filter(|letter| ranges.iter().any(|range| range.contains(letter)));
            let small: Vec<_> = capitals.map(|letter| letter.to_ascii_lowercase()).collect();
            ranges.extend(small.into_iter().map(|letter| letter..=letter));
        }
        Piece::Class { .. } | Piece::Star => {}
    }
}

/// `request` with its path folded, if it is about a file.
pub fn folded_request(request: &Request) -> Option<Request> {
    let fold = |file: &File| File {
        path: OsString::from_vec(folded(file.path.as_os_str().as_bytes())).into(),
        found: file.found,
    };
    match request {
        Request::Read(file) => Some(Request::Read(fold(file))),
        Request::Edit(edit) => Some(Request::Edit(Edit {
            source: edit.source.clone(),
            ..Edit::new(edit.op, fold(&edit.file))
        })),
        _ => None,
    }
}
