//! Smart mode's verdicts from earlier runs: JSON lines, to which concurrent runs append.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Past this size the older half is dropped.
const LARGEST: u64 = 2 << 20;

#[derive(Deserialize, Serialize)]
struct Line {
    version: u32,
    key: String,
    read_only: bool,
    /// The command that was judged, for people who look at the file.
    command: String,
}

pub struct SavedVerdicts {
    path: PathBuf,
    verdicts: OnceLock<FxHashMap<String, bool>>,
}

impl SavedVerdicts {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            path: state_dir.join("smart-verdicts.jsonl"),
            verdicts: OnceLock::new(),
        }
    }

    /// A line that is damaged, or of another version, only costs a question to the model.
    pub fn get(&self, key: &str) -> Option<bool> {
        let load = || {
            let bytes = std::fs::read(&self.path).unwrap_or_default();
            let lines = bytes
                .split(|&byte| byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<Line>(line).ok());
            lines
                .filter(|line| line.version == VERSION)
                .map(|line| (line.key, line.read_only))
                .collect()
        };
        self.verdicts.get_or_init(load).get(key).copied()
    }

    pub fn add(&self, key: String, read_only: bool, command: String) -> io::Result<()> {
        let directory = self.path.parent().unwrap_or(&self.path);
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        let line = serde_json::to_string(&Line {
            version: VERSION,
            key,
            read_only,
            command,
        })? + "\n";
        let mut file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.path)?;
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > LARGEST {
            let (bytes, mut fresh) = (
                std::fs::read(&self.path)?,
                tempfile::NamedTempFile::new_in(directory)?,
            );
            fresh.write_all(
                bytes[bytes.len() / 2..]
                    .splitn(2, |&byte| byte == b'\n')
                    .nth(1)
                    .unwrap_or_default(),
            )?;
            fresh.persist(&self.path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_anything_else_is_passed_over() {
        let directory = tempfile::tempdir().unwrap();
        let saved = SavedVerdicts::new(directory.path());
        let fixture = r#"{"version":1,"key":"a","read_only":true,"command":"tokei"}
{"version":1,"key":"b","read_on
{"version":2,"key":"c","read_only":true,"command":"tokei"}
"#;
        std::fs::write(&saved.path, fixture).unwrap();
        saved.add("d".into(), false, "x".into()).unwrap();
        assert_eq!(
            ["a", "b", "c", "d"].map(|key| saved.get(key)),
            [Some(true), None, None, Some(false)]
        );
    }

    #[test]
    fn the_oldest_verdicts_make_room() {
        let directory = tempfile::tempdir().unwrap();
        let saved = SavedVerdicts::new(directory.path());
        (0..30).for_each(|key| {
            saved
                .add(key.to_string(), true, "x".repeat(100_000))
                .unwrap()
        });
        assert!(saved.path.metadata().unwrap().len() < LARGEST);
        assert_eq!((saved.get("0"), saved.get("29")), (None, Some(true)));
    }
}
