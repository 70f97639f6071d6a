//! Has the terminal show a desktop notification, for a user who is in another window.

use crate::approval::Details;
use crate::text::clip;

const TITLE: &str = "guard asks";
const LONGEST_BODY: usize = 120;

/// The sequence that announces a question on guard's terminal. Empty where there is none.
pub fn of(details: &Details) -> Vec<u8> {
    let what = details.what.first().map_or("", String::as_str);
    sequence(what, &|name| std::env::var(name).unwrap_or_default()).into()
}

/// `variable` gives the value of an environment variable, or an empty one.
fn sequence(what: &str, variable: &dyn Fn(&str) -> String) -> String {
    let term = variable("TERM");
    let is_set = |name| !variable(name).is_empty();
    let is_one_of = |names: &[&str]| names.iter().any(|name| term.starts_with(name));
    // The text is the agent's. A semicolon would end it, and a notification may show markup.
    let is_plain = |letter: char| !letter.is_control() && !";<>&".contains(letter);
    let body = clip(&what.replace(|letter| !is_plain(letter), " "), LONGEST_BODY);
    // These would print the text. Other terminals ignore a sequence that they do not know.
    let prints_it = term.is_empty() || is_one_of(&["dumb", "linux", "ansi", "vt", "eterm"]);
    let bare = if prints_it || variable("GUARD_NOTIFY") == "0" {
        return String::new();
    } else if is_one_of(&["xterm-kitty"]) || is_set("KITTY_WINDOW_ID") {
        format!("\x1b]99;o=unfocused;{TITLE}: {body}\x1b\\")
    } else if is_one_of(&["foot", "rxvt"]) || is_set("VTE_VERSION") || is_set("KONSOLE_VERSION") {
        format!("\x1b]777;notify;{TITLE};{body}\x07")
    } else {
        format!("\x1b]9;{TITLE}: {body}\x07")
    };
    match is_set("TMUX") {
        true => format!("\x1bPtmux;{}\x1b\\", bare.replace('\x1b', "\x1b\x1b")),
        false => bare,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(variables: &str) -> String {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map_or("", |(_, value)| value)
                .into()
        };
        sequence("rm a;\x1b]0\x07\u{9c}<b>", &variable)
    }

    #[test]
    fn each_terminal_gets_its_own_sequence_with_inert_text() {
        let text = "rm a  ]0   b ";
        for (variables, expected) in [
            ("TERM=xterm", format!("\x1b]9;guard asks: {text}\x07")),
            (
                "TERM=foot",
                format!("\x1b]777;notify;guard asks;{text}\x07"),
            ),
            (
                "TERM=xterm-kitty",
                format!("\x1b]99;o=unfocused;guard asks: {text}\x1b\\"),
            ),
            (
                "TERM=tmux TMUX=x",
                format!("\x1bPtmux;\x1b\x1b]9;guard asks: {text}\x07\x1b\\"),
            ),
            ("TERM=linux", String::new()),
            ("TERM=xterm GUARD_NOTIFY=0", String::new()),
        ] {
            assert_eq!(under(variables), expected);
        }
    }
}
