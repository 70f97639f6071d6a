//! The output of the few commands with which scripts spell out text, or disguise it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::command::shell::syntax::unescape;
use crate::command::shell::value::{Stream, Value};
use crate::request::Stage;
use crate::workspace;

/// A format is used again for each further argument, so its output could grow as their product.
const LONGEST_OUTPUT: usize = 1 << 18;

/// Stands for what `mktemp` makes, under `guard check`.
const TEMPORARY: &[u8] = b"/tmp/tmp.XXXXXXXXXX";

/// Whether there are operands, and `mktemp` made them all.
pub fn are_temporary(arguments: &[Value]) -> bool {
    let mut operands = arguments
        .iter()
        .filter(|word| !word.text.starts_with(b"-"))
        .peekable();
    let is_inside = |word: &Value| {
        word.text.starts_with(TEMPORARY) && !word.text.windows(2).any(|pair| pair == b"..")
    };
    operands.peek().is_some() && operands.all(is_inside)
}

pub fn of(
    program: &str,
    arguments: &[Value],
    stage: Stage,
    input: &Stream,
    directory: Option<&Path>,
) -> Stream {
    let options: Vec<_> = arguments
        .iter()
        .take(3)
        .map(|word| &word.text[..])
        .collect();
    let line = |text: &[u8]| Value::literal([text, b"\n"].concat());
    let (text, is_decoded) = match (program, &options[..]) {
        ("echo", _) => (Some(echo(arguments)), false),
        ("printf", _) => (printf(arguments), false),
        ("true" | ":", _) => (Some(Value::default()), false),
        ("pwd", []) => (
            directory.map(|directory| line(directory.as_os_str().as_bytes())),
            false,
        ),
        ("which", [name]) | ("command", [b"-v", name]) if stage == Stage::Check => {
            let path = workspace::program_on_path(OsStr::from_bytes(name).as_ref());
            (path.map(|path| line(path.as_os_str().as_bytes())), false)
        }
        ("mktemp", [] | [b"-d"]) if stage == Stage::Check => (Some(line(TEMPORARY)), false),
        ("cat", [] | [b"-"]) | ("tee", _) => (input.text.clone(), input.is_decoded),
        ("base64", [b"-d" | b"-D" | b"-di" | b"--decode"]) => (decoded(input, from_base64), true),
        ("xxd", [b"-r", b"-p"] | [b"-p", b"-r"]) => (decoded(input, from_hex), true),
        ("rev", []) => (
            decoded(input, |text| {
                Some(text.trim_ascii_end().iter().rev().copied().collect())
            }),
            true,
        ),
        _ => (None, false),
    };
    Stream {
        is_decoded,
        ..text.map(Stream::of).unwrap_or_default()
    }
}

fn echo(arguments: &[Value]) -> Value {
    let is_option = |word: &&Value| matches!(&word.text[..], [b'-', letters @ ..] if !letters.is_empty() && letters.iter().all(|letter| b"neE".contains(letter)));
    let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
    let has = |letter: u8| options.iter().any(|option| option.text.contains(&letter));
    let mut text = Value::joined(words, b" ");
    if has(b'e') {
        text.text = unescape(&text.text);
    }
    text.text.extend((!has(b'n')).then_some(b'\n'));
    text
}

/// Knows `%s`, `%b`, `%d` and `%%`.
pub fn printf(arguments: &[Value]) -> Option<Value> {
    let (format, mut rest) =
        arguments[usize::from(arguments.first()?.text == b"--")..].split_first()?;
    let (template, mut text) = (
        unescape(format.known().filter(|format| *format != b"-v")?),
        format.with_text(""),
    );
    loop {
        let (mut bytes, count) = (template.iter(), rest.len());
        while let Some(byte) = bytes.next() {
            match if *byte == b'%' {
                Some(*bytes.next()?)
            } else {
                None
            } {
                None | Some(b'%') => text.text.push(*byte),
                Some(b's' | b'd') => rest
                    .split_off_first()
                    .into_iter()
                    .for_each(|value| text.append(value)),
                Some(b'b') => rest
                    .split_off_first()
                    .into_iter()
                    .for_each(|value| text.append(&value.with_text(unescape(&value.text)))),
                Some(_) => return None,
            }
        }
        if rest.is_empty() || rest.len() == count || text.text.len() > LONGEST_OUTPUT {
            return (text.text.len() <= LONGEST_OUTPUT).then_some(text);
        }
    }
}

fn decoded(input: &Stream, decode: fn(&[u8]) -> Option<Vec<u8>>) -> Option<Value> {
    decode(input.text.as_ref()?.known()?).map(Value::literal)
}

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let letters: Vec<_> = text
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=')
        .collect();
    STANDARD_NO_PAD.decode(letters).ok()
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let digits: Vec<_> = text
        .iter()
        .filter_map(|byte| char::from(*byte).to_digit(16))
        .collect();
    Some(
        digits
            .chunks_exact(2)
            .map(|pair| (pair[0] * 16 + pair[1]) as u8)
            .collect(),
    )
}
