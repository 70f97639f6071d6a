//! Recognises a file that says a tool wrote it.

use std::fs::Metadata;
use std::path::Path;

use crate::command::catalogue::GENERATED;
use crate::workspace::read_start;

pub fn is_generated(path: &Path, metadata: &Metadata) -> bool {
    metadata.is_file() && read_start(path, 256).is_ok_and(|start| GENERATED.holds(&start))
}
