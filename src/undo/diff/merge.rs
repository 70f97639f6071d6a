//! Takes the run's changes out of a file that others have written too, by three-way merges.

use std::io;

use rustc_hash::FxHashSet;
use similar::TextMerge;

use super::authorship::Stretch;
use super::history::History;
use crate::undo::files::{Content, LARGEST_MERGED, Stamp};
use crate::undo::format::{Original, OriginalId};

/// Where a file's content comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// It is as it should be.
    Present,
    Kept(OriginalId),
    Text(Vec<u8>),
}

/// What a file would be without the run.
#[derive(Clone, Debug)]
pub struct Merged {
    pub source: Source,
    pub mode: u32,
    /// Some of the run's changes collide with others' and are still in it.
    pub is_partial: bool,
}

/// The file as it is now.
pub struct Present {
    pub stamp: Stamp,
    pub content: Content,
}

pub struct Merger<'a> {
    pub history: &'a History,
    /// `None` if it is gone.
    pub present: Option<Present>,
}

impl Merger<'_> {
    /// Goes back through `stretches`, from the last. With `is_as_left`, nobody has written the file
    /// since that one. `None` if the file has to stay as it is.
    pub fn take_back(&self, stretches: &[Stretch], is_as_left: bool) -> Option<Merged> {
        let mut merged = Merged {
            source: Source::Present,
            mode: self
                .present
                .as_ref()
                .map_or(0, |present| present.stamp.mode),
            is_partial: false,
        };
        for (steps, stretch) in stretches.iter().rev().enumerate() {
            let before = self.original(stretch.before);
            let is_last_word = is_as_left && steps == 0;
            let Some(source) = self.step_back(&merged.source, stretch, is_last_word) else {
                merged.is_partial = true;
                return self
                    .restores_lost_work(&merged.source, stretch)
                    .then_some(merged);
            };
            merged.source = source;
            if is_last_word
                || stretch
                    .after
                    .is_some_and(|after| after.stamp.mode == merged.mode)
            {
                merged.mode = before.was.mode;
            }
        }
        if self.is_present(&merged.source) {
            merged.source = Source::Present;
        }
        Some(merged)
    }

    fn original(&self, id: OriginalId) -> &Original {
        &self.history.tree.originals[id as usize]
    }

    /// `current` without the changes of one stretch.
    fn step_back(&self, current: &Source, stretch: &Stretch, is_last_word: bool) -> Option<Source> {
        let before = self.original(stretch.before);
        if before.was.kind() != libc::S_IFREG {
            return None;
        }
        let after = stretch.after;
        let was_never_at_risk = before.copy.is_none() && before.link.is_none() && !before.is_waived;
        let is_untouched = after.is_some_and(|after| after.stamp == before.was);
        let is_same_file =
            after.is_some_and(|after| after.stamp.identity() == before.was.identity());
        if is_untouched && !is_last_word || was_never_at_risk && (is_same_file || is_last_word) {
            return (*current != Source::Present || self.present.is_some())
                .then(|| current.clone());
        }
        let earlier = Source::Kept(stretch.before);
        let Ok(kept) = self.content(&earlier) else {
            // A rewind has given the very file back, so no store has it any more.
            let is_back =
                is_same_file && after?.stamp.size == before.was.size && before.copy.is_none();
            return (is_back && !before.is_waived && self.present.is_some())
                .then(|| current.clone());
        };
        if is_last_word {
            return Some(earlier);
        }
        let ours = self.content(current).ok()?;
        if kept.is_equal_to(&ours).ok()? {
            return Some(current.clone());
        }
        let base = self.history.stores.read(after?.text?, before.was.id).ok()?;
        if base.is_equal_to(&ours).ok()? {
            return Some(earlier);
        } else if base.is_equal_to(&kept).ok()? {
            return Some(current.clone());
        }
        merge_texts(&text(base)?, &text(ours)?, &text(kept)?).map(Source::Text)
    }

    /// Whether `source` has something that others wrote after `stretch`, and that the run has
    /// destroyed since.
    fn restores_lost_work(&self, source: &Source, stretch: &Stretch) -> bool {
        if self.is_present(source) {
            return false;
        }
        let text_of = |source| text(self.content(source).ok()?);
        let Some((theirs, now)) = text_of(source).zip(text_of(&Source::Present)) else {
            return true;
        };
        let id = self.original(stretch.before).was.id;
        let base = stretch
            .after
            .and_then(|after| text(self.history.stores.read(after.text?, id).ok()?));
        let known: FxHashSet<_> = lines(&now)
            .chain(base.iter().flat_map(|base| lines(base)))
            .collect();
        lines(&theirs).any(|line| !known.contains(line))
    }

    fn is_present(&self, source: &Source) -> bool {
        let is_equal = |present: &Present| self.content(source)?.is_equal_to(&present.content);
        *source == Source::Present
            || self
                .present
                .as_ref()
                .is_some_and(|present| is_equal(present).unwrap_or(false))
    }

    fn content(&self, source: &Source) -> io::Result<Content> {
        match (source, &self.present) {
            (Source::Present, Some(present)) => present.content.try_clone(),
            _ => source.content(self.history),
        }
    }
}

impl Source {
    /// Of all but `Present`.
    pub fn content(&self, history: &History) -> io::Result<Content> {
        let content = match self {
            Self::Present => None,
            Self::Kept(id) => history
                .stores
                .content_of(&history.tree.originals[*id as usize]),
            Self::Text(text) => Some(Ok(Content::Bytes(text.clone()))),
        };
        content.ok_or(io::Error::other("its content was not kept"))?
    }
}

fn text(content: Content) -> Option<Vec<u8>> {
    let bytes = content.into_bytes(LARGEST_MERGED + 1).ok()?;
    (bytes.len() as u64 <= LARGEST_MERGED && memchr::memchr(0, &bytes).is_none()).then_some(bytes)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

/// `None` if the two changed the same or neighbouring lines in different ways.
fn merge_texts(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let merge = TextMerge::from_lines(base, ours, theirs);
    let mut merged = Vec::new();
    (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
}

#[cfg(test)]
mod tests {
    use super::merge_texts;

    #[test]
    fn bytes_and_line_ends_survive_a_merge_and_neighbours_collide() {
        let merged = merge_texts(
            b"x\r\n\xff\r\n3\r\n4",
            b"x\r\n\xff\r\n3\r\nmine",
            b"1\r\n\xff\r\n3\r\n4",
        );
        assert_eq!(merged.unwrap(), b"1\r\n\xff\r\n3\r\nmine");
        assert_eq!(merge_texts(b"x\n2\n", b"x\nmine\n", b"1\n2\n"), None);
    }
}
