//! The secrets that runs have removed from their files, kept in guard's state directory. A backup
//! or a stash that the run made holds stand-ins, and may be all that is left when a later run
//! brings it back.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::memory::Origin;
use crate::secrets::files::{Format, Withheld};

const DIRECTORY: &str = "removed-secrets";
const VERSION: u32 = 1;

/// One file of the store.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    name: String,
    key: String,
    value: Vec<u8>,
    stand_in: String,
    quote: Option<u8>,
    format: Format,
    file: Vec<u8>,
}

pub fn store(state: &Path, origin: &Origin) -> io::Result<()> {
    let (Some(file), path) = (origin.file.clone(), path_of(state, origin)) else {
        return Ok(());
    };
    if path.exists() {
        return Ok(());
    }
    let secret = origin.secret.clone();
    let record = Record {
        version: VERSION,
        name: origin.name.clone(),
        key: secret.key,
        value: secret.value,
        stand_in: secret.stand_in,
        quote: secret.quote,
        format: origin.format,
        file: file.into_os_string().into_vec(),
    };
    let directory = state.join(DIRECTORY);
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(&directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(&directory)?;
    draft.write_all(&serde_json::to_vec(&record)?)?;
    draft.persist(path)?;
    Ok(())
}

pub fn forget(state: &Path, origin: &Origin) -> io::Result<()> {
    fs::remove_file(path_of(state, origin))
}

pub fn load(state: &Path) -> impl Iterator<Item = Origin> {
    let entries = fs::read_dir(state.join(DIRECTORY)).into_iter().flatten();
    entries.flatten().filter_map(|entry| {
        let record: Record = serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?;
        (record.version == VERSION).then(|| Origin {
            secret: Withheld {
                key: record.key,
                value: record.value,
                stand_in: record.stand_in,
                quote: record.quote,
            },
            name: record.name,
            format: record.format,
            file: Some(OsString::from_vec(record.file).into()),
        })
    })
}

/// The name is made from the stand-in, since a run can see the names in any directory.
fn path_of(state: &Path, origin: &Origin) -> PathBuf {
    let file = origin.file.as_deref().unwrap_or(Path::new(""));
    let mut name = blake3::Hasher::new();
    for part in [
        origin.secret.stand_in.as_bytes(),
        origin.secret.key.as_bytes(),
        file.as_os_str().as_encoded_bytes(),
    ] {
        name.update(part).update(&[0]);
    }
    state.join(DIRECTORY).join(&name.finalize().to_hex()[..32])
}
