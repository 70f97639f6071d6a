//! The lines of a log, each with the hash of the one before.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use jiff::Timestamp;
use serde_json::json;

use super::record::Record;
use super::sink::{OPENING, Sink};
use crate::debug::OrLog;
use crate::gateway::{Decision, Verdict};

/// The version of the log's format. Version 2 adds the fields `count` and `outside`.
pub const VERSION: u32 = 2;
/// What the first record has in place of a hash.
pub const NO_HASH: Hash = [b'0'; 32];
/// What comes before the last record's hash of itself.
pub const SEAL: &[u8] = br#","seal":""#;

/// How much of the buffer is kept from one write to the next.
const BUFFER_SIZE: usize = 256 << 10;

/// 128 bits of BLAKE3, in hex.
pub type Hash = [u8; 32];

pub fn hash(line: &[u8]) -> Hash {
    let hex = blake3::hash(line).to_hex();
    std::array::from_fn(|at| hex.as_bytes()[at])
}

#[derive(Default)]
pub struct Chain {
    pub sinks: Vec<Sink>,
    run: String,
    buffer: Vec<u8>,
    seq: u64,
    previous: Hash,
    /// A millisecond, and how it is written.
    time: (i64, String),
    /// Set from a failed write until one succeeds.
    outage: Option<Outage>,
    asked: u64,
    denied: u64,
}

#[derive(Default)]
struct Outage {
    /// The records of requests that were refused after all, since they could not be written.
    overruled: Vec<u64>,
    unrecorded: u64,
}

impl Chain {
    pub fn new(sinks: Vec<Sink>, run: &str) -> Self {
        Self {
            sinks,
            run: run.into(),
            previous: NO_HASH,
            ..Self::default()
        }
    }

    /// Writes a record now, and returns its number. `verdict` is the one that it holds, if any.
    pub fn write(&mut self, record: &Record, verdict: Option<&Verdict>) -> io::Result<u64> {
        self.recover()?;
        let seq = self.append(record, Timestamp::now(), false);
        let Some(verdict) = verdict else {
            return self.flush().map(|()| seq);
        };
        self.tally(verdict);
        self.flush().inspect_err(|_| self.overrule(seq, verdict))?;
        Ok(seq)
    }

    /// Adds `verdict` to the totals in the last record.
    pub fn tally(&mut self, verdict: &Verdict) {
        self.asked += u64::from(verdict.asked);
        self.denied += u64::from(verdict.decision != Decision::Allow && !verdict.silent);
    }

    /// Record `seq` holds `verdict`, but could not be written in time, so its request was refused.
    pub fn overrule(&mut self, seq: u64, verdict: &Verdict) {
        if verdict.decision == Decision::Allow {
            self.outage.get_or_insert_default().overruled.push(seq);
        }
    }

    pub fn allow_all_of_reserve(&mut self, is_allowed: bool) {
        for sink in &mut self.sinks {
            sink.reserve.allow_all(is_allowed);
        }
    }

    pub fn has_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// Adds a record to the buffer, and returns its number. No later record vouches for the last,
    /// so that one is `sealed` with a hash of itself.
    pub fn append(&mut self, record: &Record, now: Timestamp, sealed: bool) -> u64 {
        if now.as_millisecond() != self.time.0 {
            self.time = (now.as_millisecond(), format!("{now:.3}"));
        }
        let start = self.buffer.len();
        let seq = self.seq;
        self.buffer.extend_from_slice(OPENING);
        let time = &self.time.1;
        let run = &self.run;
        write!(self.buffer, r#"{seq},"ts":"{time}","run":"{run}","#).or_log();
        for part in [record.members(), br#","prev":""#, &self.previous, b"\""] {
            self.buffer.extend_from_slice(part);
        }
        if sealed {
            let seal = hash(&self.buffer[start..]);
            self.buffer.extend([SEAL, &seal, b"\""].concat());
        }
        self.buffer.push(b'}');
        self.previous = hash(&self.buffer[start..]);
        self.buffer.push(b'\n');
        self.seq += 1;
        seq
    }

    /// Writes the buffer. What could not be written stays in it.
    pub fn flush(&mut self) -> io::Result<()> {
        // One file that is full does not keep the records from the other.
        if let Err(error) = self
            .sinks
            .iter_mut()
            .map(|sink| sink.take(&self.buffer))
            .fold(Ok(()), Result::and)
        {
            self.outage.get_or_insert_default();
            return Err(error);
        }
        self.sinks.iter_mut().for_each(|sink| sink.taken = 0);
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_SIZE);
        Ok(())
    }

    /// Fails for as long as the log cannot be written, and then records what that cost.
    fn recover(&mut self) -> io::Result<()> {
        if self.outage.is_some() {
            self.flush()
                .inspect_err(|_| self.outage.get_or_insert_default().unrecorded += 1)?;
            self.note_outage();
            self.flush()?;
        }
        Ok(())
    }

    fn note_outage(&mut self) {
        let Some(outage) = self.outage.take() else {
            return;
        };
        let mut text = format!(
            "the log could not be written; requests refused without a record: {}",
            outage.unrecorded
        );
        text.extend(
            outage
                .overruled
                .iter()
                .map(|seq| format!("; the request in record {seq} was refused too")),
        );
        self.append(
            &Record::note(std::process::id(), "audit.outage", &text),
            Timestamp::now(),
            false,
        );
    }

    pub fn close(&mut self, status: Option<ExitStatus>) -> io::Result<()> {
        self.note_outage();
        self.allow_all_of_reserve(true);
        let details = json!({
            "version": VERSION,
            "status": status.and_then(|status| status.code()),
            "signal": status.and_then(|status| status.signal()),
            "questions": self.asked,
            "denials": self.denied,
        });
        let end = Record::event(std::process::id(), "end", json!({}), details);
        self.append(&end, Timestamp::now(), true);
        self.flush().map_err(|error| {
            let written = self.sinks.iter().map(|sink| sink.taken).min().unwrap_or(0);
            let lost = memchr::memchr_iter(b'\n', &self.buffer[written..]).count();
            io::Error::other(format!("{error}; records missing from its end: {lost}"))
        })
    }
}
