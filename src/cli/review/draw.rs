//! The screen's layout. Only the rows that show are worded, however long a list is.

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::{Margin, Rect};
use ratatui_core::style::Style;
use ratatui_core::text::{Line, Span};
use ratatui_core::widgets::Widget;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::commands::clock;
use super::files::{File, Rank};
use super::state::{Cursor, Dialog, Pane, Stage, State};
use super::text_view::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::cli::output::short;
use crate::text::{self, counted};
use crate::undo::Checkpoint;
use crate::workspace::Workspace;

/// From this width on, the lists stand beside the diff rather than above it.
const WIDE: u16 = 120;
const FEWEST_COLUMNS: u16 = 40;
const FEWEST_ROWS: u16 = 12;
/// The rows of a frame, and its columns with their padding.
const FRAME_ROWS: u16 = 2;
const FRAME_COLUMNS: u16 = 4;

pub fn screen(state: &mut State, buffer: &mut Buffer) {
    let area = buffer.area;
    if area.width < FEWEST_COLUMNS || area.height < FEWEST_ROWS {
        return Line::from("Too small; q quits").render(area, buffer);
    }
    let (top, rest) = split_rows(area, 1);
    let (body, bottom) = split_rows(rest, rest.height - 1);
    header(state).render(top, buffer);
    footer(state, area.width).render(bottom, buffer);
    panes(state, body, buffer);
    if let Some(dialog) = &mut state.dialog {
        buffer.set_style(body, DIM);
        draw_dialog(dialog, body, buffer);
    }
}

fn panes(state: &mut State, body: Rect, buffer: &mut Buffer) {
    let turn_rows = state.turns.len() + 1;
    let mut texts = body;
    if body.width >= WIDE {
        let lists;
        (lists, texts) = split_columns(body, (body.width / 4).clamp(40, 64));
        let (above, below) = split_rows(lists, framed(turn_rows, body.height * 2 / 5));
        draw_turns(state, above, buffer);
        draw_files(state, below, buffer);
    } else if matches!(state.focus, Pane::Turns | Pane::Files) {
        let lists;
        (lists, texts) = split_rows(body, body.height / 3);
        let (left, right) = split_columns(lists, (body.width / 2).min(36));
        draw_turns(state, left, buffer);
        draw_files(state, right, buffer);
    }
    let needed = state.commands.height(texts.width - FRAME_COLUMNS);
    let rows = match (state.focus, body.width >= WIDE) {
        (Pane::Commands, false) => texts.height,
        (Pane::Commands, true) => framed(needed, texts.height * 3 / 4),
        (Pane::Diff, false) => 0,
        (Pane::Turns, false) => framed(needed, texts.height / 2),
        _ => framed(needed, texts.height / 3),
    };
    let (above, below) = split_rows(texts, rows);
    if above.height > FRAME_ROWS {
        let title = format!("Commands of {}", turn_name(state));
        let inner = frame(above, title.into(), state.focus == Pane::Commands, buffer);
        let position = state.commands.draw(inner, buffer);
        label(above, &position, buffer);
    }
    if below.height > FRAME_ROWS {
        let title = diff_title(state, below.width.saturating_sub(36).max(12));
        let inner = frame(below, title, state.focus == Pane::Diff, buffer);
        let position = state.diff.draw(inner, buffer);
        label(below, &position, buffer);
    }
}

fn turn_name(state: &State) -> String {
    state
        .turn()
        .map_or("all turns".into(), |number| format!("turn {number}"))
}

fn header(state: &State) -> Line<'_> {
    Line::from(vec![
        Span::styled(" guard review", BOLD),
        Span::raw(format!("  run {}  ", state.id)),
        match state.is_live {
            true => Span::styled("● live", GREEN),
            false => Span::styled("ended", DIM),
        },
        Span::styled(format!("  {}", state.program), DIM),
    ])
}

fn footer(state: &State, columns: u16) -> Line<'static> {
    let keys: &[&str] = match (state.stage(), state.focus) {
        (Some(Stage::Asking(_)), _) => &["y revert", "n cancel", "↑↓ scroll"],
        (Some(Stage::Planning(_)), _) => &["Esc cancel"],
        (Some(Stage::Reverting), _) => &["Esc stop"],
        (Some(Stage::Telling), _) => &["Enter close", "↑↓ scroll"],
        (_, Pane::Turns) => &["↑↓ turn", "→ files", "c commands", "u revert turn"],
        (_, Pane::Files) => &["↑↓ file", "→ diff", "← turns", "u revert file", "U turn"],
        (_, Pane::Commands) => &["↑↓ scroll", "[] turn", "← back", "u revert turn"],
        (_, Pane::Diff) => &["↑↓ scroll", "n/p file", "← back", "u revert file", "U turn"],
    };
    let mut keys = keys.to_vec();
    if state.dialog.is_none() {
        keys.extend(["? help", "q quit"]);
    }
    // The last two stay at any width.
    while keys.len() > 2 && keys.join("  ").width() >= columns.into() {
        keys.remove(keys.len() - 3);
    }
    let spans = keys
        .iter()
        .filter_map(|hint| hint.split_once(' '))
        .flat_map(|(key, what)| {
            [
                Span::styled(format!(" {key}"), CYAN.bold()),
                Span::raw(format!(" {what} ")),
            ]
        });
    spans.collect()
}

fn draw_turns(state: &mut State, area: Rect, buffer: &mut Buffer) {
    let is_focused = state.focus == Pane::Turns;
    let inner = frame(area, "Turns".into(), is_focused, buffer);
    let turns = &state.turns;
    let rows = turns.len() + 1;
    draw_list(
        &mut state.turn_cursor,
        rows,
        is_focused,
        inner,
        buffer,
        |row| match row {
            0 => "All turns".into(),
            _ => turn_row(&turns[row - 1], turns[0].number.to_string().len()),
        },
    );
    if rows > inner.height.into() {
        label(
            area,
            &format!("{}/{}", state.turn_cursor.row, turns.len()),
            buffer,
        );
    }
}

fn turn_row(turn: &Checkpoint, digits: usize) -> Line<'static> {
    let name = turn.names.last().map(text::show).unwrap_or_default();
    let size = match turn.is_undone {
        true => Span::styled("reverted", DIM),
        false => Span::raw(format!("{:8}", counted(turn.files, "file"))),
    };
    Line::from(vec![
        Span::styled(format!("{:digits$} ", turn.number), BOLD),
        Span::styled(clock(turn.time) + " ", DIM),
        size,
        Span::styled(format!(" {name}"), CYAN),
    ])
}

fn draw_files(state: &mut State, area: Rect, buffer: &mut Buffer) {
    let files = state.files.as_deref().map_or(&[][..], Vec::as_slice);
    let mut title = Line::from("Files");
    let marked = files.partition_point(|file| matches!(file.rank, Rank::RunsLater(_)));
    if marked > 0 {
        let verb = if marked == 1 { "runs" } else { "run" };
        title.push_span(Span::styled(format!("  ! {marked} {verb} later"), YELLOW));
    }
    let is_focused = state.focus == Pane::Files;
    let inner = frame(area, title, is_focused, buffer);
    let workspace = &state.workspace;
    draw_list(
        &mut state.file_cursor,
        files.len(),
        is_focused,
        inner,
        buffer,
        |row| file_row(&files[row], workspace, inner.width.saturating_sub(5)),
    );
    if !files.is_empty() {
        label(
            area,
            &format!("{}/{}", state.file_cursor.row + 1, files.len()),
            buffer,
        );
    }
}

fn file_row(file: &File, workspace: &Workspace, room: u16) -> Line<'static> {
    let letter = match (&file.change.old, &file.change.new) {
        (None, _) => Span::styled("A ", GREEN),
        (_, None) => Span::styled("D ", RED),
        _ if file.change.is_renamed => Span::styled("R ", PLAIN.magenta()),
        _ => Span::styled("M ", CYAN),
    };
    let (mark, style) = match file.rank {
        Rank::RunsLater(_) => ("! ", YELLOW.bold()),
        Rank::Ordinary => ("", PLAIN),
        Rank::Scratch => ("", DIM),
    };
    let name = tail(&short(file.change.path(), workspace), room);
    Line::from(vec![letter, Span::styled(format!("{mark}{name}"), style)])
}

fn diff_title(state: &State, room: u16) -> Line<'static> {
    let Some(file) = state.file() else {
        return "Diff".into();
    };
    let mut title = Line::from(tail(&short(file.change.path(), &state.workspace), room));
    title.push_span(Span::styled(format!(" in {}", turn_name(state)), DIM));
    if let Some((added, removed)) = state.counts.filter(|&counts| counts != (0, 0)) {
        title.push_span(Span::styled(format!("  +{added}"), GREEN));
        title.push_span(Span::styled(format!(" -{removed}"), RED));
    }
    title
}

fn draw_list(
    cursor: &mut Cursor,
    length: usize,
    is_focused: bool,
    area: Rect,
    buffer: &mut Buffer,
    word: impl Fn(usize) -> Line<'static>,
) {
    cursor.page = area.height.max(1).into();
    cursor.top = cursor
        .top
        .min(length.saturating_sub(cursor.page))
        .clamp((cursor.row + 1).saturating_sub(cursor.page), cursor.row);
    for (row, place) in (cursor.top..length).zip(area.rows()) {
        let mut line = word(row);
        let is_selected = row == cursor.row;
        line.spans
            .insert(0, Span::styled(if is_selected { "▸ " } else { "  " }, CYAN));
        // The mark takes the frame's padding.
        let place = Rect::new(place.x - 1, place.y, place.width + 2, 1);
        line.render(place, buffer);
        if is_selected && is_focused {
            buffer.set_style(place, Style::reset().reversed().not_dim());
        }
    }
}

fn draw_dialog(dialog: &mut Dialog, body: Rect, buffer: &mut Buffer) {
    let width = (body.width - 4).min(100);
    let height = framed(dialog.body.height(width - FRAME_COLUMNS) + 2, body.height);
    let x = body.x + (body.width - width) / 2;
    let area = Rect::new(x, body.y + (body.height - height) / 3, width, height);
    // One more column on each side, where a wide character could reach under the frame.
    for position in Rect::new(x - 1, area.y, width + 2, height).positions() {
        buffer[position].reset();
    }
    let inner = frame(area, dialog.title.as_str().into(), true, buffer);
    let position = dialog.body.draw(inner.inner(Margin::new(0, 1)), buffer);
    let keys = match dialog.stage {
        Stage::Asking(_) => "[y] revert  [n] cancel",
        _ => "",
    };
    label(area, format!("{position}  {keys}").trim(), buffer);
}

/// Returns the room inside. The focus shows without colour too.
fn frame(area: Rect, mut title: Line, is_focused: bool, buffer: &mut Buffer) -> Rect {
    let ([top_left, top_right, bottom_left, bottom_right, across, down], style) = match is_focused {
        true => (["┏", "┓", "┗", "┛", "━", "┃"], CYAN),
        false => (["╭", "╮", "╰", "╯", "─", "│"], DIM),
    };
    let rule = across.repeat(area.width.saturating_sub(2).into());
    let bottom = area.bottom() - 1;
    for y in area.y..bottom {
        buffer.set_string(area.x, y, down, style);
        buffer.set_string(area.right() - 1, y, down, style);
    }
    buffer.set_string(
        area.x,
        area.y,
        format!("{top_left}{rule}{top_right}"),
        style,
    );
    buffer.set_string(
        area.x,
        bottom,
        format!("{bottom_left}{rule}{bottom_right}"),
        style,
    );
    title.spans.insert(0, " ".into());
    title.push_span(" ");
    let title = title.style(Style::reset().bold());
    buffer.set_line(area.x + 1, area.y, &title, area.width - 2);
    area.inner(Margin::new(FRAME_COLUMNS / 2, FRAME_ROWS / 2))
}

/// Writes into the lower right of a frame.
fn label(area: Rect, text: &str, buffer: &mut Buffer) {
    let width = text.width() as u16 + 2;
    if !text.is_empty() && width + 3 <= area.width {
        let x = area.right() - 2 - width;
        buffer.set_string(x, area.bottom() - 1, format!(" {text} "), PLAIN);
    }
}

/// The end of a path, as far as it fits in `room` cells.
fn tail(path: &str, room: u16) -> String {
    if path.width() <= room.into() {
        return path.into();
    }
    let mut used = 1;
    let fitting = path.char_indices().rev().take_while(|(_, character)| {
        used += character.width().unwrap_or(1);
        used <= room.into()
    });
    format!(
        "…{}",
        &path[fitting.last().map_or(path.len(), |(start, _)| start)..]
    )
}

/// The height of a frame around `rows`, up to `most`.
fn framed(rows: usize, most: u16) -> u16 {
    (rows + usize::from(FRAME_ROWS)).min(most.into()) as u16
}

fn split_rows(area: Rect, height: u16) -> (Rect, Rect) {
    let rest = Rect::new(area.x, area.y + height, area.width, area.height - height);
    (Rect { height, ..area }, rest)
}

fn split_columns(area: Rect, width: u16) -> (Rect, Rect) {
    let rest = Rect::new(area.x + width, area.y, area.width - width, area.height);
    (Rect { width, ..area }, rest)
}
