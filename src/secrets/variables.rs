//! Variables with secrets in them, and what the run gets for those.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;

use memchr::memmem;

use super::secret::{Secret, replace_all};

#[derive(Clone)]
pub struct Variable {
    pub name: OsString,
    pub real: OsString,
    /// The same with stand-ins.
    pub shown: OsString,
    pub secrets: Vec<Arc<Secret>>,
}

/// The variables that hold any of `secrets`, also as a copy under a harmless name.
pub fn holding(
    environment: &[(OsString, OsString)],
    mut secrets: Vec<Arc<Secret>>,
) -> Vec<Variable> {
    // A secret may hold a shorter one.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
    let variables = environment.iter().filter(|_| !secrets.is_empty());
    variables
        .filter_map(|(name, value)| with_stand_ins(name, value, &secrets))
        .collect()
}

fn with_stand_ins(name: &OsStr, value: &OsStr, secrets: &[Arc<Secret>]) -> Option<Variable> {
    let (mut shown, mut held) = (value.as_bytes().to_vec(), Vec::new());
    for secret in secrets.iter().filter(|it| it.value.len() <= value.len()) {
        if (secret.is_distinctive() || secret.names().any(|own| name == own))
            && replace_all(&mut shown, &secret.value, secret.stand_in.as_bytes())
        {
            held.push(secret.clone());
        }
    }
    (!held.is_empty()).then(|| Variable {
        name: name.to_owned(),
        real: value.to_owned(),
        shown: OsString::from_vec(shown),
        secrets: held,
    })
}

/// The URL in `value` whose user or password `part` is. A list may hold several.
pub fn url_with_login<'a>(value: &'a [u8], part: &Range<usize>) -> Option<&'a str> {
    let slashes = memmem::rfind(&value[..part.start], b"://")?;
    let at = part.end + memchr::memchr2(b'@', b'/', &value[part.end..])?;
    let before = value[..slashes]
        .iter()
        .rposition(|byte| !byte.is_ascii_alphabetic());
    let after = value[at..].iter().position(|byte| b" ,|".contains(byte));
    let url = &value[before.map_or(0, |gap| gap + 1)..after.map_or(value.len(), |gap| at + gap)];
    let is_login = value[at] == b'@' && !value[slashes + 3..part.start].contains(&b'/');
    str::from_utf8(url).ok().filter(|_| is_login)
}
