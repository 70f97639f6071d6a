//! The audit log of a live run: JSON lines, each with the hash of the one before.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashSet;

use super::encode::Fields;
use super::sink::{OPENING, Sink};
use super::{Run, prune};
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::Level;
use crate::policy::{Policy, Records};
use crate::request::{Caller, Kind, Request};
use crate::scene::Scene;

/// The version of the log's format.
pub const VERSION: u32 = 1;
/// What the first record has in place of a hash.
pub const NO_HASH: Hash = [b'0'; 32];
/// What comes before the last record's hash of itself.
pub const SEAL: &[u8] = br#","seal":""#;

/// Only a change or a connection that was allowed without a question waits in memory, and for no longer or more than this.
const DELAY: Duration = Duration::from_millis(50);
const BUFFER_SIZE: usize = 32 * 1024;
/// How many processes are remembered as parents.
const PROGRAMS_LIMIT: usize = 50_000;

/// 128 bits of BLAKE3, in hex.
pub type Hash = [u8; 32];

pub fn hash(line: &[u8]) -> Hash {
    let hash = blake3::hash(line);
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(hash.as_bytes()[at / 2] >> (4 - at % 2 * 4)) & 15])
}

/// The audit log of a live run.
pub struct Log {
    shared: Arc<Shared>,
    run: Run,
    retention: Records,
    /// The processes that have started a program.
    programs: Mutex<FxHashSet<u32>>,
}

struct Shared {
    chain: Mutex<Chain>,
    has_waiting_records: Condvar,
}

#[derive(Default)]
struct Chain {
    sinks: Vec<Sink>,
    run: String,
    buffer: Vec<u8>,
    seq: u64,
    previous: Hash,
    /// A millisecond, and how it is written.
    time: (i64, String),
    /// Set from a failed write until one succeeds.
    outage: Option<Outage>,
    has_flusher: bool,
    is_closed: bool,
    asked: u64,
    denied: u64,
}

#[derive(Default)]
struct Outage {
    /// The record of a request that was refused after all, since it could not be written.
    overruled: Option<u64>,
    unrecorded: u64,
}

impl Log {
    /// Writes the first record. `path` is `--audit`, which gets a copy of the run's own log. Starts no thread.
    pub fn create(
        run: &Run,
        path: Option<&Path>,
        argv: &[OsString],
        scene: &Scene,
        policy: &Policy,
    ) -> anyhow::Result<Self> {
        // A run that never began is not worth listing.
        Self::begin(run, path, argv, scene, policy).inspect_err(|_| _ = std::fs::remove_dir_all(&run.directory))
    }

    fn begin(
        run: &Run,
        path: Option<&Path>,
        argv: &[OsString],
        scene: &Scene,
        policy: &Policy,
    ) -> anyhow::Result<Self> {
        let chosen = path.map(|path| Sink::chosen(path, scene)).transpose()?;
        let sinks = [Sink::own(run.log_path())?].into_iter().chain(chosen).collect();
        let mut chain = Chain { sinks, run: run.id.clone(), previous: NO_HASH, ..Chain::default() };
        let mut fields = event(std::process::id(), "start", |input| _ = input.argv(argv).path("cwd", &scene.cwd));
        fields.plain("version", VERSION).plain("guard", env!("CARGO_PKG_VERSION")).plain("policy", policy.hash());
        fields.plain("mode", policy.mode).path("workspace", &scene.workspace);
        chain.append(&fields, false);
        chain.flush().context("cannot write the audit log")?;
        let shared = Arc::new(Shared { chain: Mutex::new(chain), has_waiting_records: Condvar::new() });
        Ok(Self { shared, run: run.clone(), retention: policy.records.clone(), programs: Mutex::default() })
    }

    /// Records a final verdict (`Allow` or `Deny`), unless it allows an ordinary read or a harmless device. All but an
    /// edit or a connection that needed no question is in the file when this returns. On an error the request is denied.
    pub fn record(&self, request: &Request, verdict: &Verdict, caller: &dyn Caller) -> io::Result<()> {
        let is_allowed = verdict.decision == Decision::Allow;
        let is_quiet = is_allowed && !verdict.asked && verdict.findings.iter().all(|found| found.level == Level::Allow);
        let can_wait = match request {
            Request::Read(_) if is_quiet && verdict.by != By::Answer => return Ok(()),
            Request::Edit(edit) if is_quiet && matches!(edit.file.kind(), Some(Kind::CharDevice(..))) => return Ok(()),
            Request::Edit(_) | Request::Egress(_) => is_allowed && !verdict.asked,
            _ => false,
        };
        let mut fields = Fields::new();
        fields.plain("pid", caller.pid());
        if let Request::Shell(_) = request {
            fields.plain("parent", self.parent_of(caller));
        }
        fields.request(request).verdict(request, verdict);

        let mut chain = self.shared.chain.lock();
        chain.recover()?;
        let was_empty = chain.buffer.is_empty();
        let seq = chain.append(&fields, false);
        chain.asked += u64::from(verdict.asked);
        chain.denied += u64::from(!is_allowed && !verdict.silent);
        if can_wait && chain.buffer.len() < BUFFER_SIZE && (!was_empty || self.wake_flusher(&mut chain)) {
            return Ok(());
        }
        chain.flush().inspect_err(|_| chain.outage.get_or_insert_default().overruled = is_allowed.then_some(seq))
    }

    /// Records something that is no verdict on a request: a refused route, a failed hook, a change of mode.
    pub fn note(&self, pid: u32, id: &str, text: &str) -> io::Result<()> {
        let mut chain = self.shared.chain.lock();
        chain.recover()?;
        chain.append(&note(pid, id, text), false);
        chain.flush()
    }

    /// Writes the last record, then prunes old runs if that is due. `status` is `None` if guard itself failed.
    pub fn finish(&self, status: Option<ExitStatus>) -> io::Result<()> {
        let closed = self.close(status);
        prune::if_due(&self.run, &self.retention);
        closed
    }

    /// Only writes the last record.
    pub fn close(&self, status: Option<ExitStatus>) -> io::Result<()> {
        let closed = self.shared.chain.lock().close(status);
        self.shared.has_waiting_records.notify_one();
        closed
    }

    /// The nearest ancestor that has a record of its own: a subshell has none.
    fn parent_of(&self, caller: &dyn Caller) -> Option<u32> {
        let mut parent = Some(caller.parent()).filter(|&parent| parent != std::process::id());
        if parent.is_some_and(|parent| !self.programs.lock().contains(&parent)) {
            let (lineage, programs) = (caller.lineage(), self.programs.lock());
            parent = lineage.iter().skip(1).map(|process| process.pid).find(|pid| programs.contains(pid)).or(parent);
        }
        let mut programs = self.programs.lock();
        if programs.len() >= PROGRAMS_LIMIT {
            programs.clear();
            programs.extend(parent);
        }
        programs.insert(caller.pid());
        parent
    }

    /// Says whether a thread will write the buffer soon.
    fn wake_flusher(&self, chain: &mut Chain) -> bool {
        if chain.has_flusher {
            self.shared.has_waiting_records.notify_one();
        } else {
            let shared = Arc::clone(&self.shared);
            let thread = std::thread::Builder::new().name("audit".into());
            chain.has_flusher = thread.spawn(move || shared.flush_in_time()).is_ok();
        }
        chain.has_flusher && !chain.is_closed
    }
}

impl Shared {
    fn flush_in_time(&self) {
        let mut chain = self.chain.lock();
        while !chain.is_closed {
            if chain.buffer.is_empty() || chain.outage.is_some() {
                self.has_waiting_records.wait(&mut chain);
            } else {
                MutexGuard::unlocked(&mut chain, || std::thread::sleep(DELAY));
                // The records stay in the buffer, and the next request meets the error.
                let _ = chain.flush();
            }
        }
    }
}

impl Chain {
    /// Adds a record to the buffer, and returns its number. No later record vouches for the last, so it is sealed.
    fn append(&mut self, fields: &Fields, sealed: bool) -> u64 {
        let now = Timestamp::now();
        if now.as_millisecond() != self.time.0 {
            self.time = (now.as_millisecond(), format!("{now:.3}"));
        }
        let (start, seq) = (self.buffer.len(), self.seq);
        self.buffer.extend_from_slice(OPENING);
        let _ = write!(self.buffer, "{seq}");
        let (time, run) = (self.time.1.as_bytes(), self.run.as_bytes());
        for part in
            [br#","ts":""#, time, br#"","run":""#, run, b"\",", &fields.0, br#","prev":""#, &self.previous, b"\""]
        {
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
    fn flush(&mut self) -> io::Result<()> {
        // One file that is full does not keep the records from the other.
        if let Err(error) = self.sinks.iter_mut().map(|sink| sink.take(&self.buffer)).fold(Ok(()), Result::and) {
            self.outage.get_or_insert_default();
            return Err(error);
        }
        self.sinks.iter_mut().for_each(|sink| sink.taken = 0);
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_SIZE);
        Ok(())
    }

    /// Fails for as long as the log cannot be written, and then records what that cost.
    fn recover(&mut self) -> io::Result<()> {
        if self.outage.is_some() {
            self.flush().inspect_err(|_| self.outage.get_or_insert_default().unrecorded += 1)?;
            self.note_outage();
            self.flush()?;
        }
        Ok(())
    }

    fn note_outage(&mut self) {
        let Some(Outage { overruled, unrecorded }) = self.outage.take() else { return };
        let mut text = format!("the log could not be written; requests refused without a record: {unrecorded}");
        text.extend(overruled.map(|seq| format!("; the request in record {seq} was refused too")));
        self.append(&note(std::process::id(), "audit.outage", &text), false);
    }

    fn close(&mut self, status: Option<ExitStatus>) -> io::Result<()> {
        self.note_outage();
        let mut fields = event(std::process::id(), "end", |_| {});
        fields.plain("version", VERSION).plain("status", status.and_then(|status| status.code()));
        fields.plain("signal", status.and_then(|status| status.signal()));
        fields.plain("questions", self.asked).plain("denials", self.denied);
        self.append(&fields, true);
        self.is_closed = true;
        self.flush().map_err(|error| {
            let written = self.sinks.iter().map(|sink| sink.taken).min().unwrap_or(0);
            let lost = memchr::memchr_iter(b'\n', &self.buffer[written..]).count();
            io::Error::other(format!("{error}; records missing from its end: {lost}"))
        })
    }
}

/// A record about the run itself. It has the fields of a verdict too, so that one filter can read every line.
fn event(pid: u32, name: &str, input: impl FnOnce(&mut Fields)) -> Fields {
    let mut fields = Fields::new();
    fields.plain("pid", pid).plain("tool", "run").plain("event", name).object("input", input);
    fields.plain("decision", Decision::Allow).plain("asked", false).plain("by", By::Guard).plain("findings", [(); 0]);
    fields
}

fn note(pid: u32, id: &str, text: &str) -> Fields {
    event(pid, "note", |input| _ = input.plain("id", id).text("text", text))
}
