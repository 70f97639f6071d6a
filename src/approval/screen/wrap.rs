//! Breaks text into lines.

use unicode_width::UnicodeWidthChar;

/// Terminals disagree about characters of no width. Counting them keeps a line from running over.
fn cells(c: char) -> usize {
    c.width().unwrap_or(1).max(1)
}

pub fn width(text: &str) -> usize {
    text.chars().map(cells).sum()
}

/// The beginning of `text`, as far as it fits in `limit` cells.
pub fn cut(text: &str, limit: usize) -> String {
    text[..fitting(text, limit)].to_owned()
}

/// How many bytes of `text` fit in `limit` cells.
fn fitting(text: &str, limit: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(_, c)| {
        used += cells(c);
        used > limit
    });
    overflow.map_or(text.len(), |(position, _)| position)
}

/// Lines of at most `limit` cells, broken after a space where there is one. Together they are all
/// of `text`.
pub fn wrap(mut text: &str, limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let end = fitting(text, limit.max(3));
        if end == text.len() {
            break;
        }
        // A word that is much longer than the rest of the line starts there, and is broken.
        let end = text[..end]
            .rfind(' ')
            .filter(|&space| space >= end / 2)
            .map_or(end, |space| space + 1);
        lines.push(text[..end].to_owned());
        text = &text[end..];
    }
    lines.push(text.to_owned());
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn nothing_is_lost_and_nothing_runs_over(text in "[a b漢é\u{301}]{0,200}", limit in 3..40usize) {
            let lines = wrap(&text, limit);
            prop_assert!(lines.iter().all(|line| width(line) <= limit));
            prop_assert_eq!(lines.concat(), text);
        }
    }
}
