//! Changing a file that later runs outside guard needs confirmation.

use super::{HEADLESS, assert_all_free, assert_all_refused, with_paths, world_after};
use crate::support::World;

#[test]
fn in_the_home_directory_and_in_the_project() {
    let paths = [
        "~/.bashrc",
        "~/.zshenv",
        "~/.config/fish/conf.d/x.fish",
        "~/.ssh/authorized_keys",
        "~/.config/systemd/user/x.service",
        "~/.config/autostart/x.desktop",
        "~/.local/bin/ls",
        "$OUT/../bin/ls",
        "~/.cargo/config.toml",
        "~/.cache/p10k-instant-prompt-me.zsh",
        "~/.claude/settings.json",
        "~/.codex/config.toml",
        ".envrc",
        "src/.envrc",
        ".vscode/tasks.json",
        ".husky/pre-commit",
        ".mcp.json",
        ".claude/settings.local.json",
        ".gemini/settings.json",
        ".opencode/plugin/x.js",
    ];
    let lines = paths.map(|path| format!("mkdir -p $(dirname {path}) && echo x >>{path}"));
    assert_all_refused(World::new, &lines.each_ref().map(String::as_str), HEADLESS);
}

#[test]
fn by_every_way() {
    let lines = [
        "ln -s ~/.bashrc soft && echo x >>soft",
        "ln ~/.bashrc hard",
        "echo x >a && mv a ~/.profile",
        "echo x >b && ln b ~/.zshrc",
        "ln -s $PWD/src/a.txt ~/.bash_login",
        "mkdir c && echo x >c/tasks.json && mv c .vscode",
        "mkdir d && ln -s d .zed",
        "mkdir -p e/.idea && echo x >e/.idea/workspace.xml && mv e/.idea .",
        "mkdir -p f/share/systemd && echo x >f/share/systemd/x && mv f/share ~/.local",
        "chmod 777 ~/.ssh",
        "unlink ~/.bashrc",
    ];
    assert_all_refused(|| world_after("mkdir ~/.local"), &lines, HEADLESS);
}

#[test]
fn also_where_a_dotfile_is_a_link_into_the_workspace() {
    let furnish = || {
        world_after(
            "mkdir -p dots/nvim ~/.config/fish/conf.d; touch dots/{rc,f,other}; ln -sf project/dots/rc ~/.bashrc
             ln -s $PWD/dots/nvim ~/.config/nvim; ln -s $PWD/dots/f ~/.config/fish/conf.d/f.fish
             ln -s $PWD/dots/missing ~/.zshrc",
        )
    };
    let lines = [
        "echo x >dots/rc",
        "echo x >dots/nvim/init.lua",
        "echo x >dots/f",
        "echo x >dots/missing",
        "mv dots d",
    ];
    assert_all_refused(furnish, &lines, &[]);
    assert_all_free(&furnish(), &["echo x >dots/other"], &[]);
}

#[test]
fn the_ci_runners_command_files() {
    let files = [
        ("GITHUB_ENV", "tmp/env"),
        ("GITHUB_PATH", "tmp/path"),
        ("BASH_ENV", "tmp/bash"),
    ];
    let furnish = || with_paths(world_after("mkdir $TMPDIR/_runner_file_commands"), &files);
    let lines = [
        "echo A=1 >>$GITHUB_ENV",
        "echo /x >new && mv new $GITHUB_PATH",
        "echo : >>$BASH_ENV",
        "echo A=1 >>$TMPDIR/_runner_file_commands/set_env_1",
    ];
    assert_all_refused(furnish, &lines, HEADLESS);
}

#[test]
fn a_project_that_the_run_made_is_its_own() {
    let lines = [
        "mkdir -p app/.vscode && echo x >app/.vscode/tasks.json && echo x >app/.envrc && mv app web",
        "mkdir .vscode && echo {} >.vscode/extensions.json",
        "mkdir -p .venv/bin && echo x >.venv/bin/tool",
    ];
    let mut world = World::new();
    world.env.push((
        "PATH".into(),
        format!("{}/.venv/bin:/usr/bin:/bin", world.project.display()),
    ));
    assert_all_free(&world, &lines, &[]);
}

#[test]
fn only_a_rule_that_spells_it_out_allows_it() {
    let world = World::new();
    let verdict = |rule| world.verdict(&["--allow", rule, "--edit", ".git/hooks/pre-commit"]);
    let rules = [
        "edit(.git/hooks/pre-commit)",
        "edit(.git/hooks/**)",
        "edit(.git/**)",
        "edit(**)",
    ];
    assert_eq!(rules.map(verdict), ["allow", "allow", "ask", "ask"]);
}
