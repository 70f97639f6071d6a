//! One relayed connection. A clean end is passed on as a clean end, and a reset as a reset.

use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use nix::sys::socket::{setsockopt, sockopt};

use super::pipe::{End, Pipe};
use crate::debug::OrLog;
use crate::sys::socket as sys;
use crate::wire::http::ProxyRequest;
use crate::wire::proxy::Exchange;

/// How long a stalled proxy may take to read what a program sent before it closed its socket, and a
/// program to read what the proxy sent before it reset the connection.
const LINGER: Duration = Duration::from_secs(10);

#[derive(PartialEq, Eq)]
pub enum Progress {
    Blocked,
    /// It could go on at once.
    Ready,
    Ended,
}

pub struct Connection {
    client: End,
    proxy: End,
    exchange: Exchange,
    upload: Pipe,
    download: Pipe,
    last_moved: Instant,
    /// Whether the run still has its socket.
    is_wanted: Box<dyn Fn() -> bool + Send>,
}

impl Connection {
    /// `early` is what the client has sent after the request's head.
    pub fn new(
        client: TcpStream,
        proxy: TcpStream,
        request: ProxyRequest,
        early: Vec<u8>,
        is_wanted: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<Self> {
        for stream in [&client, &proxy] {
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
        }
        let (exchange, head) = Exchange::new(request);
        let [client, proxy] = [client, proxy].map(|stream| End {
            stream,
            error: None,
        });
        Ok(Self {
            client,
            proxy,
            exchange,
            upload: Pipe::new(early, head),
            download: Pipe::default(),
            last_moved: Instant::now(),
            is_wanted: Box::new(is_wanted),
        })
    }

    pub fn streams(&self) -> [&TcpStream; 2] {
        [&self.client.stream, &self.proxy.stream]
    }

    /// For an error on a socket that is neither being read nor written.
    pub fn collect_errors(&mut self) {
        for end in [&mut self.client, &mut self.proxy] {
            let pending = end.stream.take_error().or_log().flatten();
            end.error = end.error.or(pending.map(|error| error.kind()));
        }
    }

    pub fn advance(&mut self) -> Progress {
        let Some(is_ready) = self.move_bytes().or_log() else {
            return self.reset();
        };
        let is_downloaded = self.download.pass_end(&self.proxy, &self.client);
        // A proxy may take an early end of input for a lost client.
        let is_uploaded =
            !self.exchange.awaits_reply() && self.upload.pass_end(&self.client, &self.proxy);
        if is_ready {
            Progress::Ready
        } else if self.client.error.is_some() {
            self.reset()
        } else if self.proxy.error.is_some() {
            // What came before the reset goes first, such as the reason why an upload was refused.
            let is_delivered =
                self.download.is_drained() && sys::unsent(&self.client.stream) == Ok(0);
            if is_delivered {
                self.reset()
            } else {
                Progress::Blocked
            }
        } else if is_downloaded && is_uploaded {
            Progress::Ended
        } else {
            Progress::Blocked
        }
    }

    fn move_bytes(&mut self) -> io::Result<bool> {
        let Self {
            client,
            proxy,
            exchange,
            upload,
            download,
            ..
        } = self;
        let before = upload.written + download.written;
        // The reply comes first, since it decides what becomes of the client's further bytes.
        let is_ready = download.advance(proxy, client, |input, output| {
            exchange.download(input, output)
        })? | upload.advance(client, proxy, |input, output| {
            exchange.upload(input, output)
        })?;
        if upload.written + download.written != before {
            self.last_moved = Instant::now();
        }
        Ok(is_ready)
    }

    /// Looks for the ends of which no event tells.
    pub fn look(&mut self) -> Progress {
        let is_wanted = (self.is_wanted)();
        if is_wanted && self.proxy.error.is_none() {
            Progress::Blocked
        } else if !is_wanted && self.upload.is_drained() && !self.upload.has_input() {
            Progress::Ended
        } else if self.last_moved.elapsed() > LINGER {
            self.reset()
        } else {
            self.advance()
        }
    }

    /// Has closing the sockets send resets.
    fn reset(&self) -> Progress {
        let at_once = libc::linger {
            l_onoff: 1,
            l_linger: 0,
        };
        for stream in self.streams() {
            setsockopt(stream, sockopt::Linger, &at_once).or_log();
        }
        Progress::Ended
    }
}
