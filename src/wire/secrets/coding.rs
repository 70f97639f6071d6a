//! Undoes the compression of a whole body.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use ruzstd::decoding::StreamingDecoder;
use tokio::sync::Semaphore;

use super::budget::LARGEST;
use crate::wire::runtime;

const MOST_CODINGS: usize = 4;

/// A message's codings, in the order in which they were applied.
pub fn codings_of(headers: &HeaderMap) -> Vec<String> {
    let values = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers.get_all(name));
    let words = values.iter().flatten();
    let words = words.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    words
        .map(|word| String::from_utf8_lossy(word.trim_ascii()).to_ascii_lowercase())
        .filter(|word| !["", "identity", "chunked"].contains(&word.as_str()))
        .collect()
}

/// Runs `work` where it may take long. One such job runs at a time, which bounds its memory.
pub async fn in_turn<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await.map_err(io::Error::other)?;
    runtime::blocking(move || (work(), turn).0).await?
}

/// Past [`LARGEST`], the error's kind is `FileTooLarge`.
pub fn decode(body: &[u8], codings: &[String]) -> io::Result<Vec<u8>> {
    if codings.len() > MOST_CODINGS {
        return Err(io::Error::other("too many codings"));
    }
    let mut body = body.to_vec();
    for coding in codings.iter().rev() {
        let (mut rest, mut plain) = (&body[..], Vec::new());
        // Bytes after the end of one stream must be another, or they could hide a secret.
        while !rest.is_empty() {
            let room = (LARGEST + 1 - plain.len()) as u64;
            let before = rest.len();
            let mut stream = decoder(coding, &mut rest)?.take(room);
            stream.read_to_end(&mut plain)?;
            // Brotli's reader takes more input than it needs, and objects to that only now.
            stream.read_to_end(&mut plain)?;
            drop(stream);
            if plain.len() > LARGEST {
                return Err(io::ErrorKind::FileTooLarge.into());
            } else if rest.len() == before {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        body = plain;
    }
    Ok(body)
}

fn decoder<'a>(coding: &str, input: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(input)),
        "deflate" if has_zlib_header(input) => Box::new(ZlibDecoder::new(input)),
        "deflate" => Box::new(DeflateDecoder::new(input)),
        "zstd" => Box::new(StreamingDecoder::new(input).map_err(io::Error::other)?),
        "br" => Box::new(brotli_decompressor::Decompressor::new(input, 1 << 16)),
        _ => return Err(io::Error::other("an unknown coding")),
    })
}

/// Some programs leave it out, and call that `deflate` too.
fn has_zlib_header(input: &[u8]) -> bool {
    let header = input.first_chunk().map(|bytes| u16::from_be_bytes(*bytes));
    header.is_some_and(|header| header & 0x0f00 == 0x0800 && header % 31 == 0)
}
