//! Text on its way in from users' files, and on its way out from the agent.

pub mod braces;
mod escape;
mod phrase;
mod quote;
mod spell;
pub mod wildcard;

use std::io;

use crate::secrets;

pub use escape::escape;
pub use phrase::{clip, counted, elapsed, size, times};
pub use quote::{inert_json, json_line, toml_string};
pub use spell::spell;
pub use wildcard::{fits, fits_by};

/// The agent's text, fit for a terminal or a report: secrets masked, control characters escaped.
pub fn show(text: impl ToString) -> String {
    escape(&secrets::mask(&text.to_string())).into_owned()
}

/// Decodes UTF-8, or whatever a byte order mark names.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "not UTF-8 text; save it as UTF-8",
        )),
    }
}

/// Writes a message of guard's to stderr. A closed stderr is no reason to stop.
pub fn tell(message: impl ToString) {
    // Each line gets the prefix, since the message may quote text that holds a line break.
    let lines: String = message
        .to_string()
        .lines()
        .map(|line| format!("guard: {}\n", show(line)))
        .collect();
    let _ = io::Write::write_all(&mut io::stderr(), lines.as_bytes());
}

/// Settings for a property test that tries the same `cases` on every run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
