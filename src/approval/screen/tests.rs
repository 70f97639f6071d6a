use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::wrap::width;
use super::*;
use crate::approval::details::Choice;
use crate::approval::details::Details;
use crate::gateway::{Answer, Lifetime};

const PLAIN: Capabilities = Capabilities {
    styles: false,
    colours: false,
    unicode: false,
};
const SIZE: Size = Size {
    rows: 12,
    columns: 60,
};

fn details(what: &str) -> Details {
    let choice = |label: &str| Choice {
        label: label.into(),
        rules: vec!["shell(rm -rf src)".into()],
        policy: None,
    };
    Details {
        what: vec![what.into()],
        why: vec!["removes files".into()],
        impact: vec!["3 files".into()],
        cwd: "/p".into(),
        choices: vec![choice("this command"), choice("any rm")],
        ..Details::default()
    }
}

fn emulator() -> vt100::Parser {
    let [rows, columns] =
        [SIZE.rows, SIZE.columns].map(|count| NonZeroU16::new(count as u16).unwrap());
    vt100::Parser::new(rows, columns, 100)
}

/// Types each piece after its pause in milliseconds. Returns the answer, and what reached the
/// agent.
fn play(script: &[(u64, &str)]) -> (Option<Answer>, String) {
    let mut now = Instant::now();
    let (mut dialog, mut keyboard, mut for_agent) =
        (Dialog::new(2, now), Keyboard::default(), Vec::new());
    for (pause, input) in script.iter().chain(&[(1000, "")]) {
        now += Duration::from_millis(*pause);
        if let Some(answer) = dialog.answer(now) {
            return (Some(answer), String::from_utf8(for_agent).unwrap());
        }
        dialog.press(
            keyboard
                .deadline()
                .and_then(|time| keyboard.expire(time.min(now)))
                .as_slice(),
            now,
        );
        dialog.press(
            &keyboard.sort(input.as_bytes(), true, now, &mut for_agent),
            now,
        );
    }
    (None, String::from_utf8(for_agent).unwrap())
}

#[test]
fn only_one_key_after_a_pause_answers() {
    assert!(play(&[(600, "y")]).0.unwrap().allow);
    assert!(!play(&[(600, "N")]).0.unwrap().allow);
    assert!(play(&[(600, "y"), (80, "\r")]).0.unwrap().allow);
    for script in [
        &[(400, "y")][..],
        &[(400, "x"), (400, "y")],
        &[(600, "yy")],
        &[(600, "y\r")],
        &[(600, "a"), (90, "n"), (90, "d")],
        &[(600, "s"), (90, "a"), (90, "y")],
        &[(600, "\x1b[200~"), (600, "y"), (600, "\x1b[201~")],
        &[(600, "\x1b[?2026;2$"), (600, "y")],
        &[(600, "\x1b[?2026;2$"), (6000, "y")],
        &[(600, "\x1b]11;rgb:"), (600, "a"), (600, "\x07")],
        &[(600, "\x1b[M"), (600, "y"), (600, "y"), (600, "y")],
        &[(600, "\x1by")],
        &[(600, "\x1bO"), (600, "y")],
        &[(600, "\x1b[121;1:3u")],
        &[(600, "\r"), (600, " "), (600, "\x1b"), (600, "")],
    ] {
        assert!(play(script).0.is_none(), "{script:?}");
    }
}

#[test]
fn replies_reach_the_agent_and_do_not_hold_an_answer_up() {
    let replies = "\x1b[?62;4c\x1b[3;9R\x1b[?1u\x1bP>|term\x1b\\\x1b]11;rgb:0/0/0\x07\x1b[I";
    let (answer, for_agent) = play(&[(550, replies), (10, "\x1b[<35;1;1M"), (10, "n")]);
    assert_eq!(
        (answer.unwrap().allow, for_agent.as_str()),
        (false, replies)
    );
}

#[test]
fn a_paste_that_began_before_the_question_ends_at_the_agent() {
    let (mut keyboard, mut for_agent, now) = (Keyboard::default(), Vec::new(), Instant::now());
    keyboard.sort(b"\x1b[200~one ", false, now, &mut for_agent);
    assert_eq!(
        keyboard.sort(b"two\x1b[201~y", true, now, &mut for_agent),
        [Key::Typed('y')]
    );
    assert_eq!(for_agent, b"\x1b[200~one two\x1b[201~");
}

#[test]
fn a_wider_scope_holds_only_for_a_lasting_answer_that_follows_it() {
    let outcome = |script| play(script).0.map(|answer| (answer.lifetime, answer.scope));
    assert_eq!(
        outcome(&[(600, "s"), (50, "2"), (50, "a")]),
        Some((Lifetime::Always, 1))
    );
    assert_eq!(
        outcome(&[(600, "s"), (50, "\x1bOB"), (50, "\r"), (50, "r")]),
        Some((Lifetime::Run, 1))
    );
    assert_eq!(
        outcome(&[(600, "s"), (50, "2"), (50, "y")]),
        Some((Lifetime::Once, 0))
    );
    assert_eq!(
        outcome(&[(600, "s"), (50, "2"), (50, "\x1b"), (600, "a")]),
        Some((Lifetime::Always, 0))
    );
    assert_eq!(
        outcome(&[(600, "s"), (50, "sh"), (600, "a")]),
        Some((Lifetime::Always, 0))
    );
}

#[test]
fn a_message_can_be_edited_and_pasted() {
    let (answer, _) = play(&[
        (600, "m"),
        (9, "no\x15usé\x7fe svn\x17"),
        (9, "\x1b[200~git\nrm\x1b[201~"),
        (9, "\r"),
    ]);
    assert_eq!(answer.unwrap().message.as_deref(), Some("use git rm"));
}

#[test]
fn a_long_command_can_be_read_in_full() {
    let words: Vec<_> = (0..200).map(|number| format!("word{number}.")).collect();
    let (details, mut dialog, mut seen) = (
        details(&words.join(" ")),
        Dialog::new(2, Instant::now()),
        String::new(),
    );
    assert!(
        dialog
            .layout(&details, 1, SIZE, PLAIN)
            .concat()
            .contains("more lines")
    );
    for _ in 0..20 {
        dialog.press(&[Key::PageDown], Instant::now());
        seen += &dialog.layout(&details, 1, SIZE, PLAIN).concat();
    }
    assert!(words.iter().all(|word| seen.contains(word)), "{seen}");
}

#[test]
fn a_flood_on_the_alternate_screen_asks_for_a_repaint() {
    let mut agent = AgentScreen::new(SIZE);
    agent.follow(b"\x1b[?1049h\x1b[1;31mplain\x1b[?2026$p\x1b(B");
    agent.text();
    assert!(!agent.needs_repaint());
    agent.follow(&vec![b'x'; 3 << 20]);
    assert!(agent.needs_repaint());
}

#[test]
fn an_agent_that_tidied_up_leaves_nothing_to_do() {
    let mut agent = AgentScreen::new(SIZE);
    agent.follow(b"\x1b[?1049h\x1b[>5u\x1b[>4;2m\x1b[?1000;1003;1006h\x1b[?25l\x1b[2;5r\x1b=");
    assert!(!agent.tidy_up().is_empty());
    agent.follow(b"\x1b>\x1b[r\x1b[?25h\x1b[?1006;1000l\x1b[>4m\x1b[<u\x1b[?1049l");
    assert_eq!(agent.tidy_up(), b"");
}

fn output() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        "[a-z é漢]{1,70}",
        "(\r\n){1,6}",
        "\x1b\\[[1-9];[1-5][0-9]H",
        "\x1b\\[(0|1|4|7|3[0-7]|4[0-7]|38;2;1;2;3)m",
        "\x1b\\[[0-2][JK]",
        "\x1b\\[\\?(1|25|1003|1006|2004|2026)[hl]",
        "\x1b\\]0;title\x07",
    ];
    proptest::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::text::seeded(256))]

    #[test]
    fn a_question_at_any_byte_leaves_no_trace(alternate: bool, output in output(), cut: prop::sample::Index) {
        let output = [if alternate { "\x1b[?1049h" } else { "" }, &output].concat().into_bytes();
        let (before, after) = output.split_at(cut.index(output.len() + 1));
        let (mut agent, mut out) = (AgentScreen::new(SIZE), before.to_vec());
        agent.follow(before);
        let placement = if agent.is_alternate() { Placement::Over } else { Placement::Aside };
        let mut overlay = Overlay::take(placement, &mut agent, &mut out);
        overlay.draw(Dialog::new(2, Instant::now()).layout(&details("rm -rf src"), 1, SIZE, PLAIN), SIZE, &mut out);
        let (mut interrupted, mut undisturbed) = (emulator(), emulator());
        interrupted.process(&std::mem::take(&mut out));
        prop_assert!(interrupted.screen().contents().contains("rm -rf src"));
        prop_assert_eq!(interrupted.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);

        overlay.give_back(&mut agent, &mut out);
        interrupted.process(&[&out, after].concat());
        undisturbed.process(&output);
        let [interrupted, undisturbed] = [interrupted, undisturbed].map(|emulator| {
            let screen = emulator.screen();
            let rows: Vec<_> = screen.rows(0, u16::MAX).collect();
            let styles: Vec<_> = (0..720).filter_map(|cell| screen.cell(cell / 60, cell % 60))
                .filter(|cell| cell.has_contents()).map(|cell| (cell.fgcolor(), cell.bgcolor(), cell.bold())).collect();
            let modes = (screen.input_mode_formatted(), screen.attributes_formatted(), screen.hide_cursor());
            (rows, styles, modes, screen.cursor_position(), screen.alternate_screen(), screen.scrollback_len())
        });
        prop_assert_eq!(interrupted, undisturbed);
    }

    #[test]
    fn a_question_fits_and_keeps_both_ends(middle in "[a-z 漢]{0,3000}", rows in 3..40usize, columns in 60..200usize) {
        let question = Dialog::new(2, Instant::now()).layout(&details(&format!("<{middle}>")), 3, Size { rows, columns }, PLAIN);
        prop_assert!(question.len() <= rows && question.iter().all(|line| width(line) < columns), "{question:#?}");
        for needed in ["<", ">", "[y]", "[s]"] {
            prop_assert!(question.concat().contains(needed), "{question:#?}");
        }
    }

    #[test]
    fn a_question_fits_whatever_the_output_and_the_size(
        output in "(\x1b\\[\\??([0-9]{0,3}|65535);?[0-9]{0,2}[@-z]|\x1b[78McD]|[\n\t\x08a漢\u{301}\u{fe0f}❤]){0,60}",
        rows in 1..5usize,
        columns in 1..5usize,
    ) {
        let (size, mut agent, mut out) = (Size { rows, columns }, AgentScreen::new(SIZE), Vec::new());
        for size in [SIZE, size] {
            agent.resize(size);
            agent.follow(["\x1b[?1049h", &output].concat().as_bytes());
            let mut overlay = Overlay::take(Placement::Over, &mut agent, &mut out);
            let question = Dialog::new(2, Instant::now()).layout(&details(&output), 1, size, PLAIN);
            prop_assert!(question.len() <= size.rows);
            overlay.draw(question, size, &mut out);
            overlay.give_back(&mut agent, &mut out);
        }
    }
}
