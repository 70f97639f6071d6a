//! Text on its way in from users' files, and on its way out from the agent.

pub mod braces;
mod escape;
mod markdown;
mod phrase;
mod quote;
pub mod stderr;
pub mod wildcard;

use std::io;

pub use escape::{escape, escape_non_utf8, show};
pub use markdown::code_span;
pub use phrase::{clip, counted, elapsed, size, times};
pub use quote::{inert_json, json_line, toml_string};
pub use stderr::tell;
pub use wildcard::{fits, fits_by};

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
