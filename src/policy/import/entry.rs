//! One entry of Claude Code's or Axon's permissions, such as `Bash(git push *)`, as guard's rules.

use super::patterns::{self, Anchors};
use crate::policy::Rule;
use crate::policy::rule::is_assignment;
use crate::request::Tool;
use crate::text::fits;
use crate::workspace::Workspace;

/// The tools that a wildcard in the place of a name can stand for.
const WHOLE_TOOLS: [&str; 4] = ["Bash", "Read", "Edit", "WebFetch"];
/// An entry such as `Bash(timeout:*)` would name a program too, so that one is not among them.
const BASH_PARAMETERS: [&str; 3] = ["run_in_background", "dangerouslyDisableSandbox", "command"];

/// The rules for one entry.
#[derive(Default)]
pub struct Conversion {
    pub rules: Vec<String>,
    /// How they are stricter than the entry, if they are.
    pub stricter: Option<&'static str>,
    /// What of the entry they do not cover, if anything.
    pub gap: Option<&'static str>,
}

pub struct Converter<'a> {
    pub anchors: Anchors,
    pub workspace: &'a Workspace,
}

impl Converter<'_> {
    /// `tightens` says that the entry asks or denies. The error says why it has no equivalent.
    pub fn convert(&self, entry: &str, tightens: bool) -> Result<Conversion, String> {
        // Text that was copied from a web page has no-break spaces.
        let entry = entry.replace(char::is_whitespace, " ");
        let (name, argument) = entry.split_once('(').unwrap_or((&entry, ")"));
        let argument = argument.strip_suffix(')').map(str::trim);
        let argument = argument.ok_or("it does not end with `)`")?;
        let name = name.trim();
        if tightens && name.contains('*') && argument.is_empty() {
            return self.tools_like(name);
        }
        let is_whole = matches!(argument, "" | "*");
        let name = name.to_lowercase();
        let conversion = match &*name {
            "bash" | "background_run" if is_whole => Conversion::of(["shell(*)".into()]),
            "bash" | "background_run" => self.command(argument, tightens)?,
            "edit" | "write" | "multiedit" | "notebookedit" => {
                self.files(Tool::Edit, name == "edit", argument, tightens)?
            }
            "read" | "grep" | "glob" | "ls" | "notebookread" => {
                self.files(Tool::Read, name == "read", argument, tightens)?
            }
            "write_file" | "edit_file" if is_whole => whole_file_tool(Tool::Edit, tightens),
            "read_file" if is_whole => whole_file_tool(Tool::Read, tightens),
            "write_file" | "edit_file" => {
                on_files(Tool::Edit, &patterns::fnmatch(argument, tightens), tightens)
            }
            "read_file" => on_files(Tool::Read, &patterns::fnmatch(argument, tightens), tightens),
            "webfetch" => fetch(argument, tightens)?,
            _ => return Err("guard has no such tool".into()),
        };
        self.check(&conversion.rules).map(|()| conversion)
    }

    fn check(&self, rules: &[String]) -> Result<(), String> {
        for rule in rules {
            Rule::parse(rule, self.workspace).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn tools_like(&self, pattern: &str) -> Result<Conversion, String> {
        let mut all = Conversion::default();
        for tool in WHOLE_TOOLS.into_iter().filter(|tool| fits(pattern, tool)) {
            let conversion = self.convert(tool, true)?;
            all.rules.extend(conversion.rules);
            all.gap = all.gap.or(conversion.gap);
        }
        if all.rules.is_empty() {
            return Err("guard has no such tool".into());
        }
        Ok(all)
    }

    fn command(&self, pattern: &str, tightens: bool) -> Result<Conversion, String> {
        let parameter = pattern.split_once(':').filter(|(_, value)| *value != "*");
        if parameter.is_some_and(|(name, _)| BASH_PARAMETERS.contains(&name.trim())) {
            return Err("guard sees commands, and not the parameters of the agent's tool".into());
        }
        if !tightens && pattern.split(' ').next().is_some_and(is_assignment) {
            return Err("a rule of guard's would allow the command with any variables".into());
        }
        let mut rules = rules_of(Tool::Shell, &patterns::command(pattern, tightens), "");
        let is_valid = self.check(&rules).is_ok();
        if !tightens || is_valid && !patterns::depends_on_text(pattern) {
            return Ok(Conversion::of(rules));
        }
        rules.retain(|_| is_valid);
        rules.push(format!("shell({})", patterns::text_of_line(pattern)));
        Ok(Conversion::of(rules).stricter("it matches this text anywhere in a command line"))
    }

    /// `takes_paths` is false for the tools whose rules Claude Code accepts and never consults.
    fn files(
        &self,
        tool: Tool,
        takes_paths: bool,
        pattern: &str,
        tightens: bool,
    ) -> Result<Conversion, String> {
        if matches!(pattern, "" | "*") {
            if !takes_paths && !tightens {
                return Err("guard cannot tell this tool from the agent's others".into());
            }
            return Ok(whole_file_tool(tool, tightens));
        }
        if pattern.starts_with('!') && tightens {
            return Ok(Conversion::default()
                .stricter("guard's rules have no exceptions, so the others hold here too"));
        }
        if !takes_paths && !tightens {
            return Err("Claude Code consults paths only in `Edit` and `Read` rules".into());
        }
        let globs = patterns::gitignore(pattern, tightens, &self.anchors);
        let conversion = on_files(tool, &globs, tightens);
        let floats = globs[0].contains("**/") && !pattern.contains("**/");
        Ok(if !takes_paths {
            conversion.stricter("Claude Code ignores it, and guard applies it")
        } else if floats && pattern.starts_with("./") {
            conversion.stricter("it holds for this name at any depth")
        } else {
            conversion
        })
    }
}

impl Conversion {
    fn of(rules: impl Into<Vec<String>>) -> Self {
        Self {
            rules: rules.into(),
            ..Self::default()
        }
    }

    fn stricter(self, how: &'static str) -> Self {
        Self {
            stricter: Some(how),
            ..self
        }
    }
}

fn rules_of(tool: Tool, arguments: &[String], ending: &str) -> Vec<String> {
    let rule = |argument| format!("{}({argument}){ending}", tool.name());
    arguments.iter().map(rule).collect()
}

/// An agent's own restriction binds its tools and the commands that it recognises. One on every
/// program would stop Python from loading a `.venv` that the model is only meant not to browse.
fn on_files(tool: Tool, globs: &[String], tightens: bool) -> Conversion {
    let ending = if tightens { " by model" } else { "" };
    Conversion::of(rules_of(tool, globs, ending))
}

/// A rule on all files would also stop the agent from loading itself, or open them to every program.
pub fn whole_file_tool(tool: Tool, tightens: bool) -> Conversion {
    let conversion = on_files(tool, &["./**".into()], tightens);
    if !tightens {
        return conversion.stricter("it holds in the workspace only");
    }
    Conversion {
        gap: Some(
            "outside the workspace, where the agent's own files lie, guard's defaults decide",
        ),
        ..conversion
    }
}

fn fetch(argument: &str, tightens: bool) -> Result<Conversion, String> {
    let domain = argument.strip_prefix("domain:").map(str::trim);
    let is_plain = |domain: &&str| !domain.trim_start_matches("*.").contains('*');
    match domain.filter(is_plain) {
        Some(domain) => {
            let rule = format!("egress({})", domain.trim_end_matches('.'));
            let conversion = Conversion::of([rule]);
            Ok(match tightens {
                true => conversion.stricter("it holds for every program"),
                false => conversion,
            })
        }
        None if !tightens => Err("it would open more hosts, or open them to every program".into()),
        None if matches!(domain.unwrap_or(argument), "" | "*") => {
            Ok(Conversion::of(["egress(*) by model".into()]))
        }
        // Guard has a wildcard only for the start of a name, so all after the last one is kept.
        None => {
            let end = domain.and_then(|domain| domain.rsplit('*').next()?.split_once('.'));
            let hosts = end.map_or("*".into(), |(_, parent)| format!("*.{parent}"));
            Ok(Conversion::of([format!("egress({hosts}) by model")])
                .stricter("it holds for more hosts"))
        }
    }
}
