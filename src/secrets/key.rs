//! The user's key, from which stand-ins are derived. Whoever has it can test guesses at a secret
//! against its stand-in, so no run may read it.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use ring::rand::{SecureRandom, SystemRandom};

/// The file's name in guard's state directory.
pub const FILE: &str = "stand-ins.key";
const HEADER: &str = "guard stand-in key 1\n";

pub type Key = [u8; blake3::KEY_LEN];

/// The stored key, which is made at first use. Where none can be stored, or the file is of another
/// version, the key lasts for this run alone.
pub fn load(directory: &Path) -> Key {
    let file = directory.join(FILE);
    read(&file).unwrap_or_else(|| {
        let mut key = Key::default();
        SystemRandom::new()
            .fill(&mut key)
            .expect("the kernel gives random bytes");
        match store(directory, &key) {
            Ok(()) => key,
            // Another run may have been first.
            Err(_) => read(&file).unwrap_or(key),
        }
    })
}

fn read(file: &Path) -> Option<Key> {
    let text = std::fs::read_to_string(file).ok()?;
    let digits = text.strip_prefix(HEADER)?.trim_end();
    Some(*blake3::Hash::from_hex(digits).ok()?.as_bytes())
}

fn store(directory: &Path, key: &Key) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    let mut draft = tempfile::Builder::new()
        .prefix(FILE)
        .tempfile_in(directory)?;
    writeln!(draft, "{HEADER}{}", blake3::Hash::from_bytes(*key))?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(directory.join(FILE))?;
    Ok(())
}
