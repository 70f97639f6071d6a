//! Replaces secrets in a body as it streams through.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::header::CONTENT_TYPE;

use super::budget::{self, LARGEST};
use crate::secrets::{Length, Replacer, Replacing};
use crate::wire::body::Transform;

/// What a body's type says about replacing in it.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    /// It holds the lengths of its own strings.
    Protobuf,
    /// Such messages, each after a flag for compression and its length.
    Grpc,
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Self {
        let kind = headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes());
        let kind = String::from_utf8_lossy(kind.unwrap_or_default()).to_ascii_lowercase();
        if kind.starts_with("application/grpc") && !kind.contains("-text")
            || kind.starts_with("application/connect+")
        {
            Self::Grpc
        } else if kind.contains("proto") {
            Self::Protobuf
        } else {
            Self::Text
        }
    }
}

pub struct Filter {
    replacing: Replacing,
    messages: Option<Messages>,
}

/// Where a stream of gRPC messages stands.
#[derive(Default)]
struct Messages {
    prefix: Vec<u8>,
    left: usize,
}

impl Filter {
    pub fn new(replacer: Arc<Replacer>, format: Format, length: Length) -> Self {
        let is_text = format == Format::Text;
        Self {
            replacing: Replacing::new(replacer, if is_text { length } else { Length::Fixed }),
            messages: (format == Format::Grpc).then(Messages::default),
        }
    }
}

impl Transform for Filter {
    fn push(&mut self, piece: Bytes) -> io::Result<Bytes> {
        let Some(messages) = &mut self.messages else {
            return Ok(self.replacing.push(&piece, false).into());
        };
        // The peer may wait for an answer to a message, so none of it is held back past its end.
        let (mut rest, mut output) = (&piece[..], Vec::new());
        while let [first, after @ ..] = rest {
            if messages.left > 0 {
                let part;
                (part, rest) = rest.split_at(rest.len().min(messages.left));
                messages.left -= part.len();
                output.append(&mut self.replacing.push(part, messages.left == 0));
                continue;
            }
            messages.prefix.push(*first);
            rest = after;
            if let [flags, a, b, c, d] = messages.prefix[..] {
                if flags & 1 != 0 {
                    return Err(io::Error::other("a gRPC message is compressed"));
                }
                messages.left = u32::from_be_bytes([a, b, c, d]) as usize;
                output.append(&mut messages.prefix);
            }
        }
        Ok(output.into())
    }

    fn finish(&mut self) -> io::Result<Bytes> {
        Ok(self.replacing.push(&[], true).into())
    }
}

/// Decompresses a stream for its filter, and passes it on uncompressed.
pub struct Gunzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    filter: Filter,
}

impl Gunzip {
    pub fn new(filter: Filter) -> Self {
        Self {
            decoder: MultiGzDecoder::new(Vec::new()),
            filter,
        }
    }

    fn filter_decoded(&mut self) -> io::Result<Bytes> {
        self.filter
            .push(std::mem::take(self.decoder.get_mut()).into())
    }
}

impl Transform for Gunzip {
    fn push(&mut self, piece: Bytes) -> io::Result<Bytes> {
        for part in piece.chunks(4096) {
            self.decoder.write_all(part)?;
            if self.decoder.get_ref().len() > LARGEST {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
        }
        self.decoder.flush()?;
        // A small piece may have grown a thousandfold, and the client need not read it.
        budget::hold(self.filter_decoded()?.into())
    }

    fn finish(&mut self) -> io::Result<Bytes> {
        // An empty body is no gzip, but servers label it so.
        if self.decoder.header().is_some() {
            self.decoder.try_finish()?;
        }
        Ok([self.filter_decoded()?, self.filter.finish()?]
            .concat()
            .into())
    }
}
