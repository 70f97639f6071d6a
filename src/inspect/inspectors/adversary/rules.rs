//! Reads `adversary.md`.

use anyhow::{anyhow, bail, ensure};

use crate::request::Tool;

/// More would leave a model's context no room for the request.
pub const LARGEST: u64 = 64 << 10;

#[derive(Debug, PartialEq)]
pub struct Rules {
    pub tools: Vec<Tool>,
    pub text: String,
}

impl Rules {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        ensure!(
            !text.contains('\0'),
            "it holds NUL characters; save it as UTF-8"
        );
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<_> = text.lines().collect();
        let filled: Vec<_> = (0..lines.len())
            .filter(|index| !lines[*index].trim().is_empty())
            .collect();
        let is_dashes = |at: usize| {
            filled.get(at).is_some_and(|index| {
                let line = lines[*index].trim();
                line.len() >= 3 && line.chars().all(|c| c == '-')
            })
        };
        // People who know front matter put a `---` above the header too.
        let first = usize::from(is_dashes(0));
        let (mut tools, mut start) = (vec![Tool::Shell], 0);
        for (at, index) in filled.iter().enumerate() {
            let Some(named) = header(lines[*index]).map(parse_tools) else {
                continue;
            };
            let number = index + 1;
            if at == first {
                tools = named.map_err(|error| anyhow!("line {number}: {error}"))?;
                ensure!(
                    is_dashes(at + 1),
                    "line {number}: a line `---` must follow the `tools:` line"
                );
                start = filled[at + 1] + 1;
                break;
            }
            ensure!(
                named.is_err() || !is_dashes(at + 1),
                "line {number}: the `tools:` line must be the first"
            );
        }
        let text = lines[start..].join("\n").trim().to_owned();
        ensure!(
            text.contains(char::is_alphanumeric),
            "it holds no rules; write some, or remove the file"
        );
        Ok(Self { tools, text })
    }
}

/// The list on a `tools:` line.
fn header(line: &str) -> Option<&str> {
    let (key, list) = line.split_once(':')?;
    ["tools", "tool"]
        .contains(&key.trim().to_lowercase().as_str())
        .then_some(list)
}

fn parse_tools(list: &str) -> anyhow::Result<Vec<Tool>> {
    let names = list
        .split(|c: char| c.is_whitespace() || ",;[]\"'".contains(c))
        .filter(|name| !name.is_empty());
    let tool = |name: &str| {
        Ok(
            match name.to_lowercase().trim_start_matches("developer__") {
                "shell" | "computercontroller__automation_script" => Tool::Shell,
                "edit" | "write" | "text_editor" => Tool::Edit,
                "read" => Tool::Read,
                "egress" => Tool::Egress,
                "signal" => Tool::Signal,
                "container" => Tool::Container,
                _ => bail!(
                    "there is no tool `{name}`; use shell, edit, read, egress, signal or container"
                ),
            },
        )
    };
    let tools = names.map(tool).collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(
        !tools.is_empty(),
        "`tools:` names no tool; write it like `tools: shell, edit`"
    );
    Ok(tools)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_is_read_as_people_type_it() {
        for text in [
            "tools: shell, edit\n---\nNo.\n",
            "\r\nTools : Shell,edit, \r\n\r\n--- \r\nNo.",
            "---\ntools: [shell, \"edit\"]\n---\n\nNo.",
            "tools: developer__shell developer__write\r---\rNo.",
        ] {
            assert_eq!(
                Rules::parse(text).unwrap(),
                Rules {
                    tools: vec![Tool::Shell, Tool::Edit],
                    text: "No.".into()
                }
            );
        }
    }

    #[test]
    fn without_a_header_everything_is_rules() {
        for text in [
            "First.\n---\nSecond.",
            "# Rules\nTools: be careful with them\n---\nMore.",
            "---\nOne.",
        ] {
            assert_eq!(
                Rules::parse(text).unwrap(),
                Rules {
                    tools: vec![Tool::Shell],
                    text: text.into()
                }
            );
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "no rules"),
            ("tools: shell\n---\n\n", "no rules"),
            ("tools: shel\n---\nNo.", "line 1: there is no tool `shel`"),
            ("tools:\n  - shell\n---\nNo.", "names no tool"),
            ("tools: edit\nNo.", "`---` must follow"),
            (
                "# Mine\ntools: edit\n---\nNo.",
                "line 2: the `tools:` line must be the first",
            ),
        ] {
            let error = Rules::parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
