//! What matchers are shown of a request.

use crate::request::Command;

/// A command as it was given, then under its program's plain name, so that `^git push` matches `/usr/bin/git push`.
pub fn spellings(command: &Command) -> Vec<String> {
    let mut spellings = vec![command.to_string()];
    let files = [command.invoked_as.as_deref(), command.executable.as_deref()];
    for name in files
        .into_iter()
        .flatten()
        .filter_map(|file| file.file_name())
    {
        let argv = std::iter::once(name.to_owned())
            .chain(command.argv.iter().skip(1).cloned())
            .collect();
        if command.argv.first().is_none_or(|first| first != name) {
            spellings.push(
                Command {
                    argv,
                    ..Command::default()
                }
                .to_string(),
            );
        }
    }
    spellings
}
