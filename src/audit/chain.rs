//! The lines of a log, each with the hash of the one before.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use jiff::Timestamp;

use super::record::Fields;
use super::sink::{OPENING, Sink};
use crate::gateway::{By, Decision, Verdict};

/// The version of the log's format.
pub const VERSION: u32 = 1;
/// What the first record has in place of a hash.
pub const NO_HASH: Hash = [b'0'; 32];
/// What comes before the last record's hash of itself.
pub const SEAL: &[u8] = br#","seal":""#;

/// How much of the buffer is kept from one write to the next.
const BUFFER_SIZE: usize = 256 << 10;

/// 128 bits of BLAKE3, in hex.
pub type Hash = [u8; 32];

pub fn hash(line: &[u8]) -> Hash {
    let hash = blake3::hash(line);
    std::array::from_fn(|at| {
        b"0123456789abcdef"[usize::from(hash.as_bytes()[at / 2] >> (4 - at % 2 * 4)) & 15]
    })
}

#[derive(Default)]
pub struct Chain {
    sinks: Vec<Sink>,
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
    /// The record of a request that was refused after all, since it could not be written.
    overruled: Option<u64>,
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

    /// Writes a record now. `verdict` is the one that it holds, if any.
    pub fn write(&mut self, fields: &Fields, verdict: Option<&Verdict>) -> io::Result<()> {
        self.recover()?;
        let seq = self.append(fields, Timestamp::now());
        self.asked += u64::from(verdict.is_some_and(|verdict| verdict.asked));
        self.denied += u64::from(
            verdict.is_some_and(|verdict| verdict.decision != Decision::Allow && !verdict.silent),
        );
        let allowed = verdict
            .filter(|verdict| verdict.decision == Decision::Allow)
            .map(|_| seq);
        self.flush()
            .inspect_err(|_| self.outage.get_or_insert_default().overruled = allowed)
    }

    pub fn has_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// Adds a record to the buffer, and returns its number.
    pub fn append(&mut self, fields: &Fields, time: Timestamp) -> u64 {
        self.add_line(fields, time, false)
    }

    /// No later record vouches for the last, so that one is `sealed`.
    fn add_line(&mut self, fields: &Fields, now: Timestamp, sealed: bool) -> u64 {
        if now.as_millisecond() != self.time.0 {
            self.time = (now.as_millisecond(), format!("{now:.3}"));
        }
        let (start, seq) = (self.buffer.len(), self.seq);
        self.buffer.extend_from_slice(OPENING);
        let _ = write!(self.buffer, "{seq}");
        let (time, run) = (self.time.1.as_bytes(), self.run.as_bytes());
        for part in [
            br#","ts":""#,
            time,
            br#"","run":""#,
            run,
            b"\",",
            &fields.0,
            br#","prev":""#,
            &self.previous,
            b"\"",
        ] {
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
        let Some(Outage {
            overruled,
            unrecorded,
        }) = self.outage.take()
        else {
            return;
        };
        let mut text = format!(
            "the log could not be written; requests refused without a record: {unrecorded}"
        );
        text.extend(overruled.map(|seq| format!("; the request in record {seq} was refused too")));
        self.append(
            &note(std::process::id(), "audit.outage", &text),
            Timestamp::now(),
        );
    }

    pub fn close(&mut self, status: Option<ExitStatus>) -> io::Result<()> {
        self.note_outage();
        let mut fields = event(std::process::id(), "end", |_| {});
        fields
            .plain("version", VERSION)
            .plain("status", status.and_then(|status| status.code()));
        fields.plain("signal", status.and_then(|status| status.signal()));
        fields
            .plain("questions", self.asked)
            .plain("denials", self.denied);
        self.add_line(&fields, Timestamp::now(), true);
        self.flush().map_err(|error| {
            let written = self.sinks.iter().map(|sink| sink.taken).min().unwrap_or(0);
            let lost = memchr::memchr_iter(b'\n', &self.buffer[written..]).count();
            io::Error::other(format!("{error}; records missing from its end: {lost}"))
        })
    }
}

/// A record about the run itself. It has the fields of a verdict too, so that one filter can read every line.
pub fn event(pid: u32, name: &str, input: impl FnOnce(&mut Fields)) -> Fields {
    let mut fields = Fields::new();
    fields
        .plain("pid", pid)
        .plain("tool", "run")
        .plain("event", name)
        .object("input", input);
    fields
        .plain("decision", Decision::Allow)
        .plain("asked", false)
        .plain("by", By::Guard)
        .plain("findings", [(); 0]);
    fields
}

pub fn note(pid: u32, id: &str, text: &str) -> Fields {
    event(pid, "note", |input| {
        _ = input.plain("id", id).text("text", text)
    })
}
