//! Lines that wrap and scroll. They always wrap, so that nothing can hide beyond the margin.

use std::ops::Range;

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use ratatui_core::style::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::keys::Motion;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = Style::new().red();
pub const GREEN: Style = Style::new().green();
pub const YELLOW: Style = Style::new().yellow();
pub const CYAN: Style = Style::new().cyan();

/// Its text is masked and escaped already.
#[derive(Clone, PartialEq)]
pub struct Line {
    /// A time or a line number. Further rows of the text begin to the right of it too.
    pub margin: String,
    pub text: String,
    pub style: Style,
}

impl Line {
    pub fn new(text: impl Into<String>, style: Style) -> Self {
        Self {
            margin: String::new(),
            text: text.into(),
            style,
        }
    }

    pub fn after(self, margin: impl Into<String>) -> Self {
        Self {
            margin: margin.into(),
            ..self
        }
    }
}

#[derive(Default)]
pub struct TextView {
    lines: Vec<Line>,
    /// For each row on a screen of `columns`: its line, and its part of that line's text.
    rows: Vec<(usize, Range<usize>)>,
    columns: u16,
    top: usize,
    page: usize,
}

impl TextView {
    pub fn new(lines: Vec<Line>) -> Self {
        Self {
            lines,
            ..Self::default()
        }
    }

    /// Stays where it has been scrolled to.
    pub fn replace(&mut self, lines: Vec<Line>) {
        if self.lines != lines {
            self.lines = lines;
            self.wrap();
        }
    }

    pub fn scroll(&mut self, motion: Motion) {
        let last = self.rows.len().saturating_sub(self.page);
        self.top = motion.apply(self.top, self.page, last);
    }

    /// How many rows all of it takes.
    pub fn height(&mut self, columns: u16) -> usize {
        if self.columns != columns {
            let line = self.rows.get(self.top).map_or(0, |(line, _)| *line);
            self.columns = columns;
            self.wrap();
            self.top = self.rows.partition_point(|(other, _)| *other < line);
        }
        self.rows.len()
    }

    fn wrap(&mut self) {
        self.rows.clear();
        if self.columns == 0 {
            return;
        }
        for (number, line) in self.lines.iter().enumerate() {
            let room = usize::from(self.columns).saturating_sub(line.margin.width());
            let mut start = 0;
            loop {
                let end = start + row_length(&line.text[start..], room.max(2));
                self.rows.push((number, start..end));
                if end == line.text.len() {
                    break;
                }
                start = end;
            }
        }
    }

    /// Returns which rows show, if not all do.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> String {
        let height = self.height(area.width);
        self.page = area.height.into();
        self.scroll(Motion::Lines(0));
        for ((number, part), row) in self.rows[self.top..].iter().zip(area.rows()) {
            let line = &self.lines[*number];
            let indent = row.width.min(line.margin.width() as u16);
            if part.start == 0 {
                buffer.set_stringn(row.x, row.y, &line.margin, indent.into(), DIM);
            }
            let room = (row.width - indent).into();
            buffer.set_stringn(
                row.x + indent,
                row.y,
                &line.text[part.clone()],
                room,
                line.style,
            );
        }
        if height <= self.page {
            return String::new();
        }
        format!("{}-{}/{height}", self.top + 1, self.top + self.page)
    }
}

/// How many bytes of `text` go in a row of `room` cells: up to a space, if there is one nearby.
fn row_length(text: &str, room: usize) -> usize {
    let mut used = 0;
    for (position, character) in text.char_indices() {
        // A character of no width can widen the one before it.
        used += character.width().unwrap_or(1).max(1);
        if used > room && position > 0 {
            let space = text[..position].rfind(' ');
            return space
                .filter(|&space| space > position * 2 / 3)
                .map_or(position, |space| space + 1);
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn every_character_shows_at_any_width(text in "[ab 漢é]{0,100}", columns in 4..40u16) {
            let mut buffer = Buffer::empty(Rect::new(0, 0, columns, 101));
            TextView::new(vec![Line::new(&text, PLAIN).after("  ")]).draw(buffer.area, &mut buffer);
            let shown: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
            prop_assert_eq!(shown.replace(' ', ""), text.replace(' ', ""));
        }
    }
}
