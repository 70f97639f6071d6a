//! A policy file, as it is written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::policy::collector::{self, Collector};
use crate::policy::secrets::SecretTable;
use crate::policy::{Limits, Mode, suggestion};
use crate::request::Tool;
use crate::{model, text, workspace};

/// The largest file that is read, in bytes: room for 100,000 rules.
pub const LARGEST: u64 = 8 << 20;

type Texts = Vec<Spanned<String>>;

/// A policy for guard
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "guard policy")]
pub struct PolicyFile {
    /// The version of this format
    #[schemars(with = "Option<u32>", range(min = 1, max = 1))]
    pub version: Option<Spanned<u32>>,
    /// How much guard asks
    #[schemars(schema_with = "mode_schema")]
    pub mode: Option<Spanned<String>>,
    /// Built-in policies, or files relative to this one, that this policy adds to
    #[schemars(with = "Vec<String>")]
    pub extends: Texts,
    /// Further hook files, relative to this one
    #[schemars(with = "Vec<String>")]
    pub hooks: Texts,
    pub rules: Rules,
    pub resolver: Vec<ResolverTable>,
    pub secret: Vec<SecretTable>,
    pub reads: Reads,
    pub env: Env,
    pub tls: Tls,
    pub model: Option<model::Settings>,
    pub records: RecordsTable,
    pub limits: Limits,
    #[schemars(with = "Option<LockTable>")]
    pub lock: Option<Spanned<LockTable>>,
}

/// Rules such as "shell(git push *)". Deny beats ask beats allow, across all layers
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Allowed without a question
    #[schemars(with = "Vec<String>")]
    pub allow: Texts,
    /// Always a question
    #[schemars(with = "Vec<String>")]
    pub ask: Texts,
    /// Denied in every mode
    #[schemars(with = "Vec<String>")]
    pub deny: Texts,
}

/// The list that a rule stands in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    Allow,
    Ask,
    Deny,
}

impl List {
    pub const ALL: [Self; 3] = [Self::Allow, Self::Ask, Self::Deny];

    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// A decision from a request's arguments
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolverTable {
    /// Its name in findings and records
    #[schemars(with = "String")]
    pub id: Spanned<String>,
    /// The requests that it looks at
    pub tool: Tool,
    pub when: When,
    pub then: Then,
    /// What the question or the denial says
    pub reason: Option<String>,
}

/// Regular expressions that must all match
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    /// The program that would run; for other tools, the one that makes the request
    #[schemars(with = "Option<String>")]
    pub program: Option<Spanned<String>>,
    /// A command's arguments, joined by spaces
    #[schemars(with = "Option<String>")]
    pub args: Option<Spanned<String>>,
    /// The file, the socket or the executable
    #[schemars(with = "Option<String>")]
    pub path: Option<Spanned<String>>,
    /// A destination's name or address
    #[schemars(with = "Option<String>")]
    pub host: Option<Spanned<String>>,
    /// The working directory
    #[schemars(with = "Option<String>")]
    pub cwd: Option<Spanned<String>>,
    /// The name of any process that led to the request
    #[schemars(with = "Option<String>")]
    pub parent: Option<Spanned<String>>,
}

/// The level of the resolver's finding
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Then {
    Ask,
    Confirm,
    Deny,
}

/// Reading files
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reads {
    /// If false, reads are not trapped: faster, and credentials are readable
    pub watch: Option<bool>,
}

/// Inspection of TLS. Only trusted layers can set it
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// Hosts whose TLS guard never opens, such as "*.bank.example" or "example.com:8443"
    #[schemars(with = "Vec<String>")]
    pub pass: Texts,
}

/// The agent's environment
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    /// Variables that the agent does not inherit, such as "AWS_*"
    #[schemars(with = "Vec<String>")]
    pub remove: Texts,
}

/// What runs leave behind
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordsTable {
    /// Whether undo data is kept
    pub undo: Option<bool>,
    /// The most undo data that one run keeps, in megabytes
    pub undo_limit_mb: Option<u64>,
    /// Runs older than this many days are pruned
    pub keep_days: Option<u64>,
    /// The oldest runs are pruned while all together are larger than this, in megabytes
    pub keep_mb: Option<u64>,
    /// Collectors that get each audit record, such as "https://HOST:4318" or "syslog+tcp://HOST"
    #[serde(deserialize_with = "collector::one_or_many")]
    pub export: Vec<Collector>,
    /// The SSH key that signs each run's seal: an absolute path, or one that starts with ~/
    #[serde(deserialize_with = "key_path")]
    pub sign: Option<String>,
}

/// A relative path would name another key in each directory.
fn key_path<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let path = String::deserialize(from)?.trim().to_owned();
    if path.starts_with('/') || path.starts_with("~/") {
        return Ok(Some(path));
    }
    Err(serde::de::Error::custom(
        "`sign` is the path of an SSH key, and starts with / or ~/",
    ))
}

/// What later layers cannot change. Only in /etc/guard/policy.toml
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LockTable {
    /// The only modes that may be chosen
    #[schemars(with = "Option<Vec<String>>")]
    pub modes: Option<Spanned<Texts>>,
    /// Keys or whole tables, such as "reads.watch" or "records"
    #[schemars(with = "Vec<String>")]
    pub keys: Texts,
}

/// Each key and table of the format, such as `reads` and `reads.watch`.
pub fn dotted_keys() -> Vec<String> {
    let mut settings = schemars::generate::SchemaSettings::draft07();
    settings.inline_subschemas = true;
    let schema = settings
        .into_generator()
        .into_root_schema_for::<PolicyFile>();
    let mut keys = Vec::new();
    let tables = schema.as_value()["properties"].as_object();
    for (name, table) in tables.into_iter().flatten() {
        keys.push(name.clone());
        let inner = table["properties"].as_object().into_iter().flatten();
        keys.extend(inner.map(|(key, _)| format!("{name}.{key}")));
    }
    keys
}

fn mode_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let modes = <Mode as clap::ValueEnum>::value_variants();
    let names: Vec<_> = modes.iter().flat_map(Mode::names).collect();
    schemars::json_schema!({ "type": "string", "enum": names })
}

/// The JSON schema of policy files, for editors.
pub fn schema() -> String {
    let mut settings = schemars::generate::SchemaSettings::draft07();
    // TOML has no null.
    let without_null = |schema: &mut schemars::Schema| {
        if schema
            .get("default")
            .is_some_and(serde_json::Value::is_null)
        {
            schema.remove("default");
        }
    };
    settings
        .transforms
        .push(Box::new(schemars::transform::RecursiveTransform(
            without_null,
        )));
    format!(
        "{:#}\n",
        settings
            .into_generator()
            .into_root_schema_for::<PolicyFile>()
            .as_value()
    )
}

/// The text of a file, which can name the line of anything in it.
#[derive(Debug)]
pub struct Source {
    /// Its path, or the name of a built-in policy.
    pub name: std::sync::Arc<str>,
    pub text: String,
    line_ends: Vec<usize>,
}

impl Source {
    pub fn new(name: impl ToString, text: String) -> Self {
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self {
            name: name.to_string().into(),
            text,
            line_ends,
        }
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        match workspace::read_regular(path, LARGEST).and_then(|bytes| text::decode(&bytes)) {
            Ok(text) => Ok(Some(Self::new(path.display(), text))),
            Err(error)
                if matches!(error.kind(), NotFound | NotADirectory) && !path.is_symlink() =>
            {
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| path.display().to_string()),
        }
    }

    /// The text of `/dev/stdin` or of a shell's `<(...)`, which only the command line can name. `None` for other paths.
    pub fn read_stream(path: &Path) -> Option<anyhow::Result<Self>> {
        // A stream can be read only once, and a live run may read its layers again.
        static READ: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
        let read = || {
            if let Some(text) = READ.lock().get(path) {
                return Ok(Self::new(path.display(), text.clone()));
            }
            let mut bytes = Vec::new();
            File::open(path)?
                .take(LARGEST + 1)
                .read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= LARGEST, "larger than {LARGEST} bytes");
            let text = text::decode(&bytes)?;
            READ.lock().insert(path.to_owned(), text.clone());
            Ok(Self::new(path.display(), text))
        };
        let is_stream = ["/dev/stdin", "/dev/fd", "/proc/self/fd"]
            .iter()
            .any(|start| path.starts_with(start));
        is_stream.then(|| read().with_context(|| path.display().to_string()))
    }

    pub fn line(&self, span: Range<usize>) -> usize {
        1 + self.line_ends.partition_point(|end| *end < span.start)
    }

    /// An error about what stands at `span`.
    pub fn error(&self, span: Range<usize>, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}:{}: {message}", self.name, self.line(span))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            self.error(
                error.span().unwrap_or_default(),
                explain(error.message().trim(), &self.text),
            )
        })
    }
}

/// Adds a suggestion to a message of the parser's.
fn explain(message: &str, text: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let noun = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    match (noun, &quoted[..]) {
        (Some((_, noun)), [typed, known @ ..]) => {
            let advice = home_of(typed)
                .filter(|_| noun == "key")
                .unwrap_or_else(|| suggestion::closest(typed, known));
            format!("unknown {noun} `{typed}`; {advice}")
        }
        _ if message.contains("expected a sequence") => {
            format!(
                "{message}; write a list as [\"a\", \"b\"], and each resolver or secret under [[resolver]] or [[secret]]"
            )
        }
        _ if text.trim_start().starts_with('{') => {
            "this is JSON, not TOML; `guard policy import` converts settings".into()
        }
        _ if message.starts_with("duplicate key") => {
            format!("{message}; merge the two, or remove one")
        }
        _ if message.contains("escape") => {
            format!("{message}; write text with backslashes in 'single quotes'")
        }
        _ if text.contains(['“', '”', '‘', '’']) => {
            format!("{message}; the file has curly quotes, and TOML needs straight ones")
        }
        _ if text.contains('\u{a0}') => {
            format!("{message}; the file has no-break spaces, and TOML needs plain ones")
        }
        _ if text.contains("```") => format!("{message}; remove the lines with ```"),
        _ if message.contains("invalid type: string") => {
            format!("{message}; write numbers, true and false without quotes")
        }
        _ => message.into(),
    }
}

/// Where a key belongs that is right, but in the wrong table.
fn home_of(key: &str) -> Option<String> {
    Some(match key {
        "allow" | "ask" | "deny" => "it belongs under [rules]".into(),
        "watch" => "it belongs under [reads]".into(),
        "processes" | "memory_mb" | "minutes" => "it belongs under [limits]".into(),
        "export" | "sign" => "it belongs under [records]".into(),
        "remove" => "it belongs under [env]".into(),
        "mode" | "extends" | "hooks" | "version" => {
            "it belongs at the top of the file, before the first table".into()
        }
        _ => return None,
    })
}
