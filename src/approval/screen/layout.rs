//! Lays a question out for a screen of a given size.

use anstyle::{AnsiColor, Style};

use super::Size;
use super::dialog::{Dialog, View};
use super::wrap::{cut, width, wrap};
use crate::approval::details::Details;
use crate::text::escape;

/// The room for a label, with its margins.
const INDENT: usize = 8;
/// Each key, with its meaning in full and for a small screen.
const KEYS: [(&str, &str, &str); 8] = [
    ("[y]", "once", "once"),
    ("[r]", "for this run", "run"),
    ("[a]", "always", "always"),
    ("[t]", "stand-ins", "stand-ins"),
    ("[n]", "no", "no"),
    ("[v]", "never", "never"),
    ("[m]", "no, with a message", "msg"),
    ("[s]", "choose scope", "scope"),
];

/// What the terminal can show, and the user wants to see.
#[derive(Clone, Copy)]
pub struct Capabilities {
    pub styles: bool,
    pub colours: bool,
    pub unicode: bool,
}

impl Capabilities {
    fn paint(self, style: Style, text: &str) -> String {
        let style = if self.colours {
            style
        } else {
            style.fg_color(None)
        };
        if self.styles {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }
}

struct Field {
    label: &'static str,
    style: Style,
    lines: Vec<String>,
}

impl Field {
    /// Cuts lines from the middle: a command's beginning says what it is, and its end often what it
    /// does.
    fn shorten(&mut self, rows: usize, columns: usize) {
        let hidden = self.lines.len().saturating_sub(rows);
        if hidden == 0 {
            return;
        }
        let text = self.lines.concat();
        if rows > 2 {
            let head = (rows - 1) / 2;
            self.lines.splice(
                head..=head + hidden,
                [cut(&format!("... {} more lines ...", hidden + 1), columns)],
            );
        } else {
            let half = columns.saturating_sub(5) / 2;
            let [head, tail] = if rows == 2 {
                [columns.saturating_sub(4), columns]
            } else {
                [half, half]
            };
            let tail: String = cut(&text.chars().rev().take(tail).collect::<String>(), tail)
                .chars()
                .rev()
                .collect();
            let head = cut(&text, head) + " ...";
            self.lines = if rows == 2 {
                vec![head, tail]
            } else {
                vec![format!("{head} {tail}")]
            };
        }
    }
}

impl Dialog {
    /// The lines of the question, no more and no wider than `size`. `waiting` counts this question
    /// too.
    pub fn layout(
        &mut self,
        details: &Details,
        waiting: usize,
        size: Size,
        capabilities: Capabilities,
    ) -> Vec<String> {
        // The last column stays free, since terminals differ in what happens there.
        let columns = size.columns.saturating_sub(1).max(INDENT + 8);
        let accent = if details.needs_confirmation() {
            AnsiColor::Red
        } else {
            AnsiColor::Yellow
        }
        .on_default();
        let mut fields = self.fields(details, accent, columns - INDENT);
        let needed: usize = fields.iter().map(|field| field.lines.len()).sum();
        let footer = self.footer(columns, size.rows < fields.len() + 8, accent, capabilities);
        // The title takes one line. The one above the keys is left out where even one line a field
        // is too much.
        let has_note = size.rows >= fields.len() + footer.len() + 2;
        let room = size
            .rows
            .saturating_sub(footer.len() + 1 + usize::from(has_note))
            .max(1);

        self.scroll = self
            .scroll
            .filter(|_| needed > room)
            .map(|line| line.min(needed - room));
        if self.scroll.is_none() {
            let mut share = room;
            while share > 1
                && fields
                    .iter()
                    .map(|field| field.lines.len().min(share))
                    .sum::<usize>()
                    > room
            {
                share -= 1;
            }
            fields
                .iter_mut()
                .for_each(|field| field.shorten(share, columns - INDENT));
        }
        let body = fields.iter().flat_map(|field| {
            field
                .lines
                .iter()
                .enumerate()
                .map(move |(position, line)| (field, position == 0, line))
        });
        let body = body
            .skip(self.scroll.unwrap_or(0))
            .take(room)
            .map(|(field, is_first, line)| {
                let label = format!(
                    " {:1$}",
                    if is_first { field.label } else { "" },
                    INDENT - 1
                );
                capabilities.paint(accent, &label) + &capabilities.paint(field.style, line)
            });

        let note = capabilities.paint(
            accent,
            &format!(" {}", cut(&self.note(needed, room), columns - 1)),
        );
        let title = title(
            details,
            waiting,
            needed > room && !has_note,
            columns,
            capabilities,
        );
        let mut lines = vec![capabilities.paint(accent.bold(), &title)];
        lines.extend(body.chain(has_note.then_some(note)).chain(footer));
        // On the smallest of screens, the request comes before the title.
        lines.drain(..usize::from(lines.len() > size.rows));
        lines.truncate(size.rows);
        lines
    }

    fn fields(&self, details: &Details, accent: Style, columns: usize) -> Vec<Field> {
        let field = |label, style, paragraphs: &[String]| Field {
            label,
            style,
            lines: paragraphs
                .iter()
                .flat_map(|paragraph| wrap(paragraph, columns))
                .collect(),
        };
        let mut fields = Vec::new();
        for (label, paragraphs) in details.facts() {
            let style = match label {
                "what" => Style::new().bold(),
                "loses" => accent,
                _ if self.view == View::Choices => continue,
                _ => Style::new(),
            };
            fields.push(field(label, style, &paragraphs));
        }
        for (position, choice) in details.choices.iter().enumerate() {
            let is_chosen = position == self.choice;
            if self.view == View::Choices {
                let (label, style) = if is_chosen {
                    ("     >", Style::new().bold())
                } else {
                    ("", Style::new())
                };
                fields.push(field(label, style, &[format!("{} {choice}", position + 1)]));
            } else if is_chosen {
                fields.push(field("scope", Style::new(), &[choice.to_string()]));
            }
        }
        fields
    }

    fn note(&self, needed: usize, room: usize) -> String {
        match (&self.view, self.scroll) {
            (View::Message(_), _) => "Enter says no with this message, Esc goes back".into(),
            (View::Choices, _) => "Pick with a digit or the arrows, then r, a or v".into(),
            _ if self.was_too_soon => {
                "Pause for half a second, then press one of these keys".into()
            }
            (_, Some(first)) => format!(
                "Lines {} to {} of {needed}; the arrows scroll",
                first + 1,
                first + room
            ),
            _ if needed > room => "Shortened: the down arrow shows it in full".into(),
            _ => String::new(),
        }
    }

    fn footer(
        &self,
        columns: usize,
        is_cramped: bool,
        accent: Style,
        capabilities: Capabilities,
    ) -> Vec<String> {
        if let View::Message(text) = &self.view {
            let lines = wrap(&format!("{}_", escape(text)), columns - INDENT);
            let shown = &lines[lines.len().saturating_sub(if is_cramped { 1 } else { 3 })..];
            let labels = ["tell", "", ""].map(|label| {
                capabilities.paint(accent.bold(), &format!(" {label:0$}", INDENT - 1))
            });
            return labels
                .into_iter()
                .zip(shown)
                .map(|(label, line)| label + line)
                .collect();
        }
        let mut lines = Vec::<String>::new();
        let mut used = columns;
        let keys = KEYS
            .into_iter()
            .filter(|(key, ..)| *key != "[t]" || self.offers_stand_ins);
        let is_narrow = columns
            < keys
                .clone()
                .map(|(key, meaning, _)| key.len() + meaning.len() + 4)
                .sum();
        for (key, long, short) in keys {
            let (meaning, gap) = if is_cramped {
                (short, " ")
            } else {
                (long, "   ")
            };
            let length = key.len() + 1 + meaning.len();
            // Where the keys take more than a line, the answers that refuse start the second.
            let is_new_line =
                used + gap.len() + length > columns || (key == "[n]" && is_narrow && !is_cramped);
            if is_new_line {
                lines.push(String::new());
                used = 0;
            }
            let gap = if is_new_line { " " } else { gap };
            used += gap.len() + length;
            if let Some(line) = lines.last_mut() {
                line.extend([gap, &capabilities.paint(accent.bold(), key), " ", meaning]);
            }
        }
        lines
    }
}

fn title(
    details: &Details,
    waiting: usize,
    is_shortened: bool,
    columns: usize,
    capabilities: Capabilities,
) -> String {
    let rule = if capabilities.unicode { "─" } else { "-" };
    let mut parts = vec!["guard asks".to_owned()];
    parts.extend(is_shortened.then(|| "down arrow for more".into()));
    parts.extend((waiting > 1).then(|| format!("{} more waiting", waiting - 1)));
    parts.extend(
        details
            .timeout
            .map(|seconds| format!("no after {seconds} s")),
    );
    let title = cut(
        &format!("{rule}{rule} {} ", parts.join(&format!(" {rule}{rule} "))),
        columns,
    );
    format!(
        "{title}{}",
        rule.repeat(columns.saturating_sub(width(&title)))
    )
}
