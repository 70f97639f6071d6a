//! What a run did that undo cannot reach, read from its log.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use super::{Entry, Reader, Run};
use crate::command::catalogue::kinds;
use crate::debug::OrLog;
use crate::gateway::{Outside, names_an_outside_effect};
use crate::text::{self, clip, times};

/// Different effects beyond this number are only counted.
const MOST_LISTED: usize = 100;
const LONGEST: usize = 200;
/// For this long, a process id is taken to mean the same process.
const SAME_PROCESS: SignedDuration = SignedDuration::from_secs(60);
const MOST_PROCESSES: usize = 10_000;

/// The pushes, publications, uploads, commands to other machines and services, signals to outside
/// processes and writes to devices that `run` was allowed, from `since` on. Each is one line,
/// masked and escaped. The log has decisions, so an effect that is named may have failed.
pub fn unreachable_effects(run: &Run, since: Option<Timestamp>) -> Vec<String> {
    let mut effects = Effects::default();
    let is_whole = effects.read(run, since).or_log().is_some();
    let mut lines: Vec<_> = effects
        .listed
        .into_iter()
        .map(|(what, count)| format!("{what}{}", times(count)))
        .collect();
    if effects.unlisted > 0 {
        lines.push(format!("and {} more", effects.unlisted));
    }
    if !is_whole {
        lines.push("possibly others: the audit log cannot be read".into());
    }
    lines
}

#[derive(Default)]
struct Effects {
    listed: Vec<(String, u64)>,
    unlisted: u64,
    /// The processes whose commands reach outside: when each started its command, and how far that
    /// reaches.
    processes: FxHashMap<u32, (Timestamp, Outside)>,
}

impl Effects {
    fn read(&mut self, run: &Run, since: Option<Timestamp>) -> anyhow::Result<()> {
        let mut log = Reader::of(run)?;
        if !log.advance()? {
            return Ok(());
        }
        let is_version_1 = log.entry()?.version == Some(1);
        while log.advance()? {
            if !is_version_1 && !may_be_an_effect(log.line()) {
                continue;
            }
            let mut entry = log.entry()?;
            if is_version_1 {
                entry.outside = guess_outside(&entry);
            }
            let time: Timestamp = entry.ts.parse()?;
            // A record's time is cut to the millisecond.
            let is_wanted = since.is_none_or(|it| time.as_millisecond() >= it.as_millisecond());
            if !entry.is_denied() && self.is_an_effect(&entry, time) && is_wanted {
                self.add(&entry);
            }
        }
        Ok(())
    }

    /// One effect is named once, although it may pass through several programs and calls.
    fn is_an_effect(&mut self, entry: &Entry, time: Timestamp) -> bool {
        let is_named = self.reach_of(entry.pid, time) == Some(Outside::Change);
        if entry.tool == "container" {
            return entry.outside.is_some() && !is_named;
        }
        let Some(outside) = entry.outside else {
            return match &*entry.tool {
                "signal" => entry.input.signal != 0 && !is_named,
                "edit" => entry.findings.iter().any(|it| it.id == "device.write"),
                _ => false,
            };
        };
        // The `ssh` that `git fetch` starts does what its parent's words say.
        let is_transport = entry
            .parent
            .is_some_and(|parent| self.reach_of(parent, time).is_some());
        if self.processes.len() >= MOST_PROCESSES {
            self.processes.clear();
        }
        self.processes.insert(entry.pid, (time, outside));
        match outside {
            Outside::Download => false,
            Outside::Session => !is_transport,
            Outside::Change => !is_named,
        }
    }

    fn reach_of(&self, pid: u32, now: Timestamp) -> Option<Outside> {
        let (time, outside) = self.processes.get(&pid)?;
        (now.duration_since(*time) < SAME_PROCESS).then_some(*outside)
    }

    fn add(&mut self, entry: &Entry) {
        let Some(request) = entry.request() else {
            return;
        };
        let what = clip(&text::show(request), LONGEST);
        let has_room = self.listed.len() < MOST_LISTED;
        match self.listed.iter_mut().find(|(known, _)| *known == what) {
            Some((_, count)) => *count = count.saturating_add(entry.times()),
            None if has_room => self.listed.push((what, entry.times())),
            None => self.unlisted = self.unlisted.saturating_add(entry.times()),
        }
    }
}

/// False for most lines, which then need not be parsed.
fn may_be_an_effect(line: &[u8]) -> bool {
    static MARKS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| [r#""outside":"#, r#""signal","#, "device.write"].map(Finder::new));
    MARKS.iter().any(|mark| mark.find(line).is_some())
}

/// Version 1 has no field for it. A script's record has the findings of its parts, which have
/// records of their own.
fn guess_outside(entry: &Entry) -> Option<Outside> {
    let is_outside = entry
        .serious_findings()
        .any(|found| names_an_outside_effect(&found.id));
    let is_script = entry.input.argv.first().is_some_and(kinds::runs_code);
    (entry.tool == "shell" && is_outside && !is_script).then_some(Outside::Change)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The effects in a log of this version that has `records`, one each second from 1970 on.
    fn effects(version: u32, records: &[Value], since: Option<i64>) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let run = Run {
            id: "1".into(),
            directory: directory.path().to_owned(),
            started: Timestamp::UNIX_EPOCH,
        };
        let start = json!({"tool": "run", "event": "start", "version": version, "input": {}});
        let mut log = String::new();
        for (second, fields) in [&start].into_iter().chain(records).enumerate() {
            let mut record = json!({
                "ts": format!("1970-01-01T00:00:{second:02}Z"), "run": "1", "pid": second,
                "decision": "allow", "asked": false, "by": "mode", "findings": [],
            });
            let fields = fields.as_object().unwrap().clone();
            record.as_object_mut().unwrap().extend(fields);
            log += &format!("{record}\n");
        }
        std::fs::write(run.log_path(), log).unwrap();
        unreachable_effects(&run, since.map(|it| Timestamp::from_second(it).unwrap()))
    }

    fn found(id: &str) -> Value {
        json!([{"inspector": "shell", "id": id, "level": "ask", "reason": ""}])
    }

    #[test]
    fn version_1_is_read_by_its_findings() {
        let command = |argv: &[&str], id| json!({"tool": "shell", "input": {"argv": argv}, "findings": found(id)});
        let records = [
            command(&["sh", "-c", "git push"], "git.push"),
            command(&["git", "push"], "git.push"),
            command(&["git", "reset", "--hard"], "git.reset"),
        ];
        assert_eq!(effects(1, &records, None), ["git push"]);
    }

    #[test]
    fn writes_to_a_device_are_counted_from_the_given_time_on() {
        let input = json!({"op": "write", "path": "/dev/ttyUSB0"});
        let once = json!({"tool": "edit", "input": input, "findings": found("device.write")});
        let mut repeats = once.clone();
        repeats["count"] = 5.into();
        let records = [once, repeats];
        for (since, count) in [(None, "(6 times)"), (Some(2), "(5 times)")] {
            let named = effects(2, &records, since);
            assert!(
                named.len() == 1 && named[0].ends_with(&format!("/dev/ttyUSB0 {count}")),
                "{named:?}"
            );
        }
        assert!(effects(2, &records, Some(3)).is_empty());
    }
}
