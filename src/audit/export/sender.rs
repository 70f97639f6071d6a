//! Sends the records of one log to one collector, in order.

use super::ocsf::Event;
use super::otlp::Otlp;
use super::syslog;
use super::transport::Transport;
use crate::audit::reader::Reader;
use crate::policy::collector::{Address, Collector};

/// A batch ends at this many records, or this many bytes of them.
const BATCH: (usize, usize) = (500, 512 << 10);

pub struct Sender {
    log: Reader,
    transport: Box<dyn Transport>,
    /// Read, and not yet taken by the collector.
    batch: Vec<Event>,
    pub sent: u64,
    pub rejected: u64,
}

impl Sender {
    pub fn new(log: Reader, collector: &Collector) -> Self {
        let transport: Box<dyn Transport> = match collector.address.clone() {
            Address::Otlp(url) => Box::new(Otlp::new(&url)),
            Address::SyslogUnix(path) => Box::new(syslog::Local(path)),
            Address::SyslogUdp(host, port) => Box::new(syslog::Udp(host, port)),
            Address::SyslogTcp(host, port) | Address::SyslogTls(host, port) => {
                Box::new(syslog::Connected {
                    is_tls: matches!(collector.address, Address::SyslogTls(..)),
                    stream: None,
                    host,
                    port,
                })
            }
        };
        Self {
            log,
            transport,
            batch: Vec::new(),
            sent: 0,
            rejected: 0,
        }
    }

    /// The whole log has been sent.
    pub fn close(&mut self) -> anyhow::Result<()> {
        self.transport.close()
    }

    /// Sends the next records, or tries the last ones again. False if the log has no more so far.
    pub fn send_batch(&mut self) -> anyhow::Result<bool> {
        if self.batch.is_empty() {
            let mut bytes = 0;
            while self.batch.len() < BATCH.0 && bytes < BATCH.1 && self.log.advance()? {
                bytes += self.log.line().len();
                let event = Event::of(&self.log.entry()?, self.log.line());
                self.batch.push(event);
            }
        }
        if self.batch.is_empty() {
            return Ok(false);
        }
        let count = self.batch.len() as u64;
        let rejected = self.transport.send(&self.batch)?.min(count);
        self.rejected += rejected;
        self.sent += count - rejected;
        self.batch.clear();
        Ok(true)
    }
}
