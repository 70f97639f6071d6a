//! Replaces secrets in WebSocket messages (RFC 6455). A message may come in several frames, so it
//! is gathered, and sent on as one.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::budget::{self, LARGEST, Reservation};
use crate::secrets::{Length, Replacer};
use crate::wire::stream::AnyStream;

const FINAL: u8 = 0x80;
const EXTENSION_BITS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const OPCODE: u8 = 0x0f;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const MASKED: u8 = 0x80;

/// `mask` gives the replacer for the client's next message, and `hiding` is that for the server's.
pub async fn carry(
    client: AnyStream,
    server: AnyStream,
    mask: impl Fn() -> io::Result<Option<Arc<Replacer>>>,
    hiding: Option<Arc<Replacer>>,
) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    let upload = pass_on(from_client, to_server, mask);
    let download = pass_on(from_server, to_client, move || Ok(hiding.clone()));
    tokio::try_join!(upload, download).map(drop)
}

async fn pass_on(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    replacer: impl Fn() -> io::Result<Option<Arc<Replacer>>>,
) -> io::Result<()> {
    let mut messages = Messages::default();
    while from.read_buf(messages.room()).await? > 0 {
        let output = budget::hold(messages.take(replacer()?.as_deref())?)?;
        to.write_all(&output).await?;
        to.flush().await?;
    }
    to.shutdown().await
}

/// One direction of a socket.
#[derive(Default)]
pub struct Messages {
    input: Vec<u8>,
    /// The opcode and the content of a message whose last frame has yet to come.
    unfinished: Option<(u8, Vec<u8>)>,
    reservation: Reservation,
}

struct Frame {
    flags: u8,
    key: Option<[u8; 4]>,
    content: Vec<u8>,
}

impl Messages {
    /// The buffer to append input to.
    pub fn room(&mut self) -> &mut Vec<u8> {
        self.input.reserve(8 << 10);
        &mut self.input
    }

    /// The frames to send for what has come so far.
    pub fn take(&mut self, replacer: Option<&Replacer>) -> io::Result<Vec<u8>> {
        let (mut output, mut done) = (Vec::new(), 0);
        while let Some((frame, size)) = Frame::read(&self.input[done..])? {
            done += size;
            let Some(mut frame) = self.gather(frame)? else {
                continue;
            };
            if let Some(replacer) = replacer {
                let length = match frame.flags & OPCODE {
                    TEXT => Length::MayChange,
                    _ => Length::Fixed,
                };
                frame.content = replacer.replace(&frame.content, length).into_owned();
            }
            frame.write(&mut output);
        }
        if done > 0 {
            self.input = self.input[done..].to_vec();
        }
        let gathered = self
            .unfinished
            .as_ref()
            .map_or(0, |(_, content)| content.len());
        self.reservation.resize(self.input.len() + gathered)?;
        Ok(output)
    }

    /// The message that `frame` completes. A control frame may come in the midst of one.
    fn gather(&mut self, mut frame: Frame) -> io::Result<Option<Frame>> {
        let opcode = frame.flags & OPCODE;
        if opcode & CONTROL != 0 {
            return Ok(Some(frame));
        }
        let (opcode, content) = match self.unfinished.take() {
            None if opcode != CONTINUATION => (opcode, frame.content),
            Some((first, mut content)) if opcode == CONTINUATION => {
                content.append(&mut frame.content);
                (first, content)
            }
            _ => return Err(invalid("frames are out of order")),
        };
        if frame.flags & FINAL == 0 {
            self.unfinished = Some((opcode, content));
            return Ok(None);
        }
        Ok(Some(Frame {
            flags: FINAL | opcode,
            key: frame.key,
            content,
        }))
    }
}

impl Frame {
    /// The frame that `input` starts with, and its size. `None` until all of it has come.
    fn read(input: &[u8]) -> io::Result<Option<(Self, usize)>> {
        let [flags, second, rest @ ..] = input else {
            return Ok(None);
        };
        if flags & EXTENSION_BITS != 0 {
            return Err(invalid("frame is compressed"));
        }
        let (length_size, short) = match second & !MASKED {
            126 => (2, 0),
            127 => (8, 0),
            length => (0, u64::from(length)),
        };
        let key_size = if second & MASKED == 0 { 0 } else { 4 };
        let Some((head, rest)) = rest.split_at_checked(length_size + key_size) else {
            return Ok(None);
        };
        let (length, key) = head.split_at(length_size);
        let length = length
            .iter()
            .fold(short, |sum, &byte| sum << 8 | u64::from(byte));
        if length > LARGEST as u64 {
            return Err(invalid("message is too large"));
        }
        Ok(rest.get(..length as usize).map(|content| {
            let mut frame = Self {
                flags: *flags,
                key: key.try_into().ok(),
                content: content.to_vec(),
            };
            frame.toggle_key();
            (frame, 2 + head.len() + content.len())
        }))
    }

    fn write(mut self, output: &mut Vec<u8>) {
        let (length, masked) = (self.content.len(), self.key.map_or(0, |_| MASKED));
        output.push(self.flags);
        if length < 126 {
            output.push(masked | length as u8);
        } else if let Ok(length) = u16::try_from(length) {
            output.push(masked | 126);
            output.extend(length.to_be_bytes());
        } else {
            output.push(masked | 127);
            output.extend((length as u64).to_be_bytes());
        }
        output.extend(self.key.iter().flatten());
        self.toggle_key();
        output.append(&mut self.content);
    }

    /// A client's content is XORed with its frame's key.
    fn toggle_key(&mut self) {
        for (byte, key) in self
            .content
            .iter_mut()
            .zip(self.key.iter().flatten().cycle())
        {
            *byte ^= key;
        }
    }
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a WebSocket {what}"))
}
