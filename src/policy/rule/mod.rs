//! Rules such as `shell(git push *)`: reading them, writing them, and matching them against
//! requests.

mod by;
mod command;
mod container;
mod http;
mod letter_case;
mod name;
mod path;
mod pattern;
mod peer;
pub(super) mod set;
mod strictness;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::anyhow;

use self::by::By;
pub use self::by::{acts_for_model, can_name};
use self::command::CommandPattern;
pub use self::command::{is_assignment, names};
pub use self::container::parse_action;
pub use self::name::Name;
pub use self::path::MissingDirectories;
use self::path::PathPattern;
use self::pattern::{Pattern, check_visible, holds_several, parse_argument, parse_parts};
use self::peer::PeerPattern;
pub use self::peer::{is_private, parse_peer};
use self::strictness::Strictness;
use crate::request::{
    Command, Destination, Edit, HttpRequest, Kind, Op, Peer, Program, Request, Tool,
};
use crate::text::wildcard::{self, Glob};
use crate::workspace::Workspace;

/// A rule such as `shell(git push *)`. Its `Display` is the text that a user would write.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    /// `None` for `*`.
    tool: Option<Tool>,
    pattern: Pattern,
    /// Whom it holds for, if not for everyone.
    by: Option<By>,
    strictness: Strictness,
    /// It was resolved through links, so it must not allow a new link in the place of its own
    /// directory.
    follows_links: bool,
    /// For a remembered command, `egress` rules for the hosts that its question showed. They hold
    /// only for it.
    pub hosts: Vec<Rule>,
}

impl Rule {
    /// Reads a rule. Its paths are taken as resolved.
    pub fn parse(text: &str, workspace: &Workspace) -> anyhow::Result<Self> {
        let text = text.trim();
        let bad = |why| anyhow!("bad rule `{text}`: {why}");
        let (about, who) = by::split(text);
        let (tool, pattern) = check_visible(text)
            .and_then(|()| parse_parts(about, workspace))
            .map_err(bad)?;
        let by = who.map(|who| By::parse(who, workspace));
        Ok(Self {
            by: by.transpose().map_err(bad)?,
            ..Self::new(text.into(), tool, pattern)
        })
    }

    /// Matches connections to `HOST[:PORT]`, whatever address that has. Its text is `host` alone.
    pub fn for_host(host: &str) -> Result<Self, String> {
        let pattern = PeerPattern::parse_authority(host.trim());
        let pattern = pattern.map_err(|why| format!("bad host `{host}`: {why}"))?;
        Ok(Self::new(
            host.trim().into(),
            Some(Tool::Egress),
            Pattern::Peer(pattern),
        )
        .widened())
    }

    /// The same rule for `who` only, which is what follows `by`.
    pub fn only_by(&self, who: &str, workspace: &Workspace) -> Option<Self> {
        Some(Self {
            text: format!("{} by {who}", by::split(&self.text).0),
            by: Some(By::parse(who, workspace).ok()?),
            ..self.clone()
        })
    }

    /// Whether it holds for a process that runs `program`. [`Self::matches`] does not ask that.
    pub fn holds_for(&self, program: &Program) -> bool {
        let holds = |by: &By| by.holds_for(program, self.strictness);
        self.by.as_ref().is_none_or(holds)
    }

    /// Whether it has no `by`.
    pub fn is_for_everyone(&self) -> bool {
        self.by.is_none()
    }

    /// Whether it ends in `by agent`.
    pub fn is_by_agent(&self) -> bool {
        matches!(self.by, Some(By::Agent))
    }

    /// Whether it is a `secret` rule.
    pub fn is_on_secrets(&self) -> bool {
        matches!(self.pattern, Pattern::Secret(_))
    }

    /// Whether it is a `secret` rule that matches `name`.
    pub fn names_secret(&self, name: &str) -> bool {
        matches!(&self.pattern, Pattern::Secret(pattern) if pattern.matches(name.as_ref()))
    }

    /// Whether it ends in `by PROGRAM`.
    pub fn is_by_program(&self) -> bool {
        matches!(self.by, Some(By::Program(_) | By::Alone(_)))
    }

    /// Whether it ends in `by model`.
    pub fn is_by_model(&self) -> bool {
        matches!(self.by, Some(By::Model))
    }

    /// Whether it ends in `by PROGRAM alone`.
    pub fn is_by_program_alone(&self) -> bool {
        matches!(self.by, Some(By::Alone(_)))
    }

    fn new(text: String, tool: Option<Tool>, pattern: Pattern) -> Self {
        Self {
            text,
            tool,
            pattern,
            by: None,
            strictness: Strictness::Narrow,
            follows_links: false,
            hosts: Vec::new(),
        }
    }

    /// Makes it a rule that asks or denies.
    pub fn widened(mut self) -> Self {
        if let Some(patterns) = self.pattern.paths() {
            patterns.iter_mut().for_each(PathPattern::include_contents);
        }
        Self {
            strictness: Strictness::Wide,
            ..self
        }
    }

    /// Makes it also match where the links in its paths lead, for a rule that a person wrote.
    pub fn through_links(
        mut self,
        workspace: &Workspace,
        missing: &mut MissingDirectories,
    ) -> Self {
        if let Some(patterns) = self.pattern.paths() {
            let wary = self.strictness == Strictness::Narrow;
            let resolved: Vec<_> = patterns
                .iter()
                .filter_map(|pattern| pattern.through_links(workspace, wary, missing))
                .collect();
            patterns.extend(resolved);
            self.follows_links = wary;
        }
        self
    }

    /// The narrowest rule that matches `request`. For a rename or a link, that is its new name.
    pub fn exactly(request: &Request, workspace: &Workspace) -> Self {
        let argument = match request {
            Request::Shell(command) => command::words_of(command),
            Request::Edit(Edit { file, .. }) | Request::Read(file) => {
                path::glob_of(&file.path, workspace)
            }
            Request::Egress(Destination::Internet(peer)) => peer::text_of(peer),
            Request::Egress(Destination::Unix(path)) if path.is_absolute() => {
                format!("unix:{}", path::glob_of(path, workspace))
            }
            Request::Egress(Destination::Unix(name)) => {
                format!(
                    "unix:{}",
                    wildcard::escape(name.as_os_str().as_bytes(), "*?[ ")
                )
            }
            Request::Egress(listen) => listen.to_string(),
            Request::Container(request) => container::text_of(request, workspace),
            Request::Signal(signal) => wildcard::escape(signal.target.name.as_bytes(), "*?[ "),
        };
        Self::generated(request.tool(), &argument, workspace)
    }

    /// `edit(PATH/**)` or `read(PATH/**)`, which also matches `path` itself.
    pub fn under(tool: Tool, path: &Path, workspace: &Workspace) -> Self {
        Self::generated(
            tool,
            &format!(
                "{}/**",
                path::glob_of(path, workspace).trim_end_matches('/')
            ),
            workspace,
        )
    }

    /// The rule for `request`'s method, in and below the directory of its path.
    pub fn for_directory(peer: &Peer, request: &HttpRequest, workspace: &Workspace) -> Self {
        let directory = request.path.rsplit_once('/').unwrap_or_default().0;
        let peer = Peer {
            traffic: HttpRequest::new(&request.method, &format!("{directory}/")).into(),
            ..peer.clone()
        };
        Self::generated(
            Tool::Egress,
            &format!("{}**", peer::text_of(&peer)),
            workspace,
        )
    }

    /// The rule for `command`'s program with its first `count` words and any others, if those words
    /// are plain verbs.
    pub fn starting_like(command: &Command, count: usize, workspace: &Workspace) -> Option<Self> {
        Some(Self::generated(
            Tool::Shell,
            &command::words_starting(command, count)?,
            workspace,
        ))
    }

    /// What the agent names may be no valid rule, such as a host with a space in it. Such a rule
    /// matches nothing.
    fn generated(tool: Tool, argument: &str, workspace: &Workspace) -> Self {
        let pattern =
            parse_argument(tool, argument, workspace).unwrap_or(Pattern::Paths(Vec::new()));
        let text = match argument
            .rsplit_once('(')
            .filter(|_| holds_several(argument))
        {
            Some((start, end)) => format!("{}({start}\\({end})", tool.name()),
            None => format!("{}({argument})", tool.name()),
        };
        Self::new(text, Some(tool), pattern)
    }

    /// A rule on a command that is only shown, and matches nothing.
    pub fn masked(text: &str) -> Self {
        Self::new(text.into(), Some(Tool::Shell), Pattern::Paths(Vec::new()))
    }

    /// The tool that it is about; `None` for `*`.
    pub fn tool(&self) -> Option<Tool> {
        self.tool
    }

    /// Whether it matches `request`, which is one part: a command with its identity, or one end of
    /// a rename.
    pub fn matches(&self, request: &Request) -> bool {
        if self.tool.is_some_and(|tool| tool != request.tool()) {
            return false;
        }
        match (&self.pattern, request) {
            (Pattern::Listen(ports), Request::Egress(Destination::Listen(port))) => {
                ports.contains(port)
            }
            // Only a rule that says `listen` opens or closes a port.
            (_, Request::Egress(Destination::Listen(_))) => false,
            (Pattern::Everything, _) => true,
            (Pattern::Command(pattern), Request::Shell(command)) => {
                pattern.matches(command, self.strictness)
            }
            (Pattern::Paths(patterns), _) => patterns
                .iter()
                .any(|pattern| self.matches_path(pattern, request)),
            (Pattern::AbstractSocket(pattern), Request::Egress(Destination::Unix(name))) => {
                pattern.matches(name.as_os_str().as_bytes())
            }
            (Pattern::Peer(pattern), Request::Egress(Destination::Internet(peer))) => {
                pattern.matches(peer, self.strictness)
            }
            (Pattern::Action(pattern), Request::Container(request)) => {
                pattern.matches(request, self.strictness)
            }
            (Pattern::Process(pattern), Request::Signal(signal)) => {
                pattern.matches(signal.target.name.as_bytes())
            }
            _ => false,
        }
    }

    fn matches_path(&self, pattern: &PathPattern, request: &Request) -> bool {
        path_of(request).is_some_and(|path| {
            pattern.matches(path)
                && !(self.follows_links && makes_a_link(request) && pattern.hangs_on(path))
        })
    }

    /// Whether it names the very thing in `request`, which it matches, and so lifts a `confirm`.
    /// `telling` holds the finding's words or directories.
    pub fn spells_out(&self, request: &Request, telling: &[String]) -> bool {
        match (&self.pattern, request) {
            (Pattern::Command(pattern), Request::Shell(command)) => {
                pattern.spells_out(command, telling)
            }
            (Pattern::Paths(patterns), _) => patterns
                .iter()
                .any(|pattern| self.matches_path(pattern, request) && pattern.spells_out(telling)),
            (Pattern::Action(pattern), Request::Container(request)) => pattern.spells_out(request),
            _ => self.is_exact(),
        }
    }

    /// Whether it has no wildcard.
    pub fn is_exact(&self) -> bool {
        match &self.pattern {
            Pattern::Everything | Pattern::Secret(_) => false,
            Pattern::Command(pattern) => pattern.is_exact(),
            Pattern::Paths(patterns) => patterns.iter().all(|pattern| pattern.split().1.is_empty()),
            Pattern::AbstractSocket(name) | Pattern::Process(name) => name.literal().is_some(),
            Pattern::Peer(pattern) => pattern.is_exact(),
            Pattern::Listen(ports) => ports.start() == ports.end(),
            Pattern::Action(pattern) => pattern.is_exact(),
        }
    }

    /// Whether it is a shell rule that names a program, as `shell(git *)` does and `shell(*)` does
    /// not.
    pub fn names_a_program(&self) -> bool {
        self.command()
            .is_some_and(|pattern| pattern.program != Glob::Many)
    }

    fn command(&self) -> Option<&CommandPattern> {
        match &self.pattern {
            Pattern::Command(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// Whether it is `shell(*)`: any command of the agent's, but not the agent itself.
    pub fn is_any_command(&self) -> bool {
        self.command()
            .is_some_and(|pattern| pattern.words.iter().all(|word| *word == Glob::Many))
            && !self.names_a_program()
    }

    /// The arguments of `command` that it writes out.
    pub fn words_for(&self, command: &Command) -> Vec<OsString> {
        self.command()
            .map_or(Vec::new(), |pattern| pattern.words_for(command))
    }

    /// How many patterns it stands for.
    pub fn weight(&self) -> usize {
        if let Pattern::Paths(patterns) = &self.pattern {
            patterns.len()
        } else {
            1
        }
    }

    /// Whether it is a shell rule that says what the program does, as `shell(git push *)` does.
    pub fn names_an_action(&self) -> bool {
        self.command().is_some_and(CommandPattern::names_an_action)
    }

    /// Whether it is a shell rule with `command`'s program among its words, as `shell(sudo apt *)`
    /// is for `apt`.
    pub fn mentions(&self, command: &Command) -> bool {
        let written = command.argv.first().map(|word| word.as_bytes());
        self.command().is_some_and(|pattern| {
            command::names(command)
                .chain(written)
                .any(|name| pattern.holds(name))
        })
    }
}

impl Display for Rule {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.text.fmt(out)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// The file or socket file that `request` is about.
pub fn path_of(request: &Request) -> Option<&Path> {
    match request {
        Request::Edit(Edit { file, .. }) | Request::Read(file) => Some(&file.path),
        Request::Egress(Destination::Unix(path)) if path.is_absolute() => Some(path),
        _ => None,
    }
}

fn makes_a_link(request: &Request) -> bool {
    let Request::Edit(Edit { op, source, .. }) = request else {
        return false;
    };
    *op == Op::Symlink
        || source
            .as_ref()
            .is_some_and(|source| source.kind() == Some(Kind::Symlink))
}
