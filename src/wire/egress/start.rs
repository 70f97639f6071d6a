//! The start of a connection. Guard holds the client's bytes until it knows what they ask for,
//! while those of a server that speaks first pass at once.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::time::{Instant, timeout_at};

use super::opening::{self, Guess, HTTP2_PREFACE, Hello, HelloReader, Malformed};
use crate::wire::server::{LONGEST_HEAD, Version};
use crate::wire::stream::{AnyStream, rewind};
use crate::wire::tunnel::{self, Direction};

/// How long guard holds what could be the start of HTTP or TLS, or all of some other message.
const PATIENCE: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 0x16;
/// No server takes a longer request line.
const LONGEST_LINE: usize = 2 << 20;
/// Of a long line, so much of either end is enough to tell HTTP.
const LINE_ENDS: usize = 32;

pub enum Opening {
    Tls(Hello),
    Http(Version),
    Other,
    /// The client has ended its output without a byte.
    Nothing,
    BadTls(Malformed),
    BadHttp(Malformed),
}

pub struct Start {
    client: AnyStream,
    /// `None` while there is no connection to a proxy yet.
    server: Option<AnyStream>,
    /// What the client has sent.
    held: Vec<u8>,
    /// `None` until the server has sent something.
    passes_download: Option<bool>,
    download: Direction,
}

impl Start {
    pub fn new(client: AnyStream, server: Option<AnyStream>) -> Self {
        Self {
            client,
            server,
            held: Vec::new(),
            passes_download: None,
            download: Direction::default(),
        }
    }

    pub async fn read(&mut self) -> io::Result<Opening> {
        let mut has_more = self.read_more().await?;
        if !has_more {
            return Ok(Opening::Nothing);
        }
        let deadline = Instant::now() + PATIENCE;
        while has_more {
            has_more = match opening::guess(&self.held) {
                Guess::Tls => return Box::pin(self.read_hello()).await,
                Guess::Http => return self.read_head().await,
                Guess::LikelyHttp if self.held.len() > LONGEST_HEAD => {
                    return self.read_head().await;
                }
                Guess::MaybeTls if self.held[0] != TLS_HANDSHAKE => false,
                Guess::MaybeTls | Guess::LikelyHttp => {
                    let more = Box::pin(timeout_at(deadline, self.read_more())).await;
                    more.unwrap_or(Ok(false))?
                }
                Guess::Other | Guess::MaybeHttp => false,
            };
        }
        Ok(Opening::Other)
    }

    /// For a connection on which only HTTP is in order.
    pub async fn read_head(&mut self) -> io::Result<Opening> {
        let mut checked = 0;
        loop {
            if self.held.starts_with(HTTP2_PREFACE) {
                return Ok(Opening::Http(Version::Http2));
            }
            // Parsing after each piece of a long line would take quadratic time.
            let is_worth_parsing = checked == 0
                || self.held.len() > LONGEST_HEAD
                || self.held[checked..].contains(&b'\n');
            if is_worth_parsing && !HTTP2_PREFACE.starts_with(&self.held) {
                match opening::has_head(&self.held) {
                    Ok(true) => return Ok(Opening::Http(Version::Http1)),
                    Ok(false) => {}
                    Err(malformed) => return Ok(Opening::BadHttp(malformed)),
                }
            }
            checked = self.held.len();
            if !self.read_more().await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    async fn read_hello(&mut self) -> io::Result<Opening> {
        let (mut reader, mut pushed) = (HelloReader::default(), 0);
        loop {
            match reader.push(&self.held[pushed..]) {
                Ok(Some(hello)) => return Ok(Opening::Tls(hello)),
                Ok(None) => pushed = self.held.len(),
                Err(malformed) => return Ok(Opening::BadTls(malformed)),
            }
            if !self.read_more().await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// The client's stream from its first byte, and the server's.
    pub async fn into_streams(mut self) -> io::Result<(AnyStream, Option<AnyStream>)> {
        poll_fn(|context| self.download.poll_flush(context, &mut self.client)).await?;
        Ok((rewind(self.held, self.client), self.server))
    }

    /// Passes everything on unread.
    pub async fn carry(self) -> io::Result<()> {
        let server = self.server.ok_or(io::ErrorKind::NotConnected)?;
        tunnel::resume(rewind(self.held, self.client), server, self.download).await
    }

    /// Passes the first line of another protocol on as it comes, since the client may be waiting
    /// for an answer. Returns false if it turns out to be HTTP or TLS, before the line has ended.
    pub async fn pass_first_line(&mut self) -> io::Result<bool> {
        let (mut line, mut length) = (Vec::new(), 0);
        loop {
            line.extend(&self.held);
            line.drain(..line.len() - line.trim_ascii_start().len());
            length += self.held.len();
            match opening::guess(&line) {
                Guess::Http | Guess::Tls => return Ok(false),
                Guess::MaybeTls => {}
                Guess::LikelyHttp | Guess::MaybeHttp if line.is_empty() => {}
                Guess::LikelyHttp | Guess::MaybeHttp if length < LONGEST_LINE => {}
                _ => return Ok(true),
            }
            if line.len() > 2 * LINE_ENDS {
                line = [&line[..LINE_ENDS], &line[line.len() - LINE_ENDS..]].concat();
            }
            poll_fn(|context| self.poll_upload(context)).await?;
            if !self.read_more().await? {
                return Ok(true);
            }
        }
    }

    /// Returns false at the end of the client's output.
    async fn read_more(&mut self) -> io::Result<bool> {
        poll_fn(|context| {
            let read = tunnel::poll_read(context, &mut self.client, |_, bytes| {
                self.held.extend_from_slice(bytes);
                !bytes.is_empty()
            });
            if read.is_pending() {
                self.advance_download(context)?;
            }
            read
        })
        .await
    }

    fn poll_upload(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        self.advance_download(context)?;
        let server = self.server.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        while !self.held.is_empty() {
            let count = std::task::ready!(Pin::new(&mut *server).poll_write(context, &self.held))?;
            self.held.drain(..count);
        }
        self.held = Vec::new();
        Pin::new(server).poll_flush(context)
    }

    fn advance_download(&mut self, context: &mut Context) -> io::Result<()> {
        if let (None, Some(server)) = (self.passes_download, &mut self.server)
            && let Poll::Ready(first) = tunnel::poll_read(context, server, |_, it| it.to_vec())?
        {
            // These are for guard, if it is going to speak HTTP/2 itself.
            self.passes_download = Some(!opening::is_http2_settings(&first));
            self.server = self.server.take().map(|server| rewind(first, server));
        }
        if let (Some(true), Some(server)) = (self.passes_download, &mut self.server)
            && let Poll::Ready(result) = self.download.poll(context, server, &mut self.client)
        {
            return result;
        }
        Ok(())
    }
}
