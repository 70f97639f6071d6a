//! Smart mode: a model says whether an unknown command is read-only.

use std::path::Path;

use anyhow::ensure;

use super::command_key::CommandKey;
use super::saved_verdicts::SavedVerdicts;
use super::{AnswerCache, Client, Failures, Settings, prompt};
use crate::request::{Caller, Command};
use crate::text::clip;
use crate::workspace::{self, Workspace};

const INSTRUCTIONS: &str = "You classify a Linux command that an AI agent wants to run.\n\
    Answer READONLY if it only reads, lists, searches, checks or prints information.\n\
    Answer CHANGES if it may create, change or delete files, install, start or stop anything, or send data, \
    and also if you do not know the program.";
const QUESTION: &str = "Does this command only read (READONLY), or may it change something (CHANGES)? Answer with one word.";
/// A longer script is judged by its name alone, since its start says nothing about its end.
const LONGEST_SCRIPT: u64 = 4000;

/// Asks a model whether an unknown command is read-only.
pub struct Classifier {
    client: Client,
    cache: AnswerCache<bool>,
    saved: SavedVerdicts,
    failures: Failures,
}

impl Classifier {
    pub fn new(settings: &Settings, workspace: &Workspace, failures: &Failures) -> Self {
        Self {
            client: Client::new(settings),
            cache: AnswerCache::default(),
            saved: SavedVerdicts::new(&workspace.state_dir),
            failures: failures.clone(),
        }
    }

    /// False on any failure.
    pub fn is_read_only(&self, command: &Command, caller: &dyn Caller) -> bool {
        let Some(command_key) = CommandKey::of(command, caller) else {
            return false;
        };
        let verdict = self.cache.answer(command_key.key, caller, || {
            self.recall_or_ask(command, &command_key)
        });
        verdict.unwrap_or_else(|why| {
            self.failures.report(
                caller.pid(),
                "model.failed",
                &format!("smart mode's model failed: {why}"),
            );
            false
        })
    }

    fn recall_or_ask(&self, command: &Command, command_key: &CommandKey) -> anyhow::Result<bool> {
        // Another model, or another question, may give another verdict.
        let asked = [&self.client.identity(), INSTRUCTIONS, QUESTION].join("\0");
        let key = blake3::keyed_hash(command_key.key.as_bytes(), asked.as_bytes())
            .to_hex()
            .to_string();
        if command_key.is_lasting
            && let Some(verdict) = self.saved.get(&key)
        {
            return Ok(verdict);
        }
        let line = command.masked();
        let verdict = self.ask(command, &line, command_key.file.as_deref())?;
        if command_key.is_lasting
            && let Err(error) = self.saved.add(key, verdict, clip(&line, 120))
        {
            self.failures.report(
                0,
                "model.not-saved",
                &format!("smart mode's verdicts cannot be saved: {error}"),
            );
        }
        Ok(verdict)
    }

    fn ask(&self, command: &Command, line: &str, file: Option<&Path>) -> anyhow::Result<bool> {
        let path = file.map(Path::to_string_lossy);
        let script = file.and_then(script_text);
        let input = command.input.text();
        let length = line.len() + input.map_or(0, str::len);
        ensure!(
            length <= prompt::LONGEST,
            "a command is too long to be shown to it"
        );
        let fields = [
            ("program_file", path.as_deref()),
            ("program_text", script.as_deref()),
            ("standard_input", input),
            ("command", Some(line)),
        ];
        let data = prompt::untrusted(
            fields
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let reply = self.client.ask(
            &format!("{INSTRUCTIONS}\n{}", prompt::ABOUT_DATA),
            &format!("{data}\n{QUESTION}"),
        )?;
        Ok(prompt::verdict(&reply, "READONLY", "CHANGES")?.is_lenient)
    }
}

/// The text of a program that is a short script.
fn script_text(path: &Path) -> Option<String> {
    String::from_utf8(workspace::read_regular(path, LONGEST_SCRIPT).ok()?)
        .ok()
        .filter(|text| text.starts_with("#!"))
}
