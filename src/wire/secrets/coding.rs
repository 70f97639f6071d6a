//! Undoes the compression of a whole body.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use ruzstd::decoding::StreamingDecoder;

/// The most that guard holds of one body or message, compressed or not. Model providers take less.
pub const LARGEST: usize = 64 << 20;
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
            decoder(coding, &mut rest)?
                .take(room)
                .read_to_end(&mut plain)?;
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
