//! What must hold for any text, for the property tests and the fuzzer.

use super::{Format, Withheld, find, hide, restore};
use crate::secrets::stand_in;

pub const FORMATS: [Format; 5] = [
    Format::Env,
    Format::Shell,
    Format::Git,
    Format::Npm,
    Format::Settings,
];

/// The copy of `text`, and the secrets that are withheld from it.
pub fn withhold(format: Format, text: &[u8]) -> (Vec<u8>, Vec<Withheld>) {
    let mut secrets = Vec::new();
    let copy = hide(text, &find(format, text), |field| {
        let stand_in = stand_in::of(&text[field.range.clone()], &[7; _]);
        secrets.push(Withheld::new(text, field, stand_in.clone()));
        Some(stand_in)
    });
    (copy, secrets)
}

/// A copy has its file's length, and saving it unchanged gives the file again.
pub fn check_round_trip(format: Format, text: &[u8]) {
    let (copy, secrets) = withhold(format, text);
    assert_eq!(copy.len(), text.len());
    let restored = restore(format, &copy, &Vec::from_iter(&secrets), &[]);
    assert_eq!(
        restored.text.escape_ascii().to_string(),
        text.escape_ascii().to_string()
    );
}
