//! Finds the project that a Compose command is about.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::variables::Variables;
use super::yaml;
use crate::command::options::{self, Arguments, Flag, Form, Grammar, Guess};
use crate::request::{Caller, Command};
use crate::text;
use crate::workspace::read_regular;

const LARGEST_FILE: u64 = 1 << 20;
const MOST_FILES: usize = 16;
const USUAL_FILES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
const OPTIONS_WITH_VALUES: [&str; 18] = [
    "-f",
    "--file",
    "-p",
    "--project-name",
    "--project-directory",
    "--profile",
    "--env-file",
    "--progress",
    "--ansi",
    "--parallel",
    "-H",
    "--host",
    "-c",
    "--context",
    "--config",
    "-l",
    "--log-level",
    "--workdir",
];

pub struct Project {
    pub name: String,
    /// What joins that to a service in the name of an image. The first Compose, a script, has `_`.
    pub separator: char,
    /// What relative paths start from.
    pub directory: PathBuf,
    pub services: Map<String, Value>,
    /// The services that the command starts.
    pub selected: FxHashSet<String>,
    pub volumes: Map<String, Value>,
    /// The command is `down --volumes`.
    pub removes_volumes: bool,
    pub variables: Variables,
}

struct GlobalOptions;

impl Grammar for GlobalOptions {
    fn long_option<'a>(&self, word: &[u8], name: &'a [u8]) -> Option<(&'a [u8], Form)> {
        word.starts_with(b"--").then_some((name, Form::Long))
    }

    fn attached_value<'a>(&self, letter: &Flag, after: &'a [u8]) -> Option<&'a [u8]> {
        self.takes_value(letter)
            .then(|| after.strip_prefix(b"=").unwrap_or(after))
    }

    fn takes_value(&self, flag: &Flag) -> bool {
        flag.is_any(&OPTIONS_WITH_VALUES)
    }

    fn permutes(&self) -> bool {
        false
    }
}

impl Project {
    /// `None` unless `argv` has Compose make containers or remove volumes.
    pub fn of(argv: &[OsString], cwd: &Path, caller: &dyn Caller) -> Option<Self> {
        // The program may be a script, after its interpreter.
        let is_named = |word: &OsString, name| Path::new(word).ends_with(name);
        let start = argv
            .iter()
            .take(2)
            .position(|it| is_named(it, "docker-compose"));
        let command = Command {
            argv: argv[start.unwrap_or(0)..].to_vec(),
            ..Command::default()
        };
        let words = options::words(&command);
        let (mut globals, mut rest) = (Arguments::default(), &words[..]);
        globals.take_options(&mut rest, &GlobalOptions, Guess::Operand);
        if rest.first()?.text == b"compose" {
            rest = &rest[1..];
            globals.take_options(&mut rest, &GlobalOptions, Guess::Operand);
        } else {
            start?;
        }
        let (verb, operands) = rest.split_first()?;
        let removes_volumes = verb.text == b"down"
            && operands
                .iter()
                .any(|it| matches!(it.text, b"-v" | b"--volumes"));
        if !removes_volumes && !matches!(verb.text, b"up" | b"run" | b"create" | b"watch") {
            return None;
        }
        let mut project = Self::load(&globals, cwd, caller)?;
        project.removes_volumes = removes_volumes;
        if start == Some(1) {
            project.separator = '_';
        }
        let profiles = project
            .variables
            .get("COMPOSE_PROFILES")
            .unwrap_or_default();
        let mut profiles: Vec<_> = profiles.split(',').map(str::to_owned).collect();
        profiles.extend(values(&globals, &["--profile"]));
        let operands = operands.iter().map(|it| String::from_utf8_lossy(it.text));
        let named = operands.filter(|name| project.services.contains_key(&**name));
        let most = if verb.text == b"run" { 1 } else { usize::MAX };
        project.select(named.take(most).map(Into::into).collect(), &profiles);
        Some(project)
    }

    fn load(options: &Arguments, cwd: &Path, caller: &dyn Caller) -> Option<Self> {
        let environment = caller.environment().into_iter();
        let texts = environment.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut variables = Variables(texts.collect());
        let files = find_files(values(options, &["-f", "--file"]), &variables, cwd)?;
        let directory = match values(options, &["--project-directory"]).pop() {
            Some(directory) => cwd.join(directory),
            None => files.first()?.parent()?.to_owned(),
        };
        let directory = crate::workspace::join_as_written(cwd, &directory);
        match values(options, &["--env-file"]) {
            named if named.is_empty() => variables.add_file(&directory.join(".env")),
            named => (named.iter().rev().take(MOST_FILES))
                .for_each(|it| variables.add_file(&cwd.join(it))),
        }
        let mut whole = Value::Null;
        for file in files.iter().take(MOST_FILES) {
            let content = text::decode(&read_regular(file, LARGEST_FILE).ok()?).ok()?;
            merge(&mut whole, yaml::read(&content)?);
        }
        let name = values(options, &["-p", "--project-name"])
            .pop()
            .or_else(|| variables.get("COMPOSE_PROJECT_NAME").map(str::to_owned))
            .or_else(|| variables.expand(whole["name"].as_str()?))
            .or_else(|| Some(directory.file_name()?.to_string_lossy().into_owned()))?;
        let mut name = name.to_lowercase();
        name.retain(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        Some(Self {
            name: name.trim_start_matches(['_', '-']).to_owned(),
            services: whole["services"].as_object()?.clone(),
            selected: FxHashSet::default(),
            volumes: whole["volumes"].as_object().cloned().unwrap_or_default(),
            removes_volumes: false,
            separator: '-',
            directory,
            variables,
        })
    }

    /// The `named` services, or else those of the active `profiles`, with all that they depend on.
    fn select(&mut self, mut named: Vec<String>, profiles: &[String]) {
        if named.is_empty() {
            let is_active = |service: &Value| {
                let own = names_in(&service["profiles"]);
                own.is_empty() || own.iter().any(|it| profiles.contains(it))
            };
            let active = self.services.iter().filter(|(_, it)| is_active(it));
            named = active.map(|(name, _)| name.clone()).collect();
        }
        while let Some(name) = named.pop() {
            if let Some(service) = self.services.get(&name)
                && self.selected.insert(name)
            {
                named.extend(names_in(&service["depends_on"]));
            }
        }
    }
}

fn values(arguments: &Arguments, names: &[&str]) -> Vec<String> {
    let words = arguments.values(names);
    let texts = words.map(|word| String::from_utf8_lossy(word.text).into_owned());
    texts.collect()
}

/// The items of a list, or the keys of a map.
fn names_in(value: &Value) -> Vec<String> {
    let items = value.as_array().into_iter().flatten();
    let keys = value.as_object().into_iter().flat_map(Map::keys).cloned();
    let items = items.filter_map(|item| Some(item.as_str()?.to_owned()));
    items.chain(keys).collect()
}

fn find_files(mut named: Vec<String>, variables: &Variables, cwd: &Path) -> Option<Vec<PathBuf>> {
    if let Some(list) = variables.get("COMPOSE_FILE").filter(|_| named.is_empty()) {
        named = list.split(':').map(str::to_owned).collect();
    }
    if !named.is_empty() {
        return Some(named.iter().map(|file| cwd.join(file)).collect());
    }
    let mut usual = cwd
        .ancestors()
        .flat_map(|it| USUAL_FILES.map(|name| it.join(name)));
    let first = usual.find(|file| file.is_file())?;
    let overrides = USUAL_FILES.map(|name| first.with_file_name(name.replace(".y", ".override.y")));
    let second = overrides.into_iter().find(|file| file.is_file());
    Some([first].into_iter().chain(second).collect())
}

/// A later file adds to lists and maps, and replaces all else.
fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(earlier), Value::Array(later)) => earlier.extend(later),
        (earlier, later) => *earlier = later,
    }
}
