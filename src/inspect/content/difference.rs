//! What a question shows of the content that it is about.

use std::time::Duration;

use similar::TextDiff;

use super::version::Earlier;
use crate::request::Edit;

/// For all files of one question.
const MOST_LINES: usize = 2000;
/// After this, the comparison settles for a longer result.
const PATIENCE: Duration = Duration::from_millis(200);

/// For each edit with content, a line that names the file, then those that it removes and adds. The
/// text is the agent's: mask and escape it before it is shown.
pub fn lines<'a>(edits: impl Iterator<Item = &'a Edit>, earlier: &Earlier) -> Vec<String> {
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for edit in edits {
        let Some(new) = &edit.content else {
            continue;
        };
        let changed = changed_lines(edit, &earlier.latest(&edit.file.path), new);
        let room = MOST_LINES.saturating_sub(lines.len());
        left_out += changed.len().saturating_sub(room);
        lines.push(format!("in {}:", edit.file.path.display()));
        lines.extend(changed.into_iter().take(room));
    }
    if left_out > 0 {
        lines.insert(
            0,
            format!("{left_out} more lines change than are shown here"),
        );
    }
    lines
}

fn changed_lines(edit: &Edit, old: &[u8], new: &[u8]) -> Vec<String> {
    let (old_text, new_text) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    if edit.brings_link() {
        return vec![format!("+ a link to {new_text}")];
    }
    // A shell runs a script that has zero bytes in it, so only these count as no text.
    if new.starts_with(b"\x7fELF") || new.starts_with(b"PK\x03\x04") {
        return vec![format!("+ a program or an archive of {} bytes", new.len())];
    }
    let mut compared = TextDiff::configure();
    let difference = compared
        .timeout(PATIENCE)
        .diff_lines(&*old_text, &*new_text);
    let changes = difference.iter_all_changes();
    changes
        .filter(|change| change.tag() != similar::ChangeTag::Equal)
        .map(|change| format!("{} {}", change.tag(), change.value().trim_end_matches('\n')))
        .collect()
}
