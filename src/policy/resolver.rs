//! Resolvers: decisions from a request's arguments.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regex::bytes::{Regex, RegexBuilder};

use super::load::file::{ResolverTable, Source, Then};
use super::rule::path_of;
use crate::command::catalogue;
use crate::request::{Caller, Destination, Request, Tool};
use crate::text;
use crate::workspace::Workspace;

/// The sizes that an expression is allowed in turn. The `regex` crate does not tell how large one
/// has become.
const REGEX_SIZES: [usize; 4] = [4 << 10, 32 << 10, 256 << 10, 2 << 20];
/// For all resolvers of a policy together, since a repository brings its own.
const MOST_REGEX_BYTES: usize = 64 << 20;

/// A `[[resolver]]`, ready to match.
#[derive(Debug)]
pub struct Resolver {
    /// Its name in findings.
    pub id: String,
    /// The requests that it looks at.
    pub tool: Tool,
    /// The level of its finding.
    pub then: Then,
    /// What the question or the denial says.
    pub reason: String,
    /// Its file and line.
    pub origin: String,
    conditions: Vec<(Field, Regex)>,
}

#[derive(Clone, Copy, Debug)]
enum Field {
    Args,
    Path,
    Program,
    Host,
    Cwd,
    Parent,
}

impl Field {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn applies_to(self, tool: Tool) -> bool {
        match self {
            Self::Args => tool == Tool::Shell,
            Self::Path => tool != Tool::Signal,
            Self::Host => matches!(tool, Tool::Shell | Tool::Egress),
            Self::Program | Self::Cwd | Self::Parent => true,
        }
    }
}

impl Resolver {
    /// Adds the size of its expressions to `used`.
    pub(super) fn new(
        table: &ResolverTable,
        source: &Source,
        used: &mut usize,
    ) -> anyhow::Result<Self> {
        let (when, tool) = (&table.when, table.tool);
        // Those that read /proc come last, so that they are seldom tried.
        let written = [
            (Field::Args, &when.args),
            (Field::Path, &when.path),
            (Field::Program, &when.program),
            (Field::Host, &when.host),
            (Field::Cwd, &when.cwd),
            (Field::Parent, &when.parent),
        ];
        let mut conditions = Vec::new();
        for (field, text) in written
            .into_iter()
            .filter_map(|(field, text)| Some((field, text.as_ref()?)))
        {
            if !field.applies_to(tool) {
                let message = format!(
                    "a request of `{}` has no `{}`; change the tool or the key",
                    tool.name(),
                    field.name()
                );
                return Err(source.error(text.span(), message));
            }
            let (regex, size) = compile(text.get_ref()).map_err(|error| {
                let error = error.to_string();
                let cause = error
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                source.error(
                    text.span(),
                    format!("`{text}` is no regular expression: {cause}; `.*` matches any text"),
                )
            })?;
            *used += size;
            if *used > MOST_REGEX_BYTES {
                let message = "the resolvers' expressions take too much memory; `[a-zA-Z0-9_]` is far smaller than `\\w`";
                return Err(source.error(text.span(), message));
            }
            conditions.push((field, regex));
        }
        let id = table.id.get_ref().clone();
        let reason = table
            .reason
            .clone()
            .unwrap_or_else(|| format!("the resolver {id} matches it"));
        let origin = format!("{}:{}", source.name, source.line(table.id.span()));
        Ok(Self {
            id,
            tool,
            then: table.then,
            reason,
            origin,
            conditions,
        })
    }

    /// Whether all its expressions match.
    pub fn matches(&self, request: &Request, caller: &dyn Caller, workspace: &Workspace) -> bool {
        self.tool == request.tool()
            && self
                .conditions
                .iter()
                .all(|(field, regex)| holds(*field, regex, request, caller, workspace))
    }

    /// Its conditions, as a policy would write them.
    pub fn conditions(&self) -> String {
        let condition = |(field, regex): &(Field, Regex)| {
            format!("{} = {}", field.name(), text::toml_string(regex.as_str()))
        };
        format!(
            "{{ {} }}",
            self.conditions
                .iter()
                .map(condition)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}

/// The expression, and the most memory that it takes.
fn compile(pattern: &str) -> Result<(Regex, usize), regex::Error> {
    let [smaller @ .., largest] = REGEX_SIZES;
    let within = |size| {
        RegexBuilder::new(pattern)
            .size_limit(size)
            .build()
            .map(|regex| (regex, size))
    };
    smaller
        .into_iter()
        .find_map(|size| within(size).ok())
        .map_or_else(|| within(largest), Ok)
}

fn holds(
    field: Field,
    regex: &Regex,
    request: &Request,
    caller: &dyn Caller,
    workspace: &Workspace,
) -> bool {
    let is_text = |text: &str| regex.is_match(text.as_bytes());
    let is_path = |path: &Path| {
        let forms = [Some(path), path.strip_prefix(&workspace.root).ok()];
        forms
            .into_iter()
            .flatten()
            .any(|path| regex.is_match(path.as_os_str().as_bytes()))
    };
    let is_host = |request: &Request| {
        matches!(request, Request::Egress(Destination::Internet(peer))
            if peer.host.as_deref().is_some_and(is_text) || peer.address.is_some_and(|address| is_text(&address.to_string())))
    };
    match (field, request) {
        (Field::Args, Request::Shell(command)) => regex.is_match(
            command
                .argv
                .get(1..)
                .unwrap_or_default()
                .join(" ".as_ref())
                .as_bytes(),
        ),
        (Field::Args, _) => false,
        (Field::Path, Request::Shell(command)) => {
            command
                .executable
                .iter()
                .chain(&command.invoked_as)
                .any(|path| is_path(path))
                || command
                    .argv
                    .first()
                    .is_some_and(|word| is_path(word.as_ref()))
        }
        (Field::Path, Request::Egress(Destination::Unix(name))) => is_path(name),
        (Field::Path, _) => path_of(request).is_some_and(is_path),
        (Field::Program, Request::Shell(command)) => {
            super::rule::names(command).any(|name| regex.is_match(name))
        }
        (Field::Program, _) => caller
            .lineage()
            .first()
            .is_some_and(|process| is_text(&process.name)),
        (Field::Host, Request::Shell(command)) => {
            catalogue::destinations(command, workspace, caller)
                .iter()
                .any(is_host)
        }
        (Field::Host, _) => is_host(request),
        (Field::Cwd, Request::Shell(command)) => is_path(&command.cwd),
        (Field::Cwd, _) => is_path(&caller.cwd()),
        (Field::Parent, _) => {
            // Until its exec, the caller still bears the name of the program that starts the
            // command.
            let own = usize::from(request.tool() != Tool::Shell);
            caller
                .lineage()
                .iter()
                .skip(own)
                .any(|process| is_text(&process.name))
        }
    }
}
