//! Names and lines that need not be UTF-8.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Write;

/// A name as text, with each byte that is not UTF-8 spelled `\xNN`.
pub fn spell(name: &OsStr) -> Cow<'_, str> {
    if let Some(text) = name.to_str() {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text.into()
}
