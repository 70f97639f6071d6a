//! The branch that a repository is on, whether its references are files or reftables.

use std::path::Path;

use super::context::read_text;
use crate::workspace::read_start;

/// `HEAD` sorts before `refs/`, so it lies within the first block of a table.
const FIRST_BLOCK: u64 = 4096;
const MOST_TABLES: usize = 256;
const DELETION: u64 = 0;
const SYMBOLIC: u64 = 3;

pub fn branch(git_directory: &Path) -> Option<String> {
    let tables = git_directory.join("reftable");
    let target = match read_text(&tables.join("tables.list")) {
        Some(list) => list
            .lines()
            .rev()
            .take(MOST_TABLES)
            .find_map(|name| head_in(&read_start(&tables.join(name), FIRST_BLOCK).ok()?))?,
        None => {
            let text = read_text(&git_directory.join("HEAD"))?;
            text.trim().strip_prefix("ref: ")?.to_owned()
        }
    };
    Some(target.strip_prefix("refs/heads/")?.to_owned())
}

/// What one table says `HEAD` points to: empty for a commit, and `None` if it does not say.
fn head_in(table: &[u8]) -> Option<String> {
    let (header, hash) = match table.strip_prefix(b"REFT")?.first()? {
        1 => (24, 20),
        _ if table.get(24..28)? == b"s256" => (28, 32),
        _ => (28, 20),
    };
    // A block starts with its type, and three bytes of length.
    let mut rest = table.get(header..)?.strip_prefix(b"r")?.get(3..)?;
    let mut name = Vec::new();
    while name.as_slice() < &b"HEAD"[..] {
        // Each name repeats some bytes of the one before it.
        name.truncate(number(&mut rest)? as usize);
        let length_and_type = number(&mut rest)?;
        name.extend(rest.split_off(..(length_and_type >> 3) as usize)?);
        let _update_index = number(&mut rest)?;
        let (length, is_symbolic) = match length_and_type & 7 {
            DELETION => (0, false),
            SYMBOLIC => (number(&mut rest)?, true),
            hashes => (hashes * hash, false),
        };
        let value = rest.split_off(..length as usize)?;
        if name == b"HEAD" {
            let target = if is_symbolic { value } else { &[] };
            return Some(String::from_utf8_lossy(target).into_owned());
        }
    }
    None
}

/// Git's variable-length number, in which each further byte also adds one.
fn number(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0u64;
    loop {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
