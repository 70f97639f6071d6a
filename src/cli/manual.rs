//! `guard completions` and `guard man`, both made from the command line's own definition.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard completions bash > ~/.local/share/bash-completion/completions/guard
  guard completions zsh > ~/.zfunc/_guard
  guard completions fish > ~/.config/fish/completions/guard.fish")]
pub struct CompletionsArgs {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionsArgs, mut cli: clap::Command) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "guard", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(())
}

/// Print the man page, or write one for each subcommand
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard man | man -l -
  guard man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Write guard.1, guard-run.1 and the rest into this directory
    directory: Option<PathBuf>,
}

pub fn man(args: ManArgs, cli: clap::Command) -> anyhow::Result<()> {
    match args.directory {
        Some(directory) => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(cli, &directory))
            .with_context(|| format!("cannot write to {}", directory.display()))?,
        None => clap_mangen::Man::new(cli).render(&mut std::io::stdout().lock())?,
    }
    Ok(())
}
