//! A command as the agent's model wrote it, without what the agent wraps around it.

use std::ffi::OsString;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use crate::command::catalogue::kinds;
use crate::policy::Profile;
use crate::request::Command;

pub struct AgentWrapper {
    /// The launched agent's own wrapping. In any other agent's command, text that looks like it is
    /// the model's.
    pattern: Option<&'static str>,
    wrapping: OnceLock<Option<Regex>>,
}

impl AgentWrapper {
    pub fn new(agent: Option<&Profile>) -> Self {
        let name = agent.map(|agent| kinds::short_name(agent.name));
        let pattern = kinds::lines("wrapping")
            .find_map(|line| line.strip_prefix(name.as_ref()?)?.strip_prefix(' '));
        Self {
            pattern,
            wrapping: OnceLock::new(),
        }
    }

    /// For a plain `sh -c LINE`, the line. Any other command is masked.
    pub fn of(&self, command: &Command) -> String {
        self.line_of(command).unwrap_or_else(|| command.masked())
    }

    /// The line of a plain `sh -c LINE`.
    pub fn line_of(&self, command: &Command) -> Option<String> {
        let is_plain = |flag: &OsString| matches!(flag.to_str(), Some("-c" | "-l" | "-lc"));
        match &command.argv[..] {
            [_, flags @ .., line]
                if kinds::is_a("shell", &command.program)
                    && !flags.is_empty()
                    && flags.iter().all(is_plain) =>
            {
                let line = line.to_string_lossy();
                self.unwrapped(&line).or_else(|| Some(line.into_owned()))
            }
            _ => None,
        }
    }

    /// Whether the shell `command` has the form in which the agent runs its model's commands.
    pub fn may_wrap(&self, command: &Command) -> bool {
        let script = command.argv.last().map(|script| script.to_string_lossy());
        self.pattern.is_none() || script.is_some_and(|script| self.unwrapped(&script).is_some())
    }

    /// Leaves only the model's line in the script of `command`.
    pub fn strip(&self, command: &mut Command) {
        if let Some(script) = command.argv.last_mut()
            && let Some(line) = self.unwrapped(&script.to_string_lossy())
        {
            *script = line.into();
        }
    }

    fn unwrapped(&self, script: &str) -> Option<String> {
        let compile = || {
            RegexBuilder::new(self.pattern?)
                .dot_matches_new_line(true)
                .build()
                .ok()
        };
        let groups = self
            .wrapping
            .get_or_init(compile)
            .as_ref()?
            .captures(script)?;
        if let Some(plain) = groups.name("plain") {
            return Some(plain.as_str().to_owned());
        }
        <[String; 1]>::try_from(shlex::split(groups.name("quoted")?.as_str())?)
            .ok()
            .map(|[word]| word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRAPPINGS: [(&str, &str); 3] = [
        (
            "claude",
            "source /h/.claude/shell-snapshots/s.sh 2>/dev/null || true && { 'eval' 'case x in esac'; } \
            && eval QUOTED < /dev/null && pwd -P >| /tmp/claude-7d4d-cwd",
        ),
        (
            "gemini",
            "shopt -u promptvars nullglob; _bgpids_file=/tmp/g/bgpids.tmp\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n\
            PLAIN\n)\n__code=$?\nexit $__code",
        ),
        (
            "codex",
            "__CODEX_SNAPSHOT_OVERRIDE_SET_0=\"${A+x}\"\nfi\n\nexec '/bin/bash' -c QUOTED",
        ),
    ];

    fn wrap(wrapping: &str, line: &str) -> String {
        wrapping
            .replace("PLAIN", line)
            .replace("QUOTED", &format!("'{}'", line.replace('\'', r#"'"'"'"#)))
    }

    fn shown(agent: &str, script: &str) -> String {
        let argv = ["bash", "-c", script].map(Into::into).into();
        AgentWrapper::new(Profile::of(&[agent.into()]).as_ref()).of(&Command {
            argv,
            program: "bash".into(),
            ..Command::default()
        })
    }

    #[test]
    fn the_wrapping_goes_and_all_of_the_command_stays() {
        for (agent, wrapping) in WRAPPINGS {
            for line in [
                "ls -a | wc -l",
                "echo 'a'\nb",
                &format!("first; {}", wrap(wrapping, "last")),
            ] {
                assert_eq!(shown(agent, &wrap(wrapping, line)), line);
            }
        }
    }

    #[test]
    fn claude_code_leaves_a_single_word_unquoted() {
        let script = WRAPPINGS[0].1.replace("QUOTED", "./deploy.sh");
        assert_eq!(shown("claude", &script), "./deploy.sh");
    }

    #[test]
    fn another_agents_wrapping_stays() {
        for (_, wrapping) in WRAPPINGS {
            assert_eq!(
                shown("opencode", &wrap(wrapping, "ls")),
                wrap(wrapping, "ls")
            );
        }
    }
}
