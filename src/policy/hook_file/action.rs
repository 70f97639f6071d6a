//! One hook's entry in a hook file.

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::model::{OnFailure, Seconds};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `command`")]
pub struct Action {
    #[serde(default, rename = "type")]
    _kind: Option<Kind>,
    #[serde(deserialize_with = "command")]
    pub command: String,
    pub timeout: Option<Seconds>,
    #[serde(default)]
    on_failure: OnFailure,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    // The other keys are Claude Code's.
    /// A permission rule such as `Bash(git *)`, which a request must match.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// With these, `command` is a program's name.
    args: Option<Vec<String>>,
    #[serde(default, rename = "async")]
    is_async: bool,
    #[serde(default, rename = "asyncRewake")]
    rewakes: bool,
    #[serde(rename = "onFailure")]
    failure: Option<Failure>,
    shell: Option<Shell>,
    /// Claude Code ignores it in files, too.
    #[serde(default, rename = "once")]
    _once: IgnoredAny,
    #[serde(default, rename = "statusMessage")]
    _status: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Command,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Shell {
    Bash,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Failure {
    Continue,
    Block,
}

impl Action {
    /// What it runs, for a shell.
    pub fn script(&self) -> String {
        let Some(args) = &self.args else {
            return self.command.clone();
        };
        let words = [&self.command].into_iter().chain(args);
        let quoted = words.map(|word| format!("'{}'", word.replace('\'', r"'\''")));
        Vec::from_iter(quoted).join(" ")
    }

    pub fn on_failure(&self) -> OnFailure {
        match self.failure {
            Some(Failure::Block) => OnFailure::Block,
            Some(Failure::Continue) | None => self.on_failure,
        }
    }

    pub fn is_async(&self) -> bool {
        self.is_async || self.rewakes
    }

    pub fn has_claudes_keys(&self) -> bool {
        self.condition.is_some() || self.args.is_some() || self.shell.is_some() || self.is_async()
    }
}

fn command<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match String::deserialize(from)? {
        command if command.trim().is_empty() => Err(de::Error::custom("the command is empty")),
        command if command.contains('\0') => {
            Err(de::Error::custom("the command holds a NUL character"))
        }
        command => Ok(command),
    }
}
