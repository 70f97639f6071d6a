//! The fuzz target for all that reads a body or a socket for its secrets.

use std::sync::Arc;

use super::coding;
use super::filter::{Filter, Format};
use super::websocket::Messages;
use crate::secrets::{self, Length, Replacer, Setting};
use crate::wire::body::Transform;

/// The first line is a secret, and the rest a text in which to replace it.
pub fn feed(input: &[u8]) {
    let (secret, text) = input.split_at(memchr::memchr(b'\n', input).unwrap_or(0));
    for part in secrets::secret_parts(secret, text, Setting::EnvironmentFile) {
        assert!(!text[part].is_empty());
    }
    let pair = (secret.to_vec(), vec![b'#'; secret.len()]);
    let replacer = Arc::new(Replacer::new(&[pair]).expect("a short secret"));
    let whole = replacer.replace(text, Length::Fixed);
    assert_eq!(whole.len(), text.len());
    let is_apart = !secret.is_empty() && !secret.iter().any(|byte| b"#x".contains(byte));
    assert!(!is_apart || memchr::memmem::find(&whole, secret).is_none());

    let mut filter = Filter::new(replacer.clone(), Format::Text, Length::Fixed);
    let mut messages = Messages::default();
    let mut pieces = Vec::new();
    for piece in text.chunks(1 + input.len() % 7) {
        pieces.extend(filter.push(piece.to_vec().into()).expect("plain text"));
    }
    pieces.extend(filter.finish().expect("plain text"));
    assert!(
        pieces.len() == text.len()
            && (!is_apart || memchr::memmem::find(&pieces, secret).is_none())
    );

    // These may refuse their input, and must not panic.
    let body = text.get(1..).unwrap_or_default();
    messages.room().extend(body);
    drop(messages.take(Some(&replacer)));
    drop(Filter::new(replacer, Format::Grpc, Length::Fixed).push(body.to_vec().into()));
    let codings = [String::from_utf8_lossy(secret).into_owned()];
    drop(coding::decode(body, &codings));
}
