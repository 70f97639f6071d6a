//! Sends events as syslog messages: those of RFC 5424 over a network, and the traditional ones to a
//! local socket, where journald knows no others.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::ocsf::{Event, HOST, Severity};
use super::transport::{TIMEOUT, Transport};
use crate::sys::nss::first_that_works;
use crate::wire::runtime;
use crate::wire::stream::{self, AnyStream, Stream};
use crate::wire::tls::roots::Roots;
use crate::wire::tls::verify::Connector;

/// Rsyslog splits a message of more than 8 KB, and the rest could then pose as another.
const LARGEST_EVENT: usize = 7500;
/// How long the collector has to close its side.
const FAREWELL: Duration = Duration::from_millis(200);
/// The facility `user`.
const FACILITY: u8 = 1;

pub struct Local(pub PathBuf);

pub struct Udp(pub String, pub u16);

pub struct Connected {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
    pub stream: Option<AnyStream>,
}

impl Transport for Local {
    fn send(&mut self, events: &[Event]) -> anyhow::Result<u64> {
        let socket = UnixDatagram::unbound()?;
        socket.connect(&self.0)?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        for event in events {
            let (priority, pid) = (priority(event), std::process::id());
            let text = event.within(LARGEST_EVENT);
            socket.send(format!("<{priority}>guard[{pid}]: {text}").as_bytes())?;
        }
        Ok(0)
    }
}

impl Transport for Udp {
    fn send(&mut self, events: &[Event]) -> anyhow::Result<u64> {
        let socket = first_that_works(&self.0, self.1, |address| {
            let socket = match address {
                SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
                SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
            }?;
            socket.connect(address).map(|()| socket)
        })?;
        for (position, event) in events.iter().enumerate() {
            socket.send(message(event).as_bytes())?;
            // Nothing else slows a sender down, and a receiver drops what its buffer cannot hold.
            if position % 16 == 15 {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        socket
            .take_error()?
            .map_or(Ok(0), |error| Err(error.into()))
    }
}

impl Transport for Connected {
    fn send(&mut self, events: &[Event]) -> anyhow::Result<u64> {
        let frames = events.iter().map(message).map(|text| match self.is_tls {
            true => format!("{} {text}", text.len()),
            false => text + "\n",
        });
        let frames: String = frames.collect();
        let open = self.stream.take().map(|it| runtime::block_on(if_open(it)));
        let mut stream = match open.transpose()?.flatten() {
            Some(stream) => stream,
            None => self.connect()?,
        };
        self.stream = Some(in_time(async move {
            stream.write_all(frames.as_bytes()).await?;
            stream.flush().await.map(|()| stream)
        })?);
        Ok(0)
    }

    /// Closing a socket with unread input, such as TLS's session tickets, would reset it and discard
    /// what is unsent.
    fn close(&mut self) -> anyhow::Result<()> {
        if let Some(mut stream) = self.stream.take() {
            in_time(async move {
                stream.shutdown().await?;
                let _closed = tokio::time::timeout(FAREWELL, stream.read_u8()).await;
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Stream for tokio::net::TcpStream {}

impl Connected {
    fn connect(&self) -> io::Result<AnyStream> {
        let connect = |address| TcpStream::connect_timeout(&address, TIMEOUT);
        let socket = first_that_works(&self.host, self.port, connect)?;
        let connector = self.is_tls.then(|| Connector::new(&Roots::of_curl()?));
        let (connector, host) = (connector.transpose()?, self.host.clone());
        in_time(async move {
            socket.set_nonblocking(true)?;
            let plain: AnyStream = Box::new(tokio::net::TcpStream::from_std(socket)?);
            Ok(match connector {
                Some(connector) => stream::tls(connector.connect(&host, Vec::new(), plain).await?),
                None => plain,
            })
        })
    }
}

/// A write to a connection that the collector has closed would succeed, and be lost.
async fn if_open(mut stream: AnyStream) -> Option<AnyStream> {
    let is_silent = tokio::time::timeout(Duration::ZERO, stream.read_u8()).await;
    is_silent.is_err().then_some(stream)
}

fn in_time<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    runtime::block_on(async move { tokio::time::timeout(TIMEOUT, work).await })??
}

fn message(event: &Event) -> String {
    let host = HOST.split_whitespace().next().unwrap_or("-");
    let (priority, time, pid) = (priority(event), event.time, std::process::id());
    let text = event.within(LARGEST_EVENT);
    format!("<{priority}>1 {time:.3} {host} guard {pid} ocsf - {text}")
}

fn priority(event: &Event) -> u8 {
    let severity = match event.severity {
        Severity::Informational => 6,
        Severity::Low => 5,
        Severity::Medium => 4,
        Severity::High => 3,
    };
    FACILITY * 8 + severity
}
