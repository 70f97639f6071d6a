//! What a rule is about, and how that is read from its text.

use std::ops::RangeInclusive;

use super::command::CommandPattern;
use super::container::ActionPattern;
use super::name::Name;
use super::path::PathPattern;
use super::peer::{self, PeerPattern};
use crate::policy::suggestion;
use crate::request::Tool;
use crate::text::wildcard::Glob;
use crate::workspace::Workspace;

#[derive(Clone, Debug)]
pub enum Pattern {
    Everything,
    Command(CommandPattern),
    /// Files or Unix sockets. Empty if it can match nothing.
    Paths(Vec<PathPattern>),
    AbstractSocket(Glob),
    Peer(PeerPattern),
    Listen(RangeInclusive<u16>),
    /// The name of a signal's target.
    Process(Glob),
    Action(ActionPattern),
    /// The name of a secret. No request is about one, so such a rule has no tool.
    Secret(Name),
}

impl Pattern {
    pub fn paths(&mut self) -> Option<&mut Vec<PathPattern>> {
        match self {
            Self::Paths(patterns) => Some(patterns),
            Self::Action(pattern) => pattern.paths(),
            _ => None,
        }
    }
}

pub fn check_visible(text: &str) -> Result<(), String> {
    if text
        .split_whitespace()
        .any(|word| crate::text::escape(word) != word)
    {
        return Err(
            "it holds an invisible character; remove it, or write its bytes as `\\xNN`".into(),
        );
    }
    Ok(())
}

pub fn parse_parts(text: &str, workspace: &Workspace) -> Result<(Option<Tool>, Pattern), String> {
    if text == "*" {
        return Ok((None, Pattern::Everything));
    }
    let (name, rest) = text
        .split_once('(')
        .map_or((text, None), |(name, rest)| (name.trim_end(), Some(rest)));
    if name.eq_ignore_ascii_case("secret") {
        let name = rest.and_then(|rest| rest.strip_suffix(')'));
        let name = name.ok_or("write `secret(NAME)`, or `secret(NAME) by PROGRAM`")?;
        return Ok((None, Pattern::Secret(Name::parse(name)?)));
    }
    let tool = Tool::ALL
        .into_iter()
        .find(|tool| name.eq_ignore_ascii_case(tool.name()));
    let tool = tool.ok_or_else(|| unknown_tool(name, rest))?;
    let Some(rest) = rest else {
        return Ok((Some(tool), Pattern::Everything));
    };
    let argument = rest
        .strip_suffix(')')
        .ok_or("it does not end with `)` or `) by PROGRAM`")?
        .trim();
    if argument.is_empty() {
        return Err(format!(
            "its brackets are empty; write `{name}` alone to match every such request"
        ));
    }
    if holds_several(argument) {
        return Err("it holds several rules; write each by itself".into());
    }
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| argument.strip_prefix(quote)?.strip_suffix(quote));
    if let Some(inner) = quoted.filter(|inner| !inner.contains(['"', '\'']) && !inner.is_empty()) {
        return Err(format!(
            "the quotes would be part of a name; did you mean `{name}({inner})`?"
        ));
    }
    Ok((Some(tool), parse_argument(tool, argument, workspace)?))
}

/// As in `shell(a), shell(b)`. A later quote or backslash shows that the brackets are meant as
/// text.
pub fn holds_several(argument: &str) -> bool {
    let plain = argument.rsplit(['\'', '\\']).next().unwrap_or_default();
    plain
        .split(')')
        .skip(1)
        .map(|text| text.trim_start_matches([',', ' ']))
        .any(|text| {
            Tool::ALL.iter().any(|tool| {
                text.strip_prefix(tool.name())
                    .is_some_and(|rest| rest.starts_with('('))
            })
        })
}

fn unknown_tool(name: &str, rest: Option<&str>) -> String {
    let meant = match &*name.to_lowercase() {
        "bash" | "exec" | "command" | "run" => "shell",
        "secrets" | "env" | "variable" => {
            return format!("unknown tool `{name}`; did you mean `secret`?");
        }
        "write" | "file" => "edit",
        "docker" | "podman" => "container",
        "net" | "network" | "connect" | "webfetch" => "egress",
        _ if rest.is_none() && name.contains(' ') => {
            return format!("it names no tool; did you mean `shell({name})`?");
        }
        _ => name,
    };
    format!(
        "unknown tool `{name}`; {}",
        suggestion::closest(meant, &Tool::ALL.map(Tool::name))
    )
}

pub fn parse_argument(
    tool: Tool,
    argument: &str,
    workspace: &Workspace,
) -> Result<Pattern, String> {
    Ok(match tool {
        Tool::Shell => Pattern::Command(CommandPattern::parse(argument, workspace)?),
        Tool::Edit | Tool::Read => Pattern::Paths(PathPattern::parse(argument, workspace)?),
        Tool::Signal => Pattern::Process(Glob::parse(argument)?),
        Tool::Container => Pattern::Action(ActionPattern::parse(argument, workspace)?),
        Tool::Egress => match argument.split_once(':') {
            Some(("unix", "")) => return Err("`unix:` needs a path".into()),
            Some(("unix", name)) if name.starts_with('@') => {
                Pattern::AbstractSocket(Glob::parse(name)?)
            }
            // Sockets seldom lie in the workspace, so a bare name matches anywhere.
            Some(("unix", name)) if !name.contains('/') => {
                Pattern::Paths(PathPattern::parse(&format!("/**/{name}"), workspace)?)
            }
            Some(("unix", glob)) => Pattern::Paths(PathPattern::parse(glob, workspace)?),
            Some(("listen", ports)) => Pattern::Listen(peer::parse_ports(ports)?),
            _ => Pattern::Peer(PeerPattern::parse(argument)?),
        },
    })
}
